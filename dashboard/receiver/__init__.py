"""Turns spans that arrive over OTLP into stored runs.

The spans of a trace go into a log in the store, to which any server may add. Logs are merged and split until each
holds one conversation. Its run is built from all of its spans, as it would be from a file, so the order in which they
came doesn't matter. Spans that only lengthen a long run are appended to it, with the same result: see growing.py.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from steplens.dashboard.receiver.extending import RunExtender
from steplens.dashboard.receiver.logs import LogEditor
from steplens.dashboard.receiver.updating import QUIET_AFTER, RunUpdate, is_quiet
from steplens.loaders.formats.spans.exports import span_of
from steplens.loaders.formats.spans.span import SESSION, USER, WORK, Span
from steplens.model import Json
from steplens.store import LOST_AFTER, Store, StoreError
from steplens.store.spans import LogRow

_BUILT_AT_ONCE = 4
_IDLE_SECONDS = LOST_AFTER / 10
_LOGS_IN_A_PASS = 200


class Receiver:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logs = LogEditor(store.spans)
        self._extender = RunExtender(store, self._logs, QUIET_AFTER)
        self._building = threading.Lock()
        self._arrived = threading.Event()

    def take(self, records: Iterable[dict[str, Json]], sender: str | None = None) -> int:
        """Store the spans. Those of a trace in which no agent has been seen are dropped.

        `sender` names a recorder's token. Returns how many spans were refused, since their traces are another's.
        """
        traces: dict[str, list[Span]] = defaultdict(list)
        for span in map(span_of, records):
            traces[span.trace].append(kept_span(span))
        known = self._store.spans.logs_of(list(traces))
        kept = {trace: spans for trace, spans in traces.items() if trace in known or any(map(_is_of_agent, spans))}
        refused = [kept.pop(trace) for trace in self._logs.append(kept, sender)]
        self._arrived.set()
        ended = [trace for trace, spans in kept.items() if any(map(_ends_trace, spans))]
        # A program that has flushed its last spans may look for the run at once. No sender waits for a backlog.
        if 0 < len(ended) <= _BUILT_AT_ONCE and self._store.spans.backlog() <= _BUILT_AT_ONCE:
            with self._building:
                logs = self._store.spans.logs_of(ended).values()
                self._update([row for row in self._store.spans.rows(logs) if row.built < row.length])
        return sum(map(len, refused))

    def follow(self) -> None:
        """Never returns. Slow building makes for longer pauses, so that the server stays quick."""
        while True:
            began = time.monotonic()
            self._arrived.clear()
            with suppress(StoreError):
                self.catch_up()
            time.sleep(min(time.monotonic() - began, _IDLE_SECONDS))
            self._arrived.wait(_IDLE_SECONDS)

    def catch_up(self) -> None:
        """Build the runs that have new spans, whichever server took them, and drop the logs that are too old."""
        pending = self._store.spans.pending_logs()
        for start in range(0, len(pending), _LOGS_IN_A_PASS):
            with self._building:
                self._update(self._store.spans.rows(pending[start : start + _LOGS_IN_A_PASS]))
        with self._building:
            self._extender.drop_old()
        self._store.spans.drop_old_logs()
        self._store.span_hashes.drop_old()

    def _update(self, rows: list[LogRow]) -> None:
        changed: dict[str | None, set[str]] = defaultdict(set)
        for row in rows:
            if is_quiet(row):
                changed[row.sender].add(row.id)
            elif row.built == row.length:
                self._store.spans.keep_alive(row)
            elif not self._extender.extend(row):
                changed[row.sender].add(row.id)
        for log_ids in changed.values():  # Traces of different senders must not meet.
            RunUpdate(self._store, self._logs, self._extender).run(log_ids)


def _ends_trace(span: Span) -> bool:
    return not span.parent and span.kind != "LLM"


def _is_of_agent(span: Span) -> bool:
    return span.kind in WORK or (span.kind == "CHAIN" and not span.parent)


def kept_span(span: Span) -> Span:
    """Of a span that only links others, just whose it is. The input of a trace's root may be the task."""
    if span.kind in WORK:
        return span
    kept = {name: span.attributes[name] for name in (*SESSION, *USER) if name in span.attributes}
    if not span.parent and span.input is not None:
        kept["input.value"] = span.input
    return replace(span, attributes=kept)
