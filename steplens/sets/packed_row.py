"""What a report needs of every run, as numbers of a fixed size.

Fetching a value takes a database driver far longer than adding it up takes NumPy, so the store keeps them as one.
They leave out the score and the labels, which change without the run being read.
"""

import hashlib
import math
import struct
from typing import NamedTuple, get_args, get_type_hints

from steplens.sets.summary import ErrorGap, RunSummary
from steplens.sets.titles import LONG_START

GAPS = (None, "unfinished", *get_args(ErrorGap))


class PackedRow(NamedTuple):
    """An unknown figure is NaN. A hash tells which runs have the same text, so that it is read for only one."""

    cost_usd: float
    input_tokens: float
    duration: float
    started: float
    steps: int
    gap: int
    """Why an error might not show, as a place in `GAPS`."""
    title_start: int
    """A hash of the start of its title, or 0 if that is short."""
    whole_title: int
    """A hash of it,"""
    whole_title_start: int
    """and of its start."""
    clues: int
    """A hash of their `outline`."""
    cost_estimated: bool
    lacks_usage: bool
    has_actions: bool
    has_errors: bool
    has_expected_calls: bool


FORMATS = {name: {float: "d", int: "q", bool: "?"}[hint] for name, hint in get_type_hints(PackedRow).items()}
"""As both `struct` and NumPy name them."""
_STRUCT = struct.Struct("<" + "".join(FORMATS.values()))


def packed_row(run: RunSummary, whole_title: str = "", outline: str = "", *, has_expected_calls: bool = False) -> bytes:
    row = PackedRow(
        cost_usd=_number(run.cost_usd),
        input_tokens=_number(run.input_tokens),
        duration=_number(run.duration),
        started=_number(run.started),
        steps=run.steps,
        gap=GAPS.index(run.error_gap if run.has_ended else "unfinished"),
        title_start=_hash(run.title[:LONG_START]) if len(run.title) > LONG_START else 0,
        whole_title=_hash(whole_title),
        whole_title_start=_hash(whole_title[:LONG_START]),
        clues=_hash(outline),
        cost_estimated=run.cost_estimated,
        lacks_usage=run.calls_without_usage > 0,
        has_actions=run.actions > 0,
        has_errors=run.errors > 0 or run.failed_calls > 0,
        has_expected_calls=has_expected_calls,
    )
    return _STRUCT.pack(*row)


def _number(value: float | None) -> float:
    """One that no column can hold is unknown, as it is in the store's tables."""
    return value if value is not None and abs(value) < 2**63 else math.nan


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
