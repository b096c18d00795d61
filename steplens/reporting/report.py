"""A report on many runs: which set-up is better, why runs fail, and what the tools cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steplens.errors import InputError
from steplens.reporting import groups as grouping
from steplens.reporting.causes import Cause, causes_of, dominates, spoils
from steplens.reporting.coverage import ErrorCoverage, error_coverage
from steplens.reporting.evaluations import Evaluation
from steplens.reporting.groups import Group, Pair
from steplens.reporting.periods import PERIODS, UNDATED, Calendar, period_name
from steplens.reporting.source import ReportSource
from steplens.reporting.tasks import KINDS, TaskKind, TaskSums, TaskTrials, task_list
from steplens.reporting.titles import Titles
from steplens.reporting.tools import ToolTotal, tool_totals
from steplens.sets.answers import Tally
from steplens.sets.columns import Buckets, Column, RunColumns
from steplens.sets.summary import MOST_GROUPS, RunSummary
from steplens.text import one_line

_LETTERS = "ABCDEFGH"


class Distortion(NamedTuple):
    """A cause outside the agent that struck one group far more than another, or with no group, nearly all runs."""

    cause: Cause
    group: str | None


@dataclass(frozen=True, eq=False)
class Report:
    """What several sections need. A section works out the rest from `columns`, and asks `source` for what it quotes."""

    source: ReportSource
    columns: RunColumns
    """The source's runs, with the labels that they are grouped by."""
    group: Column
    """Each run's place in `groups`."""
    members: Mapping[str, TaskSums]
    """Each group's runs."""
    by_task: TaskSums
    """All runs."""
    titles: Titles
    by: str | None
    period: str | None
    """`by`, if the groups are days or weeks."""
    calendar: Calendar
    days: tuple[date, ...]
    """Those on which runs began, in order."""
    baseline: str | None
    labels: tuple[str, ...]
    """Those that the runs could be grouped by."""
    total: Group
    groups: tuple[Group, ...]
    pairs: tuple[Pair, ...]
    causes: tuple[Cause, ...]
    distortions: tuple[Distortion, ...]
    error_coverage: ErrorCoverage
    tools: tuple[ToolTotal, ...]
    """The most tokens sent first."""
    answers: tuple[Tally, ...] = ()
    """Of each question that a model answered for some of the runs."""
    checks: tuple[tuple[str, str], ...] = ()
    """Policies that were verified on some of the runs, each with the result in words."""
    evaluations: tuple[Evaluation, ...] = ()
    """Policies that `evaluate` ran against no pruning."""

    @property
    def runs(self) -> int:
        return len(self.columns)

    @cached_property
    def tasks(self) -> Sequence[TaskTrials]:
        return task_list(self.by_task, self.group, list(self.members))

    def tasks_of_kind(self, kind: TaskKind, group: str) -> Sequence[TaskTrials]:
        own = self.members[group]
        return task_list(self.by_task, self.group, list(self.members), own.task[own.kind == KINDS.index(kind)])

    @cached_property
    def mixed_set_ups(self) -> bool:
        """Whether a group's runs of one task are of different set-ups, and so are no repeated trials."""
        return any(grouping.has_set_ups(self.columns, own.places) for own in self.members.values())

    def summaries(self, run_ids: Sequence[str]) -> list[RunSummary]:
        """In the order of their ids, and with the titles that the report gives them."""
        titles = self.titles.of(run_ids)
        found = sorted(self.source.summaries(run_ids), key=lambda run: run.id)
        return [replace(run, title=titles[run.id]) for run in found]

    @property
    def shown_baseline(self) -> str | None:
        """None for days or weeks that have no task in common."""
        return None if self.period and not any(pair.tasks for pair in self.pairs) else self.baseline

    def first_day(self, cause: Cause) -> date | None:
        return next(filter(None, self.calendar.days(self.columns["started"][cause.places])[1]), None)

    @property
    def letters(self) -> dict[str, str]:
        """Short names for the groups, where they are few enough to have a column each."""
        if not 1 < len(self.groups) <= len(_LETTERS):
            return {}
        return {group.name: _LETTERS[at] for at, group in enumerate(self.groups)}


def report(
    source: ReportSource,
    by: str | None = None,
    baseline: str | None = None,
    offset: float = 0,
    answers: Sequence[Tally] = (),
) -> Report:
    """With no `by` or `baseline`, a likely one is chosen. An empty `by` makes one group of all runs.

    `day` and `week` group by time, for a reader who is `offset` seconds behind UTC.
    A model's `answers` are no set-ups: they group runs, and have a baseline, only if they are asked to.
    """
    runs = _with_answers(source.runs, answers, by)
    if not len(runs):
        raise InputError("There are no runs to report on.")
    values = runs.label_values
    calendar = Calendar(offset)
    day, days = calendar.days(runs["started"])
    period = by if by in PERIODS and by not in values else None
    if period:
        group, names = _by_period(day, days, period)
    else:
        by = grouping.default_label(runs) if by is None else _checked_label(by, values)
        group, names = _by_label(runs, by)
    split = {name: TaskSums(runs, places) for name, places in zip(names, Buckets(runs.all, group), strict=True)}
    by_task = TaskSums(runs, runs.all) if len(names) > 1 else split[names[0]]
    dated = tuple(filter(None, days))
    labels = [label for label, own in values.items() if len(own) <= MOST_GROUPS]
    labels += [tally.question.name for tally in answers if len(tally.by_label()) <= MOST_GROUPS]
    groups = [grouping.summarise(name, own) for name, own in split.items()]
    if baseline is not None and baseline not in split:
        raise InputError(f"No group is called {one_line(baseline, 60)!r}. The groups are: {_listed(split)}.")
    is_compared = len(groups) > 1 and (baseline is not None or all(own.question.name != by for own in answers))
    baseline = (baseline or grouping.default_baseline(groups)) if is_compared else None
    causes, has_cause = causes_of(source.causes, runs, group, names)
    sizes = {own.name: own.runs for own in groups}
    pairs = [grouping.compare(name, baseline, split) for name in split if baseline not in (None, name) and baseline]
    distortions = _distortions(sorted(causes, key=lambda cause: -len(cause.hits)), sizes)
    return Report(
        source=source,
        columns=runs,
        group=group,
        members=split,
        by_task=by_task,
        titles=Titles(source),
        by=by,
        period=period,
        calendar=calendar,
        days=dated,
        baseline=baseline,
        labels=tuple(dict.fromkeys([*(PERIODS if period or len(dated) > 1 else ()), *labels])),
        total=grouping.summarise(grouping.ALL, by_task) if by else groups[0],
        groups=tuple(groups),
        pairs=tuple(replace(pair, void=_voided_by(pair, causes, sizes)) for pair in pairs),
        causes=tuple(causes),
        distortions=tuple(own for own in distortions if is_compared or own.group is None),
        error_coverage=error_coverage(runs, has_cause),
        tools=tool_totals(source.tool_sums),
        answers=tuple(answers),
    )


def _with_answers(runs: RunColumns, answers: Sequence[Tally], by: str | None) -> RunColumns:
    """Of the labels that answers give, the runs have only `by`. Runs from files get it too."""
    names = {tally.question.name for tally in answers}
    chosen = {own.run_id: {by: own.label} for tally in answers if tally.question.name == by for own in tally.answers}
    return runs.relabelled(names, chosen) if names else runs


def _by_label(runs: RunColumns, label: str | None) -> tuple[Column, list[str]]:
    if label is None:
        return np.zeros(len(runs), int), [grouping.ALL]
    numbers, values = runs.label(label)
    return grouping.split(numbers, [grouping.UNLABELLED if value is None else value for value in values])


def _by_period(day: Column, days: Sequence[date | None], period: str) -> tuple[Column, list[str]]:
    group, split = grouping.split(day, [period_name(own, period) for own in days])
    if split == [UNDATED]:
        raise InputError(f"None of these runs records when it ran, so they can't be grouped by {period}.")
    if len(split) > MOST_GROUPS:
        remedy = "Select fewer runs, or group by week." if period == "day" else "Select fewer runs."
        raise InputError(
            f"These runs are of {len(split):,} {period}s, and a report has at most {MOST_GROUPS} groups. {remedy}"
        )
    return group, split


def _checked_label(label: str, values: dict[str, dict[str, str]]) -> str | None:
    if label and label not in values:
        raise InputError(f"No run has the label {one_line(label, 60)!r}. Their labels are: {_listed(values)}.")
    if label and len(values[label]) > MOST_GROUPS:
        raise InputError(
            f"The label {one_line(label, 60)!r} has {len(values[label]):,} values, "
            f"and a report has at most {MOST_GROUPS} groups. Select fewer runs, or group by another label."
        )
    return label or None


def _listed(names: Iterable[str]) -> str:
    return one_line(", ".join(names), 400) or "none"


def _voided_by(pair: Pair, causes: Sequence[Cause], sizes: dict[str, int]) -> str | None:
    for cause in causes:
        if spoils(cause, pair.group, pair.baseline, sizes) or spoils(cause, pair.baseline, pair.group, sizes):
            return cause.message
    return None


def _distortions(causes: Sequence[Cause], sizes: dict[str, int]) -> Iterable[Distortion]:
    for cause in filter(lambda cause: cause.outside, causes):
        spared = min(sizes, key=lambda name: cause.by_group.get(name, 0) / sizes[name])
        struck = [name for name in sizes if spoils(cause, name, spared, sizes)]
        yield from (Distortion(cause, name) for name in struck)
        if not struck and dominates(cause, sum(sizes.values())):
            yield Distortion(cause, None)
