"""What `evaluate` keeps beside each run that it has finished."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from steplens.store.annotations import Annotation, StoredAnnotations, annotation_id
from steplens.store.database import Database
from steplens.store.labels import StoredLabels


@dataclass(frozen=True, kw_only=True)
class PolicyTrial:
    """One run of one task under one policy."""

    eval: str
    policy: str
    task: str
    """The task's id."""
    number: int
    """Which of the task's trials it is, from 1."""
    task_hash: str
    """Of the task's text, so that an id can't come to mean another task."""
    agent: str
    """Its class, model and tools, in words."""
    planned: int
    """How many runs each policy was to have."""
    shared_cache: bool = False
    """Whether the provider's cache held some of its later prompts already, from another run of the task."""
    predicted: dict[str, list[float | None]] = field(default_factory=dict)
    """For an unpruned run, by policy: the shares of its cost and of its input tokens that a simulation leaves."""


class StoredPolicyTrials:
    """Reads and writes them, by run id. They are deleted with their runs."""

    def __init__(self, db: Database, annotations: StoredAnnotations, labels: StoredLabels) -> None:
        self._db = db
        self._annotations = annotations
        self._labels = labels

    def set(self, trials: Mapping[str, PolicyTrial], taking_off: str | None = None) -> None:
        """`taking_off` is a label that their runs lose in the same transaction."""
        many = [
            Annotation(
                id=annotation_id("trial", run_id),
                run_id=run_id,
                kind="trial",
                key=trial.eval,
                author="evaluate",
                details=asdict(trial),
                created=time.time(),
            )
            for run_id, trial in trials.items()
        ]
        with self._db.writing() as connection:
            self._annotations.write(connection, many)
            if taking_off:
                self._labels.write(connection, {run_id: {taking_off: ""} for run_id in trials})

    def run_ids(self) -> Sequence[str]:
        return self._annotations.run_ids("trial")

    def by_eval(self, run_ids: Sequence[str] | None = None) -> dict[str, dict[str, PolicyTrial]]:
        """The trials of each eval, oldest first. With `run_ids`, of only the evals that those runs are in."""
        if run_ids is None:
            wanted = self.run_ids()
        else:
            evals = {own.key for own in self._annotations.of("trial", run_ids)}
            wanted = [run_id for name in evals for run_id in self._annotations.run_ids("trial", name)]
        found: dict[str, dict[str, PolicyTrial]] = {}
        for annotation in self._annotations.of("trial", wanted):
            trial = PolicyTrial(**annotation.details)
            found.setdefault(trial.eval, {})[annotation.run_id] = trial
        return found
