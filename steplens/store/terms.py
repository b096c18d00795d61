"""The terms under which a text is indexed: 16-bit hashes of its short pieces.

A text that holds another has all of that one's terms, wherever in a word it starts and in whatever script. The pieces
are each 4 bytes within a word, and the 7 bytes around each space between two words, which tell a rare phrase of common
words from those words.
"""

import re
import struct
from collections.abc import Collection
from typing import Any, TypeVar

ANY_TEXT = 0
"""The term of a run that is not indexed, and so may hold anything. No piece has it."""

_N = TypeVar("_N", int, Any)
_SHORT = 10_000
"""Up to this many bytes, a text isn't worth importing NumPy for."""
_IN_WORD = re.compile(rb"(?=([^\0- ]{4}))")
_AROUND_SPACE = re.compile(rb"(?=(..[0-9a-z\x80-\xff] [0-9a-z\x80-\xff]..))", re.DOTALL)


def terms_of(folded: str) -> bytes:
    """The distinct terms of a case-folded text, `packed`."""
    data = folded.encode()
    return _of_short(data) if len(data) <= _SHORT else _of_long(data)


def packed(terms: Collection[int]) -> bytes:
    return struct.pack(f">{len(terms)}H", *sorted(terms))


def unpacked(terms: bytes) -> list[int]:
    return list(struct.unpack(f">{len(terms) // 2}H", terms))


def _of_short(data: bytes) -> bytes:
    terms = {_hash(int.from_bytes(piece)) for piece in set(_IN_WORD.findall(data))}
    for piece in set(_AROUND_SPACE.findall(data)):
        terms.add(_hash(_hash(int.from_bytes(piece[:4])) ^ int.from_bytes(piece[3:])))
    return packed(terms - {ANY_TEXT})


def _of_long(data: bytes) -> bytes:
    """The same as `_of_short`, many times as fast."""
    import numpy as np

    found = np.zeros(2**16, bool)
    for start in range(0, max(len(data) - 6, 1), 2**20):
        part = data[start : start + 2**20 + 6]
        byte = np.frombuffer(part, np.uint8)
        four = np.ndarray(len(part) - 3, ">u4", part, strides=(1,)).astype(np.uint32)  # One from each byte on.
        visible = byte > ord(" ")
        found[_hash(four[visible[:-3] & visible[1:-2] & visible[2:-1] & visible[3:]])] = True
        letter = (byte >= 0x80) | (byte >= ord("a")) & (byte <= ord("z")) | (byte >= ord("0")) & (byte <= ord("9"))
        starts = np.flatnonzero(letter[2:-4] & (byte[3:-3] == ord(" ")) & letter[4:-2])
        found[_hash(_hash(four[starts]) ^ four[starts + 3])] = True
    found[ANY_TEXT] = False
    return np.flatnonzero(found).astype(">u2").tobytes()


def _hash(four_bytes: _N) -> _N:
    """Fibonacci hashing, of a number or of an array of them."""
    return (four_bytes * 2654435761 & 0xFFFFFFFF) >> 16
