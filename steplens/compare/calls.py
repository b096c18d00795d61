"""What a run did, as a list of calls, and where two such lists first differ. What anyone said plays no part."""

import hashlib
import json
from collections.abc import Container, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from steplens.model import Action, Json, Run, ToolCall, derived
from steplens.model.commands import command_of
from steplens.model.expected import arguments_of
from steplens.model.results import paired
from steplens.model.tool_use import INTERPRETER, tools_used
from steplens.text import one_line

_THOUGHTS = frozenset(["thought", "thoughts", "thinking", "reasoning", "reflection"])
_REMARKS = frozenset(["description", "summary", "explanation", "justification", "thought"])
"""Arguments in which the model describes a shell command."""


class CallKey(NamedTuple):
    """A tool call, or a step of code, in few enough bytes to keep for every run."""

    step: int
    tool: str
    """For code, the first tool that it calls, or else the interpreter."""
    digest: str
    """A hash of the arguments in any order, or of the code without its blank lines and comment lines."""


class CallMade(NamedTuple):
    key: CallKey
    source: ToolCall | str
    """The call, or the code."""
    compared: Json
    """What the key's digest is of."""
    result: str | None
    """None where the source has none for this call."""
    failed: bool

    @property
    def is_command(self) -> bool:
        """Whether it is code or a shell's command, of which the tool's name says little."""
        return isinstance(self.source, str) or command_of(self.source) is not None


class CallDifference(NamedTuple):
    """A side is None if that run made no further call."""

    left: CallKey | None
    right: CallKey | None
    shared: int
    """How many calls before it are the same."""


@derived
def calls_made(run: Run) -> tuple[CallMade, ...]:
    """The top agent's calls in their order, failed ones included. A call that only notes a thought is left out."""
    in_code = tools_used(run) if any(action.code for action in run.actions) else {}
    return tuple(call for action in run.actions for call in _calls(action, in_code.get(action.position, [])))


def call_keys(run: Run) -> tuple[CallKey, ...]:
    return tuple(call.key for call in calls_made(run))


def first_difference(
    left: Sequence[CallKey], right: Sequence[CallKey], ignored: Container[str] = ()
) -> CallDifference | None:
    """None if both made the same calls in the same order, apart from those of the `ignored` tools."""
    sides = ((key for key in side if key.tool not in ignored) for side in (left, right))
    for shared, (ours, theirs) in enumerate(zip_longest(*sides)):
        if ours is None or theirs is None or (ours.tool, ours.digest) != (theirs.tool, theirs.digest):
            return CallDifference(ours, theirs, shared)
    return None


def _calls(action: Action, tools: list[str]) -> Iterator[CallMade]:
    pairs = paired(action)
    if action.code and all(call.name == INTERPRETER for call, _ in pairs):
        lines = [line.rstrip() for line in action.code.splitlines() if line.strip()[:1] not in ("", "#")]
        key = CallKey(action.position, one_line(tools[0]) if tools else INTERPRETER, _digest(lines))
        error = action.error.message if action.error else None
        outputs = [text for text in (action.observation, error) if text is not None]
        yield CallMade(key, action.code, lines, "\n".join(outputs) if outputs else None, action.error is not None)
        return
    for call, result in pairs:
        named = arguments_of(call.arguments)
        if named and len(named) == 1 and _THOUGHTS.issuperset(named):
            continue
        if named and command_of(call) is not None:
            named = {name: value for name, value in named.items() if name not in _REMARKS}
        compared = call.arguments if named is None else _in_order(named)
        key = CallKey(action.position, one_line(call.name), _digest(compared))
        yield CallMade(key, call, compared, result.text if result else None, bool(result and result.failed))


def _in_order(arguments: dict[str, Json]) -> Json:
    return json.loads(json.dumps(arguments, sort_keys=True, default=str))


def _digest(value: Json) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]
