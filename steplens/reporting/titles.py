"""The titles of the runs that a report shows. Tasks with a long shared prompt are told apart among all of its runs."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from steplens.reporting.source import ReportSource
from steplens.sets.columns import Buckets, Column
from steplens.sets.titles import told_apart


class Titles:
    def __init__(self, source: ReportSource) -> None:
        self._source = source
        self._told_apart: dict[int, str | None] = {}
        """By the hash of a whole title."""

    def of(self, run_ids: Iterable[str]) -> dict[str, str]:
        """By id. That of a run which has just been deleted is empty."""
        runs, ids = self._source.runs, list(run_ids)
        titles = defaultdict(str, {run.id: run.title for run in self._source.summaries(ids)})
        places = runs.places(ids)
        places = places[self._is_alike[places]]
        hashes = runs["whole_title"][places].tolist()
        if new := [place for place, own in zip(places, hashes, strict=True) if own not in self._told_apart]:
            self._tell_apart(runs["whole_title_start"][new])
        for run_id, own in zip(runs.ids_at(places), hashes, strict=True):
            titles[run_id] = self._told_apart[own] or titles[run_id]
        return titles

    def _tell_apart(self, starts: Column) -> None:
        """Only whole titles with the same start bear on each other, and each is read once."""
        runs = self._source.runs
        distinct = self._distinct.first[np.isin(runs["whole_title_start"][self._distinct.first], starts)]
        ids = runs.ids_at(distinct)
        titles = told_apart(self._source.whole_titles(ids))
        self._told_apart.update(zip(runs["whole_title"][distinct].tolist(), map(titles.get, ids), strict=True))

    @cached_property
    def _distinct(self) -> Buckets:
        return Buckets(np.flatnonzero(self._is_alike), self._source.runs["whole_title"])

    @cached_property
    def _is_alike(self) -> Column:
        """Whether a run's title starts like that of another task."""
        runs = self._source.runs
        by_start = Buckets(np.flatnonzero(runs["title_start"]), runs["title_start"])
        task = np.where(runs.has_task, runs.task, -1)
        has_several = by_start.reduced(np.minimum, task) != by_start.reduced(np.maximum, task)
        is_alike = np.zeros(len(runs), bool)
        is_alike[by_start.places] = np.repeat(has_several, by_start.sizes)
        return is_alike
