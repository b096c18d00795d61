"""Reads and changes the store's logs of spans, and keeps the latest in memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from steplens.dashboard.receiver.grouping import trace_of
from steplens.loaders.formats.spans.log import SpanLog
from steplens.loaders.formats.spans.span import Span
from steplens.store.spans import LogPart, LogRow, SpanLogs

_CACHED_BYTES = 64_000_000


class LogContent(NamedTuple):
    spans: list[Span]
    length: int
    """How many chunks the log has."""
    size: int
    """Their bytes, uncompressed."""


class LogEditor:
    def __init__(self, stored: SpanLogs) -> None:
        self._stored = stored
        self._cache: LRUCache[str, SpanLog] = LRUCache(_CACHED_BYTES, getsizeof=_weight)
        self._lock = threading.Lock()

    def read(self, log_id: str, *, skip: int = 0) -> LogContent:
        """The log's spans in the order in which they came, less the first `skip`."""
        with self._open(log_id) as log:
            latest = islice(reversed(log.spans.values()), max(len(log.spans) - skip, 0))
            return LogContent(list(latest)[::-1], log.length, log.size)

    def append(self, traces: dict[str, list[Span]], sender: str | None) -> list[str]:
        """Add spans to their traces' logs, which other writers may begin, change or replace meanwhile.

        Returns the traces that were refused: a recorder, named by `sender`, can add only to its own.
        """
        refused, waiting = [], dict(traces)
        while waiting:
            owners = self._stored.owners(list(waiting))
            first_chunks = {}
            for trace, spans in list(waiting.items()):
                log_id, owner = owners.get(trace, (None, sender))
                if sender not in (None, owner):
                    refused.append(trace)
                    del waiting[trace]
                elif log_id is None:
                    first_chunks[trace] = SpanLog().next_chunk(spans) or b"", owner
                elif self._append(log_id, spans):
                    del waiting[trace]
            for trace in self._stored.start_logs(first_chunks) if first_chunks else ():
                del waiting[trace]
        return refused

    def _append(self, log_id: str, spans: list[Span]) -> bool:
        with self._open(log_id) as log:
            chunk = log.next_chunk(spans)
            return chunk is None or self._stored.append_spans(log_id, log.length + 1, chunk)

    def merge(self, rows: list[LogRow]) -> None:
        """Move all spans and runs into the longest of the logs, unless one of them has changed."""
        base = max(rows, key=lambda row: row.length)
        spans = [span for row in rows if row is not base for span in self.read(row.id).spans]
        with self._open(base.id) as log:
            chunk = log.next_chunk(spans)
        if chunk is not None:
            self._stored.merge(base, rows, chunk)

    def split(self, row: LogRow, groups: list[set[str]]) -> None:
        """Give each set of traces a log of its own, so that deleting a run takes no other run's spans."""
        spans = self.read(row.id).spans
        parts = []
        for traces in groups:
            chunk = SpanLog().next_chunk(span for span in spans if span.trace in traces)
            runs = {run_id: key for run_id, key in row.runs.items() if trace_of(key) in traces}
            if chunk is not None:
                parts.append(LogPart(traces, runs, chunk))
        self._stored.split(row, parts)

    @contextmanager
    def _open(self, log_id: str) -> Iterator[SpanLog]:
        """The log as the store has it. It is out of the cache while in use, so no two threads share it."""
        with self._lock:
            log = self._cache.pop(log_id, None) or SpanLog()
        for chunk in self._stored.span_chunks(log_id, after=log.length):
            log.read(chunk)
        yield log
        with self._lock:
            self._cache[log_id] = log


def _weight(log: SpanLog) -> int:
    return min(log.size + 10_000, _CACHED_BYTES // 2)
