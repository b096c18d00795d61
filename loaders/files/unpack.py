"""From a file, folder or archive to the text of each file in it. Everything is recognised by content."""

import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, BinaryIO, cast

from steplens.errors import MAX_FILE_BYTES, InputError
from steplens.loaders.files import embedded, opencode_database, tables

CHUNK = 256 * 1024
MAX_FILES = 100_000
MAX_LAYERS = 3

HEAD = 4096
_ZSTD, _ZIPFILE = (
    ("compression.zstd", "zipfile") if sys.version_info >= (3, 14) else ("backports.zstd", "backports.zstd.zipfile")
)
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ\x00": "lzma", b"\x28\xb5\x2f\xfd": _ZSTD}
_MEASURERS = {"gzip": "zlib_ng.gzip_ng"}
"""Several times as quick, but it drops the last piece before a damaged place, so it is not used to read."""
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_OFFICE_PARTS = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/")
"""A workbook is a zip archive too. Its first entry, whose name starts at byte 30, is one of these."""
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)
_ARCHIVE_MODULES = ("tarfile", "zlib_ng")


class LimitError(InputError):
    """Refuses a whole archive, not only the file in it that went past the limit."""


def check_size(size: int, when: str = "") -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(f"It is past the limit of {MAX_FILE_BYTES // 1024**3} GB{when}.")


@dataclass(frozen=True, slots=True)
class Member:
    """One file. Read its chunks before asking for the next member."""

    path: str
    """Inside the folder or archive; empty for the source itself."""
    chunks: Iterator[bytes]
    """Raises InputError for a file that can't be read."""


class Unpacker:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._unpacked = self._files = 0

    def members(self, stream: IO[bytes], path: str = "", layer: int = 0) -> Iterator[Member]:
        if layer == 0:
            self._unpacked = self._files = 0
        head = b"".join(self._chunks(stream, HEAD))
        if head.startswith(opencode_database.SQLITE):
            yield Member(path, self._database(head, stream, layer))
            return
        unpack = self._unpacker(head)
        if unpack is None:
            yield Member(path, self._counted(head, stream))
            return
        if layer >= MAX_LAYERS:
            raise LimitError(f"It is past the limit of {MAX_LAYERS} archives inside one another.")
        with self._rewound(head, stream, copy=layer > 0) as whole:
            for name, inner in unpack(whole):
                self._files += 1
                if self._files > MAX_FILES:
                    raise LimitError(f"It is past the limit of {MAX_FILES:,} files.")
                yield from self.members(inner, "/".join(filter(None, (path, name))), layer + 1)

    def _unpacker(self, head: bytes) -> Callable[[IO[bytes]], Iterator[tuple[str, IO[bytes]]]] | None:
        if head.startswith(b"BZh"):
            head = b"BZh9" + head[4:]  # The digit is the block size.
        if module := next((name for start, name in _COMPRESSIONS.items() if head.startswith(start)), None):
            return lambda stream: self._decompress(stream, module)
        if head.startswith(_ZIP):
            return None if head.startswith(_OFFICE_PARTS, 30) else self._unzip
        if head[257:262] == b"ustar" and b"\0" in head[:257]:
            return self._untar
        if tables.is_table(head):
            return lambda stream: iter([("", io.BufferedReader(tables.TableLines(stream), CHUNK))])
        return self._unwrap if embedded.is_replay(head) else None

    def _decompress(self, stream: IO[bytes], module: str) -> Iterator[tuple[str, IO[bytes]]]:
        """Measures first, keeping nothing, so that a small file that unpacks to something huge costs no memory."""
        start = stream.tell()
        for chunk in self._chunks(import_module(_MEASURERS.get(module, module)).open(stream)):
            self._spend(len(chunk))
        stream.seek(start)
        yield "", import_module(module).open(stream)

    def _database(self, head: bytes, stream: IO[bytes], layer: int) -> Iterator[bytes]:
        """The sessions in opencode's database. Of any other just the head, by which it is refused."""
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            if layer == 0 and isinstance(stream, io.BufferedReader) and Path(str(stream.name)).is_file():
                path = Path(stream.name)
            else:
                with (path := Path(folder, "copy")).open("wb") as copy:
                    copy.writelines(self._counted(head, stream))
            with closing(opencode_database.session_lines(path)) as lines:
                yield next(lines, head)
                for line in lines:
                    self._spend(len(line))
                    yield line

    def _unwrap(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        yield "", embedded.unwrap(cast(BinaryIO, stream))

    def _unzip(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        zipfile = import_module(_ZIPFILE)  # Before Python 3.14, the standard one reads no Zstandard.
        start = stream.tell()
        if not zipfile.is_zipfile(stream):
            self._damaged("its index is missing")
            stream.seek(start)
            yield from self._unzip_from_start(stream)
            return
        try:
            with zipfile.ZipFile(stream) as archive:
                # Of entries with one name the last counts: Inspect appends a sample that it runs again.
                latest = {entry.filename: entry for entry in archive.infolist()}
                entries = [entry for entry in latest.values() if not entry.is_dir() and is_visible(entry.filename)]
                self._spend(sum(entry.file_size for entry in entries))  # zipfile stops at the size that is declared.
                for entry in entries:
                    if entry.flag_bits & 1:
                        raise InputError("The zip archive has a password. Unpack it, and open its files.")
                    yield entry.filename, archive.open(entry)
        except InputError:
            raise
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, *_DAMAGE) as error:
            raise InputError(f"The zip archive is cut off, damaged or of an unusual kind ({error}).") from None

    def _unzip_from_start(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        """The files of a zip archive that has lost its index, as far as they go."""
        import tempfile

        from stream_unzip import UnzipError, stream_unzip

        with suppress(UnzipError):
            for raw_name, _, chunks in stream_unzip(self._chunks(stream)):
                with tempfile.SpooledTemporaryFile(16 * CHUNK) as file:
                    with suppress(UnzipError):
                        for chunk in chunks:
                            self._spend(file.write(chunk))
                    file.seek(0)
                    if is_visible(name := raw_name.decode(errors="replace")) and not name.endswith("/"):
                        yield name, file

    def _untar(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        import tarfile

        try:
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                for entry in archive:
                    if entry.isfile() and is_visible(entry.name) and (inner := archive.extractfile(entry)):
                        self._spend(entry.size if entry.issparse() else 0)
                        yield entry.name, inner
        except tarfile.TarError as error:
            self._damaged(error)

    def _spend(self, size: int) -> None:
        self._unpacked += size
        check_size(self._unpacked, " once unpacked")

    @contextmanager
    def _rewound(self, head: bytes, stream: IO[bytes], *, copy: bool) -> Iterator[IO[bytes]]:
        """The stream from its start again. A pipe can't go back, and a compressed stream only slowly."""
        if not copy and isinstance(stream, io.IOBase) and stream.seekable():
            stream.seek(-len(head), io.SEEK_CUR)
            yield stream
            return
        import tempfile

        with tempfile.SpooledTemporaryFile(16 * CHUNK) as spool:
            spool.write(head)
            for chunk in self._chunks(stream):
                spool.write(chunk)
                check_size(spool.tell())
            spool.seek(0)
            yield spool

    def _counted(self, head: bytes, stream: IO[bytes]) -> Iterator[bytes]:
        size = len(head)
        yield head
        for chunk in self._chunks(stream) if size == HEAD else ():
            size += len(chunk)
            check_size(size)
            yield chunk

    def _chunks(self, stream: IO[bytes], total: int | None = None) -> Iterator[bytes]:
        """Ends early where packed data is damaged, so that all before that place is kept."""
        read = getattr(stream, "read1", stream.read)
        try:
            while total != 0 and (chunk := read(total or CHUNK)):
                total = total and total - len(chunk)
                yield chunk
        except Exception as error:
            if not _is_damage(error):
                raise
            self._damaged(error)

    def _damaged(self, error: Exception | str) -> None:
        if not self.warnings:
            self.warnings.append(f"The archive is cut off or damaged ({error}).")


def _is_damage(error: Exception) -> bool:
    """A disk's own errors have a number."""
    is_archives = type(error).__name__ in ("BadZipFile", "ZstdError") or type(error).__module__ in _ARCHIVE_MODULES
    return is_archives or (isinstance(error, _DAMAGE) and getattr(error, "errno", None) is None)


def is_visible(path: str) -> bool:
    """Inspect names a sample's file by its id, which may be any path."""
    if path.startswith("samples/") and re.search(r"_epoch_\d+\.json$", path) and "/._" not in path:
        return True
    return not re.search(r"(?:^|/)(?:\.[^./]|__MACOSX/|__pycache__/|node_modules/)", path)


def natural_order(name: str) -> str:
    """A sort key by which run10 follows run9."""
    return re.sub("[0-9]{1,30}", lambda number: number[0].zfill(30), name)
