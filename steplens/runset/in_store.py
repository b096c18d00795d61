"""Answers what naming asks about the runs that a store already holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from steplens.model import Action, Run, Step
from steplens.runset.naming import EarlierRuns
from steplens.runset.reading import FoundRun
from steplens.runset.spool import Spooled
from steplens.sets.trials import Trial
from steplens.store import Store
from steplens.store.entries import PreparedRun
from steplens.store.evals import StoredName


class RunsInStore(EarlierRuns):
    def __init__(self, store: Store) -> None:
        store.tables.refresh()
        self._store = store
        self._has_old_ids = store.adding.has_first_release_ids()
        self._names: dict[str, StoredName | None] = {}

    def trials(self, **where: str) -> list[Trial]:
        return self._store.evals.trials(**where)

    def has_eval(self, name: str) -> bool:
        return self._store.evals.has(name)

    def look_up(self, run_ids: Sequence[str]) -> None:
        self._names |= dict.fromkeys(run_ids) | self._store.evals.names(run_ids)

    def _name(self, run_id: str) -> StoredName | None:
        if run_id not in self._names:
            self.look_up([run_id])
        return self._names[run_id]

    def is_stored(self, run_id: str) -> bool:
        return self._name(run_id) is not None

    def labels(self, run_id: str) -> Mapping[str, str]:
        return name.labels if (name := self._name(run_id)) else {}

    def would_change(self, run_id: str, run: FoundRun[Any]) -> bool:
        name = self._name(run_id)
        if name is None or not (name.is_trial or "eval" in name.labels):
            return False
        stored, own_labels = self._store.adding.as_added(run_id), run.result.get().run().labels
        if stored is None:
            return False
        has_its_score = run.score is None or run.score.value in (name.score, stored.score and stored.score.value)
        has_its_labels = all(
            value in (stored.labels.get(key), name.labels.get(key, "")) for key, value in own_labels.items()
        )
        return not (has_its_score and has_its_labels)

    def has_other_score(self, run_id: str, run: FoundRun[Any]) -> bool:
        name, value = self._name(run_id), run.score.value if run.score else None
        if name is None or name.score in (None, value):
            return False
        stored = self._store.adding.as_added(run_id)
        return stored is not None and stored.score is not None and stored.score.value != value

    def loose_labels(self, run_id: str) -> Mapping[str, str] | None:
        return name.labels if (name := self._name(run_id)) and not name.is_trial else None

    def loose_ids(self, files: Collection[str]) -> set[str]:
        return self._store.evals.loose_ids(files)

    def old_ids(self, run: FoundRun[Spooled[PreparedRun]]) -> Sequence[str]:
        return run.result.get().released_ids if self._has_old_ids else ()

    def has_grown(self, run_id: str, run: FoundRun[Spooled[PreparedRun]]) -> bool:
        stored, now = self._store.adding.as_added(run_id), run.result.get().run()
        if stored is None or _extent(now) <= _extent(stored):
            return False
        kept = max(len(stored.steps) - 1, 1)  # The last step may have been under way, and so may any sub-agent.
        return list(map(_alone, now.steps[:kept])) == list(map(_alone, stored.steps[:kept]))


def _extent(run: Run) -> tuple[int, int]:
    """Its own steps, and then the steps and messages of all its agents."""
    return len(run.steps), sum(1 + len(step.adds or ()) for member in run.family() for step in member.steps)


def _alone(step: Step) -> Step:
    return replace(step, children=()) if isinstance(step, Action) else step
