"""Reads the files of a source one by one, here or in other processes, and finds the runs that span several."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from steplens.errors import InputError
from steplens.loaders import formats
from steplens.loaders.discovery import refusals, step_logs
from steplens.loaders.discovery.contents import FileContents, read_file, read_found
from steplens.loaders.discovery.discover import discover
from steplens.loaders.discovery.empty_runs import are_in_a_row, lacks_steps
from steplens.loaders.discovery.found import Found
from steplens.loaders.files.decode import NoRunError
from steplens.loaders.files.questions import Answer, recorded_answers
from steplens.loaders.files.sources import Input
from steplens.loaders.formats import inspect_ai
from steplens.model import Run
from steplens.parallel import Map
from steplens.text import one_line

_T = TypeVar("_T")

_MAX_EXAMPLES = 8
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson"}


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file or a run that was left out."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} was left out: {self.reason}" if self.name else f"Left out: {self.reason}"


@dataclass
class FileResults(Generic[_T]):
    """One file after the work on its runs, which `results` stands in for."""

    source: Input
    contents: FileContents
    results: list[_T] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    """What its format learnt from other files."""


def read_all(
    sources: Iterable[Input],
    work: Callable[[Run], _T],
    map_: Map,
    watch: Callable[[Iterable[FileResults[_T]]], Iterator[FileResults[_T]]] = iter,
) -> Iterator[FileResults[_T]]:
    """Each file with the results of `work` on its runs. Raises at the end if there were no runs.

    `watch` passes on each file as it is by itself.
    """
    sources = inspect_ai.without_merged_shards(sources)
    readings = watch(_mapped((_named(source) for source in sources if not _is_side_file(source)), work, map_))
    refused: list[FileResults[_T]] = []
    has_runs = False
    for reading in _with_stepless_runs(_with_steps_joined(readings, work), work):
        if _is_worth_naming(reading):
            reading.skipped.append(Skipped(reading.source.path, str(reading.contents.refusal)))
        if reading.contents.refusal is None:
            has_runs = True
            yield from refused
            refused = []
        if has_runs:
            yield reading
        else:
            refused.append(reading)
    if not has_runs:
        raise refusals.none_of([(one.source.path, one.contents.refusal) for one in refused if one.contents.refusal])


def _is_side_file(source: Input) -> bool:
    folders = source.file.path.parents[: len(PurePosixPath(source.path).parts)]
    return bool(folders) and formats.is_side_file(source.file, folders[-1])


def _named(source: Input) -> Input:
    """The samples of an Inspect archive go by the archive's name."""
    log = inspect_ai.log_of(PurePosixPath(source.path))
    return source if log is None else replace(source, name=log.name or None)


def _mapped(sources: Iterable[Input], work: Callable[[Run], _T], map_: Map) -> Iterator[FileResults[_T]]:
    """Reads through `map_`. A file whose chunks are not at hand can't be sent, and is read here."""
    pending: deque[Input | FileResults[_T]] = deque()

    def to_send() -> Iterator[Input | None]:
        for source in sources:
            is_sent = isinstance(source.chunks, list)
            pending.append(replace(source, chunks=()) if is_sent else _read(source, work))
            yield source if is_sent else None

    for reading in map_(partial(_read_sent, work=work), to_send()):
        own = pending.popleft()  # Holding an input keeps its archive's temporary file.
        yield own if isinstance(own, FileResults) else replace(reading, source=own)


def _read_sent(source: Input | None, work: Callable[[Run], _T]) -> FileResults[_T] | None:
    return None if source is None else replace(_read(source, work), source=Input(source.path, ()))


def _read(source: Input, work: Callable[[Run], _T]) -> FileResults[_T]:
    if source.known:
        record, place = source.known
        return FileResults(source, FileContents(record=record, place=tuple(place)))
    with recorded_answers() as answers:
        contents = read_file(source)
    return replace(_worked(replace(source, chunks=()), contents, work), answers=answers)


def _worked(source: Input, contents: FileContents, work: Callable[[Run], _T]) -> FileResults[_T]:
    reading: FileResults[_T] = FileResults(source, replace(contents, runs=[]))
    reading.skipped = [Skipped(source.path, reason) for reason in contents.unread]
    for run in contents.runs:
        try:
            reading.results.append(work(replace(run, source=source.name or run.source, path=source.path)))
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else one_line(repr(error))
            reading.skipped.append(Skipped(source.path, cause))
    return reading


def _is_worth_naming(reading: FileResults[_T]) -> bool:
    source, refusal = reading.source, reading.contents.refusal
    if not isinstance(refusal, NoRunError) or not source.path:
        return refusal is not None
    return reading.contents.record is None and PurePosixPath(source.path).suffix in _DATA_SUFFIXES


def _with_steps_joined(readings: Iterable[FileResults[_T]], work: Callable[[Run], _T]) -> Iterator[FileResults[_T]]:
    """The steps of a folder that has one file for each are one run. It follows the folder's other runs."""
    folders: dict[PurePosixPath, list[FileResults[_T]]] = {}
    for reading in readings:
        path = PurePosixPath(reading.source.path)
        for folder in [folder for folder in folders if folder not in path.parents]:
            yield from _joined(folder, folders.pop(folder), work)
        if reading.contents.step is not None and reading.source.name:
            folders.setdefault(path.parent, []).append(reading)
        else:
            yield reading
    for folder, group in folders.items():
        yield from _joined(folder, group, work)


def _joined(
    folder: PurePosixPath, group: list[FileResults[_T]], work: Callable[[Run], _T]
) -> Iterator[FileResults[_T]]:
    for hooks in formats.all_hooks():
        own = [reading for reading in group if hooks.is_step(reading.contents.step)]
        steps = step_logs.in_order({PurePosixPath(one.source.path).name: one.contents.step for one in own})
        if not steps:
            continue
        source, contents = replace(own[0].source, name=folder.name or None), FileContents(step=steps[0])
        try:
            contents.runs = read_found(discover(steps), source.file, contents.unread)
        except InputError as error:
            source, contents.refusal = replace(source, path=str(folder)), error
        if contents.runs or contents.refusal:
            group = [reading for reading in group if not hooks.is_step(reading.contents.step)]
            yield _worked(source, contents, work)
    yield from group


def _with_stepless_runs(readings: Iterable[FileResults[_T]], work: Callable[[Run], _T]) -> Iterator[FileResults[_T]]:
    """A file that is like the first ones with runs, but has no steps, is a run too. It waits until those are known."""
    examples: list[FileResults[_T]] = []
    waiting: list[FileResults[_T]] = []
    for reading in readings:
        contents = reading.contents
        if isinstance(contents.refusal, NoRunError) and contents.record is not None:
            waiting.append(reading)
        else:
            if not contents.refusal and contents.step is None and len(examples) < _MAX_EXAMPLES:
                examples.append(FileResults(reading.source, contents))
            yield reading
        if len(examples) == _MAX_EXAMPLES:
            yield from (_as_stepless(one, examples, work) for one in waiting)
            waiting = []
    yield from (_as_stepless(one, examples, work) for one in waiting)


def _as_stepless(
    reading: FileResults[_T], examples: list[FileResults[_T]], work: Callable[[Run], _T]
) -> FileResults[_T]:
    if not any(_is_like(reading, example) for example in examples):
        return reading
    stepless = Found(None, None, reading.contents.record or {})
    return _worked(reading.source, FileContents(read_found([stepless], reading.source.file, [])), work)


def _is_like(reading: FileResults[_T], example: FileResults[_T]) -> bool:
    record, other = reading.contents.record, example.contents
    if record == []:
        return other.record is None
    in_a_row = are_in_a_row(reading.source.path, example.source.path)
    return lacks_steps(record, other.record, other.place, in_a_row=in_a_row)
