"""Reads fields out of JSON that may hold anything: a value of the wrong type counts as absent."""

import json

from steplens.errors import MAX_DEPTH, InputError
from steplens.loaders.files import reprs
from steplens.loaders.files.cursor import nests_within
from steplens.model import Json
from steplens.model.times import unix_time as unix_time


def mapping(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def unbatched(value: Json) -> Json:
    """An exporter may write a list for each batch, wherever a run begins or ends. This gives them as one list."""
    if isinstance(value, list) and value and all(isinstance(batch, list) for batch in value):
        return [record for batch in value for record in batch]
    return value


def dig(value: Json, path: str) -> Json:
    """The value at a dotted path, or None."""
    while path and isinstance(value, dict):
        name, _, path = path.partition(".")
        value = value.get(name)
    return None if path else value


def first(value: Json, *paths: str) -> Json:
    """The value at the first path that has one."""
    if isinstance(value, dict):
        for path in paths:
            if (found := dig(value, path) if "." in path else value.get(path)) is not None:
                return found
    return None


def word(value: Json, *paths: str) -> str | None:
    """The first text, not empty, at any of the paths."""
    if isinstance(value, dict):
        for path in paths:
            if (found := dig(value, path) if "." in path else value.get(path)) and isinstance(found, str):
                return found
    return None


def decoded(value: Json) -> Json:
    """What a text holds, if it is a JSON list or object; else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            found = json.loads(value)
        except (ValueError, RecursionError):
            return value
        return found if nests_within(found, MAX_DEPTH // 2) else value
    return value


def from_repr(value: Json) -> Json:
    """What a text holds, if it is a Python repr; else the value itself."""
    try:
        return reprs.parse(value) if isinstance(value, str) else value
    except InputError:
        return value
