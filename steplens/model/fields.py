"""The model's values as plain fields."""

from dataclasses import MISSING, fields
from functools import cache
from typing import Any


@cache
def _defaults(kind: Any, skip: tuple[str, ...]) -> list[tuple[str, object]]:
    return [
        (field.name, field.default if field.default_factory is MISSING else field.default_factory())
        for field in fields(kind)
        if field.name not in skip
    ]


def given_fields(value: Any, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """The fields of one of the model's values that differ from their defaults."""
    return {
        name: item
        for name, default in _defaults(value.__class__, skip)
        if (item := getattr(value, name)) is not default and (type(item) is not type(default) or item != default)
    }
