"""Why stored runs failed. It is worked out from the tables when it is asked for, since a new score or another run
of the eval can change it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, select

from steplens.findings.finding import Finding
from steplens.findings.reasons import NO_PEERS, UNEXPLAINED, Peers, has_passed, reasons
from steplens.model import Run
from steplens.model.expected import expected_of
from steplens.model.grading import Grade
from steplens.sets.clues import clues_in
from steplens.sets.columns import Buckets, Places, RunColumns, combined
from steplens.sets.peers import MOST_TRIALS, ComparedRuns, EvalRun, Explanation, explain, learn_tools
from steplens.sets.rows import ClueRow
from steplens.store.columns import read_columns
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.selection import Selection
from steplens.store.tables import clues, figures, labels_in

_RUN = figures.c


class EvalReasons:
    """Explains some of the runs that it is given. These must include all of their evals that can bear on them."""

    def __init__(self, db: Database, runs: RunColumns) -> None:
        self._db = db
        self._runs = runs
        self._eval, names = runs.label("eval")
        self._eval_names = [name or "" for name in names]
        self._has_passed = runs.score >= 1
        self._eval_task = self._eval * len(runs) + runs.task

    def of(self, run_ids: Sequence[str]) -> dict[str, Explanation]:
        return self._explain(self._runs.places(run_ids), briefly=False)

    def first(self, run_ids: Sequence[str]) -> dict[str, Finding]:
        """The reason of each run that has one."""
        explained = self._explain(self._runs.places(run_ids), briefly=True)
        return {run_id: own.reasons[0] for run_id, own in explained.items() if own.reasons}

    def by_reason(self, failed: Places) -> dict[tuple[str, str], Places]:
        """Runs with the score 0, by the kind of their reason and the tool that it concerns, if any.

        An eval's runs whose clues have one outline have the same reason, so only one of them is explained.
        """
        runs = self._runs
        alike = Buckets(failed, self._outline)
        rows = self._outlined(alike.first)

        @cache
        def reason_of(row: ClueRow, peers: Peers) -> tuple[str, str]:
            why = reasons(clues_in(row), 0, peers)
            return (why[0].kind, why[0].tool or "") if why else (UNEXPLAINED, "")

        found: defaultdict[tuple[str, str], list[Places]] = defaultdict(list)
        for places, row, name in zip(alike, rows, self._evals(alike.first), strict=True):
            found[reason_of(row, self._learnt.get(name, NO_PEERS) if row.tools else NO_PEERS)].append(places)
        by_reason = {reason: np.sort(np.concatenate(own)) for reason, own in found.items()}
        rest = by_reason.pop((UNEXPLAINED, ""), failed[:0])
        comparable = rest[np.isin(self._eval_task[rest], self._eval_task[self._trials(rest)])]
        differing = runs.places(list(self.first(runs.ids_at(comparable))))
        by_reason["differs_from_passing", ""] = differing
        by_reason[UNEXPLAINED, ""] = np.setdiff1d(rest, differing)
        return {reason: places for reason, places in by_reason.items() if len(places)}

    @cached_property
    def _outline(self) -> Places:
        return combined(self._eval, self._runs["clues"])

    @cached_property
    def _learnt(self) -> dict[str, Peers]:
        compared = np.flatnonzero(self._runs["has_expected_calls"])
        alike = Buckets(compared, 2 * self._outline + self._has_passed)
        found = zip(
            self._outlined(alike.first), self._has_passed[alike.first].tolist(), alike.sizes.tolist(), strict=True
        )
        by_eval: defaultdict[str, list[ComparedRuns]] = defaultdict(list)
        for name, own in zip(self._evals(alike.first), map(ComparedRuns._make, found), strict=True):
            by_eval[name] += [own] if own.clues.tools else []
        return {name: learn_tools(own) for name, own in by_eval.items()}

    def _explain(self, wanted: Places, *, briefly: bool) -> dict[str, Explanation]:
        trials = self._eval_runs(self._trials(wanted[~self._has_passed[wanted]]), "work")
        learnt = self._learnt if self._runs["has_expected_calls"][wanted].any() else {}
        return explain(self._eval_runs(wanted, *ClueRow._fields), trials, learnt, briefly=briefly)

    def _trials(self, failed: Places) -> Places:
        """The passing runs that these are compared with."""
        runs = self._runs
        passing = np.flatnonzero(self._has_passed & runs.has_task & runs["has_actions"])
        shared = passing[np.isin(self._eval_task[passing], self._eval_task[failed])]
        return Buckets(shared, self._eval_task).heads(MOST_TRIALS)

    def _evals(self, places: Places) -> list[str]:
        return [self._eval_names[number] for number in self._eval[places].tolist()]

    def _outlined(self, places: Places) -> list[ClueRow]:
        """For each run, the clues of one with the same outline."""
        alike = Buckets(places, self._runs["clues"])
        ids = self._runs.ids_at(alike.first)
        rows = {
            run_id: ClueRow(tools, "", found) for run_id, tools, found in self._read(ids, *clues.c["tools", "findings"])
        }
        numbers = np.searchsorted(alike.values, self._runs["clues"][places]).tolist()
        return [rows.get(ids[number], ClueRow()) for number in numbers]

    def _eval_runs(self, places: Places, *fields: str) -> list[EvalRun]:
        """With only these fields of their clues."""
        runs, own_labels = self._runs, select(_RUN.labels).where(_RUN.run_id == clues.c.run_id).scalar_subquery()
        rows = self._read(runs.ids_at(places), own_labels, *clues.c[fields])
        found = []
        for place, (run_id, text, *own) in zip(runs.find([row[0] for row in rows]).tolist(), rows, strict=True):
            row = ClueRow(**dict(zip(fields, own, strict=True)))
            found.append(EvalRun(run_id, labels_in(text), runs.task_at(place), runs.score_at(place), row))
        return found

    def _read(self, run_ids: Sequence[str], *columns: ColumnElement[Any]) -> Sequence[Sequence[Any]]:
        """Rows of `clues`, each after its run's id. A run that has just been deleted has none."""
        query = select(clues.c.run_id, *columns).where(self._db.among(clues.c.run_id, run_ids))
        return list(zip(*self._db.columns(query)[0], strict=True)) if run_ids else []


class StoredReasons:
    """Explains stored runs by the whole of their evals."""

    def __init__(self, db: Database, tables: DerivedTables) -> None:
        self._db = db
        self._tables = tables

    def of(self, run_ids: Sequence[str], grade: Grade | None = None) -> dict[str, Explanation]:
        """By id, for those that are stored top runs."""
        return EvalReasons(self._db, self._with_evals(run_ids, grade)).of(run_ids) if run_ids else {}

    def first(self, failed_ids: Sequence[str], grade: Grade | None) -> dict[str, Finding]:
        """The reason of each run that has one."""
        return EvalReasons(self._db, self._with_evals(failed_ids, grade)).first(failed_ids) if failed_ids else {}

    def by_kind(self, failed_ids: Sequence[str], grade: Grade | None) -> dict[str, list[str]]:
        """The ids of runs with the score 0, by the kind of their reason."""
        runs = self._with_evals(failed_ids, grade)
        found: defaultdict[str, list[str]] = defaultdict(list)
        for (kind, _), places in EvalReasons(self._db, runs).by_reason(runs.places(failed_ids)).items():
            found[kind] += runs.ids_at(places)
        return dict(found)

    def peers(self, run: Run) -> Peers:
        """For a run from this store. Most runs need none, and cause no query."""
        needs_peers = not has_passed(run.score.value) if run.score else expected_of(run).calls is not None
        if not needs_peers or run.id is None or run.state == "running":
            return NO_PEERS
        found = self.of([run.id])
        return found[run.id].peers if found else NO_PEERS

    def with_peers(self, wanted: RunColumns, grade: Grade | None) -> RunColumns:
        """These runs, and those of their evals that can bear on them."""
        if not len(wanted):
            return wanted
        conditions = Selection(where=[("eval", name or "") for name in wanted.label("eval")[1]]).conditions(self._db)
        if not wanted["has_expected_calls"].any():
            is_taskless = self._db.among(_RUN.run_id, wanted.ids_at(np.flatnonzero(~wanted.has_task)))
            conditions.append(self._db.among(_RUN.task, wanted.task_keys) | is_taskless)
        return read_columns(self._db, conditions, grade)

    def _with_evals(self, run_ids: Sequence[str], grade: Grade | None) -> RunColumns:
        self._tables.catch_up()
        return self.with_peers(read_columns(self._db, [self._db.among(_RUN.run_id, run_ids)], grade), grade)
