"""Text and numbers as people read them, in the browser and in the terminal."""

import re
import sys
from collections.abc import Sequence

UNKNOWN = "unknown"
ESTIMATED = "≈"

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_PLAIN = bytes(code for code in range(128) if not _UNPRINTABLE.match(chr(code)))


def _picture(match: re.Match[str]) -> str:
    code = ord(match.group())
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def clean(text: str) -> str:
    """Make run text safe to display: no terminal escapes, direction overrides, NULs or lone surrogates."""
    if text.isascii() and not text.encode().translate(None, _PLAIN):  # Several times quicker than the search.
        return text
    return _UNPRINTABLE.sub(_picture, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 120) -> str:
    """The start of `text`, cleaned, on one line of at most `limit` characters."""
    text = text.lstrip()
    line = clean(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 1].rstrip() + "…"


def print_notice(line: str) -> None:
    """Print to stderr in one write, or another thread's warning could become part of a link at the line's end."""
    print(f"{line}\n", end="", file=sys.stderr, flush=True)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """In words: "a", "a and b", or past `most`, "a, b, c, d and 14 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def count(number: float | None, *, estimated: bool = False) -> str:
    return UNKNOWN if number is None else f"{ESTIMATED if estimated else ''}{round(number):,}"


def dollars(amount: float | None, *, estimated: bool = False) -> str:
    """In cents, or below ten cents with two digits that count."""
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.00005:
        return "<$0.0001"
    size = abs(amount)
    decimals = 4 if 0 < size < 0.00995 else 3 if 0 < size < 0.0995 else 2
    return f"{ESTIMATED if estimated else ''}${amount:,.{decimals}f}"


def seconds(duration: float | None) -> str:
    if duration is None:
        return UNKNOWN
    if duration < 0.9995:
        return "<1 ms" if duration < 0.0005 else f"{duration * 1000:.0f} ms"
    if duration < 59.95:
        return f"{duration:.1f} s"
    minutes, rest = divmod(round(duration), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
