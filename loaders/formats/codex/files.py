"""Finds a rollout's sub-agents: rollouts of their own that name it, in its folder or in another day's."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from steplens.loaders.files.folders import File
from steplens.loaders.files.questions import question
from steplens.loaders.formats.shared.beside import per_folder

_NAME = re.compile(r"rollout-.*([0-9a-f-]{36})\.jsonl(?:\.zst)?")
_PARENT = re.compile(r'"parent_thread_id":\s*"([0-9a-f-]{36})"')
_DAY = re.compile(r"(?:^|/)\d{4}/\d\d/\d\d$")


class _Family(NamedTuple):
    parents: dict[PurePosixPath, PurePosixPath]
    children: dict[PurePosixPath, list[PurePosixPath]]
    by_id: dict[str | None, PurePosixPath]


def sub_agents(file: File) -> list[File]:
    if not _NAME.fullmatch(file.path.name):
        return []
    return [File(path, file.tree) for path in _children(file)]


def rollout(file: File, rollout_id: str | None) -> File | None:
    """The rollout with this id, if it is among those around the file."""
    path = _path_of(file, rollout_id)
    return None if path is None or path == file.path else File(path, file.tree)


def is_side_file(file: File, opened: PurePosixPath) -> bool:
    parent = _family(file).parents.get(file.path) if _NAME.fullmatch(file.path.name) else None
    return parent is not None and opened in parent.parents


@question()
def _children(file: File) -> list[PurePosixPath]:
    return _family(file).children.get(file.path, [])


@question()
def _path_of(file: File, rollout_id: str | None) -> PurePosixPath | None:
    return _family(file).by_id.get(rollout_id)


def _family(file: File) -> _Family:
    return _of_all_days(file.parent.parent.parent) if _DAY.search(str(file.path.parent)) else _of_folder(file)


@per_folder
def _of_all_days(year: File) -> _Family:
    return _linked(year.glob("[0-9][0-9][0-9][0-9]/*/*/rollout-*"))


@per_folder
def _of_folder(file: File) -> _Family:
    return _linked(file.glob("rollout-*"))


def _linked(files: list[File]) -> _Family:
    """A file's name ends in its session's id, and a later session has a greater one."""
    by_id = {match[1]: file for file in files if (match := _NAME.fullmatch(file.path.name))}
    family = _Family({}, {}, {session_id: file.path for session_id, file in by_id.items()})
    for session_id, file in by_id.items():
        named = _PARENT.search(file.head().partition("\n")[0])
        if named and named[1] in by_id and named[1] < session_id:
            family.parents[file.path] = parent = by_id[named[1]].path
            family.children.setdefault(parent, []).append(file.path)
    return family
