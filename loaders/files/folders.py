"""Lets a format read the files beside its own, on disk or in an archive."""

import json
import os
import secrets
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from steplens.errors import InputError
from steplens.loaders.files.decode import decode
from steplens.loaders.files.document import read_document
from steplens.loaders.files.questions import question
from steplens.loaders.files.unpack import CHUNK, HEAD, Member, Unpacker, is_visible, natural_order
from steplens.model import Json
from steplens.stamps import stamp_of

_MAX_IN_MEMORY = 4 * 1024**2


class Tree(ABC):
    """Folders and their files."""

    @abstractmethod
    def names(self, folder: PurePosixPath) -> list[str]:
        """The names in a folder. A file has none."""

    @abstractmethod
    def chunks(self, path: PurePosixPath) -> Iterator[bytes]:
        """A file's bytes, unpacked. Raises InputError if it can't be read."""

    def stamp(self, path: PurePath) -> str | None:
        """What a file or folder on disk was like when it was first looked at."""
        return None


@dataclass(frozen=True, slots=True)
class File:
    """A file or folder, and the way to those around it. Without a tree, it is a source that has none."""

    path: PurePosixPath
    tree: Tree | None = None

    @property
    def parent(self) -> "File":
        return File(self.path.parent, self.tree)

    def glob(self, pattern: str) -> list["File"]:
        """The files that match a pattern, which starts in this file's folder and may go up with `..`."""
        return [File(path, self.tree) for path in _found(self, pattern)]

    def head(self) -> str:
        """The start of its text, or "" if it has none."""
        try:
            return next(self._text(most_chunks=1), "")
        except InputError:
            return ""
        finally:
            _stamp(self)

    def values(self) -> list[Json]:
        """Its JSON document, or each of its lines. Empty if it can't be read."""
        try:
            return read_document(self._text()).values
        except InputError:
            return []
        finally:
            _stamp(self)

    def _text(self, most_chunks: int | None = None) -> Iterator[str]:
        return decode(islice(self.tree.chunks(self.path), most_chunks), []) if self.tree else iter(())


@question()
def _found(file: File, pattern: str) -> list[PurePosixPath]:
    if file.tree is None:
        return []
    paths = [file.path.parent]
    for part in pattern.split("/"):
        if part == "..":
            paths = [path.parent for path in paths if path.parent != path]
        else:
            paths = [path / name for path in paths for name in _matching(file.tree, path, part)]
    return paths


@question(lambda stamp: stamp)
def _stamp(file: File) -> str | None:
    """It stands for the file's content."""
    return file.tree.stamp(file.path) if file.tree else None


def _matching(tree: Tree, folder: PurePosixPath, pattern: str) -> list[str]:
    names = tree.names(folder)
    if set(pattern).isdisjoint("*?["):
        return [pattern] if pattern in names else []
    return sorted((name for name in names if fnmatchcase(name, pattern)), key=natural_order)


class Disk(Tree):
    """The file system, as one load sees it."""

    def __init__(self, key: str | None = None) -> None:
        self._key = key or secrets.token_hex(8)
        self._listing = lru_cache(64)(_listing)
        self.stamps: dict[str, str | None] = {}

    def __reduce__(self) -> tuple[Callable[[str], Tree], tuple[str]]:
        return _disk_in_worker, (self._key,)

    def file(self, path: Path) -> File:
        return File(PurePosixPath(Path(os.path.abspath(path)).as_posix()), self)  # noqa: PTH100  Links stay links.

    def names(self, folder: PurePosixPath) -> list[str]:
        self.stamp(folder)
        return self._listing(folder)

    def stamp(self, path: PurePath) -> str | None:
        if (name := str(path)) not in self.stamps:
            self.stamps[name] = stamp_of(name)
        return self.stamps[name]

    def distrust(self, path: PurePath) -> None:
        """Say that reading the file again may give something else, though it is unchanged."""
        self.stamps[str(path)] = None

    def chunks(self, path: PurePosixPath) -> Iterator[bytes]:
        self.stamp(path)
        if not Path(path).is_file():
            raise InputError("It is not a file.")
        try:
            with Path(path).open("rb") as file:
                members = Unpacker().members(file)
                yield from next(members, Member("", iter([b""]))).chunks
        except OSError as error:
            self.distrust(path)
            raise InputError(f"It can't be read: {error.strerror}.") from None


def _listing(folder: PurePosixPath) -> list[str]:
    try:
        return list(filter(is_visible, os.listdir(folder)))  # noqa: PTH208
    except OSError:
        return []


class Archive(Tree):
    """An archive's files, unpacked into one temporary file. No name in the archive becomes a path on disk.

    It has their bytes, then an index in JSON, then the place where the index starts.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._lock = spool, threading.Lock()
        weakref.finalize(self, spool.close)
        self.entries: list[tuple[str, range]] = []
        """Each file's name, and where its bytes are."""
        self._places: dict[PurePosixPath, range] = {}
        self._folders: dict[PurePosixPath, list[str]] = {}

    @classmethod
    def of(cls, members: Iterable[Member], *, for_workers: bool) -> "Archive":
        """`for_workers` gives the temporary file a name, by which other processes open it."""
        import tempfile

        spool = tempfile.NamedTemporaryFile() if for_workers else tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY)  # noqa: SIM115
        archive, index = cls(spool), []
        for member in members:
            start = spool.tell()
            for chunk in member.chunks:
                spool.write(chunk)
            index.append((member.path, start, spool.tell()))
        start = spool.tell()
        spool.write(json.dumps(index).encode() + start.to_bytes(8))
        spool.flush()
        return archive.indexed()

    def __reduce__(self) -> tuple[Callable[[str], Tree], tuple[str]]:
        return _archive_in_worker, (self._spool.name,)

    def indexed(self) -> "Archive":
        end = self._spool.seek(-8, os.SEEK_END)
        start = int.from_bytes(self._spool.read())
        for name, *place in json.loads(b"".join(self.read(range(start, end)))):
            self.entries.append((name, range(*place)))
            self._places[path := PurePosixPath(name)] = range(*place)
            self._list(path)
        self.entries.sort(key=lambda entry: natural_order(entry[0]))
        return self

    def _list(self, path: PurePosixPath) -> None:
        while path.name:
            is_listed = path.parent in self._folders
            self._folders.setdefault(path.parent, []).append(path.name)
            if is_listed:
                return
            path = path.parent

    def names(self, folder: PurePosixPath) -> list[str]:
        return self._folders.get(folder, [])

    def chunks(self, path: PurePosixPath) -> Iterator[bytes]:
        if path not in self._places:
            raise InputError("It is not a file.")
        return self.read(self._places[path])

    def read(self, place: range) -> Iterator[bytes]:
        """The bytes in chunks, of which the first is a short head."""
        start, size = place.start, HEAD
        while size == HEAD or start < place.stop:
            with self._lock:
                self._spool.seek(start)
                chunk = self._spool.read(min(size, place.stop - start))
            yield chunk
            start, size = start + size, CHUNK


@lru_cache(2)
def _disk_in_worker(key: str) -> Tree:
    return Disk(key)


@lru_cache(2)
def _archive_in_worker(name: str) -> Tree:
    descriptor = os.open(name, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0) | getattr(os, "O_BINARY", 0))
    return Archive(os.fdopen(descriptor, "rb")).indexed()
