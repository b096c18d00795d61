"""Deleted runs, kept for 30 days with all that was said about them.

A run's rows move out of their tables into one row of `trash`, so no list, search or link can still reach it.
"""

import json
import secrets
import time
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select

from steplens.store.database import Database
from steplens.store.runs import StoredRuns
from steplens.store.schema import annotations, chunks, given_labels, replies, run_prices, runs, senders, trash, trials
from steplens.store.tables import figures
from steplens.store.uploads import Uploads
from steplens.text import clean

KEPT_DAYS = 30

_BESIDE = (given_labels, trials, run_prices, annotations, replies)
"""Share links are not among these: they end for good."""
_AT_ONCE = 100

_Rows = dict[str, list[dict[str, Any]]]
"""One run's rows, by the name of their table."""


@dataclass(frozen=True, slots=True)
class Deletion:
    """The runs that were deleted together."""

    id: str
    runs: int
    title: str
    """Of one of them."""
    deleted: float
    deleted_by: str | None


class Trash:
    """Moves runs to the trash, and back or out."""

    def __init__(self, db: Database, runs: StoredRuns, uploads: Uploads) -> None:
        self._db = db
        self._runs = runs
        self._uploads = uploads

    def put(self, run_ids: Sequence[str], by: str | None = None) -> str:
        """Gives the deletion's id. A run that is already gone is no error."""
        deletion = {"deletion": secrets.token_hex(4), "deleted": time.time(), "deleted_by": by}
        with self._db.writing() as connection:
            there = self._runs.lock(connection, run_ids)
            for start in range(0, len(there), _AT_ONCE):
                packed = self._packed(connection, there[start : start + _AT_ONCE])
                connection.execute(trash.insert(), [row | deletion for row in packed])
            self._runs.remove(connection, there, for_good=False)
        return str(deletion["deletion"])

    def deletions(self) -> list[Deletion]:
        """Newest first."""
        columns = trash.c.deletion, func.count(), func.min(trash.c.title), trash.c.deleted, trash.c.deleted_by
        query = select(*columns).where(_is_kept()).group_by(*trash.c["deletion", "deleted", "deleted_by"])
        with self._db.reading() as connection:
            return [Deletion(*row) for row in connection.execute(query.order_by(trash.c.deleted.desc()))]

    def restore(self, deletion: str) -> int:
        """Bring a deletion's runs back, and give their number.

        A run that was added again meanwhile stays as it is, and gains the labels, score and notes that it lacks.
        """
        own = (trash.c.deletion == clean(deletion)) & _is_kept()
        count = 0
        with self._db.writing() as connection:
            batch = trash.c.run_id.in_(select(trash.c.run_id).where(own).limit(_AT_ONCE))
            while bodies := connection.scalars(delete(trash).where(own, batch).returning(trash.c.body)).all():
                self._write_back(connection, [json.loads(zlib.decompress(body)) for body in bodies])
                count += len(bodies)
        return count

    def empty(self, until: float | None = None) -> int:
        """Delete for good what was deleted up to that Unix time, by default all. Gives the number of runs."""
        due = trash.c.deleted <= (time.time() if until is None else until)
        with self._db.writing() as connection:
            gone = connection.scalars(delete(trash).where(due).returning(trash.c.run_id)).all()
            is_left = senders.c.run_id.in_(select(runs.c.id)) | senders.c.run_id.in_(select(trash.c.run_id))
            connection.execute(delete(senders).where(self._db.among(senders.c.run_id, gone), ~is_left))
            self._uploads.forget(connection, set(gone))
        if gone:
            self._runs.erase_from_index()
        return len(gone)

    def drop_expired(self) -> None:
        """It writes only if there is something to drop."""
        with self._db.reading() as connection:
            newest = connection.scalar(select(func.max(trash.c.deleted)).where(~_is_kept()))
        if newest is not None:
            self.empty(newest)

    def _packed(self, connection: Connection, run_ids: Sequence[str]) -> list[dict[str, Any]]:
        found: defaultdict[str, _Rows] = defaultdict(lambda: defaultdict(list))
        for table in (runs, chunks, *_BESIDE):
            owner = runs.c.id if table is runs else table.c.run_id
            for row in connection.execute(select(table).where(self._db.among(owner, run_ids))).mappings():
                body = {"body": b64encode(row["body"]).decode()} if table is chunks else {}
                found[row[owner]][table.name].append({**row, **body})
        listed = select(figures.c.run_id, figures.c.title).where(self._db.among(figures.c.run_id, run_ids))
        titles = {row.run_id: row.title for row in connection.execute(listed)}
        return [
            {
                "run_id": run_id,
                "title": titles.get(run_id) or run_id,
                "body": zlib.compress(json.dumps(rows).encode(), 1),
            }
            for run_id, rows in found.items()
        ]

    def _write_back(self, connection: Connection, many: list[_Rows]) -> None:
        heads: list[dict[str, Any]] = [
            {**rows[runs.name][0], "tables_revision": None, "tables_version": None} for rows in many
        ]
        create = self._db.insert(runs).on_conflict_do_nothing().returning(runs.c.id)
        created = set(connection.scalars(create, heads))
        parts = [row for rows in many for row in rows.get(chunks.name, ()) if row["run_id"] in created]
        if parts:
            connection.execute(chunks.insert(), [{**row, "body": b64decode(row["body"])} for row in parts])
        for table in _BESIDE:
            if beside := [row for rows in many for row in rows.get(table.name, ())]:
                connection.execute(self._db.insert(table).on_conflict_do_nothing(), beside)
        self._runs.touch(connection, [head["id"] for head in heads], tables_updated=False)


def _is_kept() -> ColumnElement[bool]:
    return trash.c.deleted > time.time() - KEPT_DAYS * 24 * 3600
