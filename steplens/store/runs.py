"""Stored runs. A run is a numbered row of chunks, each a compressed list of records.

A recorder appends one chunk at a time, and its number makes a repeated write harmless. A reader keeps what it
has folded so far, and fetches only the chunks that are new.
"""

import json
import secrets
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from cachetools import LRUCache
from sqlalchemy import (
    Connection,
    Row,
    and_,
    bindparam,
    case,
    delete,
    exists,
    select,
    update,
)

from steplens.errors import InputError
from steplens.model import Action, Run, Score, records
from steplens.model.grading import COMPARED
from steplens.model.ids import RUN_ID
from steplens.model.packed import compressed, packed
from steplens.parallel import Map
from steplens.store import search_index, totals
from steplens.store.database import Database, StoreError
from steplens.store.prices import StoredPrices
from steplens.store.report_quotes import cut_quotes
from steplens.store.schema import annotations, chunks, given_labels, replies, report_runs, runs, shares
from steplens.store.uploads import Uploads
from steplens.text import clean, one_line
from steplens.workers import Failed, Workers, attempt

_T = TypeVar("_T")

LOST_AFTER = 20.0
"""Seconds without a sign of life from its writer, after which a running run counts as lost."""

_CACHED_BYTES = 128_000_000
_CACHED_RUNS = 32
_DRAFT_CHARACTERS = 50_000
_ADVANCE = (
    update(runs)
    .where(runs.c.id == bindparam("run"), runs.c.length == bindparam("had"))
    .values(length=runs.c.length + 1, revision=runs.c.revision + 1, draft=None)
)
_ADD_CHUNK = chunks.insert()
_GIVEN_LABELS = select(given_labels).where(given_labels.c.run_id == bindparam("run")).order_by(given_labels.c.key)
_GIVEN_SCORE = select(annotations).where(annotations.c.run_id == bindparam("run"), annotations.c.kind == "score")


class UnknownRun(InputError):
    pass


class OutOfOrder(InputError):
    """A chunk came before the ones that precede it."""


def is_lost(running: bool, seen: float) -> bool:
    return running and time.time() - seen > LOST_AFTER


@dataclass
class _Cached:
    lock: threading.Lock = field(default_factory=threading.Lock)
    reader: records.Reader = field(default_factory=records.Reader)
    edition: str = ""
    length: int = 0
    size: int = 0
    stamp: tuple[int, bool] | None = None
    found: dict[str, Run] = field(default_factory=dict)
    """The run and its sub-agent runs as last handed out, so that what was derived from them is kept."""


class StoredRuns:
    """Reads, writes and deletes the runs themselves."""

    def __init__(self, db: Database, prices: StoredPrices, uploads: Uploads) -> None:
        self._db = db
        self._prices = prices
        self._uploads = uploads
        self._cache_lock = threading.Lock()
        self._cache: LRUCache[str, _Cached] = LRUCache(_CACHED_BYTES, getsizeof=_weight)

    def __reduce__(self) -> tuple[object, ...]:
        return _opened_in_worker, (self._db.where,)

    def get(self, run_id: str) -> Run:
        """The same object each time, for as long as the run is unchanged and in the cache."""
        root, within = self.split_id(run_id)
        with self._cache_lock:
            cached = self._cache.get(root) or _Cached()
        with cached.lock:
            self._catch_up(root, cached)
            with self._cache_lock:
                self._cache[root] = cached
            if within not in cached.found:
                top = cached.found[""]
                cached.found[within] = replace(descend(top, run_id, within), price_settings=top.price_settings)
            return cached.found[within]

    def each(self, work: Callable[[Run], _T], run_ids: Iterable[str], workers: Workers) -> Iterable[_T | Failed]:
        """The work on each run, in order. A cluster that can't read this store is sent the runs."""
        readers = self.readers_among(workers)
        if workers.cluster in (None, readers):
            return readers(partial(self._attempt, work), run_ids)
        return workers.on_packed(work, readers(partial(self._attempt, packed), run_ids))

    def readers_among(self, workers: Workers) -> Map:
        """Those that can open this store for themselves."""
        if self._db.in_memory:
            return map
        return workers.cluster if workers.cluster and self._db.is_postgresql else workers.local

    def _attempt(self, work: Callable[[Run], _T], run_id: str) -> _T | Failed:
        return attempt(work, partial(self.get, run_id), run_id)

    def __contains__(self, run_id: str) -> bool:
        try:
            self.head(run_id)
        except UnknownRun:
            return False
        return True

    def revision(self, run_id: str) -> int:
        """A number that changes whenever `get` would give something new. It reads no body."""
        head = self.head(run_id)
        return int(2 * head.revision + is_lost(head.running, head.seen))

    def draft(self, run_id: str) -> str | None:
        """What the model has written so far of the step that is under way."""
        head = self.head(run_id)
        return head.draft if head.running and not is_lost(head.running, head.seen) else None

    def append(self, run_id: str, number: int, body: bytes, *, running: bool) -> None:
        """Add chunk `number` to a run, unless it is already there. Chunk 1 starts the run."""
        advance = {"run": run_id, "had": number - 1, "running": running, "seen": time.time()}
        with self._db.writing() as connection:
            if number == 1:
                self._create(connection, run_id, length=0, running=False, seen=0)
            if connection.execute(_ADVANCE, advance).rowcount:
                connection.execute(_ADD_CHUNK, {"run_id": run_id, "number": number, "body": body})
                return
        if (length := self.length(run_id)) < number:
            raise OutOfOrder(f"Run {run_id} has {length} chunks, so chunk {number} can't come next.")

    def put(self, run_id: str, run: Run) -> None:
        """Make `run` the content of `run_id`, which keeps its name, labels, notes and links."""
        bodies, running = compressed(run), run.state == "running"
        with self._db.writing() as connection:
            self.write(connection, run_id, bodies, running=running, seen=time.time())

    def length(self, run_id: str) -> int:
        """How many chunks the run has."""
        return int(self.head(run_id).length)

    def heartbeat(self, run_id: str, draft: str | None = None, *, length: int | None = None) -> None:
        """Say that a run's writer is alive. A `draft` counts only while the run has `length` chunks."""
        text = None if draft is None else clean(draft[-_DRAFT_CHARACTERS:])
        with self._db.writing(counted=False) as connection:
            current = case((runs.c.length == length, text), else_=runs.c.draft)
            connection.execute(update(runs).where(runs.c.id == run_id).values(seen=time.time(), draft=current))

    def rename(self, run_id: str, name: str) -> None:
        """An empty name brings back the run's own title."""
        self.head(run_id)
        change = update(runs).values(name=one_line(name, 200) or None, revision=runs.c.revision + 1)
        with self._db.writing() as connection:
            connection.execute(change.where(runs.c.id == run_id))

    def delete(self, *run_ids: str) -> None:
        """Delete runs for good, with their notes, scores, checks and links. One that is already gone is no error."""
        with self._db.writing() as connection:
            self.remove(connection, run_ids)
        with self._cache_lock:
            for run_id in run_ids:
                self._cache.pop(run_id, None)
        self.erase_from_index()

    def erase_from_index(self) -> None:
        """Leave no trace of removed runs in the search index. It takes many short writes, so that others can write."""
        is_start = is_left = True
        while is_left:
            with self._db.writing(counted=False) as connection:
                is_left = search_index.compact(connection, is_start=is_start)
            is_start = False

    def remove(self, connection: Connection, run_ids: Sequence[str], *, for_good: bool = True) -> None:
        """Delete runs as a part of the caller's transaction.

        A shared report loses its quotes of them, and goes with the last of its runs.
        """
        if not run_ids:
            return
        cut_quotes(self._db, connection, run_ids)
        there = self.lock(connection, run_ids)
        search_index.remove(connection, there)
        with totals.changing(connection, there):
            connection.execute(delete(runs).where(self._db.among(runs.c.id, run_ids)))
        for table in (replies, annotations):
            connection.execute(delete(table).where(self._db.among(table.c.run_id, run_ids)))
        has_runs = exists().where(report_runs.c.token == shares.c.token)
        connection.execute(delete(shares).where(shares.c.run_id.is_(None), ~has_runs))
        if for_good:
            self._uploads.forget(connection, set(run_ids))

    def existing(self, run_ids: Sequence[str]) -> list[str]:
        """Those of these top runs that are stored, in no order."""
        with self._db.reading() as connection:
            return list(connection.scalars(select(runs.c.id).where(self._db.among(runs.c.id, run_ids))))

    def lock(self, connection: Connection, run_ids: Sequence[str]) -> list[str]:
        """Keep other writers off these top runs until the transaction ends. Gives those that exist."""
        no_change = update(runs).where(self._db.among(runs.c.id, run_ids)).values(revision=runs.c.revision)
        return list(connection.scalars(no_change.returning(runs.c.id)))

    def touch(self, connection: Connection, run_ids: Sequence[str], *, tables_updated: bool) -> None:
        """Mark runs as changed. Their derived rows are made again, unless the caller has updated those."""
        change = update(runs).where(self._db.among(runs.c.id, run_ids)).values(revision=runs.c.revision + 1)
        if tables_updated:
            change = change.values(tables_revision=runs.c.tables_revision + 1)
        connection.execute(change)

    def split_id(self, run_id: str) -> tuple[str, str]:
        """The top run's id, and the rest, which leads to a sub-agent."""
        if not (match := RUN_ID.fullmatch(run_id)):
            raise _unknown(run_id)
        return match[1], match[2]

    def head(self, run_id: str) -> Row[Any]:
        with self._db.reading() as connection:
            head = connection.execute(select(runs).where(runs.c.id == self.split_id(run_id)[0])).first()
        if head is None:
            raise _unknown(run_id)
        return head

    def _create(self, connection: Connection, run_id: str, **values: Any) -> None:
        connection.execute(self._db.insert(runs).on_conflict_do_nothing(), new_row(run_id, **values))

    def write(self, connection: Connection, run_id: str, bodies: list[bytes], *, running: bool, seen: float) -> None:
        """Make `bodies` all of the run's chunks, whether it is new or not."""
        self._create(connection, run_id, length=0, running=running, seen=0)
        values = {"length": len(bodies), "edition": secrets.token_hex(4), "running": running, "seen": seen}
        change = update(runs).where(runs.c.id == run_id).values(revision=runs.c.revision + 1, **values)
        connection.execute(change)
        connection.execute(delete(chunks).where(chunks.c.run_id == run_id))
        for number, body in enumerate(bodies, 1):
            connection.execute(_ADD_CHUNK, {"run_id": run_id, "number": number, "body": body})

    def _catch_up(self, run_id: str, cached: _Cached) -> None:
        """One statement, so that the row and its chunks are of the same moment."""
        known = case((runs.c.edition == cached.edition, cached.length), else_=0)
        query = (
            select(runs, chunks.c.body)
            .outerjoin(chunks, and_(chunks.c.run_id == runs.c.id, chunks.c.number > known))
            .where(runs.c.id == run_id)
            .order_by(chunks.c.number)
        )
        with self._db.reading() as connection:
            rows = connection.execute(query).all()
        if not rows:
            cached.stamp = None
            raise _unknown(run_id)
        head = rows[0]
        lost = is_lost(head.running, head.seen)
        if (head.edition, (head.revision, lost)) == (cached.edition, cached.stamp):
            return
        if head.edition != cached.edition:
            cached.reader, cached.length, cached.size = records.Reader(), 0, 0
        cached.edition, cached.stamp = "", None  # If a chunk is damaged, the next reader starts over.
        try:
            for text in (zlib.decompress(row.body) for row in rows if row.body is not None):
                cached.reader.feed(json.loads(text))
                cached.length += 1
                cached.size += len(text)
            if cached.length != head.length:
                raise ValueError(f"it has {cached.length} of its {head.length} chunks")
            run = self._as_stored(cached.reader.run(lost=lost), head)
        except (zlib.error, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            damaged = f"Run {run_id} is damaged in the store at {self._db.label}: {error}."
            remedy = "Adding its file again, or `copy-store` from a backup, mends it."
            raise StoreError(f"{damaged} {remedy}", is_damage=True) from error
        cached.found = {"": self._prices.book([run_id]).applied(run)}
        cached.edition, cached.stamp = head.edition, (head.revision, lost)

    def _as_stored(self, run: Run, head: Row[Any]) -> Run:
        """The run with the name, labels and score that the store keeps beside it."""
        if head.from_schema_1:
            from steplens.loaders.discovery.wrapper import with_wrapper_facts

            run = with_wrapper_facts(run)
        elif run.score and run.score.rule == COMPARED:
            from steplens.loaders.discovery.wrapper import graded_again

            run = graded_again(run)
        with self._db.reading() as connection:
            labels = {row.key: row.value for row in connection.execute(_GIVEN_LABELS, {"run": head.id})}
            given = connection.execute(_GIVEN_SCORE, {"run": head.id}).first()
        if given and not (given.by_model and run.score):
            run = replace(run, score=Score(given.value, given.author, run.score.expected if run.score else None))
        return replace(run, id=head.id, name=head.name or run.name, labels=run.labels | labels)


@lru_cache(4)
def _opened_in_worker(where: str) -> StoredRuns:
    db = Database(where, readonly=True)
    return StoredRuns(db, StoredPrices(db), Uploads(db))


def _weight(cached: _Cached) -> int:
    """Its size, within bounds that let the cache hold any two runs, and no more than `_CACHED_RUNS`."""
    return min(max(cached.size, _CACHED_BYTES // _CACHED_RUNS), _CACHED_BYTES // 2)


def new_row(run_id: str, **values: Any) -> dict[str, Any]:
    return {"id": run_id, "added": time.time(), "revision": 0, "edition": secrets.token_hex(4), **values}


def descend(run: Run, run_id: str, within: str) -> Run:
    """The sub-agent's run that `within`, the rest of its id, names in a top run."""
    numbers = [int(number) for number in within.split(".")[1:]]
    for position, nth in zip(numbers[::2], numbers[1::2], strict=True):
        step = run.steps[position - 1] if 1 <= position <= len(run.steps) else None
        if not isinstance(step, Action) or not 1 <= nth <= len(step.children):
            raise _unknown(run_id)
        run = step.children[nth - 1]
    return replace(run, id=run_id)


def _unknown(run_id: str) -> UnknownRun:
    return UnknownRun(f"There is no run {one_line(run_id, 60)} in this store.")
