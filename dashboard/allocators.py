"""Makes the server use freed memory again, whichever thread freed it.

Streamlit draws each screen in a new thread. By default, glibc and Arrow give threads heaps of their own, each of which
keeps the most that it ever held. Python's threads take turns, so one heap serves them all.
"""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Call it before threads start, and before Arrow is imported."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
