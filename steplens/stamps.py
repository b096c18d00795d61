"""Tells whether a file, a folder or the installed code has changed, without reading it."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_SECOND = 10**9
_TICK, _COARSE_TICK = _SECOND // 10, 3 * _SECOND
"""Longer than the step of a file system's clock. One that keeps whole seconds, as FAT does, has the coarse one."""


def stamp_of(path: str) -> str | None:
    """A text that differs after any change to the file, or to the folder's list of names. Take it before reading.

    None if there can be no such text: for a pipe, or for a file so fresh that one more write may leave its times alone.
    """
    try:
        facts = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(facts.st_mode):
            return digest([_identity(facts), sorted(os.listdir(path))])  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    except (OSError, ValueError):
        return None
    return _identity(facts) if stat.S_ISREG(facts.st_mode) and not _is_fresh(facts) else None


def digest(value: object) -> str:
    """A short hash of a plain value."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


@cache
def installation_stamp() -> str:
    """Changes with any module of steplens, with Python, and whenever a package is installed or removed."""
    paths = sorted([*_own_modules(), *_installed_packages()])
    return digest([sys.version, [(path, _identity(os.lstat(path))) for path in paths]])


def _identity(facts: os.stat_result) -> str:
    """Programs such as rsync set the time of modification back, but none can set that of the last change."""
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {facts.st_ino}"


def _is_fresh(facts: os.stat_result) -> bool:
    tick = _TICK if facts.st_ctime_ns % _SECOND and facts.st_mtime_ns % _SECOND else _COARSE_TICK
    now = time.time_ns()
    return now - facts.st_ctime_ns < tick or abs(now - facts.st_mtime_ns) < tick


def _own_modules() -> Iterator[str]:
    for parent, folders, names in os.walk(Path(__file__).parent, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (f"{parent}/{name}" for name in names if name.endswith((".py", ".toml")))


def _installed_packages() -> Iterator[str]:
    for folder in sys.path:
        with suppress(OSError), os.scandir(folder or ".") as entries:
            yield from (entry.path for entry in entries if entry.name.endswith((".dist-info", ".egg-info")))
