"""What `steplens.record` gives back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from steplens.agents.capture import Capture
from steplens.errors import InputError
from steplens.files import chosen_store
from steplens.hosts import root_url
from steplens.model import Run, Score
from steplens.recorder.destinations import fetch_run
from steplens.recorder.hooks import hook_of
from steplens.recorder.journal import Journal
from steplens.recorder.sender import sender_for
from steplens.sets.labels import checked_labels
from steplens.sets.scores import checked_score
from steplens.store import Store
from steplens.text import print_notice


class Recording:
    """Records an agent until `stop()`, the end of the `with` block, or the end of the program."""

    def __init__(
        self,
        agent: Any,
        to: str | None,
        store: str | None,
        name: str | None,
        labels: Mapping[str, object],
        task: str | int | None,
    ) -> None:
        self.id: str | None = None
        """The id of the latest run, once one has begun."""
        self.url: str | None = None
        """The link to that run."""
        self.name, self.labels, self.task = name, checked_labels(labels), task
        """Change these between runs as needed."""
        self._latest: tuple[Journal, Capture] | None = None
        self._place = (None if to is None else root_url(str(to), "to"), chosen_store(store))
        self._sender = sender_for(*self._place)
        self._hook = hook_of(agent)
        self._hook.listen(self)

    def score(self, value: float | bool, *, expected: object = None) -> None:
        """Score the latest run: True or 1 for a pass, False or 0 for a failure, or any other number."""
        score = Score(checked_score(value), "the program that recorded it", None if expected is None else str(expected))
        if self._latest is None:
            raise InputError("There is no run to score yet. Call score() after agent.run().")
        journal, capture = self._latest
        with journal.change():
            capture.set(score=score)
        if self._hook.recording is not self:
            journal.sender.flush()

    def facts(self) -> dict[str, object]:
        """What a new run begins with."""
        task_id = None if self.task is None else str(self.task)
        return {"name": self.name, "labels": checked_labels(self.labels), "task_id": task_id}

    def stop(self) -> None:
        """Record no further run, and wait for what is still being sent, unless its destination is away."""
        if self._hook.recording is self:
            self._hook.release()
        sender_for(*self._place).flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def read(self, run_id: str) -> Run:
        """A run from the place that this records to."""
        url, where = self._place
        sender_for(url, where).flush()
        if url:
            return fetch_run(url, run_id)
        with Store(where, readonly=True) as store:
            return store.get(run_id)

    def continues(self, journal: Journal) -> bool:
        """Whether a further turn can be added to that run. After a fork it can't: the sender is another."""
        if found := journal.usable and journal.sender is sender_for(*self._place):
            self._locate(journal)
        return found

    def new_journal(self) -> Journal:
        self._sender = sender_for(*self._place)
        return Journal(self._sender)

    def announce(self, journal: Journal) -> None:
        first = self.id is None
        self._locate(journal)
        if self.url:
            with suppress(Exception):
                print_notice(f"steplens: recording to {self.url}")
                if first and (hint := journal.sender.destination.hint()):
                    print_notice(f"steplens: {hint}")

    def _locate(self, journal: Journal) -> None:
        destination = journal.sender.destination
        self.id, self.url = journal.run_id, None
        self._latest = (journal, self._hook.capture) if self._hook.capture else None
        if not (destination.immediate and journal.sender.failing):
            with suppress(Exception):
                self.url = destination.link(journal.run_id)
