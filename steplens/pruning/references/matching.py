"""Finds values in texts, as whole tokens and however the text is escaped."""

import re
import string
from collections import Counter
from collections.abc import Iterable

_WINDOW = 3000
_WORD_CHARACTERS = frozenset(string.ascii_letters + string.digits + "_")
_WORD_BYTES = bytes(byte if chr(byte) in _WORD_CHARACTERS else 32 for byte in range(256))
_UNIT = re.compile(r"[A-Za-z]{1,4}\b", re.ASCII)
_BEFORE_UNIT = re.compile(rb" (\d++)[A-Za-z]{1,4}+(?= )")
_WINDOWS_PATH = re.compile(
    r"(\b[A-Za-z]:(?:(?:\\{2,}[\w.$~-]+(?: [\w.()-]+)*(?=\\\\))*\\{2,}[\w.$~-]+"
    r"|(?!\\n(?![a-z]))(?:\\[\w.$~-]+(?: [\w.()-]+)*(?=\\))*\\[\w.$~-]+))"
)
_DRIVE = re.compile(r":\\(?!n\W)")
_BACKSLASHES = re.compile(r"\\+")


def unescaped(text: str) -> str:
    """Undoes the escapes of a repr or JSON, with spaces for line breaks. A Windows path has no escapes."""
    if "\\" not in text:
        return text
    pieces = _WINDOWS_PATH.split(text) if _DRIVE.search(text) else [text]
    pieces[::2] = map(_without_escapes, pieces[::2])
    pieces[1::2] = (_BACKSLASHES.sub(r"\\", path) for path in pieces[1::2])
    return "".join(pieces)


def _without_escapes(text: str) -> str:
    parts = text.split("\\\\")
    return "\\".join(p.replace("\\n", " ").replace("\\t", " ").replace('\\"', '"').replace("\\'", "'") for p in parts)


def find(value: str, text: str, start: int = 0, stop: int | None = None) -> int:
    """Where the value first stands as a whole token, or -1. 123 is in 123kg, but not in 0.123 or 123.4."""
    at = text.find(value, start, stop)
    while at >= 0:
        end = at + len(value)
        ends = not _continues(value[-1], text[end : end + 2]) or (_is_number(value) and _UNIT.match(text, end))
        if ends and not _continues(value[0], text[max(at - 2, 0) : at][::-1]):
            break
        at = text.find(value, at + 1, stop)
    return at


def _is_number(value: str) -> bool:
    return value.replace(".", "", 1).isdecimal()


def _continues(edge: str, beyond: str) -> bool:
    if edge.isdigit() and beyond[:1] == "." and beyond[1:].isdigit():
        return True
    return edge in _WORD_CHARACTERS and beyond[:1] in _WORD_CHARACTERS


def _spaced(text: str) -> bytes:
    """A byte for each character and one after them, with spaces for all that is no part of an ASCII word."""
    return text.encode("ascii", errors="replace").translate(_WORD_BYTES) + b" "


class Finder:
    """Says which of many values a text holds, in one pass over it. Each value is filed under its rarest word."""

    def __init__(self, values: Iterable[str]) -> None:
        words = {value: _spaced(value).split() for value in values}
        uses = Counter(word for own in words.values() for word in set(own))
        rank = {word: (count, -len(word)) for word, count in uses.items()}
        self._filed: dict[bytes, list[str]] = {}
        for value, own in words.items():
            self._filed.setdefault(min(own, key=rank.__getitem__, default=b""), []).append(value)
        self._wordless = self._filed.pop(b"", [])
        self._words = set(self._filed)

    def __call__(self, text: str) -> dict[str, int]:
        """Each value, with its first place in a text that is already unescaped.

        A long text is searched a window at a time, so that many values in it don't each scan all of it.
        """
        found: dict[str, int] = {}
        spaced, start = _spaced(text), 0
        while start < len(text):
            stop = spaced.find(b" ", min(start + _WINDOW, len(text)))
            window = b" " + spaced[start : stop + 1]
            for word in self._words.intersection(window.split() + _BEFORE_UNIT.findall(window)):
                for value in self._filed[word]:
                    if value not in found:
                        at = find(value, text, max(start - len(value), 0), stop + len(value))
                        if at >= 0:
                            found[value] = at
            start = stop
        if not text.isascii():
            found |= {value: at for value in self._wordless if (at := find(value, text)) >= 0}
        return found
