"""What a format gives discovery: two functions, and for a built-in format any of the optional hooks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Protocol

from steplens.loaders.files.folders import File
from steplens.model import Json, Run

Fields = dict[str, Json]


class Format(Protocol):
    """A module, or any object, with these two functions."""

    def claims(self, value: Json) -> bool:
        """Whether a list or dict is in this format. Outer values are offered first, so this must be quick."""

    def read(self, value: Json, wrapper: Fields) -> list[Run]:
        """The runs in a value that was claimed. `wrapper` has the fields around it."""


@dataclass(frozen=True)
class Hooks:
    """For a built-in format whose run is not one JSON value in one file. Its module sets `HOOKS`."""

    claims_text: Callable[[str], bool] = lambda start: False
    """Whether a text that is not JSON is in this format, by its first megabyte. `read` then gets the whole text.
    Asked of every file if the format's row says `is_text`, so this must be quick."""

    read_in_file: Callable[[Json, Fields, File], list[Run]] | None = None
    """Called instead of `read`, by a format that also reads the files beside its own."""

    is_side_file: Callable[[File, PurePosixPath], bool] = lambda file, opened: False
    """Whether a file of the opened folder or archive is bookkeeping, or is read along with another one in there."""

    is_step: Callable[[Json], bool] = lambda value: False
    """Whether a file's object may be one step. A folder's such files become one list, in the order of their numbers."""
