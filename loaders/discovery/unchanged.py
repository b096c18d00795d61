"""Passes over the files that would give the same runs as they did in an earlier load."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from steplens.loaders import formats
from steplens.loaders.discovery.batches import batches
from steplens.loaders.discovery.contents import FileContents
from steplens.loaders.discovery.reading import FileResults, read_all
from steplens.loaders.files.folders import Disk, File
from steplens.loaders.files.questions import Answer, still_holds
from steplens.loaders.files.sources import Input, Opener
from steplens.model import Json, Run
from steplens.parallel import Map


class Unchanged(NamedTuple):
    """In place of the runs of a file that was not read. It comes once for each part of a large file."""

    path: str


class FileNote(NamedTuple):
    """What a file's runs depend on, and what the other files' do. It can be kept as JSON."""

    stamp: str
    answers: list[Answer]
    parts: list[Json]
    """The `record` and `place` of the contents of each part in which it was read."""
    runs: int


class Changes:
    """Given to one load. It has the notes of an earlier one, by path, and takes those for the next."""

    def __init__(self, earlier: Mapping[str, Json]) -> None:
        self._earlier = {path: FileNote(*note) for path, note in earlier.items()}
        self._warnings: list[str] = []
        """About damaged archives. They name no file, and may come only while one is read."""
        self.notes: dict[str, FileNote] = {}
        """Of the files that gave runs by themselves, and had nothing left out."""
        self.stamps: Mapping[str, str | None] = {}
        """Of each file and folder that the load looked at."""
        self.is_steady = True
        """Whether `stamps` cover all that went into the load."""

    def read(
        self, sources: Iterable[Input], opener: Opener, work: Callable[[Run], Any], map_: Map
    ) -> Iterator[FileResults[Any]]:
        """As `read_all`, but an unchanged file has no results, and its source is `known`."""
        self.stamps, self._warnings = opener.stamps, opener.warnings
        return read_all(batches(self._marked(sources)), work, map_, self._noted)

    def _marked(self, sources: Iterable[Input]) -> Iterator[Input]:
        for source in sources:
            note = self._earlier.get(source.path)
            if note and note.stamp == source.stamp and _all_hold(note.answers, source):
                yield from (replace(source, chunks=(), known=part) for part in note.parts)
            else:
                yield source

    def _noted(self, readings: Iterable[FileResults[Any]]) -> Iterator[FileResults[Any]]:
        """A file gets its note once all of its parts have come."""
        path, note = None, None
        for reading in readings:
            source = reading.source
            if source.path != path:
                self._keep(path, note)
                path, note = source.path, FileNote(source.stamp, [], [], 0) if source.stamp else None
            note = self._earlier[source.path] if source.known else self._with_part(note, reading)
            yield reading
        self._keep(path, note)

    def _keep(self, path: str | None, note: FileNote | None) -> None:
        if path is not None and note is not None and (not self._warnings or note is self._earlier.get(path)):
            self.notes[path] = note

    def _with_part(self, note: FileNote | None, reading: FileResults[Any]) -> FileNote | None:
        """Another process may have read it. Asking its questions here too stamps the files behind the answers."""
        contents = reading.contents
        is_on_disk = isinstance(reading.source.file.tree, Disk)
        answers = list(dict.fromkeys(reading.answers)) if is_on_disk else []
        if not _all_hold(answers, reading.source):
            self.is_steady = False
            return None
        if note is None or reading.skipped or contents != FileContents(record=contents.record, place=contents.place):
            return None
        parts = [*note.parts, [contents.record, contents.place]]
        return FileNote(
            note.stamp, list(dict.fromkeys(note.answers + answers)), parts, note.runs + len(reading.results)
        )


def _all_hold(answers: list[Answer], source: Input) -> bool:
    if answers:
        formats.all_hooks()  # A format's questions are known once it is imported.
    tree = source.file.tree
    return all(still_holds(answer, File(PurePosixPath(answer.path), tree)) for answer in map(Answer._make, answers))
