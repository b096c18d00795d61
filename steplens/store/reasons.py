"""Why stored runs failed. It is worked out from the tables when it is asked for, since a new score or another run
of the eval can change it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from sqlalchemy import ColumnElement, case, select

from steplens.findings.finding import Finding
from steplens.findings.reasons import NO_PEERS, UNEXPLAINED, Peers, has_passed, reasons
from steplens.model import Run
from steplens.model.expected import expected_of
from steplens.model.grading import Grade
from steplens.sets.clues import clues_in
from steplens.sets.columns import STATED_CODES, Buckets, Places, RunColumns, combined
from steplens.sets.peers import MOST_TRIALS, ComparedRuns, EvalRun, Explanation, explain, learn_tools
from steplens.sets.rows import ClueRow
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.selection import Selection
from steplens.store.tables import clues, figures

_RUN = figures.c


def read_columns(db: Database, conditions: Iterable[ColumnElement[bool]], grade: Grade | None) -> RunColumns:
    """The runs whose `figures` meet the conditions."""
    graded = Selection(grade=grade).graded()
    stated = case(STATED_CODES, value=graded["score_rule"], else_=0)
    query = select(*_RUN["run_id", "task", "labels"], graded["score"], stated, _RUN.packed)
    return RunColumns(db.plain_rows(query.where(*conditions)))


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

        An eval's runs whose clues have one outline have the same reason, so the clues of only one are read.
        """
        runs = self._runs
        alike = Buckets(failed, self._outline)
        found: defaultdict[tuple[str, str], list[Places]] = defaultdict(list)
        clues = self._clues(alike.first, "tools", "findings")
        for places in alike:
            row = clues.get(places[0], ClueRow())
            peers = self._learnt.get(self._eval_names[self._eval[places[0]]], NO_PEERS) if row.tools else NO_PEERS
            why = reasons(clues_in(row), 0, peers)
            found[(why[0].kind, why[0].tool or "") if why else (UNEXPLAINED, "")].append(places)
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
        clues = self._clues(alike.first, "tools")
        by_eval = defaultdict(list)
        for place, size in zip(alike.first.tolist(), alike.sizes.tolist(), strict=True):
            if place in clues and clues[place].tools:
                own = ComparedRuns(clues[place], bool(self._has_passed[place]), size)
                by_eval[self._eval_names[self._eval[place]]].append(own)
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

    def _eval_runs(self, places: Places, *fields: str) -> list[EvalRun]:
        runs = self._runs
        return [
            EvalRun(str(runs.ids[place]), runs.labels_at(place), runs.task_at(place), runs.score_at(place), row)
            for place, row in self._clues(places, *fields).items()
        ]

    def _clues(self, places: Places, *fields: str) -> dict[int, ClueRow]:
        """By place, with only these fields. A run that has just been deleted is left out."""
        if not len(places):
            return {}
        by_id = dict(zip(self._runs.ids_at(places), places.tolist(), strict=True))
        query = select(*clues.c["run_id", *fields]).where(self._db.among(clues.c.run_id, list(by_id)))
        with self._db.reading() as connection:
            rows = connection.execute(query).all()
        return {by_id[run_id]: ClueRow(**dict(zip(fields, row, strict=True))) for run_id, *row in rows}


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
