"""What `add` keeps about the files that it has read. Losing any of it only has files read again.

Each row goes with a run, and is deleted with it. None is put in the trash or copied to another store.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import delete, select

from steplens.model import Json
from steplens.stamps import installation_stamp
from steplens.store.database import Database
from steplens.store.runs import StoredRuns
from steplens.store.schema import chunks, readings


class Reading(NamedTuple):
    source: str
    run_id: str
    value: Json


class StoredReadings:
    """A key stands for one value for good, so rows that two writers have mixed are still right."""

    def __init__(self, db: Database, runs: StoredRuns) -> None:
        self._db = db
        self._runs = runs

    def of(self, source: str) -> dict[str, Json]:
        """By key, those that this very installation of steplens made. A damaged one is left out."""
        query = select(readings.c.key, readings.c.body).filter_by(source=source, version=installation_stamp())
        found = {}
        with self._db.reading() as connection:
            for key, body in connection.execute(query).all():
                with suppress(zlib.error, TypeError):
                    found[key] = json.loads(zlib.decompress(body))
        return found

    def replace(self, sources: Sequence[str], new: Mapping[str, Reading], kept: Sequence[str]) -> None:
        """Leave these sources, and the runs of the new rows, with only the rows that are new or kept."""
        run_ids = list({reading.run_id for reading in new.values()})
        own = self._db.among(readings.c.source, sources) | self._db.among(readings.c.run_id, run_ids)
        with self._db.writing(counted=False) as connection:
            there = set(self._runs.lock(connection, run_ids))
            connection.execute(delete(readings).where(own, ~self._db.among(readings.c.key, kept)))
            rows = [
                {"key": key, "source": source, "run_id": run_id, "version": installation_stamp(), "body": _body(value)}
                for key, (source, run_id, value) in new.items()
                if run_id in there
            ]
            if rows:
                connection.execute(self._db.insert(readings).on_conflict_do_nothing(), rows)

    def checksums(self, run_ids: Sequence[str]) -> dict[str, int]:
        """The `checksum` of each of these runs as it is stored now, so that one that is damaged is noticed too."""
        query = select(chunks.c.run_id, chunks.c.body).where(self._db.among(chunks.c.run_id, run_ids))
        found: dict[str, int] = {}
        with self._db.reading() as connection:
            rows = connection.execute(query.order_by(chunks.c.run_id, chunks.c.number).execution_options(yield_per=16))
            for run_id, body in rows:
                found[run_id] = checksum([body] if isinstance(body, bytes) else [], found.get(run_id, 0))
        return found


def checksum(bodies: Iterable[bytes], start: int = 0) -> int:
    for body in bodies:
        start = zlib.crc32(body, start)
    return start


def _body(value: Json) -> bytes:
    return zlib.compress(json.dumps(value).encode())
