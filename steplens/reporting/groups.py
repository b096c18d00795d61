"""Runs grouped by a label, and each group set against a baseline, task by task."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from steplens.reporting.lazy import LazyList
from steplens.reporting.tasks import TaskSums, natural_order
from steplens.sets.columns import Column, Places, RunColumns
from steplens.sets.statistics import LEVEL, Interval, difference_interval, mean_interval, pass_k, sign_test

ALL = "All runs"
UNLABELLED = "(none)"
_FEW_GROUPS = 16
"""More than this many make no default."""
_MOST_TRIALS = 32
"""The highest k of pass^k."""
_FALLBACK_LABELS = ("folder", "model", "file")
_NO_SET_UP = re.compile(r"status|outcome|result|reason|error|trial|epoch|seed|repeat|attempt|time|date|answer|score")
_BASELINE = re.compile(r"(?<![a-z])(?:baseline|base|control|before|default|main|vanilla|none|unpruned)(?![a-z])", re.I)

Verdict = Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class Group:
    name: str
    runs: int
    scored: int
    score: float | None
    """The mean."""
    interval: Interval | None
    passed: int | None
    """None unless every score is a pass or a failure."""
    pass_k: list[float] | None
    """pass^1, pass^2 and so on: the chance that a task passes in all of so many trials. None as `passed` is."""
    pass_k_tasks: list[int]
    """The tasks with enough trials for each. The list ends where that is under half of them."""
    flaky: int | None
    """Tasks that both passed and failed."""
    stated: int
    """Runs whose answer states the expected value without being equal to it."""
    cost_usd: float | None
    """Of the runs whose cost is known."""
    cost_estimated: bool
    priced: int
    cost_per_success: float | None
    """What the scored runs cost, for each one that passed."""
    input_tokens: int | None
    counted: int
    """Runs whose input tokens are known."""
    tokens_incomplete: bool
    """Whether some of those have calls without usage, so that the tokens are a lower bound."""
    steps: int
    with_steps: int
    """Runs whose source has their steps, and not only their result."""
    seconds: float | None
    """The sum over the runs whose duration is known."""
    timed: int

    @property
    def seconds_per_run(self) -> float | None:
        return None if self.seconds is None else self.seconds / self.timed

    @property
    def steps_per_run(self) -> float | None:
        return self.steps / self.with_steps if self.with_steps else None

    @property
    def cost_per_run(self) -> float | None:
        return None if self.cost_usd is None else self.cost_usd / self.priced

    @property
    def tokens_per_run(self) -> float | None:
        return None if self.input_tokens is None else self.input_tokens / self.counted


class TaskPair(NamedTuple):
    """One task in a group and in the baseline: a run of each, and each side's mean score."""

    run_id: str
    baseline_run_id: str
    score: float
    baseline_score: float


@dataclass(frozen=True)
class Pair:
    group: str
    baseline: str
    tasks: int
    """Those with a score on both sides."""
    wins: int
    losses: int
    p_value: float
    verdict: Verdict
    difference: float | None
    """The group's score less the baseline's, as a mean over those tasks: 0.03 for 3 points better."""
    interval: Interval | None
    """The 95% interval of that."""
    unjudged: int
    """Tasks on which the baseline scored above 0, and the group ran without a score."""
    cost_change: float | None
    """0.1 for 10% dearer, over the tasks with a cost on both sides."""
    cost_estimated: bool
    differing: Sequence[TaskPair]
    """Losses first."""
    void: str | None = None
    """The cause that makes the comparison say nothing about the set-ups."""


def split(numbers: Column, names: Sequence[str]) -> tuple[Column, list[str]]:
    """Given each run's place in `names`, its place in the groups' names, which are distinct and in natural order."""
    ordered = sorted(set(names), key=lambda name: (natural_order(name), name))
    places = {name: place for place, name in enumerate(ordered)}
    return np.array([places[name] for name in names])[numbers], ordered


def default_label(runs: RunColumns) -> str | None:
    """The label of the set-ups, or else one that says where the runs came from."""
    few = [label for label, values in runs.label_values.items() if len(values) <= _FEW_GROUPS]
    sizes = _candidates(runs, runs.all, few)
    fallbacks = (label for label in _FALLBACK_LABELS if label in sizes and 2 * sizes[label] <= len(runs))
    return _set_up_label(runs, runs.all, sizes) or next(fallbacks, None)


def has_set_ups(runs: RunColumns, places: Places) -> bool:
    """Whether these runs of one task are of different set-ups, and so are no repeated trials."""
    return _set_up_label(runs, places, _candidates(runs, places, list(runs.label_values))) is not None


def _set_up_label(runs: RunColumns, places: Places, sizes: Mapping[str, int]) -> str | None:
    """The label that best tells runs of one task apart, as set-ups do; of equals, the one with the shortest values.

    A label that follows the task or its epoch, as the metadata of Inspect's samples does, is no set-up.
    """
    if not sizes:
        return None
    trials = runs.task[places] * len(runs) + runs.label("epoch")[0][places]
    told_apart = {label: _distinct(trials * len(runs) + runs.label(label)[0][places]) for label in sizes}
    distinct = _distinct(trials)
    return min(
        (label for label in sizes if told_apart[label] > distinct),
        key=lambda label: (-told_apart[label], sizes[label], max(map(len, runs.label_values[label]))),
        default=None,
    )


def _candidates(runs: RunColumns, places: Places, labels: Sequence[str]) -> dict[str, int]:
    """The labels that could name set-ups, with the number of groups that each makes."""
    sizes = {label: _distinct(runs.label(label)[0][places]) for label in labels if not _NO_SET_UP.search(label)}
    return {label: size for label, size in sizes.items() if 2 <= size <= _FEW_GROUPS}


def _distinct(numbers: Column) -> int:
    return int(np.count_nonzero(np.diff(np.sort(numbers)))) + 1


def default_baseline(groups: Sequence[Group]) -> str:
    """One that has scores: the first whose name says that it is a baseline, or else the first."""
    names = [group.name for group in groups if group.scored] or [group.name for group in groups]
    return next((name for name in names if name != UNLABELLED and _BASELINE.search(name)), names[0])


def summarise(name: str, tasks: TaskSums) -> Group:
    runs, places = tasks.runs, tasks.places
    is_scored = tasks.scored > 0
    results = Counter(zip(tasks.total[is_scored].tolist(), tasks.scored[is_scored].tolist(), strict=True))
    scored, total = int(tasks.scored.sum()), _sum(tasks.total)
    passed = int(total) if scored and tasks.of_passes else None
    priced, counted, timed = (_known(runs[figure], places) for figure in ("cost_usd", "input_tokens", "duration"))
    scored_costs = runs["cost_usd"][_known(runs.score, priced)]
    chances = {} if passed is None else _pass_chances(results)
    return Group(
        name=name,
        runs=len(places),
        scored=scored,
        score=total / scored if scored else None,
        interval=mean_interval(results, of_passes=tasks.of_passes) if scored else None,
        passed=passed,
        pass_k=[chance for chance, _ in chances.values()] or None,
        pass_k_tasks=[number for _, number in chances.values()],
        flaky=None if passed is None else tasks.kinds()["mixed"],
        stated=int(np.count_nonzero(runs.stated[places])),
        cost_usd=_sum(runs["cost_usd"][priced]) if len(priced) else None,
        cost_estimated=bool(runs["cost_estimated"][priced].any()),
        priced=len(priced),
        cost_per_success=_sum(scored_costs) / passed if passed and len(scored_costs) == scored else None,
        input_tokens=int(runs["input_tokens"][counted].sum()) if len(counted) else None,
        counted=len(counted),
        tokens_incomplete=bool(runs["lacks_usage"][counted].any()),
        steps=int(runs["steps"][places].sum()),
        with_steps=int(np.count_nonzero(runs["steps"][places])),
        seconds=_sum(runs["duration"][timed]) if len(timed) else None,
        timed=len(timed),
    )


def _pass_chances(results: Counter[tuple[float, int]]) -> dict[int, tuple[float, int]]:
    """For k = 1, 2 and so on, pass^k and the number of tasks with k trials. `results` are passes and trials."""
    found = {}
    for k in range(1, _MOST_TRIALS + 1):
        enough = [(int(passed), trials, number) for (passed, trials), number in results.items() if trials >= k]
        tasks = sum(number for _, _, number in enough)
        if 2 * tasks < results.total():
            break
        found[k] = math.fsum(pass_k(passed, trials, k) * number for passed, trials, number in enough) / tasks, tasks
    return found


def compare(group: str, baseline: str, groups: Mapping[str, TaskSums]) -> Pair:
    ours, theirs = groups[group], groups[baseline]
    _, our, their = np.intersect1d(ours.task, theirs.task, assume_unique=True, return_indices=True)
    order = np.argsort(ours.trials.first[our])
    our, their = our[order], their[order]
    changes = ours.score[our] - theirs.score[their]
    wins, losses = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)
    differing = np.concatenate([losses, wins])
    p_value = sign_test(len(wins), len(losses))
    verdict: Verdict = "unclear"
    if p_value < 1 - LEVEL:
        verdict = "better" if len(wins) > len(losses) else "worse"
    differences = changes[~np.isnan(changes)].tolist()
    of_passes = ours.of_passes and theirs.of_passes
    is_priced = ~np.isnan(ours.cost[our] + theirs.cost[their])
    our_cost, their_cost = _sum(ours.cost[our[is_priced]]), _sum(theirs.cost[their[is_priced]])
    return Pair(
        group=group,
        baseline=baseline,
        tasks=len(differences),
        wins=len(wins),
        losses=len(losses),
        p_value=p_value,
        verdict=verdict,
        difference=fmean(differences) if differences else None,
        interval=difference_interval(differences, of_passes=of_passes) if differences else None,
        unjudged=int(np.count_nonzero((ours.scored[our] == 0) & (theirs.highest[their] > 0))),
        cost_change=our_cost / their_cost - 1 if their_cost else None,
        cost_estimated=_has_estimate(ours, our) or _has_estimate(theirs, their),
        differing=LazyList(
            len(differing), lambda part: [_task_pair(ours, our[at], theirs, their[at]) for at in differing[part]]
        ),
    )


def _task_pair(ours: TaskSums, our: int, theirs: TaskSums, their: int) -> TaskPair:
    """Of repeated trials, the runs shown are the better side's best and the worse side's worst."""
    score, baseline_score = float(ours.score[our]), float(theirs.score[their])
    is_ahead = score > baseline_score
    run_id = _with_score(ours, our, ours.highest if is_ahead else ours.lowest)
    baseline_run_id = _with_score(theirs, their, theirs.lowest if is_ahead else theirs.highest)
    return TaskPair(run_id, baseline_run_id, score, baseline_score)


def _with_score(sums: TaskSums, task: int, scores: Column) -> str:
    trials = sums.trials[task]
    return sums.runs.ids_at(trials[sums.runs.score[trials] == scores[task]])[0]


def _has_estimate(sums: TaskSums, tasks: Column) -> bool:
    return bool(sums.trials.reduced(np.logical_or, sums.runs["cost_estimated"])[tasks].any())


def _known(column: Column, places: Places) -> Places:
    return places[~np.isnan(column[places])]


def _sum(values: Column) -> float:
    return math.fsum(values.tolist())
