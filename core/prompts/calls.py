"""The prompts of a whole run, as sent or as simulated, in space that grows with what changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from steplens import edits
from steplens.edits import Edit
from steplens.errors import InputError
from steplens.model import Message

View = Literal["full", "summary", "none"]
"""How much of memory a call sees: all of it, all but plans and outputs (a later plan), or none (a first plan)."""


def in_view(message: Message, view: View) -> bool:
    return view == "full" or (view == "summary" and message.part not in ("plan", "output"))


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Its prompt is `before`, then the history, then `after`: all indices into the pool."""

    step: int
    view: View
    before: tuple[int, ...]
    """The system prompt, or a template."""
    edit: Edit
    """The history, as an edit of the history of the last call with the same view."""
    after: tuple[int, ...]
    known: int
    """How many messages of `Prompts.memory` existed when the call was made."""
    rebuilt: bool
    """Worked out from the steps, because the source did not record this prompt."""


@dataclass(frozen=True)
class Prompts:
    pool: tuple[Message, ...]
    memory: tuple[int, ...]
    """Every message that ever entered memory, in order, in its original form; the system prompt is not among
    them. One with `step` 0 was seen in a prompt but belongs to no step of the source."""
    calls: tuple[Call, ...]

    def walk(self) -> Iterator[tuple[Call, list[int]]]:
        """Each call with its history. The list is changed in place for later calls: copy it to keep it."""
        histories: dict[View, list[int]] = {"full": [], "summary": [], "none": []}
        for call in self.calls:
            edits.apply(call.edit, histories[call.view])
            yield call, histories[call.view]

    def indices(self, position: int) -> list[int]:
        """The whole prompt of the step at `position`, as indices into the pool."""
        for call, history in self.walk():
            if call.step == position:
                return [*call.before, *history, *call.after]
        raise InputError(f"Step {position} is not a model call, so it has no prompt.")

    def at(self, position: int) -> list[Message]:
        return [self.pool[index] for index in self.indices(position)]
