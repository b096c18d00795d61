"""Remembers the long runs that this server has built, and appends their new spans to them."""

import logging
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from steplens.dashboard.receiver.building import Outline
from steplens.dashboard.receiver.changes import NotAppendableError
from steplens.dashboard.receiver.growing import GrowingRun
from steplens.dashboard.receiver.logs import LogEditor
from steplens.errors import InputError
from steplens.model import Run, records
from steplens.store import Store
from steplens.store.spans import LogRow, RunVersion

SHORT_RUN = 20
"""Steps. A run with fewer is built again as quickly."""
_CACHED_BYTES = 64_000_000


class _Built(NamedTuple):
    length: int
    """How many of the log's chunks the run has."""
    spans: int
    size: int
    version: RunVersion
    run: GrowingRun | Callable[[], GrowingRun]
    """It is made when more spans come, which for most runs is never."""


class RunExtender:
    """For one thread at a time."""

    def __init__(self, store: Store, logs: LogEditor, seconds: float) -> None:
        """`seconds` is how long a run is remembered without a new span."""
        self._store = store
        self._logs = logs
        self._built: TTLCache[str, _Built] = TTLCache(_CACHED_BYTES, seconds, getsizeof=_weight)

    def keep(self, log_id: str, length: int, size: int, outline: Outline, run: Run, version: RunVersion) -> None:
        """Remember the one run of a log's first `length` chunks."""
        if len(run.steps) >= SHORT_RUN:
            self._built[log_id] = _Built(length, len(outline.spans), size, version, partial(GrowingRun, outline, run))

    def extend(self, row: LogRow) -> bool:
        """Add the log's new spans to its run. False if the run must be built again instead."""
        built = self._built.pop(row.id, None)
        if built is None or (built.length, [built.version.id]) != (row.built, list(row.runs)):
            return False
        spans, length, size = self._logs.read(row.id, skip=built.spans)
        try:
            run = built.run if isinstance(built.run, GrowingRun) else built.run()
            growth = run.add(spans)
        except (NotAppendableError, InputError):
            return False
        except Exception:  # One trace must not stop the others.
            logging.getLogger("steplens").exception("Received spans can't be appended to their run")
            return False
        if not self._store.span_hashes.advance(row.id, built.length, length, growth.hashes):
            return False
        body = zlib.compress(records.encoded(growth.records)) if growth.records else None
        if version := self._store.spans.extend(row, length, built.version, body):
            self._built[row.id] = _Built(length, built.spans + len(spans), size, version, run)
        return version is not None

    def drop_old(self) -> None:
        self._built.expire()


def _weight(built: _Built) -> int:
    """Its log's size, within bounds that let the cache hold any two runs, and no more than 256."""
    return min(max(built.size, _CACHED_BYTES // 256), _CACHED_BYTES // 2)
