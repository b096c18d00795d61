"""Streams the runs of one file, folder or archive through a function, and keeps only what names them."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from steplens.errors import InputError
from steplens.files import expanded, next_chunks
from steplens.model import Run, Score, describe
from steplens.model.ids import content_id
from steplens.model.packed import packed
from steplens.parallel import WorkerError
from steplens.runset.sheets import MAX_SHEET_BYTES, NoScoresError, Sheet, is_sheet_name, read_sheet
from steplens.sets.labels import labels_of, task_of
from steplens.text import plural
from steplens.workers import Failed, Workers

if TYPE_CHECKING:
    from steplens.loaders import Changes
    from steplens.loaders.files.sources import Input

_T = TypeVar("_T")


class FoundRun(NamedTuple, Generic[_T]):
    """What names a run and matches it to a score, and the result of the work on it."""

    content: str
    path: str
    """Inside the folder or archive. Empty if the source is the run's own file."""
    task_id: str | None
    task: str | None
    title: str
    labels: dict[str, str]
    score: Score | None
    started: float | None
    warnings: tuple[str, ...]
    result: _T


@dataclass
class SourceRuns(Generic[_T]):
    """What one source holds. `read` fills it, so it has what came before an interruption."""

    name: str
    """As it was given. Empty for bytes or a value."""
    location: PurePosixPath | None = None
    """Its absolute path, if it is on this machine's disk."""
    runs: list[FoundRun[_T]] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """A sentence for each file or run that could not be read."""
    is_whole: bool = False

    @property
    def base_name(self) -> str:
        return self.location.name if self.location else PurePosixPath(self.name).name

    @property
    def is_container(self) -> bool:
        """Whether it is a folder or an archive."""
        return any(run.path for run in self.runs)


@dataclass(frozen=True)
class Notices:
    """Who is told of warnings and of progress."""

    warn: Callable[[str], None] = lambda _: None
    progress: Callable[[str], None] = lambda _: None
    bytes_read: Callable[[int], None] = lambda _: None


class Shortcut(NamedTuple):
    """What spares reading a source's unchanged files."""

    changes: "Changes"
    runs_in: Callable[[str], list[FoundRun[Any]]]
    """The runs of such a file, the first time that they are asked for."""


def source_of(given: Any, name: str | None = None) -> SourceRuns[Any]:
    """An empty `SourceRuns` for anything that the loaders take. A path doesn't have them imported."""
    if isinstance(given, os.PathLike):
        own_name: str | None = os.fsdecode(given)
    else:
        from steplens.loaders import name_of

        own_name = name_of(given)
    if name is None and own_name and isinstance(given, str | os.PathLike):
        return SourceRuns(own_name, _absolute(expanded(own_name)))
    return SourceRuns(name or own_name or "")


def read(
    given: Any,
    source: SourceRuns[Any],
    work: Callable[[Run], Any],
    workers: Workers,
    notices: Notices,
    keep: Callable[[Any], Any] | None = None,
    shortcut: Shortcut | None = None,
) -> None:
    """Fill `source`, in the order of its paths. `keep` replaces each result as it comes, in this process."""
    from steplens.loaders.files.unpack import natural_order

    try:
        for found in _results(given, source, work, workers, notices, shortcut):
            if isinstance(found, Failed):
                source.left_out.append(found.reason)
            else:
                source.runs.append(found._replace(result=keep(found.result)) if keep else found)
    finally:
        source.runs.sort(key=lambda run: (natural_order(run.path), run.path))
    if not source.runs and not source.sheets:
        raise InputError(" ".join([f"{source.name}: None of its runs could be read.", *source.left_out[:1]]))
    source.is_whole = True


def warn_of(source: SourceRuns[Any], run_warnings: Iterable[str], warn: Callable[[str], None]) -> None:
    """Name each bad file, and each distinct warning about its runs."""
    for warning in dict.fromkeys([*source.left_out, *run_warnings]):
        warn(f"{source.name}: {warning}" if source.name else warning)


def only_scores(source: SourceRuns[Any]) -> InputError:
    return InputError(f"{source.name}: It holds scores, but no run. Give it beside its runs.")


def _found_run(run: Run, work: Callable[[Run], _T], root: str) -> FoundRun[_T]:
    """`root` is the start of the run's path that leads to its source."""
    return FoundRun(
        content=content_id(run),
        path=(run.path or "").removeprefix(root).lstrip("/"),
        task_id=run.task_id,
        task=task_of(run),
        title=describe.title(run),
        labels=labels_of(run),
        score=run.score,
        started=next((step.start for step in run.steps if step.start is not None), run.start),
        warnings=run.warnings,
        result=work(run),
    )


def _results(
    given: Any,
    source: SourceRuns[Any],
    work: Callable[[Run], Any],
    workers: Workers,
    notices: Notices,
    shortcut: Shortcut | None,
) -> Iterator[FoundRun[Any] | Failed]:
    from steplens.loaders import Skipped, Unchanged, each_run

    sheets = _SheetReader(source)

    def show(size: int) -> None:
        notices.bytes_read(size)
        notices.progress(f"Reading {source.name}: {size // 10**6:,} MB, {plural(len(source.runs), 'run')}")

    def each(first_work: Callable[[Run], Any]) -> Iterator[Any]:
        name, changes = source.name or None, shortcut.changes if shortcut else None
        for result in each_run(
            given, first_work, name=name, map=workers.local, progress=show, sift=sheets.others, changes=changes
        ):
            if shortcut and isinstance(result, Unchanged):
                source.runs += shortcut.runs_in(result.path)
            else:
                yield Failed(str(result)) if isinstance(result, Skipped) else result

    find = partial(_found_run, work=work, root=str(_absolute(source.name)) if source.name else "")
    try:
        yield from workers.on_packed(find, each(packed)) if workers.cluster else each(find)
    except WorkerError:
        raise
    except InputError:
        if sheets.refusal and not source.runs:
            raise InputError(f"{source.name}: {sheets.refusal}") from None
        if source.runs or not source.sheets or sheets.has_others:
            raise


class _SheetReader:
    """Takes the sheets of scores out of a source's files."""

    def __init__(self, source: SourceRuns[Any]) -> None:
        self._source = source
        self.has_others = False
        self.refusal: InputError | None = None
        """Why the source gives no scores, if it is itself named like a sheet."""

    def others(self, files: Iterable["Input"]) -> Iterator["Input"]:
        from steplens.loaders.files.sources import failing

        for file in files:
            name = PurePosixPath(file.path).name or self._source.base_name
            if is_sheet_name(name):
                chunks = iter(file.chunks)
                try:
                    start = next_chunks(chunks, MAX_SHEET_BYTES + 1)
                except InputError as error:
                    file = replace(file, chunks=failing(error))
                else:
                    if self._take(file.path, name, b"".join(start)):
                        continue
                    file = replace(file, chunks=chain(start, chunks))
            self.has_others = True
            yield file

    def _take(self, path: str, name: str, data: bytes) -> bool:
        """Whether it is a sheet of scores, sound or not. Any other file may hold runs, whatever it is called."""
        try:
            self._source.sheets.append(Sheet(path, name, read_sheet(data)))
        except InputError as error:
            if not path:
                self.refusal = error
            if isinstance(error, NoScoresError) or not path:
                return False
            self._source.left_out.append(f"{path} was left out: {error}")
        return True


def _absolute(path: str | Path) -> PurePosixPath:
    return PurePosixPath(Path(os.path.abspath(path)).as_posix())  # noqa: PTH100  Links keep their own name.
