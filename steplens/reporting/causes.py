"""Failures grouped by their root message across runs, and the comparisons that one of them makes void."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from steplens.findings.causes import merged_message
from steplens.reporting.lazy import LazyList
from steplens.sets.columns import Buckets, Column, Places, RunColumns, numbered
from steplens.sets.rows import CauseRow
from steplens.sets.statistics import LEVEL, excess_chance

_K = TypeVar("_K", bound=Hashable)
_FEWEST_RUNS = 3
_WIDEST_GAP = 0.2
"""Between the shares of two groups' runs that an outside cause struck."""
_NEARLY_ALL = 0.8
_LEANING = 0.15
"""A cause with a lower p ranks higher, though that could be chance."""


class Occurrence(NamedTuple):
    run_id: str
    group: str
    step: int | None
    message: str


@dataclass(frozen=True, eq=False)
class Cause:
    key: str
    message: str
    """With an ellipsis wherever its wordings differ."""
    tool: str | None
    outside: bool
    fatal: int
    """Runs that it ended."""
    steps: int
    hits: Sequence[Occurrence]
    """One for each run."""
    places: Places
    """Of those runs."""
    by_group: dict[str, int]
    passed: int
    failed: int
    others_failing: float | None
    """The share that failed of the other runs in which it could have shown."""
    p_value: float
    """The chance of so many failures among its runs, if it had nothing to do with failing."""
    goes_with_failing: bool
    """Whether that chance is small, even among so many causes."""

    @property
    def failing(self) -> float | None:
        """The share of its runs that failed."""
        return self.failed / (self.passed + self.failed) if self.passed or self.failed else None

    @property
    def example(self) -> Occurrence:
        """One with the commonest wording."""
        return self.hits[0]


def causes_of(
    columns: Sequence[Sequence[Any]], runs: RunColumns, group: Column, names: Sequence[str]
) -> tuple[list[Cause], Column]:
    """Those that go with failing first, then by runs affected, and whether each run has any.

    The columns are `ReportSource.causes`, and `group` has each run's place in `names`.
    """
    has_cause = np.zeros(len(runs), bool)
    if not columns[0]:
        return [], has_cause
    row = dict(zip(("run_id", *CauseRow._fields), columns, strict=True))
    place = runs.find(row["run_id"])
    kept = np.flatnonzero(place >= 0)
    kept = kept[np.argsort(place[kept], kind="stable")]
    has_cause[place[kept]] = True
    could_show = runs.score[runs["has_actions"] | has_cause]
    all_passed, all_failed = int((could_show == 1).sum()), int((could_show == 0).sum())

    (cause, keys), (wording, wordings) = numbered(row["cause"]), numbered(row["message"])
    wording_numbers = {message: number for number, message in enumerate(wordings)}
    by_cause = Buckets(kept, cause)
    sums = {name: by_cause.reduced(np.add, np.array(row[name], int)).tolist() for name in ("steps", "fatal", "outside")}
    passed, failed = (by_cause.reduced(np.add, runs.score[place] == score).tolist() for score in (1, 0))
    messages, tools = _counts(by_cause, wording, wordings), _counts(by_cause, *numbered(row["tool"]))
    groups = _counts(by_cause, group[place], names)
    tested = sum(sum(own) >= _FEWEST_RUNS for own in zip(passed, failed, strict=True))

    def occurrences(at: int, part: slice) -> list[Occurrence]:
        commonest = min(messages[at], key=lambda message: (-messages[at][message], message))
        hits = by_cause[at]
        hits = hits[np.argsort(wording[hits] != wording_numbers[commonest], kind="stable")][part]
        return [Occurrence(row["run_id"][n], names[group[place[n]]], row["step"][n], row["message"][n]) for n in hits]

    causes = []
    for at, (number, hits) in enumerate(zip(by_cause.values.tolist(), by_cause, strict=True)):
        graded = passed[at] + failed[at]
        others = all_passed + all_failed - graded
        p_value = excess_chance(failed[at], graded, all_failed, all_passed + all_failed)
        found = Cause(
            key=keys[number],
            message=merged_message(messages[at]),
            tool=max(tools[at], key=tools[at].__getitem__),
            outside=2 * sums["outside"][at] > len(hits),
            fatal=sums["fatal"][at],
            steps=sums["steps"][at],
            hits=LazyList(len(hits), partial(occurrences, at)),
            places=place[hits],
            by_group=groups[at],
            passed=passed[at],
            failed=failed[at],
            others_failing=(all_failed - failed[at]) / others if others else None,
            p_value=p_value,
            goes_with_failing=graded >= _FEWEST_RUNS and p_value * tested < 1 - LEVEL,
        )
        causes.append(found)
    return sorted(causes, key=_rank), has_cause


def _counts(buckets: Buckets, column: Column, values: Sequence[_K]) -> list[dict[_K, int]]:
    """For each bucket, how often it has each value, in the order in which they come. `column` is of their places."""
    bucket = np.repeat(np.arange(len(buckets)), buckets.sizes)
    found: list[dict[_K, int]] = [{} for _ in range(len(buckets))]
    for pair, count in Counter((bucket * len(values) + column[buckets.places]).tolist()).items():
        at, value = divmod(pair, len(values))
        found[at][values[value]] = count
    return found


def _rank(cause: Cause) -> tuple[float, int, int, int, str, str]:
    leans = cause.failed >= _FEWEST_RUNS and cause.p_value < _LEANING
    return cause.p_value if leans else 2, -len(cause.hits), -cause.failed, -cause.steps, cause.message, cause.key


def spoils(cause: Cause, group: str, other: str, sizes: Mapping[str, int]) -> bool:
    """Whether a cause that is no doing of the agent's struck `group` far more than `other`."""
    struck = cause.by_group.get(group, 0)
    gap = struck / sizes[group] - cause.by_group.get(other, 0) / sizes[other]
    return cause.outside and struck >= _FEWEST_RUNS and gap >= _WIDEST_GAP


def dominates(cause: Cause, runs: int) -> bool:
    """Whether a cause that is no doing of the agent's struck nearly all runs, whatever their group."""
    return cause.outside and len(cause.hits) >= max(_FEWEST_RUNS, _NEARLY_ALL * runs)
