"""The one error that users are meant to see, and the limits past which input is refused."""

import sys

MAX_FILE_BYTES = 2 * 1024**3
MAX_STEPS = 100_000
MAX_DEPTH = 200


class InputError(ValueError):
    """Something that the user gave is unusable. The message names it and the cause, and is shown as it is."""


def missing_extra(purpose: str, extra: str) -> InputError:
    """It gives the command for this very environment, which is seldom the active one after `make run`."""
    import shlex
    from importlib.metadata import requires

    marked = (line.partition(";") for line in requires("steplens") or ())
    packages = [package.strip() for package, _, marker in marked if f'"{extra}"' in marker]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return InputError(f"{purpose} needs the extra `{extra}`. Install it with: {command}")
