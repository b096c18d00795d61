"""Hashes of each received trace, by which it is joined to others.

They hold no text, and outlast the trace's run: what a deleted run began must not be taken for another's.
"""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from steplens.store.database import Database
from steplens.store.schema import span_hashes, span_logs, span_marks, span_traces

_KEPT_SECONDS = 48 * 3600


class TraceHashes(NamedTuple):
    body: str
    marks: frozenset[str]
    """Traces that share one of these may affect each other."""


class HashChange(NamedTuple):
    """What new spans change of their trace's hashes."""

    trace_id: str
    body: str
    added: frozenset[str]
    dropped: frozenset[str]


class SpanHashes:
    """Keeps the hashes, and finds the traces that are related by them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, log_id: str, length: int, hashes: Mapping[str, TraceHashes]) -> None:
        """Store those of a log's first `length` chunks, unless those of more chunks are there already."""
        saved = update(span_logs).where(span_logs.c.id == log_id, span_logs.c.hashed <= length).values(hashed=length)
        with self._db.writing() as connection:
            if (log := connection.execute(saved.returning(span_logs.c.sender)).first()) is None:
                return
            query = select(span_hashes.c.trace_id, span_hashes.c.body)
            rows = connection.execute(query.where(self._db.among(span_hashes.c.trace_id, list(hashes))))
            stored = {row.trace_id: row.body for row in rows}
            changed = {trace: each for trace, each in hashes.items() if stored.get(trace) != each.body}
            if not changed:
                return
            connection.execute(delete(span_hashes).where(self._db.among(span_hashes.c.trace_id, list(changed))))
            common = {"seen": time.time(), "sender": log.sender}
            new = [{"trace_id": trace, "body": each.body, **common} for trace, each in changed.items()]
            connection.execute(span_hashes.insert(), new)
            if marks := [row for trace, each in changed.items() for row in _mark_rows(trace, each.marks, log.sender)]:
                connection.execute(span_marks.insert(), marks)

    def advance(self, log_id: str, had: int, length: int, change: HashChange) -> bool:
        """Bring those of a log's first `had` chunks up to `length`.

        False if they were not as expected, or if another trace has one of the marks, and so may be affected.
        """
        saved = update(span_logs).filter_by(id=log_id, hashed=had).values(hashed=length)
        with self._db.writing(counted=False) as connection:
            if (log := connection.execute(saved.returning(span_logs.c.sender)).first()) is None:
                return False
            new, old = (_mark_rows(change.trace_id, marks, log.sender) for marks in (change.added, change.dropped))
            is_own = span_marks.c.trace_id == change.trace_id
            is_changed = span_marks.c.mark.in_([row["mark"] for row in old + new])
            connection.execute(update(span_hashes).filter_by(trace_id=change.trace_id).values(body=change.body))
            if new:
                connection.execute(self._db.insert(span_marks).on_conflict_do_nothing(), new)
        # Only now, so that of two servers that store one mark at once, at least one sees the other's.
        with self._db.writing(counted=False) as connection:
            if connection.scalar(select(span_marks.c.mark).where(is_changed, ~is_own).limit(1)) is not None:
                return False
            connection.execute(delete(span_marks).where(is_own, span_marks.c.mark.in_([row["mark"] for row in old])))
        return True

    def related(self, trace_ids: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The hashes of these traces and of all that marks or logs tie to them, and the log of each that has one."""
        found, new = set(trace_ids), set(trace_ids)
        with self._db.reading() as connection:
            while new:
                new = self._neighbours(connection, list(new)) - found
                found |= new
            query = select(span_hashes.c.trace_id, span_hashes.c.body, span_traces.c.log_id)
            query = query.outerjoin(span_traces, span_traces.c.trace_id == span_hashes.c.trace_id)
            rows = connection.execute(query.where(self._db.among(span_hashes.c.trace_id, list(found)))).all()
        return {row.trace_id: row.body for row in rows}, {row.trace_id: row.log_id for row in rows if row.log_id}

    def _neighbours(self, connection: Connection, trace_ids: list[str]) -> set[str]:
        found: set[str] = set()
        for table, shared in ((span_marks, "mark"), (span_traces, "log_id")):
            own = table.alias()
            values = select(own.c[shared]).where(self._db.among(own.c.trace_id, trace_ids))
            found.update(connection.scalars(select(table.c.trace_id).where(table.c[shared].in_(values))))
        return found

    def drop_old(self) -> None:
        is_old = span_hashes.c.seen < time.time() - _KEPT_SECONDS
        is_old &= span_hashes.c.trace_id.not_in(select(span_traces.c.trace_id))
        with self._db.reading() as connection:
            found = connection.scalar(select(span_hashes.c.trace_id).where(is_old).limit(1))
        if found is not None:
            with self._db.writing() as connection:
                connection.execute(delete(span_hashes).where(is_old))


def _mark_rows(trace_id: str, marks: Collection[str], sender: str | None) -> list[dict[str, str]]:
    """Different senders share no mark, so their traces are never joined, nor kept from being joined by each other."""
    return [{"mark": mark if sender is None else f"{mark} {sender}", "trace_id": trace_id} for mark in marks]
