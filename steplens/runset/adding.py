"""Stores the runs of files, folders and archives as evals, with the scores that came beside them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection

from steplens.errors import InputError
from steplens.model import Run, Score, describe
from steplens.model.packed import Packed, compressed
from steplens.parallel import WorkerError
from steplens.runset.in_store import RunsInStore
from steplens.runset.naming import EarlierRuns, NamedRun, Naming
from steplens.runset.read_cache import KnownRun, NotReadError, ReadCache, remember
from steplens.runset.reading import FoundRun, Notices, SourceRuns, read, source_of, warn_of
from steplens.runset.scoring import scores_of, sheet_scores
from steplens.runset.sheets import Sheet
from steplens.runset.spool import Spooled, TemporarySpool
from steplens.sets.scores import ScoreTarget, is_by_a_person
from steplens.store import Selection, Store, StoreError, UnknownRun
from steplens.store.adding import Added
from steplens.store.entries import PreparedRun
from steplens.store.evals import TrialsChangedError
from steplens.text import plural
from steplens.workers import Workers

_BATCH_RUNS = 500
_BATCH_BYTES = 4_000_000
"""Of compressed runs. With their rows and their text for search, they take about ten times that."""

PreparedSource = SourceRuns[Spooled[PreparedRun] | KnownRun]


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
        self._caches: dict[int, tuple[Any, ReadCache]] = {}
        """For each source on disk, by its place: how it was given, and what is remembered of it."""
        self._under_way: PreparedSource | None = None
        """The source that is being read, or was when an interruption came."""
        self._known: list[KnownRun | None] = []
        """For each run that has been stored, unless it got another id than it was named."""

    @property
    def is_empty(self) -> bool:
        return not any(source.runs or source.sheets for source in self.sources)

    @property
    def evals(self) -> list[str]:
        return list(dict.fromkeys(run.eval for run in self.added if run.eval))

    def read(self, given: Sequence[Any], store: Store, workers: Workers) -> None:
        """Read anything that the loaders take, but for files that are stored as they are now.

        The store is not written. After an interruption, `write` still works.
        """
        make_entry = store.adding.entry_maker()
        for one in given:
            self.sources.append(source := source_of(one))
            self._under_way = source
            cache = ReadCache(source, store) if source.location else None
            if cache:
                self._caches[len(self.sources) - 1] = one, cache
            if cache and (runs := cache.whole()):
                source.runs, source.is_whole = cast(list[Any], runs), True
            elif not self._load(one, source, make_entry, workers, cache):
                continue
            for warning in _warnings(source):
                self._notices.warn(warning)
        self._under_way = None

    def _load(
        self, given: Any, source: PreparedSource, work: Callable[[Run], Any], workers: Workers, cache: ReadCache | None
    ) -> bool:
        """Says whether the source could be read."""
        try:
            read(given, source, work, workers, self._notices, self._spool.add, cache.shortcut() if cache else None)
        except (StoreError, WorkerError):
            raise
        except InputError as error:
            if str(error) not in self.faults:
                self.faults.append(str(error))
            return False
        return True

    def _read_the_rest(self, store: Store, workers: Workers) -> None:
        """Read the sources with cached runs in full. One that was interrupted goes without those runs instead."""
        make_entry = store.adding.entry_maker()
        for place, (given, _) in self._caches.items():
            old = self.sources[place]
            if not any(map(_is_cached, old.runs)):
                continue
            if old is self._under_way:
                old.runs = [run for run in old.runs if not _is_cached(run)]
                continue
            source = self.sources[place] = source_of(given)
            cache = ReadCache(source, None)
            self._caches[place] = given, cache
            if self._load(given, source, make_entry, workers, cache):
                told = set(_warnings(old))
                for warning in filterfalse(told.__contains__, _warnings(source)):
                    self._notices.warn(warning)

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

    def write(self, store: Store, others: Selection | None = None, workers: Workers | None = None) -> None:
        """Store what has been read. If that is only sheets, they score `others`, by default all with the labels.

        `workers` read what was passed over, should it turn out to be needed.
        """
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
            except NotReadError:
                self._read_the_rest(store, workers or Workers())
        self._remember(store)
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
        earlier = RunsInStore(store)
        names = Naming(self._labels, earlier).of(self.sources)
        runs = [
            pair for source, own in zip(self.sources, names, strict=True) for pair in zip(source.runs, own, strict=True)
        ]
        _check_cached(runs, earlier)
        were_new = {run.id for run in self.added if run.is_new}
        self.added, self._known = [], []
        for batch in [[_placed(*pair) for pair in runs]] if self._veto else _batches(runs):
            stored = self._write_batch(store, batch, had)
            if any(one.named.trial and not one.named.earlier for one in batch):
                had = None
            for (run_id, is_new, checksum), (entry, named, warnings) in zip(stored, batch, strict=True):
                facts = entry.title, entry.status, entry.source
                is_new = is_new or run_id in were_new
                self.added.append(AddedRun(run_id, is_new, *facts, named.labels.get("eval"), warnings))
                self._known.append(KnownRun(run_id, checksum, *facts) if run_id == named.id else None)
            self._notices.progress(f"Stored {len(self.added):,} of {plural(len(runs), 'run')}")
        return names

    def _write_batch(self, store: Store, batch: Sequence["_Placed"], had: int | None) -> list[Added]:
        names = [one.named for one in batch]
        entries = [one.entry for one in batch if isinstance(one.entry, PreparedRun)]
        stored: Iterator[Added] = iter(())
        if entries or any(named.trial != named.earlier for named in names):
            beside = partial(self._write_beside, store, names, had)
            stored = iter(store.adding.add_entries(entries, beside, self.sender))
        return [
            Added(entry.id, False, entry.checksum) if isinstance(entry, KnownRun) else next(stored)
            for entry, *_ in batch
        ]

    def _remember(self, store: Store) -> None:
        """Of runs with one id, the last one that was written is what the store has."""
        checksums = {own.id: own.checksum for own in self._known if own}
        known = (own and own._replace(checksum=checksums[own.id]) for own in self._known)
        by_source = [list(islice(known, len(source.runs))) for source in self.sources]
        remember(store, [(cache, by_source[place]) for place, (_, cache) in self._caches.items()])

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


class _Placed(NamedTuple):
    entry: PreparedRun | KnownRun
    named: NamedRun
    warnings: tuple[str, ...]


def _warnings(source: PreparedSource) -> list[str]:
    found: list[str] = []
    warn_of(source, (text for run in source.runs for text in run.warnings), found.append)
    return found


def _is_cached(run: FoundRun[Any]) -> bool:
    return isinstance(run.result, KnownRun)


def _check_cached(runs: Sequence[tuple[FoundRun[Any], NamedRun]], earlier: EarlierRuns) -> None:
    """Raises NotReadError unless each cached run is named as it was, and no run that was read gets its id."""
    read_ids = {named.id for run, named in runs if not _is_cached(run)}
    for run, named in runs:
        if _is_cached(run) and (named.id != run.result.id or named.id in read_ids or not earlier.is_stored(named.id)):
            raise NotReadError


def _batches(runs: Sequence[tuple[FoundRun[Any], NamedRun]]) -> Iterator[list[_Placed]]:
    batch, size = [], 0
    for run, named in runs:
        batch.append(placed := _placed(run, named))
        size += sum(map(len, placed.entry.bodies)) if isinstance(placed.entry, PreparedRun) else 0
        if len(batch) >= _BATCH_RUNS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _placed(run: FoundRun[Any], named: NamedRun) -> _Placed:
    if _is_cached(run):
        return _Placed(run.result, named, run.warnings)
    entry = run.result.get()
    if named.repeat:
        entry = entry._replace(bodies=compressed(replace(entry.run(), repeat=named.repeat)))
    if named.trial or named.repeat:
        entry = entry._replace(id=named.id, released_ids=[], is_trial=named.trial is not None)
    return _Placed(entry, named, run.warnings)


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
