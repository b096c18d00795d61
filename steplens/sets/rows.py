"""The rows that tables hold of a run. `run_rows.py` and `clues.py` work them out, which a list has no need of."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple, TypeVar

_K = TypeVar("_K")
_T = TypeVar("_T")


class StepRow(NamedTuple):
    """Tokens and times are as reported, and None where they are not, or where the step is inherited."""

    step: int
    kind: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost_usd: float | None
    duration: float | None
    error: str | None


class CallRow(NamedTuple):
    step: int
    agent: str | None
    """The sub-agent that made the call, if one did."""
    tool: str
    program: str | None
    failed: bool | None
    cause: str | None
    tokens: int
    """The size of its result, estimated."""
    sent_tokens: int
    """That size, times the number of prompts that held it."""
    cost_usd: float | None
    """What sending it cost."""


class ToolRow(NamedTuple):
    tool: str
    program: str
    """Empty unless the tool is a shell."""
    calls: int
    failures: int
    tokens: int
    sent_tokens: int
    cost_usd: float | None
    step: int
    """Of the costliest call."""
    failed_step: int | None
    """Of the first failure."""
    unchecked: int
    """Calls whose result the source lacks, so that a failure would not show."""


class CauseRow(NamedTuple):
    cause: str
    """A short hash of what its messages share, the same in every run."""
    message: str
    step: int | None
    """The first at which it struck."""
    steps: int
    tool: str | None
    fatal: bool
    """It ended the run."""
    outside: bool
    """It lies outside the agent: a service refused or was down, or a tool never worked."""


class FindingRow(NamedTuple):
    step: int | None
    kind: str
    message: str


class Rows(NamedTuple):
    steps: list[StepRow]
    calls: list[CallRow]
    tools: list[ToolRow]
    causes: list[CauseRow]
    findings: list[FindingRow]


class ClueRow(NamedTuple):
    """Each field is JSON, which is parsed only for the runs that need it."""

    tools: str = ""
    """A `ToolComparison` by tool. Empty if the run has no expected calls."""
    work: str = ""
    """Its `Work`. Empty if its steps are unknown."""
    findings: str = "[]"
    """Its `clues`."""


def transposed(rows: Iterable[Iterable[Any]], width: int) -> list[list[Any]]:
    """The columns. Unlike `zip`, it keeps no row."""
    values = list(chain.from_iterable(rows))
    return [values[field::width] for field in range(width)]


def grouped(items: Iterable[_T], key: Callable[[_T], _K]) -> dict[_K, list[_T]]:
    """The items under their keys, both in the order in which they come."""
    groups: defaultdict[_K, list[_T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
