"""Paths as users give them, where the store is, turning bytes into text, and writing a file whole or not at all."""

import codecs
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import AnyStr

from steplens.errors import InputError

STORE_FILE = "steplens.db"

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949")
"""Western, Cyrillic, Chinese, Japanese and Korean. With more to choose from, short Western text is misread."""
_SAMPLE = 4_000_000
"""A full dump repeats itself, so its first accent can come late. Each megabyte takes chardet 2.5 ms."""


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a name such as `~draft.json`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def default_store() -> Path:
    from platformdirs import user_data_path

    return user_data_path("steplens", appauthor=False)


def chosen_store(where: str | os.PathLike[str] | None = None) -> str:
    """A database URL, or a folder that stays the same when the program changes its working directory."""
    given = os.fspath(where or os.environ.get("STEPLENS_STORE") or default_store())
    return given if "://" in given else str(expanded(given).absolute())


def may_have_store(where: str | os.PathLike[str] | None = None) -> bool:
    """With no store, SQLAlchemy need not be imported. `Path.exists` would raise for a folder that is not readable."""
    chosen = chosen_store(where)
    return "://" in chosen or os.path.exists(Path(chosen, STORE_FILE))  # noqa: PTH110


def decoded(data: bytes) -> str:
    """The text of a user's file, without a byte order mark. InputError says where it doesn't decode."""
    return "".join(decoded_chunks(iter([data]), []))


def decoded_chunks(chunks: Iterator[bytes], warnings: list[str]) -> Iterator[str]:
    """`decoded` for a stream. It drops a character that is cut off at the end, and warns of a guessed encoding."""
    import chardet

    start = next_chunks(chunks, _SAMPLE)
    found = chardet.detect(
        b"".join(start),
        max_bytes=_SAMPLE,
        include_encodings=("ascii", *_UNICODE, *_CODE_PAGES),
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    encoding = "utf-8" if found is None or found == "ascii" else found  # The sample is not the whole file.
    warning = f"It was read as {encoding}, not UTF-8. If its text looks wrong, save it as UTF-8."
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    line = 1
    for chunk in chain(start, chunks):
        try:
            text = decoder.decode(chunk)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            byte = f"0x{error.object[error.start]:02X}"
            raise InputError(f"Line {line:,} has the byte {byte}, which is not {encoding}. Save it as UTF-8.") from None
        if encoding in _CODE_PAGES and not text.isascii() and warning not in warnings:
            warnings.append(warning)
        if "\n" in text:  # Most dumps are one line, and searching is twenty times as quick as counting.
            line += text.count("\n")
        yield text


def next_chunks(chunks: Iterator[AnyStr], size: int) -> list[AnyStr]:
    """The next chunks, until they end or are past the size."""
    taken = []
    while size >= 0 and (chunk := next(chunks, None)) is not None:
        taken.append(chunk)
        size -= len(chunk)
    return taken


def write_whole(path: str | os.PathLike[str], data: bytes | Iterable[bytes]) -> None:
    """A reader sees the old file or the new one. Missing folders are made, and a link or a file's mode is kept."""
    pieces = [data] if isinstance(data, bytes) else data
    try:
        target = expanded(path)
        if target.exists() and not target.is_file():  # A pipe or a device can't be replaced.
            with target.open("wb") as file:
                file.writelines(pieces)
        else:
            _replace(target.resolve(), pieces)
    except OSError as error:
        raise InputError(f"{os.fspath(path)} can't be written: {error.strerror or error}.") from error


def _replace(target: Path, pieces: Iterable[bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
