"""Gets chunks to their destination, in order, whatever goes wrong on the way.

A store is written at once. A chunk for a server, or for a store that has just failed, goes to the spool and is
sent by a thread, which tries again for as long as the program runs. What is left at its end is reported.
"""

import logging
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Literal
from weakref import WeakValueDictionary

from tenacity import Retrying, retry_if_result, wait_exponential

from steplens.recorder.destinations import Chunk, Destination, Local, Refused, Remote, Unavailable
from steplens.recorder.leftovers import describe_leftovers
from steplens.recorder.spool import Spool

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
_GRACE = 1.0
_log = logging.getLogger("steplens")
_senders: WeakValueDictionary[tuple[int, str, str | None], "Sender"] = WeakValueDictionary()


def sender_for(url: str | None, where: str) -> "Sender":
    """All agents of a process share one for each destination, and so one connection and one warning."""
    key = (os.getpid(), where, url)
    if (sender := _senders.get(key)) is None:
        sender = _senders[key] = Sender(Remote(url) if url else Local(where), Spool.of(url, where))
    return sender


class Sender:
    def __init__(self, destination: Destination, spool: Spool) -> None:
        self.destination = destination
        self.failing = False
        self.refused: dict[str, Refused] = {}
        self._spool = spool
        self._changed = threading.Condition()
        self._queue: deque[Chunk] = deque()
        self._queued: Counter[str] = Counter()
        self._turned_away: list[Chunk] = []
        self._sending = False
        self._hurry = False
        self._attempts = 0
        self._warned = False
        for chunk in spool.waiting():
            self._enqueue(chunk)

    def warn(self, message: str) -> None:
        """Through logging, because a program may turn `warnings.warn` into an exception."""
        with self._changed:
            first, self._warned = not self._warned, True
        if first:
            _log.warning("steplens: %s", message)

    def send(self, chunk: Chunk) -> None:
        settled = False
        try:
            if self.destination.immediate and not self.failing and not self._queued[chunk.run_id]:
                settled = self._attempt(chunk)
        finally:  # Also on Ctrl+C.
            if not settled:
                self._spool.keep(chunk)
                self._enqueue(chunk)

    def flush(self) -> None:
        """Wait until all is delivered, or an attempt fails. A destination that is failing gets a moment to recover."""
        with self._changed:
            before, self._hurry = self._attempts, True
            self._changed.wait_for(lambda: not self._sending or self._attempts > before, _GRACE)
            self._changed.wait_for(lambda: not self._sending or self.failing)

    def _enqueue(self, chunk: Chunk) -> None:
        with self._changed:
            self._queue.append(chunk)
            self._queued[chunk.run_id] += 1
            if not self._sending:
                # No daemon: a program that ends waits for the last chunks.
                threading.Thread(target=self._drain, name="steplens-sender", daemon=False).start()
                self._sending = True

    def _attempt(self, chunk: Chunk) -> bool:
        """Whether the chunk needs no further attempt."""
        try:
            if chunk.run_id not in self.refused:
                self.destination.deliver(chunk)
        except Refused as refusal:
            self.refused[chunk.run_id] = refusal
            rest = "is not recorded" if refusal.for_good else "waits for `steplens deliver`"
            self.warn(f"{refusal} The agent goes on, and the rest of that run {rest}.")
        except Exception as error:
            self.failing = True
            cause = str(error) if isinstance(error, Unavailable) else f"Recording failed with {error!r}."
            self.warn(f"{cause} The agent goes on, and its steps wait while steplens keeps trying.")
            return False
        self.failing = False
        return True

    def _drain(self) -> None:
        """The sending thread. It ends when the queue is empty, or at the first failure after the program's end."""
        retrying = Retrying(
            retry=retry_if_result(lambda outcome: outcome == "retry"),
            wait=wait_exponential(multiplier=_FIRST_PAUSE, max=_LONGEST_PAUSE),
            sleep=self._sleep,
        )
        while retrying(self._send_first) == "next":
            pass
        if not threading.main_thread().is_alive() and self.failing and (left := list(self._queue)):
            self._report(left)

    def _send_first(self) -> Literal["next", "retry", "stop"]:
        last_chance = not threading.main_thread().is_alive()
        settled = self._attempt(chunk := self._queue[0])
        if settled and chunk.run_id in self.refused and not self.refused[chunk.run_id].for_good:
            self._turn_away(chunk)
        elif settled:
            self._spool.drop(chunk)
        with self._changed:
            self._attempts += 1
            if settled:
                self._queued -= Counter([self._queue.popleft().run_id])
            self._sending = bool(self._queue) and (settled or not last_chance)
            self._changed.notify_all()
            if not self._sending:
                return "stop"
        return "next" if settled else "retry"

    def _turn_away(self, chunk: Chunk) -> None:
        """Set aside a chunk that the server would take once its settings change."""
        if not self._turned_away:
            threading.Thread(target=self._report_turned_away, name="steplens-exit", daemon=False).start()
        self._turned_away.append(chunk)

    def _report_turned_away(self) -> None:
        threading.main_thread().join()
        self.flush()
        self._report(self._turned_away)

    def _report(self, chunks: Sequence[Chunk]) -> None:
        _log.warning("steplens: %s", describe_leftovers(chunks, self._spool, self.destination))

    def _sleep(self, seconds: float) -> None:
        """Sleep, unless someone waits. Nothing signals the end of the main thread, so look now and then."""
        until = time.monotonic() + seconds
        while time.monotonic() < until and threading.main_thread().is_alive() and not self._hurry:
            time.sleep(0.05)
        self._hurry = False
