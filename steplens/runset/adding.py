"""Stores the runs of files, folders and archives as evals, with the scores that came beside them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection

from steplens.errors import InputError
from steplens.model import Score, describe
from steplens.model.packed import Packed, compressed
from steplens.parallel import WorkerError
from steplens.runset.naming import EarlierRuns, NamedRun, Naming
from steplens.runset.reading import FoundRun, Notices, SourceRuns, read, source_of, warn_of
from steplens.runset.scoring import scores_of, sheet_scores
from steplens.runset.sheets import Sheet
from steplens.runset.spool import Spooled, TemporarySpool
from steplens.sets.scores import ScoreTarget, is_by_a_person
from steplens.sets.trials import Trial
from steplens.store import Selection, Store, StoreError, UnknownRun
from steplens.store.entries import PreparedRun
from steplens.store.evals import StoredName, TrialsChangedError
from steplens.text import plural
from steplens.workers import Workers

_BATCH_RUNS = 500
_BATCH_BYTES = 20_000_000

PreparedSource = SourceRuns[Spooled[PreparedRun]]


class AddedRun(NamedTuple):
    id: str
    is_new: bool
    title: str
    status: str
    file: str | None
    eval: str | None
    warnings: tuple[str, ...]


class Intake:
    """Reads sources, and then stores them together, since each run's set-up depends on the paths of the others."""

    def __init__(
        self, labels: Mapping[str, str], notices: Notices, spool: TemporarySpool, veto: Callable[[], None] | None = None
    ) -> None:
        """`labels` are checked ones for all of the runs, and `eval` among them names their eval.

        With `veto`, the runs are stored in one transaction, and none is if that raises before its end.
        """
        self.sources: list[PreparedSource] = []
        self.added: list[AddedRun] = []
        """It grows as batches are stored."""
        self.faults: list[str] = []
        """Why each source that gave nothing was refused."""
        self.scored = 0
        self.sender: str | None = None
        """The name of a recorder's token, which is refused if it would change a run that is not its own."""
        self._labels, self._notices, self._spool, self._veto = labels, notices, spool, veto

    @property
    def is_empty(self) -> bool:
        return not any(source.runs or source.sheets for source in self.sources)

    @property
    def evals(self) -> list[str]:
        return list(dict.fromkeys(run.eval for run in self.added if run.eval))

    def read(self, given: Sequence[Any], store: Store, workers: Workers) -> None:
        """Read anything that the loaders take. The store is not written. After an interruption, `write` still works."""
        make_entry = store.adding.entry_maker()
        for one in given:
            self.sources.append(source := source_of(one))
            try:
                read(one, source, make_entry, workers, self._notices, self._spool.add)
            except (StoreError, WorkerError):
                raise
            except InputError as error:
                self.faults.append(str(error))
            else:
                warn_of(source, (text for run in source.runs for text in run.warnings), self._notices.warn)

    def take(self, source: SourceRuns[Packed], store: Store) -> None:
        """Take a source that was read elsewhere."""
        make_entry = store.adding.entry_maker()
        runs: list[FoundRun[Any]] = []
        for run in source.runs:
            if self._veto:
                self._veto()
            entry = self._spool.add(make_entry(run.result.run()))
            runs.append(cast(FoundRun[Any], run)._replace(result=entry))
        self.sources.append(replace(cast(PreparedSource, source), runs=runs))

    def write(self, store: Store, others: Selection | None = None) -> None:
        """Store what has been read. If that is only sheets, they score `others`, by default all with the labels."""
        if self.is_empty:
            return
        if not any(source.runs for source in self.sources):
            sheets = [sheet for source in self.sources for sheet in source.sheets]
            chosen = others or Selection(where=list(self._labels.items()))
            self.scored = len(score_stored(store, sheets, chosen, self._notices.warn))
            if not self.scored:
                self.faults.append(f"{sheets[0].name}: No row gave a stored run a score.")
            return
        while True:
            try:
                names = self._write_runs(store)
                break
            except TrialsChangedError:
                continue
        scores = sheet_scores(self.sources, names, self._notices.warn)
        said = {score.run_id: score for score in store.annotations.of("score", scores) if not score.by_model}
        changed = {
            run_id: score
            for run_id, score in scores.items()
            if run_id not in said or (not is_by_a_person(said[run_id].author) and said[run_id].value != score.value)
        }
        if changed:
            store.scores.set(changed)
        self.scored = len(scores)

    def label_stored(self, store: Store, run_ids: Sequence[str]) -> None:
        """Give the labels to runs that are already stored."""
        for run_id in run_ids:
            try:
                run = store.get(run_id)
            except UnknownRun as error:
                self.faults.append(str(error))
                continue
            store.labels.set([run_id], self._labels)
            name = (run.labels | dict(self._labels)).get("eval")
            self.added.append(AddedRun(run_id, False, describe.title(run), describe.status(run), run.source, name, ()))

    def _write_runs(self, store: Store) -> list[list[NamedRun]]:
        had: int | None = store.evals.trial_count()
        earlier = _StoredRuns(store)
        names = Naming(self._labels, earlier).of(self.sources)
        runs = [
            pair for source, own in zip(self.sources, names, strict=True) for pair in zip(source.runs, own, strict=True)
        ]
        were_new = {run.id for run in self.added if run.is_new}
        self.added = []
        for batch in [[_placed(*pair) for pair in runs]] if self._veto else _batches(runs):
            beside = partial(self._write_beside, store, [named for _, named in batch], had)
            stored = store.adding.add_entries([entry for entry, _ in batch], beside, self.sender)
            if any(named.trial and not named.earlier for _, named in batch):
                had = None
            for (run_id, is_new), (entry, named) in zip(stored, batch, strict=True):
                is_new = is_new or run_id in were_new
                facts = entry.title, entry.status, entry.source, named.labels.get("eval"), entry.warnings
                self.added.append(AddedRun(run_id, is_new, *facts))
            self._notices.progress(f"Stored {len(self.added):,} of {plural(len(runs), 'run')}")
        return names

    def _write_beside(self, store: Store, names: Sequence[NamedRun], had: int | None, connection: Connection) -> None:
        if self.sender is not None:
            has_scores = any(source.sheets for source in self.sources)
            changed = [named.id for named in names if has_scores or named.trial != named.earlier]
            store.senders.claim(connection, changed, self.sender)
        _write_names(store, names, had, connection)
        if self._veto:
            self._veto()


def add_sources(store: Store, given: Sequence[Any], notices: Notices | None = None) -> list[AddedRun]:
    """Read and store sources in this process. If one can't be read, nothing is stored."""
    with TemporarySpool() as spool:
        intake = Intake({}, notices or Notices(), spool)
        intake.read(given, store, Workers())
        if not intake.faults:
            intake.write(store)
    if intake.faults:
        raise InputError(intake.faults[0])
    return intake.added


def score_stored(
    store: Store, sheets: Sequence[Sheet], selection: Selection, warn: Callable[[str], None]
) -> dict[str, Score]:
    """Give the selected runs the sheets' scores. `warn` is told of each row that is left out."""
    targets = [ScoreTarget(run.id, run.task or "", run.title, run.labels, None) for run in store.query.rows(selection)]
    scores = scores_of([(sheet, targets) for sheet in sheets], warn)
    if scores:
        store.scores.set(scores)
    return scores


def _batches(
    runs: Sequence[tuple[FoundRun[Spooled[PreparedRun]], NamedRun]],
) -> Iterator[list[tuple[PreparedRun, NamedRun]]]:
    batch, size = [], 0
    for run, named in runs:
        batch.append(_placed(run, named))
        size += sum(map(len, batch[-1][0].bodies))
        if len(batch) >= _BATCH_RUNS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _placed(run: FoundRun[Spooled[PreparedRun]], named: NamedRun) -> tuple[PreparedRun, NamedRun]:
    entry = run.result.get()
    if named.repeat:
        entry = entry._replace(bodies=compressed(replace(entry.run(), repeat=named.repeat)))
    if named.trial or named.repeat:
        entry = entry._replace(id=named.id, released_ids=[], is_trial=named.trial is not None)
    return entry, named


def _write_names(store: Store, names: Sequence[NamedRun], had: int | None, connection: Connection) -> None:
    """Labels are written only for what is new, so that those that a person has changed since stay."""
    new, changed, labels = {}, {}, {}
    for named in names:
        if named.trial is None or named.trial == named.earlier:
            continue
        if named.earlier is None:
            new[named.id], labels[named.id] = named.trial, named.labels
        else:
            changed[named.id] = named.trial
            if named.trial.folder != named.earlier.folder:
                labels.setdefault(named.id, {})["folder"] = named.trial.folder
    store.evals.write(connection, list(new.values()), list(changed.values()), had)
    store.labels.write(connection, labels)


class _StoredRuns(EarlierRuns):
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
        stored, steps = self._store.adding.as_added(run_id), run.result.get().run().steps
        if stored is None or len(steps) <= len(stored.steps):
            return False
        kept = max(len(stored.steps) - 1, 1)  # The last step may have been under way.
        return steps[:kept] == stored.steps[:kept]
