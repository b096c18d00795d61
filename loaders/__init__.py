"""Opens runs."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from steplens.errors import InputError
from steplens.loaders import steps
from steplens.model import Run


def load_all(source: Any, *, name: str | None = None, progress: Callable[[int], None] | None = None) -> list[Run]:
    if isinstance(source, Run):
        return [source]
    if isinstance(source, str | Path):
        name, source = name or Path(source).name, Path(source).read_bytes()
    if hasattr(source, "read"):
        source = source.read()
    try:
        value = json.loads(source) if isinstance(source, bytes) else json.loads(json.dumps(source, default=str))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    wrapper = value if isinstance(value, dict) else {}
    if not steps.claims(value := wrapper.get("steps", value)):
        raise InputError(f"{name}: It holds no run.")
    return [replace(run, source=name) for run in steps.read(value, wrapper)]


def load(source: Any) -> Run:
    return load_all(source)[0]
