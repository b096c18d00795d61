"""Adding runs, each under a hash of its content."""

import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, select

from steplens.errors import InputError
from steplens.model import Run, ids
from steplens.model.packed import decoded
from steplens.store.database import Database
from steplens.store.entries import PreparedRun, entry_of
from steplens.store.prices import StoredPrices
from steplens.store.readings import checksum
from steplens.store.refresh import Worked, write_rows
from steplens.store.runs import StoredRuns, new_row
from steplens.store.schema import chunks, runs
from steplens.store.senders import RunSenders

_AT_ONCE = 500


class Added(NamedTuple):
    id: str
    is_new: bool
    checksum: int
    """Of what is stored now."""


class RunAdder:
    """Adds finished runs."""

    def __init__(self, db: Database, runs: StoredRuns, prices: StoredPrices) -> None:
        self._db = db
        self._runs = runs
        self._prices = prices

    def add_all(self, many: Iterable[Run], sender: str | None = None) -> list[str]:
        """Store all of the runs or none."""
        return [added.id for added in self.add_entries(list(map(self.entry_maker(), many)), sender=sender)]

    def entry_maker(self) -> Callable[[Run], PreparedRun]:
        """The work on one run before `add_entries`, as a function that can be sent to another process."""
        return partial(entry_of, was_released=self.has_first_release_ids(), prices=self._prices.book([]))

    def has_first_release_ids(self) -> bool:
        with self._db.reading() as connection:
            return connection.scalar(select(runs.c.id).where(runs.c.from_schema_1).limit(1)) is not None

    def as_added(self, run_id: str) -> Run | None:
        """The run without the labels, score and name that it was given later. None if it is gone or damaged."""
        bodies = self._bodies([run_id]).get(run_id)
        return _readable(bodies) if bodies else None

    def add_entries(
        self,
        entries: Sequence[PreparedRun],
        beside: Callable[[Connection], None] | None = None,
        sender: str | None = None,
    ) -> list[Added]:
        """Store all of them or none. `beside` writes more in the same transaction.

        `sender` names a recorder's token, which is refused if it would change a run that is not its own.
        """
        known = self._bodies([run_id for entry in entries for run_id in (entry.id, *entry.released_ids)])
        stored = set(known)
        placed, changed = [], {}
        for entry in entries:
            run_id = next(filter(known.__contains__, (entry.id, *entry.released_ids)), entry.id)
            if run_id in known and known[run_id] != entry.bodies:
                run_id, entry = self._reconciled(run_id, known[run_id], entry)
                if run_id not in known and (found := self._bodies([run_id])):
                    known |= found
                    stored.add(run_id)
            placed.append(Added(run_id, run_id not in known, checksum(entry.bodies)))
            if known.get(run_id) != entry.bodies:
                known[run_id], changed[run_id] = entry.bodies, entry
        with self._db.writing() as connection:
            if sender is None:
                RunSenders(self._db).release(connection, list(changed.keys() - stored))
            else:
                RunSenders(self._db).claim(connection, list(changed), sender)
            self._write_entries(connection, changed, stored)
            if beside:
                beside(connection)
        return placed

    def put_copy(self, run_id: str, run: Run, sender: str | None = None) -> str:
        """Store a run that was recorded elsewhere as `run_id`, in place of an earlier copy. Returns its id here."""
        stored = None
        with suppress(InputError):  # It is new, or its copy is damaged.
            stored = self._runs.get(run_id)
        if stored is None:
            if any(known != run_id and known in self._runs for known in (ids.content_id(run), *ids.released_ids(run))):
                return self.add_all([run], sender)[0]
        elif stored.state is None:  # The id is taken by a run from a file.
            return self.add_all([run], sender)[0]
        elif stored.state == "running" or len(stored.steps) > len(run.steps):
            return run_id
        if run.state == "running":
            now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
            copied = f"Copied on {now}, while it was running. Push it again for the rest."
            run = replace(run.as_snapshot(), warnings=(copied, *run.warnings))
        self._runs.put(run_id, run)
        return run_id

    def _bodies(self, run_ids: Sequence[str]) -> dict[str, list[bytes]]:
        query = select(runs.c.id, chunks.c.body).outerjoin(chunks).where(self._db.among(runs.c.id, run_ids))
        found: dict[str, list[bytes]] = {}
        with self._db.reading() as connection:
            for run_id, body in connection.execute(query.order_by(chunks.c.number)):
                found.setdefault(run_id, []).append(body or b"")
        return found

    def _reconciled(self, run_id: str, bodies: list[bytes], entry: PreparedRun) -> tuple[str, PreparedRun]:
        """The id and the content for an entry whose id is taken by other bytes."""
        if (theirs := _readable(bodies)) is None:  # A damaged run is mended by adding it again.
            return run_id, entry
        ours = entry.run()
        our_facts, their_facts = ids.later_facts(ours).items(), ids.later_facts(theirs).items()
        if ours.parent != theirs.parent or not (our_facts <= their_facts or their_facts <= our_facts):
            return run_id if entry.is_trial else ids.variant_id(ours), entry
        labels, score = theirs.labels | ours.labels, ours.score or theirs.score
        newer = replace(ours, source=theirs.source, name=theirs.name, labels=labels, score=score)
        if newer == theirs or not their_facts <= our_facts:
            return run_id, entry._replace(bodies=bodies)
        return run_id, self.entry_maker()(newer)

    def _write_entries(self, connection: Connection, entries: dict[str, PreparedRun], stored: set[str]) -> None:
        """A run that was there may have a name, labels or a price of its own, so its rows are left to a refresh."""
        now = time.time()
        heads = [
            # A microsecond apart, so that lists keep the order.
            new_row(run_id, length=len(entry.bodies), running=False, seen=0, added=now + place / 1e6)
            for place, (run_id, entry) in enumerate(entries.items())
            if run_id not in stored
        ]
        create = self._db.insert(runs).on_conflict_do_nothing().returning(runs.c.id)
        created = connection.scalars(create, heads).all() if heads else []
        for start in range(0, len(created), _AT_ONCE):
            batch = [Worked(run_id, 0, entries[run_id].rows) for run_id in created[start : start + _AT_ONCE]]
            bodies = [
                {"run_id": run_id, "number": number, "body": body}
                for run_id, _, _ in batch
                for number, body in enumerate(entries[run_id].bodies, 1)
            ]
            connection.execute(chunks.insert(), bodies)
            write_rows(connection, batch)
        for run_id in sorted(stored & entries.keys()):
            self._runs.write(connection, run_id, entries[run_id].bodies, running=False, seen=0)


def _readable(bodies: list[bytes]) -> Run | None:
    try:
        return decoded(bodies)
    except (InputError, TypeError, ValueError, zlib.error):
        return None
