"""The runs that files, ids and filters name, and the work on each of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from steplens.errors import InputError
from steplens.files import may_have_store
from steplens.model import Run, Score
from steplens.model.grading import Grade, regraded, with_grade
from steplens.model.ids import id_of, names_stored_run
from steplens.model.packed import packed
from steplens.runset.naming import EarlierRuns, NamedRun, Naming
from steplens.runset.reading import Notices, SourceRuns, only_scores, read, source_of, warn_of
from steplens.runset.scoring import sheet_scores
from steplens.runset.spool import SpooledRun, TemporarySpool
from steplens.sets.clues import clue_row
from steplens.sets.labels import Where, labels_of, matches, task_of
from steplens.sets.peers import EvalRun, Explanation, explain_all
from steplens.sets.rows import ClueRow
from steplens.text import plural
from steplens.workers import Failed, Workers

_T = TypeVar("_T")
StorePlace = str | os.PathLike[str] | None
_THIS_PROCESS = Workers()


class Done(NamedTuple, Generic[_T]):
    """One run's result. Its id and labels depend on the other runs, so take them from here."""

    id: str
    labels: dict[str, str]
    warnings: tuple[str, ...]
    result: _T
    explanation: Explanation = Explanation()
    """Empty unless the set `explains`."""


class _Member(NamedTuple):
    """One run of the set, with what it gains from the files around it."""

    done: Done[Any]
    score: Score | None
    named: NamedRun | None = None
    is_scored_by_sheet: bool = False

    def applied(self, run: Run) -> Run:
        if self.named is None:
            return run
        repeat = self.named.repeat or run.repeat
        labels = run.labels | self.named.labels
        return replace(run, repeat=repeat, labels=labels, score=self.score, warnings=self.done.warnings)


class _Clued(NamedTuple):
    result: Any
    task: str | None
    clues: ClueRow


@dataclass(frozen=True)
class RunSet:
    """Some runs, with the store's prices. Nothing is read before it is asked for, and no run is stored.

    A source is a stored run's id, a `Run`, or anything that the loaders take. With no source, it is the store's runs.
    Runs from files get the ids, labels and scores that they would get if they were added to an empty store.
    """

    sources: Sequence[Any] = ()
    where: Where = ()
    store: StorePlace = None
    pick: int | None = None
    """Only the run with this 1-based number, of each source."""
    notices: Notices = Notices()  # noqa: RUF009  It is frozen.
    grade: Grade | None = None
    """How answers are graded. By default, as they were stored, or else by the grade `answer`."""
    explains: bool = False
    """Give each result its run's reasons. They come from its whole eval, whatever `where` and `pick` leave of that."""

    def map(self, work: Callable[[Run], _T], workers: Workers = _THIS_PROCESS) -> list[Done[_T]]:
        """`work` on each run, of which only the results are held. For other processes, both must pickle."""
        if not self.sources:
            return list(self._of_store(work, workers))
        if self.pick is None and not any(hasattr(source, "read") for source in self.sources):
            members, warnings = self._members(work, workers)
            if not any(member.is_scored_by_sheet for member in members):
                return [member.done for member in self._selected(members, warnings)]
        # The work must see each run's score, which a sheet gives only once all the runs are known.
        with TemporarySpool() as spool:
            return self.map_spooled(work, self.spooled(spool, Workers(workers.local)), workers)

    def map_spooled(
        self, work: Callable[[Run], _T], runs: Sequence[Done[SpooledRun]], workers: Workers = _THIS_PROCESS
    ) -> list[Done[_T]]:
        """`map`, for what `spooled` gave."""
        results = workers.on_packed(work, (done.result.packed() for done in runs))
        worked = []
        for done, result in zip(runs, results, strict=True):
            if isinstance(result, Failed):
                self.notices.warn(result.reason)
            else:
                worked.append(Done(done.id, done.labels, done.warnings, result, done.explanation))
        return worked

    def runs(self) -> list[Run]:
        """All of them in memory, with their labels and scores. `id_of` gives each one's id."""
        return [done.result for done in self.whole()]

    def whole(self) -> list[Done[Run]]:
        """`runs`, each as a result."""
        if not self.sources:
            return list(self._of_store(_as_it_is, _THIS_PROCESS))
        members = self._selected(*self._members(_as_it_is, _THIS_PROCESS))
        return [member.done._replace(result=member.applied(member.done.result)) for member in members]

    def spooled(self, spool: TemporarySpool, workers: Workers = _THIS_PROCESS) -> list[Done[SpooledRun]]:
        """All of them in a temporary file, for work that takes several passes."""
        if not self.sources:
            stored = self._of_store(packed, workers)
            return [Done(*done[:3], SpooledRun(spool.add(done.result), done.id), done.explanation) for done in stored]
        found = []
        for member in self._selected(*self._members(packed, workers, spool.add)):
            spooled = member.done.result
            if member.is_scored_by_sheet:
                spooled = spool.add(packed(member.applied(spooled.get().run())))
            found.append(member.done._replace(result=SpooledRun(spooled, member.done.id)))
        return found

    def _selected(self, members: list[_Member], warnings: list[str]) -> list[_Member]:
        for warning in warnings:
            self.notices.warn(warning)
        members = [member._replace(score=regraded(member.score, self.grade)) for member in members]
        return [member for member in members if matches(member.done.labels, member.score, self.where)]

    def _of_store(self, work: Callable[[Run], _T], workers: Workers) -> Iterator[Done[_T]]:
        from steplens.store import Selection, open_tables

        with open_tables(self.store, workers, self.notices.progress) as opened:
            ids = opened.query.ids(Selection(where=self.where, grade=self.grade, order="added"))
            work = partial(_graded, self.grade, work)
            explained = opened.reasons.of(ids, self.grade) if self.explains else {}
            for number, done in enumerate(opened.runs.each(partial(_done, work), ids, workers), 1):
                self.notices.progress(f"{number:,} of {plural(len(ids), 'run')}")
                if isinstance(done, Failed):
                    self.notices.warn(done.reason)
                else:
                    yield done._replace(explanation=explained.get(done.id, Explanation()))

    def _members(
        self, work: Callable[[Run], Any], workers: Workers, keep: Callable[[Any], Any] | None = None
    ) -> tuple[list[_Member], list[str]]:
        """The runs of all sources in their order, and the warnings about them."""
        priced_work: Callable[[Run], Any]
        priced_work = partial(_priced, price_applier(self.store, self.notices), partial(_graded, self.grade, work))
        if self.explains:
            priced_work, keep = partial(_with_clues, priced_work), partial(_kept_with_clues, keep)
        members: dict[int, list[_Member]] = {}
        files: dict[int, SourceRuns[Any]] = {}
        for place, given in enumerate(self.sources):
            if isinstance(given, Run) or names_stored_run(given):
                run = given if isinstance(given, Run) else stored_run(given, self.store)
                result = priced_work(run)
                done = Done(id_of(run), labels_of(run), run.warnings, keep(result) if keep else result)
                members[place] = [_Member(done, run.score)]
            else:
                files[place] = source_of(given)
                read(given, files[place], priced_work, workers, self.notices, keep)
        warnings = [f"{one.done.id}: {text}" for [one] in members.values() for text in one.done.warnings]
        members |= zip(files, _named_members(list(files.values()), warnings.append), strict=True)
        if not any(members.values()):
            raise only_scores(files[0])
        if self.explains:
            members = self._explained(members, workers)
        for place, own in members.items():
            if self.pick is not None and own:
                name = files[place].name if place in files else own[0].done.id
                if not 1 <= self.pick <= len(own):
                    raise InputError(f"{name} holds {plural(len(own), 'run')}, so there is no run {self.pick}.")
                members[place] = [own[self.pick - 1]]
        for place, source in files.items():
            warn_of(source, (text for member in members[place] for text in member.done.warnings), warnings.append)
        return [member for place in sorted(members) for member in members[place]], warnings

    def _explained(self, members: dict[int, list[_Member]], workers: Workers) -> dict[int, list[_Member]]:
        """The members' results are `_Clued`, and become what the work gave. A stored run's eval is in the store."""
        runs = [
            EvalRun(done.id, done.labels, done.result.task, score.value if score else None, done.result.clues)
            for own in members.values()
            for done, score in ((member.done, regraded(member.score, self.grade)) for member in own)
        ]
        explained = explain_all(runs)
        if stored_ids := list(filter(names_stored_run, self.sources)):
            from steplens.store import open_tables

            with open_tables(self.store, workers, self.notices.progress) as opened:
                explained |= opened.reasons.of(stored_ids, self.grade)

        def with_explanation(member: _Member) -> _Member:
            done = member.done
            return member._replace(done=done._replace(result=done.result.result, explanation=explained[done.id]))

        return {place: list(map(with_explanation, own)) for place, own in members.items()}


def source_runs(given: Any, name: str | None, notices: Notices) -> list[Run]:
    """The runs of one source, as `RunSet.runs` gives them, but without a store. The first has the source's warnings."""
    source = source_of(given, name)
    read(given, source, _as_it_is, _THIS_PROCESS, notices)
    if not source.runs:
        raise only_scores(source)
    [members] = _named_members([source], source.left_out.append)
    return [member.applied(member.done.result) for member in members]


def _named_members(sources: Sequence[SourceRuns[Any]], warn: Callable[[str], None]) -> list[list[_Member]]:
    names = Naming({}, EarlierRuns()).of(sources)
    scores = sheet_scores(sources, names, warn)
    members = []
    for source, own_names in zip(sources, names, strict=True):
        own: list[_Member] = []
        for run, named in zip(source.runs, own_names, strict=True):
            warnings = run.warnings if own else (*source.left_out, *run.warnings)
            done = Done(named.id, run.labels | named.labels, warnings, run.result)
            own.append(_Member(done, scores.get(named.id, run.score), named, named.id in scores))
        members.append(own)
    return members


def stored_run(run_id: str, store: StorePlace) -> Run:
    from steplens.store import Store

    with Store(store, readonly=True) as opened:
        return opened.get(run_id)


def price_applier(store: StorePlace, notices: Notices) -> Callable[[Run], Run]:
    """Gives a run the store's prices. It can be pickled."""
    if may_have_store(store):
        from steplens.store import StoreError
        from steplens.store.prices import price_book_at

        try:
            return price_book_at(store).applied
        except StoreError as error:
            notices.warn(f"{error} Prices that are kept there are left out.")
    return _as_it_is


def _as_it_is(run: Run) -> Run:
    return run


def _priced(with_prices: Callable[[Run], Run], work: Callable[[Run], _T], run: Run) -> _T:
    return work(with_prices(run))


def _graded(grade: Grade | None, work: Callable[[Run], _T], run: Run) -> _T:
    return work(with_grade(run, grade))


def _with_clues(work: Callable[[Run], Any], run: Run) -> _Clued:
    return _Clued(work(run), task_of(run), clue_row(run))


def _kept_with_clues(keep: Callable[[Any], Any] | None, clued: _Clued) -> _Clued:
    return clued._replace(result=keep(clued.result)) if keep else clued


def _done(work: Callable[[Run], _T], run: Run) -> Done[_T]:
    return Done(id_of(run), labels_of(run), run.warnings, work(run))
