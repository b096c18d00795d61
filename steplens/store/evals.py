"""The stored evals, and the file that each of their runs came from."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Double, case, exists, func, select, text

from steplens.sets.trials import Trial
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.schema import runs, trials
from steplens.store.tables import figures, labels, labels_in, totals


class EvalSummary(NamedTuple):
    name: str
    runs: int
    scored: int
    right: int
    wrong: int
    score: float | None
    """The mean of the scored runs."""
    added: float
    """When its newest run was stored."""


class StoredName(NamedTuple):
    """What tells a stored run from others of equal content."""

    labels: dict[str, str]
    score: float | None
    is_trial: bool


class TrialsChangedError(Exception):
    """Someone else has added trials since these were named."""


class StoredEvals:
    """An eval is the runs that share a value of the label `eval`."""

    def __init__(self, db: Database, tables: DerivedTables) -> None:
        self._db = db
        self._tables = tables

    def all(self) -> list[EvalSummary]:
        """The newest first."""
        return self._tables.remembered("evals", self._summaries)

    def has(self, name: str) -> bool:
        self._tables.catch_up()
        with self._db.reading() as connection:
            return bool(connection.scalar(select(exists().where(labels.c.key == "eval", labels.c.value == name))))

    def trials(self, **where: str) -> list[Trial]:
        with self._db.reading() as connection:
            return list(map(Trial._make, connection.execute(select(*trials.c[*Trial._fields]).filter_by(**where))))

    def trial_count(self) -> int:
        with self._db.reading() as connection:
            return _count(connection)

    def names(self, run_ids: Sequence[str]) -> dict[str, StoredName]:
        """Of those runs that are stored."""
        query = (
            select(runs.c.id, figures.c.labels, figures.c.score, trials.c.run_id)
            .outerjoin(figures, figures.c.run_id == runs.c.id)
            .outerjoin(trials, trials.c.run_id == runs.c.id)
            .where(self._db.among(runs.c.id, run_ids))
        )
        with self._db.reading() as connection:
            return {
                run_id: StoredName(labels_in(own) if own else {}, score, trial is not None)
                for run_id, own, score, trial in connection.execute(query)
            }

    def loose_ids(self, files: Collection[str]) -> set[str]:
        """The runs from files of these names that are no trials."""
        query = select(labels.c.run_id).where(labels.c.key == "file", self._db.among(labels.c.value, list(files)))
        with self._db.reading() as connection:
            return set(connection.scalars(query.where(~exists().where(trials.c.run_id == labels.c.run_id))))

    def write(self, connection: Connection, new: Sequence[Trial], changed: Sequence[Trial], had: int | None) -> None:
        """Part of the caller's transaction. Raises TrialsChangedError if an id is taken, or `had` is not the count."""
        if not new and not changed:
            return
        if self._db.is_postgresql:
            connection.execute(text("LOCK TABLE trials IN EXCLUSIVE MODE"))
        insert = self._db.insert(trials)
        if new:
            adding = insert.on_conflict_do_nothing().returning(trials.c.run_id)
            added = connection.scalars(adding, [trial._asdict() for trial in new]).all()
            if len(added) < len(new) or (had is not None and _count(connection) != had + len(new)):
                raise TrialsChangedError
        if changed:
            fields = {column.name: column for column in insert.excluded}
            upsert = insert.on_conflict_do_update(index_elements=["run_id"], set_=fields)
            connection.execute(upsert, [trial._asdict() for trial in changed])

    def _summaries(self) -> list[EvalSummary]:
        group, newest = totals.c, func.max(totals.c.newest)
        kinds = group.score_kind != "none", group.score_kind == "right", group.score_kind == "wrong"
        scored, right, wrong = (func.sum(case((kind, group.runs), else_=0)) for kind in kinds)
        mean = func.sum(group.score) / func.nullif(scored, 0, type_=Double)
        query = (
            select(group.value, func.sum(group.runs), scored, right, wrong, mean, newest)
            .where(group.key == "eval")
            .group_by(group.value)
            .order_by(newest.desc())
        )
        with self._db.reading() as connection:
            return list(map(EvalSummary._make, connection.execute(query)))


def _count(connection: Connection) -> int:
    return int(connection.scalar(select(func.count()).select_from(trials)) or 0)
