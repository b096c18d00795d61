"""Brings runs up to date with their logs, and with those of all traces that they may be joined to or confused with."""

import logging
import time
from collections import defaultdict
from typing import NamedTuple

from steplens.dashboard.receiver.building import Outline, build, outline_of
from steplens.dashboard.receiver.extending import RunExtender
from steplens.dashboard.receiver.grouping import grouped, hashes_of, is_of_excerpt, united
from steplens.dashboard.receiver.logs import LogEditor
from steplens.store import Store, StoreError
from steplens.store.spans import LogRow

QUIET_AFTER = 300.0
"""Seconds without a span, after which a run no longer counts as running."""


class _Reading(NamedTuple):
    length: int
    size: int
    outline: Outline | None
    """None if the spans can't be read."""


def is_quiet(row: LogRow) -> bool:
    return time.time() - row.seen > QUIET_AFTER


class RunUpdate:
    """One pass. Each write is made only if its logs are as they were read; otherwise they stay pending."""

    def __init__(self, store: Store, logs: LogEditor, extender: RunExtender) -> None:
        self._extender = extender
        self._store = store
        self._logs = logs
        self._readings: dict[str, _Reading] = {}
        self._traces: set[str] = set()

    def run(self, changed: set[str]) -> None:
        for log_id in changed:
            self._read(log_id)
        joined, groups = self._merge()
        conversation_of = {key: keys for keys in joined for key in keys}
        affected = [log_id for log_id, found in groups.items() if len(found) > 1 or log_id in self._readings]
        for row in self._store.spans.rows(affected):
            self._build(row, conversation_of)
        for row in self._store.spans.rows([log_id for log_id in affected if len(groups[log_id]) > 1]):
            if row.built == row.length and row.id in self._readings and self._readings[row.id].outline:
                self._logs.split(row, groups[row.id])

    def _merge(self) -> tuple[list[list[str]], dict[str, list[set[str]]]]:
        """Put the traces of each run in one log. Gives the conversations, and each log's unrelated sets of traces."""
        while True:
            hashes, log_of = self._store.span_hashes.related(self._traces)
            partial = {log_id for trace, log_id in log_of.items() if is_of_excerpt(hashes[trace])}
            if unread := partial - self._readings.keys():
                for log_id in unread:
                    self._read(log_id)
                continue
            joined, sets = grouped(hashes)
            sets = [kept for each in sets if (kept := each & log_of.keys())]
            apart = [logs for logs in united({log_of[trace] for trace in each} for each in sets) if len(logs) > 1]
            if not apart:
                groups = defaultdict(list)
                for each in sets:
                    groups[log_of[min(each)]].append(each)
                return joined, groups
            for logs in apart:
                if rows := self._store.spans.rows(logs):
                    self._logs.merge(rows)
                for log_id in logs:
                    self._readings.pop(log_id, None)
                for row in self._store.spans.rows(logs):
                    self._read(row.id)

    def _read(self, log_id: str) -> _Reading:
        """Outline the log's spans, and store their hashes."""
        spans, length, size = self._logs.read(log_id)
        outline = None
        try:
            outline = outline_of(spans)
        except Exception:  # One trace must not stop the others, nor be tried for ever.
            _log_failure()
        hashes = hashes_of(spans, outline.stretches if outline else [])
        self._store.span_hashes.save(log_id, length, hashes)
        self._traces |= hashes.keys()
        self._readings[log_id] = _Reading(length, size, outline)
        return self._readings[log_id]

    def _build(self, row: LogRow, conversation_of: dict[str, list[str]]) -> None:
        length, size, outline = self._readings.get(row.id) or self._read(row.id)
        keys = [stretch.fingerprint.key for stretch in outline.stretches] if outline else []
        if length < row.hashed or not all(key in conversation_of for key in keys):
            return
        try:
            if outline:
                joined = {id(conversation_of[key]): conversation_of[key] for key in keys}.values()
                kept, changed, move = build(self._store, row.runs, outline, joined, is_quiet=is_quiet(row))
                written = self._store.spans.publish(row, length, kept, changed, move)
                if len(joined) == len(kept) == len(written) == 1:
                    self._extender.keep(row.id, length, size, outline, changed[written[0].id], written[0])
                return
        except StoreError:
            raise
        except Exception:
            _log_failure()
        self._store.spans.publish(row, length, row.runs, {}, None)


def _log_failure() -> None:
    logging.getLogger("steplens").exception("Received spans can't be read as a run")
