"""What some runs add up to on each task, and each task with its trials in each group."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from steplens.reporting.lazy import LazyList
from steplens.sets.columns import Buckets, Column, Places, RunColumns

TaskKind = Literal["mixed", "never", "always", "ungraded"]
"""Whether its scores differ or are partial, all fail, all pass, or are missing."""
KINDS: tuple[TaskKind, ...] = ("mixed", "never", "always", "ungraded")
_TRIAL_LABELS = ("trial", "epoch", "repeat", "attempt", "seed")
_NUMBER = re.compile(r"([0-9]{1,18})")


def natural_order(name: str) -> list[str | int]:
    parts: list[str | int] = _NUMBER.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts


class TaskSums:
    """Some runs by task. Each column has a value for every task that they have, which is NaN if it is unknown."""

    def __init__(self, runs: RunColumns, places: Places) -> None:
        self.runs = runs
        self.places = places
        self.trials = Buckets(places, runs.task)
        self.task: Column = self.trials.values
        scores = runs.score[self.trials.places]
        is_scored = ~np.isnan(scores)
        self.scored: Column = np.add.reduceat(is_scored, self.trials.starts)
        self.total: Column = self._exact_sums(np.where(is_scored, scores, 0))
        self.score: Column = _means(self.total, self.scored)
        self.lowest: Column = np.fmin.reduceat(scores, self.trials.starts)
        self.highest: Column = np.fmax.reduceat(scores, self.trials.starts)
        self.of_passes = bool(((scores == 0) | (scores == 1) | ~is_scored).all())
        """Whether every score is a pass or a failure."""

    @cached_property
    def cost(self) -> Column:
        """The mean."""
        costs, starts = self.runs["cost_usd"][self.trials.places], self.trials.starts
        return _means(np.add.reduceat(np.nan_to_num(costs), starts), np.add.reduceat(~np.isnan(costs), starts))

    @cached_property
    def kind(self) -> Column:
        """A place in `KINDS`."""
        is_even = self.lowest == self.highest
        return np.select([is_even & (self.lowest == 0), is_even & (self.lowest == 1), self.scored == 0], [1, 2, 3], 0)

    def kinds(self) -> Counter[TaskKind]:
        return Counter(dict(zip(KINDS, np.bincount(self.kind).tolist(), strict=False)))

    def _exact_sums(self, scores: Column) -> Column:
        """Rounding must not make a win of the same scores in another order."""
        sums: Column = np.add.reduceat(scores, self.trials.starts)
        if (scores != np.floor(scores)).any():
            listed, starts, sizes = scores.tolist(), self.trials.starts.tolist(), self.trials.sizes
            for task in np.flatnonzero(sizes > 2).tolist():
                sums[task] = math.fsum(listed[starts[task] : starts[task] + sizes[task]])
        return sums


def _means(sums: Column, counts: Column) -> Column:
    return sums / np.where(counts, counts, np.nan)


class TaskRun(NamedTuple):
    id: str
    score: float | None


class TaskTrials(NamedTuple):
    key: str
    name: str | None
    """The key, unless it is one run without a task."""
    first_id: str
    runs: Sequence[TaskRun]
    """Group after group, in the order in which they were run."""
    trials: Mapping[str, Sequence[TaskRun]]
    """The same by group."""


def task_list(sums: TaskSums, group: Column, names: Sequence[str], only: Column | None = None) -> Sequence[TaskTrials]:
    """Those with mixed results first, the hardest of them at the top; then those that never and always pass.

    `group` has each run's place in `names`. `only` leaves out all other tasks.
    """
    runs, score = sums.runs, np.nan_to_num(sums.score)
    tasks = np.arange(len(sums.task)) if only is None else np.flatnonzero(np.isin(sums.task, only))
    tasks = tasks[np.lexsort((score[tasks], sums.kind[tasks]))]
    is_lower = (np.diff(sums.kind[tasks]) != 0) | (np.diff(score[tasks]) != 0)
    rank = np.concatenate([[0], np.cumsum(is_lower)])

    def make(part: slice) -> list[TaskTrials]:
        """Only the tasks that rank with those of this part have to be put in the order of their names."""
        start, end = np.searchsorted(rank, [rank[part.start], rank[part.stop - 1] + 1]).tolist()
        keys = [runs.task_keys[task] for task in sums.task[tasks[start:end]].tolist()]
        tied = zip(rank[start:end].tolist(), map(natural_order, keys), keys, tasks[start:end].tolist(), strict=True)
        ordered = heapq.nsmallest(part.stop - start, tied)[part.start - start :: part.step]
        return [_task(runs, key, in_order(sums.trials[task]), group, names) for *_, key, task in ordered]

    @cache
    def trial_order() -> Column:
        return np.stack([np.nan_to_num(runs["started"]), _trial_ranks(runs), group])

    def in_order(places: Places) -> Places:
        return places[np.lexsort(trial_order()[:, places])]

    return LazyList(len(tasks), make)


def _trial_ranks(runs: RunColumns) -> Column:
    """Each run's place in the natural order of trials' numbers, by the first label that gives it one."""
    labels = [runs.label(key) for key in reversed(_TRIAL_LABELS) if key in runs.label_values]
    orders = {value: tuple(natural_order(value or "")) for _, values in labels for value in values}
    places = {order: place for place, order in enumerate(sorted({("",), *orders.values()}))}
    ranks = np.zeros(len(runs), int)
    for numbers, values in labels:
        own = np.array([-1 if value is None else places[orders[value]] for value in values])[numbers]
        ranks = np.where(own < 0, ranks, own)
    return ranks


def _task(runs: RunColumns, key: str, places: Places, group: Column, names: Sequence[str]) -> TaskTrials:
    def listed(own: Places) -> Sequence[TaskRun]:
        return LazyList(len(own), lambda part: [TaskRun(runs.ids[at], runs.score_at(at)) for at in own[part].tolist()])

    sizes = Counter(group[places].tolist())
    ends = accumulate(sizes.values())
    trials = {
        names[own]: listed(places[end - size : end]) for (own, size), end in zip(sizes.items(), ends, strict=True)
    }
    return TaskTrials(key, runs.task_at(places[0]), runs.ids[places[0]], listed(places), trials)
