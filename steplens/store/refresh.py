"""Keeps the tables in step with the runs, and with the code and prices that fill them.

A recorder only appends. Whoever asks for the tables next works out the rows that are behind.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import LRUCache
from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, func, select, true, union_all, update

from steplens.errors import InputError
from steplens.jobs import Job
from steplens.model import Run
from steplens.parallel import batched
from steplens.store import search_index, tables, totals
from steplens.store.database import Database, StoreError
from steplens.store.entries import TableRows, table_rows
from steplens.store.runs import LOST_AFTER, StoredRuns
from steplens.store.schema import HAS_CHANGED, runs
from steplens.text import plural
from steplens.version import tables_version
from steplens.workers import Workers, open_workers

_T = TypeVar("_T")
_Due = tuple[str, int]
"""A run's id and revision."""
_FEW = 40
"""No more runs than this are worked out in this process."""
_PAGE = 5_000
"""A refresh holds the ids of about this many runs at a time."""
_MARK = update(runs).where(runs.c.id == bindparam("run"))


class Stamp(NamedTuple):
    """The state of the store. It changes whenever a list or table would."""

    changes: int
    """`Database.changes`."""
    lost: int
    """Runs whose writer has fallen silent, which takes no write."""
    runs: int
    behind: int
    """Runs whose rows are missing or outdated."""
    waiting: int
    """Those of them that are more than a running run's latest steps."""


_caught_up: ContextVar[tuple[object, Stamp] | None] = ContextVar("caught_up", default=None)


class Worked(NamedTuple):
    run_id: str
    revision: int
    rows: TableRows


class DerivedTables:
    """Fills the tables, and remembers what was computed from them."""

    def __init__(self, db: Database, runs: StoredRuns) -> None:
        self._db = db
        self._runs = runs
        self.longest_wait: float | None = None
        """Seconds that a query waits for rows that are behind. A thread then goes on with them. None waits for all."""
        self._starting = threading.Lock()
        self._refreshing = threading.Lock()
        self._background: tuple[Job[None], float] | None = None
        self._failure: InputError | None = None
        """Why the thread last stopped short."""
        self._stamp: Stamp | None = None
        self._answers_lock = threading.Lock()
        self._answers: LRUCache[str, tuple[Stamp, threading.Lock, list[Any]]] = LRUCache(32)

    def remembered(self, key: object, compute: Callable[[], _T]) -> _T:
        """The result of `compute`, kept by the `repr` of `key` until anything in the tables changes.

        Whoever asks while it is being computed waits for that.
        """
        with self.caught_up() as stamp:
            with self._answers_lock:
                known = self._answers.get(repr(key))
                if known is None or known[0] != stamp:
                    known = self._answers[repr(key)] = stamp, threading.Lock(), []
            _, computing, result = known
            with computing:
                if not result:
                    result.append(compute())
        return cast(_T, result[0])

    def stamp(self) -> Stamp:
        """The store's state now. The runs are counted only if something has changed since the last call."""
        changes = self._db.changes()
        is_lost = runs.c.seen < time.time() - LOST_AFTER
        with self._db.reading() as connection:
            lost = connection.execute(select(func.count()).where(runs.c.running == true(), is_lost)).scalar_one()
            known = self._stamp
            if known is None or known.changes != changes:
                known = self._stamp = Stamp(changes, lost, *_counts(connection))
        return known._replace(lost=lost)

    @contextmanager
    def caught_up(self) -> Iterator[Stamp]:
        """Catch up once for all the queries inside."""
        stamp = self.catch_up()
        token = _caught_up.set((self, stamp))
        try:
            yield stamp
        finally:
            _caught_up.reset(token)

    def catch_up(self) -> Stamp:
        """Refresh for at most `longest_wait`. Raises `StoreError` if the rows that are behind can't be written."""
        if (known := _caught_up.get()) and known[0] is self:
            return known[1]
        if not (stamp := self.stamp()).behind:
            self._failure = None
            return stamp
        if self.longest_wait is None:
            self.refresh()
            return self.stamp()
        with self._starting:
            if self._background is None or not self._background[0].is_running:
                self._background = Job(lambda _: self._refresh_in_background()), time.monotonic() + self.longest_wait
            job, deadline = self._background
        if job.wait(max(deadline - time.monotonic(), 0)):
            job.result()
        stamp = self.stamp()
        if stamp.behind and self._failure:
            raise StoreError(str(self._failure))
        return stamp

    def refresh(self, workers: Workers | None = None, progress: Callable[[int, int], None] | None = None) -> None:
        """Work out the rows that are behind, newest first. `progress` is told how many are done, and of how many."""
        with self._refreshing:
            with self._db.reading() as connection:
                _, behind, _ = _counts(connection)
            if not behind:
                return
            try:
                self._fill(behind, workers, progress)
            except StoreError as error:
                missing = f"Its tables need an update for {plural(behind, 'run')}, so a list would be wrong."
                raise StoreError(f"{error} {missing}") from error

    def _fill(self, behind: int, workers: Workers | None, progress: Callable[[int, int], None] | None) -> None:
        with self._db.writable() as db:
            done = 0
            map_ = self._runs.readers_among(workers) if workers and behind > _FEW else map
            for batch in batched(map_(partial(_work_out, self._runs), self._due(behind))):
                with db.writing() as connection:
                    write_rows(connection, list({worked.run_id: worked for worked in batch}.values()))
                self._failure = None
                done += len(batch)
                if progress:
                    progress(done, max(done, behind))

    def _due(self, behind: int) -> Iterator[_Due]:
        """A few are looked up in the indexes. Many are found by going through all runs, a page at a time."""
        due, newest_first = select(runs.c.id, runs.c.revision), (runs.c.added.desc(), runs.c.id.desc())
        if behind <= _PAGE:
            yield from self._read(due.where(runs.c.id.in_(union_all(*_behind(runs.c.id)))).order_by(*newest_first))
            return
        is_behind = HAS_CHANGED | runs.c.tables_version.is_distinct_from(tables_version())
        rest = pages = due.add_columns(runs.c.added, is_behind).order_by(*newest_first).limit(_PAGE)
        while page := self._read(rest):
            yield from ((run_id, revision) for run_id, revision, _, is_due in page if is_due)
            last_id, _, added, _ = page[-1]
            rest = pages.where(runs.c.added <= added, (runs.c.added < added) | (runs.c.id < last_id))
            yield from self._read(due.where(HAS_CHANGED, runs.c.added > added))  # Live runs don't wait for the end.

    def _read(self, query: "Select[*tuple[Any, ...]]") -> list[Any]:
        with self._db.reading() as connection:
            return list(map(tuple, connection.execute(query)))

    def _refresh_in_background(self) -> None:
        try:
            with open_workers() as workers:
                self.refresh(workers)
        except InputError as error:
            if str(error) != str(self._failure):
                logging.getLogger("steplens").warning("Warning: %s", error)
            self._failure = error


def _work_out(stored: StoredRuns, due: _Due) -> Worked:
    try:
        return Worked(*due, table_rows(stored.get(due[0])))
    except Exception as error:  # Deleted meanwhile, or damaged: the other runs are still listed.
        if isinstance(error, StoreError) and not error.is_damage:
            raise
        return Worked(*due, table_rows(Run(name="Unreadable run", failure=str(error))))


def _behind(*columns: ColumnElement[Any]) -> list["Select[*tuple[Any, ...]]"]:
    """Queries that together give each run that is behind once: the outdated ones, and last the changed ones.

    Each can use an index, which their conditions joined by OR could not.
    """
    version, current = runs.c.tables_version, tables_version()
    is_current = version + "" == current  # As an expression, so that the index on this column is not the one used.
    conditions = version.is_(None), version < current, version > current, HAS_CHANGED & is_current
    return [select(*columns).select_from(runs).where(condition) for condition in conditions]


def _counts(connection: Connection) -> tuple[int, int, int]:
    """The last three fields of `Stamp`."""
    *outdated, changed = _behind(func.count())
    counts = (query.scalar_subquery() for query in (*outdated, changed, changed.where(runs.c.running)))
    *numbers, running = connection.execute(select(*counts)).one()
    behind = sum(numbers)
    if behind > _PAGE:
        stored = select(func.count()).select_from(runs)
    else:
        listed = select(func.coalesce(func.sum(tables.totals.c.runs), 0)).filter_by(key=totals.EVERY_RUN)
        is_unlisted = ~exists().where(tables.figures.c.run_id == runs.c.id)
        unlisted = (query.where(is_unlisted).scalar_subquery() for query in _behind(func.count()))
        stored = select(sum(unlisted, listed.scalar_subquery()))
    return connection.execute(stored).scalar_one(), behind, behind - running


def write_rows(connection: Connection, batch: Sequence[Worked]) -> None:
    """Replace the runs' rows. A run that has changed since stays behind, and one that is gone is left out."""
    marks = [
        {"run": run_id, "tables_revision": revision, "tables_version": tables_version()}
        for run_id, revision, _ in batch
    ]
    connection.execute(_MARK, sorted(marks, key=lambda mark: str(mark["run"])))
    ids = [worked.run_id for worked in batch]
    query = select(runs.c.id, runs.c.added, runs.c.running).where(runs.c.id.in_(ids))
    heads = {head.id: {"added": head.added, "running": head.running} for head in connection.execute(query)}
    with totals.changing(connection, ids):
        for name, table in tables.metadata.tables.items():
            if table is tables.totals:
                continue
            connection.execute(table.delete().where(table.c.run_id.in_(ids)))
            rows = [
                {"run_id": run_id, **row, **(heads[run_id] if table is tables.figures else {})}
                for run_id, _, own in batch
                if run_id in heads
                for row in (_label_rows(own) if table is tables.labels else own.get(name, ()))
            ]
            if rows:
                connection.execute(table.insert(), rows)
    terms = {run_id: own["run_terms"][0]["terms"] for run_id, _, own in batch if run_id in heads}
    search_index.write(connection, terms)


def _label_rows(rows: TableRows) -> list[dict[str, str]]:
    [figures] = rows["figures"]
    return [{"key": key, "value": value} for key, value in tables.labels_in(figures["labels"]).items()]
