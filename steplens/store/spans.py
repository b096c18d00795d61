"""Logs of the spans that came over OTLP. A log is a numbered row of chunks, and names the runs built from it."""

import json
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Update, delete, exists, func, select, true, update

from steplens.model import Run
from steplens.model.packed import compressed
from steplens.store.database import Database
from steplens.store.notes import move_notes
from steplens.store.runs import StoredRuns
from steplens.store.schema import chunks, runs, span_chunks, span_hashes, span_logs, span_traces
from steplens.text import plural

KEPT_SECONDS = 24 * 3600
"""How long a log waits for more spans."""
KEPT_WITHOUT_RUN_SECONDS = 3600

Move = Callable[[str, int], tuple[str, int] | None]
"""Given a run's id and a position, where that step is after a change, if it is known."""


class LogPart(NamedTuple):
    """What a new log takes over from one that is split."""

    traces: set[str]
    runs: dict[str, str]
    chunk: bytes


class LogRow(NamedTuple):
    id: str
    length: int
    hashed: int
    built: int
    seen: float
    runs: dict[str, str]
    """The id of each run, with a span that is part of it."""
    sender: str | None
    """The name of the recorder's token that began it. None if an editor did."""


class RunVersion(NamedTuple):
    """Which chunks a stored run has."""

    id: str
    edition: str
    length: int


class SpanLogs:
    """Keeps the logs, and stores the runs that are built from them."""

    def __init__(self, db: Database, runs: StoredRuns) -> None:
        self._db = db
        self._runs = runs

    def logs_of(self, trace_ids: Sequence[str]) -> dict[str, str]:
        query = select(span_traces).where(self._db.among(span_traces.c.trace_id, trace_ids))
        with self._db.reading() as connection:
            return {row.trace_id: row.log_id for row in connection.execute(query)}

    def owners(self, trace_ids: Sequence[str]) -> dict[str, tuple[str | None, str | None]]:
        """The log and the sender of each known trace. One whose run was deleted has only a sender."""
        hashed = select(*span_hashes.c["trace_id", "sender"]).where(self._db.among(span_hashes.c.trace_id, trace_ids))
        logged = select(span_traces, span_logs.c.sender).join(span_logs)
        with self._db.reading() as connection:
            found = {row.trace_id: (None, row.sender) for row in connection.execute(hashed)}
            rows = connection.execute(logged.where(self._db.among(span_traces.c.trace_id, trace_ids)))
            return found | {row.trace_id: (row.log_id, row.sender) for row in rows}

    def start_logs(self, first_chunks: Mapping[str, tuple[bytes, str | None]]) -> list[str]:
        """Give each trace a log with this chunk and sender. Returns those that no other writer began first."""
        logs = {trace: _log_row(sender, time.time(), built=0) for trace, (_, sender) in sorted(first_chunks.items())}
        claim = self._db.insert(span_traces).on_conflict_do_nothing().returning(span_traces.c.trace_id)
        with self._db.writing() as connection:
            connection.execute(span_logs.insert(), list(logs.values()))
            begun = list(connection.scalars(claim, [{"trace_id": key, "log_id": logs[key]["id"]} for key in logs]))
            if bodies := [{"log_id": logs[key]["id"], "number": 1, "body": first_chunks[key][0]} for key in begun]:
                connection.execute(span_chunks.insert(), bodies)
            if unused := [logs[trace]["id"] for trace in logs.keys() - set(begun)]:
                connection.execute(delete(span_logs).where(self._db.among(span_logs.c.id, unused)))
        return begun

    def span_chunks(self, log_id: str, *, after: int) -> Sequence[bytes]:
        query = select(span_chunks.c.body).where(span_chunks.c.log_id == log_id, span_chunks.c.number > after)
        with self._db.reading() as connection:
            return connection.scalars(query.order_by(span_chunks.c.number)).all()

    def append_spans(self, log_id: str, number: int, body: bytes) -> bool:
        """Add chunk `number`. False if another writer has added it or the log is gone, and it must be made again."""
        advance = update(span_logs).filter_by(id=log_id, length=number - 1)
        with self._db.writing() as connection:
            if not connection.execute(advance.values(length=number, pending=True, seen=time.time())).rowcount:
                return False
            connection.execute(span_chunks.insert(), {"log_id": log_id, "number": number, "body": body})
        return True

    def pending_logs(self) -> Sequence[str]:
        """The logs that have spans which their runs lack, or a run that is running."""
        with self._db.reading() as connection:
            return connection.scalars(
                select(span_logs.c.id).where(span_logs.c.pending).order_by(span_logs.c.seen)
            ).all()

    def backlog(self) -> int:
        """How many logs have spans that their runs lack."""
        return self._count(span_logs.c.built < span_logs.c.length)

    def without_runs(self) -> int:
        """How many of those have no run yet, and so are missing from every list."""
        return self._count((span_logs.c.built < span_logs.c.length) & (span_logs.c.runs == "{}"))

    def missing_note(self) -> str | None:
        """What a list must say while there are such."""
        count = self.without_runs()
        return f"{plural(count, 'received trace')} must still be read, so runs may be missing here." if count else None

    def _count(self, condition: ColumnElement[bool]) -> int:
        with self._db.reading() as connection:
            return connection.execute(select(func.count()).where(span_logs.c.pending == true(), condition)).scalar_one()

    def rows(self, log_ids: Collection[str]) -> list[LogRow]:
        query = select(*span_logs.c[*LogRow._fields]).where(self._db.among(span_logs.c.id, list(log_ids)))
        with self._db.reading() as connection:
            found = connection.execute(query.order_by(span_logs.c.seen))
            return [LogRow(*row)._replace(runs=json.loads(row.runs)) for row in found]

    def merge(self, base: LogRow, rows: list[LogRow], chunk: bytes) -> None:
        """Give `base` the traces and runs of all `rows`, and a chunk with their spans. The oldest run comes first."""
        others = [row.id for row in rows if row.id != base.id]
        keys = {run_id: key for row in rows for run_id, key in row.runs.items()}
        with self._db.writing() as connection:
            if not _lock_unchanged(connection, rows):
                return
            ordered = dict.fromkeys(_existing(connection, keys), "") | keys
            length, seen = base.length + 1, max(row.seen for row in rows)
            change = {"length": length, "hashed": length, "pending": True, "seen": seen, "runs": json.dumps(ordered)}
            connection.execute(update(span_logs).filter_by(id=base.id).values(change))
            connection.execute(span_chunks.insert(), {"log_id": base.id, "number": length, "body": chunk})
            is_moved = self._db.among(span_traces.c.log_id, others)
            connection.execute(update(span_traces).where(is_moved).values(log_id=base.id))
            connection.execute(delete(span_logs).where(self._db.among(span_logs.c.id, others)))

    def split(self, row: LogRow, parts: list[LogPart]) -> None:
        """Replace a log whose runs are up to date by one for each part."""
        with self._db.writing() as connection:
            if not _lock_unchanged(connection, [row]):
                return
            for part in parts:
                log = _log_row(row.sender, row.seen, built=1)
                log_id = log["id"]
                connection.execute(span_logs.insert(), log)
                connection.execute(span_chunks.insert(), {"log_id": log_id, "number": 1, "body": part.chunk})
                is_moved = self._db.among(span_traces.c.trace_id, list(part.traces))
                connection.execute(update(span_traces).where(is_moved).values(log_id=log_id))
                _set_runs(connection, log_id, part.runs)
            connection.execute(delete(span_logs).filter_by(id=row.id))

    def publish(
        self, row: LogRow, built: int, kept: dict[str, str], changed: dict[str, Run], move: Move | None
    ) -> list[RunVersion]:
        """Store the runs of a log's first `built` chunks, unless another server has built it since `row` was read.

        `kept` is the log's new `runs`. One that it lacks has become part of another. Notes follow their steps.
        Returns the runs that it wrote.
        """
        bodies = {run_id: compressed(run) for run_id, run in changed.items()}
        with self._db.writing() as connection:
            if not connection.execute(_as_built(row).values(built=built)).rowcount:
                return []
            for run_id, run in changed.items():
                self._runs.write(connection, run_id, bodies[run_id], running=run.state == "running", seen=time.time())
            there = _existing(connection, kept)
            if move is not None:
                self._move_notes(connection, list(row.runs), there, move)
            _set_runs(connection, row.id, kept)
            self._runs.remove(connection, list(row.runs.keys() - kept.keys()))
            written = select(*runs.c[*RunVersion._fields]).where(self._db.among(runs.c.id, list(changed)))
            return list(map(RunVersion._make, connection.execute(written)))

    def extend(self, row: LogRow, built: int, run: RunVersion, body: bytes | None) -> RunVersion | None:
        """As `publish`, for a log whose one run gains this chunk, if any. None if either is not as it was."""
        grown = run._replace(length=run.length + (body is not None))
        lock = _as_built(row).values(built=row.built)
        same = update(runs).filter_by(**run._asdict())
        change = {
            "length": grown.length,
            "revision": runs.c.revision + (grown.length - run.length),
            "seen": time.time(),
        }
        with self._db.writing() as connection:
            if not connection.execute(lock).rowcount or not connection.execute(same.values(change)).rowcount:
                return None
            if body is not None:
                connection.execute(chunks.insert(), {"run_id": run.id, "number": grown.length, "body": body})
            connection.execute(update(span_logs).filter_by(id=row.id).values(built=built))
            _set_runs(connection, row.id, row.runs)
        return grown

    def _move_notes(self, connection: Connection, run_ids: list[str], there: Sequence[str], move: Move) -> None:
        """`move` reads the runs on another connection, and so as they were."""

        def new_place(run_id: str, position: int) -> tuple[str, int] | None:
            place = move(run_id, position)
            return place if place and self._runs.split_id(place[0])[0] in there else None

        move_notes(connection, run_ids, new_place)

    def keep_alive(self, row: LogRow) -> None:
        """A model call may take minutes, and its span comes only then."""
        with self._db.writing(counted=False) as connection:
            connection.execute(update(runs).where(runs.c.id.in_(row.runs), runs.c.running).values(seen=time.time()))

    def drop_old_logs(self) -> None:
        """Drop the logs that are past their time, and those of several runs that have all been deleted."""
        log, now = span_logs.c, time.time()
        is_empty = log.runs == "{}"
        is_old = (log.seen < now - KEPT_SECONDS) | (is_empty & (log.seen < now - KEPT_WITHOUT_RUN_SECONDS))
        with self._db.reading() as connection:
            found = list(connection.scalars(select(log.id).where(is_old, ~log.pending)))
            shared = connection.execute(select(log.id, log.runs).where(log.run_id.is_(None), ~is_empty, ~log.pending))
            found += [row.id for row in shared.all() if not _existing(connection, json.loads(row.runs))]
        if found:
            with self._db.writing() as connection:
                connection.execute(delete(span_logs).where(self._db.among(log.id, found), ~log.pending))


def _log_row(sender: str | None, seen: float, *, built: int) -> dict[str, Any]:
    """A new log of one chunk."""
    counts = {"length": 1, "hashed": built, "built": built}
    return {"id": secrets.token_hex(8), "pending": not built, "seen": seen, "runs": "{}", "sender": sender, **counts}


def _as_built(row: LogRow) -> Update:
    """An update of the log, unless it has been built since `row` was read."""
    return update(span_logs).filter_by(id=row.id, built=row.built, runs=json.dumps(row.runs))


def _lock_unchanged(connection: Connection, rows: list[LogRow]) -> bool:
    """Lock the logs for this transaction, in one order on all servers. False if one is not as it was read."""
    for row in sorted(rows, key=lambda row: row.id):
        same = update(span_logs).filter_by(id=row.id, length=row.length, runs=json.dumps(row.runs))
        if not connection.execute(same.values(length=row.length)).rowcount:
            return False
    return True


def _existing(connection: Connection, run_ids: Collection[str]) -> Sequence[str]:
    return connection.scalars(select(runs.c.id).where(runs.c.id.in_(list(run_ids))).order_by(runs.c.added)).all()


def _set_runs(connection: Connection, log_id: str, kept: dict[str, str]) -> None:
    """A log that has one run is deleted with it."""
    there = _existing(connection, kept)
    pending = (span_logs.c.length > span_logs.c.built) | exists().where(runs.c.id.in_(there), runs.c.running)
    only = there[0] if len(there) == 1 else None
    connection.execute(
        update(span_logs).filter_by(id=log_id).values(runs=json.dumps(kept), run_id=only, pending=pending)
    )
