"""Loading and saving runs, from files or from live agents."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steplens import loaders
from steplens.files import write_whole
from steplens.model import Run, records
from steplens.model.ids import names_stored_run
from steplens.runset.collection import source_runs, stored_run
from steplens.runset.reading import Notices


def load(source: Any, *, store: str | os.PathLike[str] | None = None) -> Run:
    """The one run in `source`, which is anything that `load_all` takes."""
    return _from_store(source, store) or _from_smolagents(source) or loaders.load(source)


def load_all(
    source: Any,
    *,
    name: str | None = None,
    progress: Callable[[int], None] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> list[Run]:
    """Every run in `source`: at least one, or InputError with the cause.

    A source is the path of a file or folder, bytes, an open file, a list of steps or messages, a smolagents agent,
    `AgentMemory` or `RunResult`, a tinygent memory, or the id of a run in `store`. `name` is what to call it, and
    `progress` is told how many bytes have been read.
    """
    if run := _from_store(source, store):
        return [run]
    if run := _from_smolagents(source):
        return [loaders.with_source(run, name)]
    if isinstance(source, Run):
        return [source]
    return source_runs(source, name, Notices(bytes_read=progress) if progress else Notices())


def sources_of(source: Any) -> list[Any]:
    """The sources for a `RunSet`, from anything that `load_all` takes, or a list of paths, ids or runs."""
    if isinstance(source, list | tuple) and source and all(isinstance(one, Run | str | os.PathLike) for one in source):
        return list(source)
    return [_from_smolagents(source) or source]


def save(agent: Any, path: str | os.PathLike[str]) -> None:
    """Write an agent's run, or anything else that `load` takes, to a file. The file is replaced whole or not at all."""
    write_whole(path, records.document(load(agent)))


def _from_store(source: Any, where: str | os.PathLike[str] | None) -> Run | None:
    return stored_run(source, where) if names_stored_run(source) else None


def _from_smolagents(source: Any) -> Run | None:
    """The run that a smolagents object holds, or None for any other source."""
    if "smolagents" not in sys.modules:
        return None
    from steplens.agents import internals, snapshot

    if internals.is_agent(source):
        from steplens.recorder.hooks import recorded_run, restored_parent

        if run := recorded_run(source):
            return run
        if (parent := restored_parent(source)) and (run := snapshot.from_live(source)):
            return replace(run, parent=parent)
    return snapshot.from_live(source)
