"""Reads the times that sources write."""

from datetime import UTC, datetime

from steplens.model import Json

_YEAR_2286 = 10**10


def unix_time(value: Json) -> float | None:
    """Seconds from an ISO date (UTC unless it says otherwise), or from a count of seconds down to nanoseconds."""
    if value is None:
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            date = datetime.fromisoformat(value)
            value = (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    for scale in (1, 10**3, 10**6, 10**9):
        if 1 < number / scale < _YEAR_2286:
            return number / scale
    return None
