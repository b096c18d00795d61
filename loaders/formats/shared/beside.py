"""Reads what a folder's files have in common just once."""

from collections.abc import Callable
from functools import wraps
from operator import itemgetter
from pathlib import PurePosixPath
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from steplens.loaders.files.folders import File, Tree
from steplens.loaders.files.questions import question
from steplens.stamps import digest

_T = TypeVar("_T")


def per_folder(read: Callable[[File], _T]) -> Callable[[File], _T]:
    """Keep a function's result for the other files of the same folder, while the load lasts. It must hold no `File`."""
    known: WeakKeyDictionary[Tree, dict[PurePosixPath, tuple[_T, str]]] = WeakKeyDictionary()

    @question(itemgetter(1))
    @wraps(read)
    def with_digest(file: File) -> Any:
        folders = {} if file.tree is None else known.setdefault(file.tree, {})
        if file.path.parent not in folders:
            result = read(file)
            folders[file.path.parent] = result, digest(result)
        return folders[file.path.parent]

    @wraps(read)
    def remembered(file: File) -> _T:
        result: _T = with_digest(file)[0]
        return result

    return remembered
