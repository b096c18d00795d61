"""In how many of a report's runs an error would show. "No errors" may be said only of those."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from steplens.sets.columns import Column, RunColumns
from steplens.sets.packed_row import GAPS


class ErrorCoverage(NamedTuple):
    failing: int
    """Runs with an error or a failed call, whether or not that has a cause."""
    clean: int
    """Runs that have ended, in which one would have shown, and that have none."""
    gaps: Counter[str]
    """The other runs, by their `ErrorGap` or as `unfinished`."""

    @property
    def unknown(self) -> int:
        return self.gaps.total()


def error_coverage(runs: RunColumns, has_cause: Column) -> ErrorCoverage:
    is_failing = runs["has_errors"] | has_cause
    clean, *gaps = np.bincount(runs["gap"][~is_failing], minlength=len(GAPS)).tolist()
    return ErrorCoverage(int(is_failing.sum()), clean, +Counter(dict(zip(map(str, GAPS[1:]), gaps, strict=True))))
