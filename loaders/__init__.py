"""Opens runs, in any format and however they were saved.

source -> files (sources, unpack) -> text (decode) -> values (document) -> runs (discover, formats)
"""

import builtins
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from steplens.errors import InputError
from steplens.files import expanded
from steplens.loaders.discovery.batches import batches
from steplens.loaders.discovery.contents import warned
from steplens.loaders.discovery.reading import Skipped, read_all
from steplens.loaders.discovery.unchanged import Changes, Unchanged
from steplens.loaders.files import sources
from steplens.loaders.files.document import starts_value
from steplens.loaders.files.sources import Input, Opener
from steplens.loaders.files.unpack import check_size, natural_order
from steplens.model import Run
from steplens.parallel import Map, WorkerError
from steplens.text import one_line, plural

__all__ = ["Changes", "Skipped", "Unchanged", "each_run", "load", "load_all", "name_of", "with_source"]

_MAX_NAMED = 5


def load(source: Any) -> Run:
    """The one run in `source`, which is anything that `load_all` takes."""
    runs = load_all(source)
    if len(runs) > 1:
        raise InputError(f"{name_of(source) or 'The source'} holds {len(runs):,} runs: use load_all() and pick one.")
    return runs[0]


def load_all(source: Any, *, name: str | None = None, progress: Callable[[int], None] | None = None) -> list[Run]:
    """Every run in `source`: at least one, or InputError with the cause.

    It takes all that `steplens.load_all` does, except the objects of smolagents.
    """
    if isinstance(source, Run):
        return [source]
    label, opener = name or name_of(source), Opener()
    with _named_errors(label, opener):
        inputs = _inputs(source, opener)
        if isinstance(inputs, Run):
            return [with_source(inputs, label)]
        readings = list(read_all(_counted(inputs, progress), partial(with_source, name=label), map))
    readings.sort(key=lambda reading: natural_order(reading.source.path))
    runs = [run for reading in readings for run in reading.results]
    left_out = [str(skipped) for reading in readings for skipped in reading.skipped]
    if len(left_out) > _MAX_NAMED:
        left_out[_MAX_NAMED - 1 :] = [f"{plural(len(left_out) - _MAX_NAMED + 1, 'more file')} could not be read."]
    runs[0] = warned(runs[0], left_out)
    runs[-1] = warned(runs[-1], opener.warnings)
    return runs


def each_run(
    source: Any,
    work: Callable[[Run], Any] | None = None,
    *,
    name: str | None = None,
    map: Map = map,
    progress: Callable[[int], None] | None = None,
    sift: Callable[[Iterable[Input]], Iterator[Input]] = iter,
    changes: Changes | None = None,
) -> Iterator[Any]:
    """The runs that `load_all` gives, one by one and in bounded memory, and a `Skipped` for whatever is left out.

    With `work`, each run is replaced by `work(run)`. Files are read and worked on through `map`, which must be lazy
    and keep the order, and may use other processes of this machine. `sift` may take out files that are no runs.
    With `changes`, a file that needn't be read again gives an `Unchanged`. Raises InputError if there is no run at all.
    """
    label, opener = name or name_of(source), Opener(for_workers=map is not builtins.map)
    finish = partial(_finished, label=label, work=work)
    with _named_errors(label, opener):
        inputs = _inputs(source, opener)
        if isinstance(inputs, Run):
            yield finish(inputs)
            return
        files = sift(_counted(inputs, progress))
        for reading in changes.read(files, opener, finish, map) if changes else read_all(batches(files), finish, map):
            if reading.source.known:
                yield Unchanged(reading.source.path)
            yield from reading.results
            yield from reading.skipped
    yield from (Skipped("", warning) for warning in opener.warnings)


def with_source(run: Run, name: str | None) -> Run:
    """The run, with `name` before its path, and the last part of `name` as its source unless it has one."""
    if not name:
        return run
    given = Path(os.path.abspath(name))  # noqa: PTH100  Links keep their own name.
    return replace(
        run, source=run.source or given.name or name, path=f"{given.as_posix()}/{run.path or ''}".rstrip("/")
    )


def _finished(run: Run, label: str | None, work: Callable[[Run], Any] | None) -> Any:
    run = with_source(run, label)
    return work(run) if work else run


@contextmanager
def _named_errors(label: str | None, opener: Opener) -> Iterator[None]:
    try:
        yield
    except WorkerError:
        raise
    except InputError as error:
        cause = " ".join([*opener.warnings, str(error)])
        raise InputError(f"{one_line(label, 300)}: {cause}" if label else cause) from error.__cause__


def _counted(inputs: Iterable[Input], progress: Callable[[int], None] | None) -> Iterator[Input]:
    """The same inputs, which tell `progress` how many bytes have been read of them all."""
    read = 0

    def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal read
        for chunk in chunks:
            read += len(chunk)
            if progress is not None:
                progress(read)
            yield chunk

    return (replace(source, chunks=counted(source.chunks)) for source in inputs)


def name_of(source: Any) -> str | None:
    """The path or name of a source that has one."""
    if isinstance(source, str | os.PathLike):
        return None if _is_text(source) else os.fsdecode(source)
    name = getattr(source, "name", None) if hasattr(source, "read") else None
    return "standard input" if name == "<stdin>" else name if isinstance(name, str) else None


def _is_text(source: Any) -> bool:
    is_text = isinstance(source, str) and (starts_value(source) or "\n" in source.strip())
    return is_text and not os.path.exists(source)  # noqa: PTH110


def _inputs(source: Any, opener: Opener) -> Iterator[Input] | Run:
    """The files of a source, or its run if it is a live object."""
    if _is_text(source):
        source = sources.encoded(source)
    if isinstance(source, str | os.PathLike):
        return opener.of_path(expanded(os.fsdecode(source)))
    if isinstance(source, bytes | bytearray | memoryview):
        check_size(len(source))
        return opener.of_stream(io.BytesIO(source))
    if callable(getattr(source, "read", None)):
        return opener.of_stream(source)
    if isinstance(source, dict | list | tuple):
        return sources.of_data(source)
    from steplens.loaders.formats import tinygent

    if run := source if isinstance(source, Run) else tinygent.from_live(source):
        return run
    raise InputError(
        f"A value of type {type(source).__name__} is not a run. Give a path, bytes, a list of steps, an agent, "
        "an AgentMemory or a RunResult."
    )
