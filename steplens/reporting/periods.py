"""Days and weeks, which a report can group its runs by."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from steplens.sets.columns import Column

PERIODS = ("day", "week")
UNDATED = "(no date)"
_EPOCH = date(1970, 1, 1)
_DAY = 86_400
_LAST_DAY = (date(9999, 1, 1) - _EPOCH).days


class Calendar(NamedTuple):
    """The reader's days. A run's day is that of its first step, and never that on which it was stored."""

    offset: float = 0
    """How many seconds the reader is behind UTC."""

    @property
    def zone(self) -> str:
        hours, minutes = divmod(round(abs(self.offset) / 60), 60)
        ahead = f"{'+' if self.offset < 0 else '−'}{hours}" + (f":{minutes:02}" if minutes else "")
        return f"UTC{ahead}" if self.offset else "UTC"

    def days(self, started: Column) -> tuple[Column, list[date | None]]:
        """Each run's place in the list of their days, which is in order and starts with None if a run has none."""
        days = np.floor((started - self.offset) / _DAY)
        is_dated = (started != 0) & (days >= 0) & (days < _LAST_DAY)
        distinct, places = np.unique(np.where(is_dated, days, -1).astype(int), return_inverse=True)
        return places, [_EPOCH + timedelta(day) if day >= 0 else None for day in distinct.tolist()]


def period_name(day: date | None, period: str) -> str:
    """The day, or the Monday of its week, as `2026-03-02`."""
    if day is None:
        return UNDATED
    return (day - timedelta(day.weekday()) if period == "week" else day).isoformat()


def day_range(name: str, period: str, within: str = "..") -> str:
    """A day or week as the filter `date` spells it, cut to such a filter."""
    last = date.fromisoformat(name) + timedelta(6 if period == "week" else 0)
    low, _, high = within.partition("..")
    first, last = max(date.fromisoformat(name), _day(low) or date.min), min(last, _day(high) or date.max)
    return f"{first}..{last}"


def _day(given: str) -> date | None:
    try:
        return date.fromisoformat(given)
    except ValueError:
        return None
