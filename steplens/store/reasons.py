"""Why stored runs failed. It is worked out from the tables when it is asked for, since a new score or another run
of the eval can change it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from steplens.findings.finding import Finding
from steplens.findings.reasons import NO_PEERS, Peers, has_passed
from steplens.model import Run
from steplens.model.expected import expected_of
from steplens.model.grading import Grade
from steplens.sets.peers import EvalRun, Explanation, explain
from steplens.sets.rows import ClueRow
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.selection import Selection
from steplens.store.tables import clues, figures, labels, labels_in

_RUN = figures.c
_EVAL = func.coalesce(
    select(labels.c.value).where(labels.c.run_id == _RUN.run_id, labels.c.key == "eval").scalar_subquery(), ""
)


class StoredReasons:
    """Explains stored runs by the whole of their evals."""

    def __init__(self, db: Database, tables: DerivedTables) -> None:
        self._db = db
        self._tables = tables

    def of(self, run_ids: Sequence[str], grade: Grade | None = None) -> dict[str, Explanation]:
        """By id, for those that are stored top runs."""
        return explain(*self._with_evals(run_ids, grade))

    def first(self, failed_ids: Sequence[str], grade: Grade | None) -> dict[str, Finding]:
        """The reason of each run that has one."""
        explained = explain(*self._with_evals(failed_ids, grade), briefly=True)
        return {run_id: own.reasons[0] for run_id, own in explained.items() if own.reasons}

    def _with_evals(self, run_ids: Sequence[str], grade: Grade | None) -> tuple[list[EvalRun], list[EvalRun]]:
        """These runs, and those of their evals that can bear on them."""
        if not run_ids:
            return [], []
        self._tables.catch_up()
        score = Selection(grade=grade).graded()["score"]
        with self._db.reading() as connection:
            wanted = _eval_runs(connection, self._db.among(_RUN.run_id, run_ids), score, *clues.c["work", "findings"])
            tasks = sorted({run.task for run in wanted if run.task and not has_passed(run.score)})
            is_trial = (score >= 1) & self._db.among(_RUN.task, tasks)
            matters = is_trial | (clues.c.tools != "") if any(run.clues.tools for run in wanted) else is_trial
            in_evals = self._db.among(_EVAL, sorted({run.eval for run in wanted}))
            return wanted, _eval_runs(connection, matters & in_evals, score, case((is_trial, clues.c.work), else_=""))

    def peers(self, run: Run) -> Peers:
        """For a run from this store. Most runs need none, and cause no query."""
        needs_peers = not has_passed(run.score.value) if run.score else expected_of(run).calls is not None
        if not needs_peers or run.id is None or run.state == "running":
            return NO_PEERS
        found = self.of([run.id])
        return found[run.id].peers if found else NO_PEERS


def _eval_runs(connection: Connection, condition: ColumnElement[bool], *more: ColumnElement[Any]) -> list[EvalRun]:
    """`more` are the score, and the fields of `ClueRow` after its first."""
    query = select(*_RUN["run_id", "labels", "task"], clues.c.tools, *more).where(condition)
    rows = connection.execute(query.join_from(figures, clues, clues.c.run_id == _RUN.run_id))
    return [
        EvalRun(run_id, labels_in(own), task, score, ClueRow(tools, *rest))
        for run_id, own, task, tools, score, *rest in rows
    ]
