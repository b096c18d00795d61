"""Everything that can be given to `load`, as files to read."""

import dataclasses
import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any

from steplens.errors import InputError
from steplens.loaders.files.cursor import too_deep
from steplens.loaders.files.folders import Archive, Disk, File
from steplens.loaders.files.opencode_database import SQLITE
from steplens.loaders.files.unpack import MAX_FILES, Unpacker, check_size, is_visible, natural_order
from steplens.model import Json

_NO_FILE = File(PurePosixPath())


@dataclass(frozen=True, slots=True)
class Input:
    """One file of a source. Read its chunks before asking for the next input."""

    path: str
    """Inside the folder or archive; empty for the source itself."""
    chunks: Iterable[bytes]
    """Raises InputError for a file that can't be read."""
    file: File = _NO_FILE
    name: str | None = None
    """The file's name, if it is in a folder or archive."""
    stamp: str | None = None
    """That of the file on disk which it is, or is inside of."""
    known: Json = None
    """If it needn't be read, what an earlier load found in it besides its runs."""


class Opener:
    """Gives the files of a source in the order of their names."""

    def __init__(self, *, for_workers: bool = False) -> None:
        self._unpacker, self._disk, self._for_workers = Unpacker(), Disk(), for_workers
        self.warnings = self._unpacker.warnings
        self.stamps = self._disk.stamps

    def of_path(self, path: Path) -> Iterator[Input]:
        path = path.absolute()
        self._disk.stamp(path)
        if not path.is_dir():
            yield from self._of_file(path, "", None)
            return
        relatives = sorted(files_in(path, self._disk.stamp), key=natural_order)
        for relative in relatives:
            name = PurePosixPath(relative).name
            try:
                yield from self._of_file(path / relative, relative, name)
            except InputError as error:
                yield Input(relative, failing(error), name=name)

    def of_stream(self, stream: IO[Any]) -> Iterator[Input]:
        if isinstance(stream, io.TextIOBase):
            stream = getattr(stream, "buffer", None) or io.BytesIO(encoded(stream.read()))
        return self._unpacked(stream, "", _NO_FILE, None)

    def _of_file(self, path: Path, relative: str, name: str | None) -> Iterator[Input]:
        try:
            with path.open("rb") as stream:
                check_size(os.fstat(stream.fileno()).st_size)
                if stream.peek().startswith(SQLITE):  # Its latest changes are in other files.
                    self._disk.distrust(path)
                yield from self._unpacked(stream, relative, self._disk.file(path), name, self._disk.stamp(path))
        except FileNotFoundError:
            raise InputError("There is no such file or folder.") from None
        except OSError as error:
            raise InputError(f"It can't be read: {error.strerror}.") from None

    def _unpacked(
        self, stream: IO[bytes], relative: str, file: File, name: str | None, stamp: str | None = None
    ) -> Iterator[Input]:
        members = self._unpacker.members(stream, relative)
        if (first := next(members, None)) is None:
            return
        if first.path == relative:
            yield Input(relative, first.chunks, file, name, stamp)
            return
        archive = Archive.of(chain([first], members), for_workers=self._for_workers)
        times = Counter(path for path, _ in archive.entries)
        for path, place in archive.entries:
            file = File(PurePosixPath(path), archive)
            yield Input(path, archive.read(place), file, file.path.name, stamp if times[path] == 1 else None)


def files_in(folder: Path, visit: Callable[[Path], object] = lambda _: None) -> list[str]:
    """Links to folders are not followed. `visit` is told of each file and folder inside before that is looked at."""
    found: list[str] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if is_visible(f"{name}/")]
        paths = [Path(parent, name) for name in names if is_visible(name)]
        for path in (*paths, *(Path(parent, name) for name in folders)):
            visit(path)
        found += (path.relative_to(folder).as_posix() for path in paths if path.is_file())
        if len(found) > MAX_FILES:
            raise InputError(f"It is past the limit of {MAX_FILES:,} files.")
    return found


def failing(error: InputError) -> Iterator[bytes]:
    yield from ()
    raise InputError(str(error))


def of_data(data: Json) -> Iterator[Input]:
    """Python values go the way of their JSON, so that they give the same run as their file would."""
    yield Input("", map(encoded, _dumped(data)))


def _dumped(data: Json) -> Iterator[str]:
    dump = json.JSONEncoder(default=_plain, skipkeys=True).encode
    try:
        if not isinstance(data, list | tuple):
            yield dump(data)
            return
        yield "["
        for index, item in enumerate(data):
            yield f", {dump(item)}" if index else dump(item)
        yield "]"
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InputError(f"It can't be read as JSON: {error}.") from None


def _plain(value: Any) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if callable(dump := getattr(value, "model_dump", None)):
        return dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return str(value)


def encoded(text: str) -> bytes:
    """The text as UTF-8. A lone surrogate, which that can't hold, becomes the escape that JSON and Python read."""
    return text.encode("utf-8", "backslashreplace")
