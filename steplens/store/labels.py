"""The labels that people give to stored runs. They live beside a run, and win over its source's."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, select, update

from steplens.sets.labels import checked_labels
from steplens.store import totals
from steplens.store.database import Database
from steplens.store.runs import StoredRuns
from steplens.store.schema import given_labels
from steplens.store.tables import figures, labels, labels_in, labels_text

_SET_FIGURES = update(figures).where(figures.c.run_id == bindparam("run"))
_TAKE_OFF = delete(labels).where(labels.c.run_id == bindparam("run_id"), labels.c.key == bindparam("key"))


class StoredLabels:
    """Sets and removes labels. The derived tables are changed with them, so no run has to be read again."""

    def __init__(self, db: Database, runs: StoredRuns) -> None:
        self._db = db
        self._runs = runs

    def set(self, run_ids: Iterable[str], given: Mapping[str, object]) -> None:
        """Give each run these labels. An empty value takes a label off."""
        changes = dict.fromkeys(run_ids, checked_labels(given))
        with self._db.writing() as connection:
            self.write(connection, changes)

    def write(self, connection: Connection, changes: Mapping[str, dict[str, str]]) -> None:
        """Set checked labels by run id, as a part of the caller's transaction. A run that is gone is left out."""
        insert = self._db.insert(given_labels)
        upsert = insert.on_conflict_do_update(index_elements=["run_id", "key"], set_={"value": insert.excluded.value})
        run_ids = self._runs.lock(connection, list(changes))
        query = select(given_labels).where(self._db.among(given_labels.c.run_id, run_ids))
        known = {tuple(row) for row in connection.execute(query)}
        rows = [
            {"run_id": run_id, "key": key, "value": value}
            for run_id in run_ids
            for key, value in changes[run_id].items()
            if (run_id, key, value) not in known
        ]
        if not rows:
            return
        changed = list({row["run_id"] for row in rows})
        connection.execute(upsert, rows)
        self._runs.touch(connection, changed, tables_updated=True)
        connection.execute(_TAKE_OFF, rows)
        if shown := [row for row in rows if row["value"]]:
            connection.execute(labels.insert(), shown)
        listed = select(figures.c.run_id, figures.c.labels).where(self._db.among(figures.c.run_id, changed))
        copies = [
            {"run": run_id, "labels": labels_text(labels_in(text) | changes[run_id])}
            for run_id, text in connection.execute(listed)
        ]
        if copies:
            with totals.changing(connection, changed):
                connection.execute(_SET_FIGURES, copies)
