"""The records that turn stored steps into later versions of them."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import zip_longest
from typing import Any

from steplens.model import Action, Message, Run, Step
from steplens.model.records import Path, Record, Writer


class NotAppendableError(Exception):
    """Records can add steps and change their fields. They can't take one away, or change its kind or its prompt."""


def step_changes(
    writer: Writer, old: Sequence[Step], new: Sequence[Step], messages: Sequence[Message], path: Path = ()
) -> Iterator[Record]:
    """`messages` are those that the new steps bring to the pool."""
    for before, after in zip_longest(old, new):
        if after is None or (before and (before.kind, before.sent) != (after.kind, after.sent)):
            raise NotAppendableError
        if before is None:
            yield writer.step(after, messages, path)
            messages = ()
        elif changed := _changed(before, after, "children"):
            yield writer.update(after.position, path, **changed)
        for index, (was, child) in enumerate(zip_longest(_children(before), _children(after))):
            below = (*path, (after.position, index))
            yield from writer.run(child, below) if was is None else _run_changes(writer, was, child, below)


def _run_changes(writer: Writer, old: Run, new: Run | None, path: Path) -> Iterator[Record]:
    if new is None or new.messages[: len(old.messages)] != old.messages:
        raise NotAppendableError
    yield from step_changes(writer, old.steps, new.steps, new.messages[len(old.messages) :], path)
    if changed := _changed(old, new, "steps", "messages"):
        yield writer.facts(path, **changed)


def _children(step: Step | None) -> tuple[Run, ...]:
    return step.children if isinstance(step, Action) else ()


def _changed(old: Step | Run, new: Step | Run, *skipped: str) -> dict[str, Any]:
    names = (field.name for field in fields(new) if field.name not in skipped)
    return {name: getattr(new, name) for name in names if getattr(old, name) != getattr(new, name)}
