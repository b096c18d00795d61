"""The runs in one file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from steplens.errors import InputError
from steplens.files import next_chunks
from steplens.loaders import formats
from steplens.loaders.discovery import refusals, step_logs
from steplens.loaders.discovery.discover import discover, lines, merged
from steplens.loaders.discovery.empty_runs import empty_run
from steplens.loaders.discovery.found import Found, Key
from steplens.loaders.discovery.score_files import with_score
from steplens.loaders.discovery.unread import with_unread_named
from steplens.loaders.discovery.wrapper import with_common_zone, with_wrapper_facts
from steplens.loaders.files.cursor import MAX_TEXT, is_cut
from steplens.loaders.files.decode import decode
from steplens.loaders.files.document import Document, read_document
from steplens.loaders.files.folders import File
from steplens.loaders.files.sources import Input
from steplens.loaders.files.unpack import LimitError
from steplens.loaders.formats import steps
from steplens.loaders.formats.shared.stated import with_wrapper_cost
from steplens.loaders.formats.steps.shapes import is_step
from steplens.model import Json, Run
from steplens.text import one_line, plural

_MODEL_KEYS = ("model_id", "model", "model_name")
_TEXT_START = 1024**2
"""How much of a text is offered to the formats that are not JSON."""


@dataclass
class FileContents:
    """What a file holds."""

    runs: list[Run] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """Why each of its other runs could not be read."""
    refusal: InputError | None = None
    record: Json = None
    """The file's value if it holds no run, or its keys if it does."""
    place: tuple[Key, ...] = ()
    """Where the run is in that value, if there is just one."""
    step: Json = None
    """The file's value if it may be one step of a run."""


def read_file(source: Input) -> FileContents:
    """Only a file that is past a limit raises; any other refusal is part of the result."""
    contents = FileContents()
    warnings: list[str] = []
    try:
        _read_text(decode(iter(source.chunks), warnings), source.file, contents)
    except LimitError:
        raise
    except InputError as error:
        contents.refusal = error.with_traceback(None)
    contents.runs = [warned(run, warnings) for run in contents.runs]
    return contents


def _read_text(chunks: Iterator[str], file: File, contents: FileContents) -> None:
    start = "".join(next_chunks(chunks, _TEXT_START))
    format_ = formats.of_text(start)
    if format_ is None:
        document = read_document(refusals.limit_lists(refusals.limit_preamble(chain([start], chunks))), steps.claims)
        _read_document(document, file, contents)
        return
    text = start + "".join(next_chunks(chunks, MAX_TEXT))
    if len(text) > MAX_TEXT:
        raise InputError(f"It is past the limit of {MAX_TEXT // 1024**2} MB of text that is not JSON.")
    if document_with_steps := _with_steps(text):
        _read_document(document_with_steps, file, contents)
        return
    contents.runs = read_found([Found(format_, text)], file, contents.unread)


def _with_steps(text: str) -> Document | None:
    """The values in a program's output if it printed its steps too, since they hold more than the rest."""
    try:
        document = read_document(refusals.limit_lists(iter([text])), steps.claims)
        found = _discover_document(document)
    except InputError:
        return None
    return document if any(one.format is steps for one in found) else None


def _read_document(document: Document, file: File, contents: FileContents) -> None:
    value = contents.record = _only_value(document)
    if isinstance(value, dict) and not is_cut(value) and formats.is_step(value):
        contents.step = value
    found = _discover_document(document)
    warnings = [f"{document.bad_lines_in_words()}: left out."] if document.bad_lines else []
    if not found:
        for remains, place in document.remains:
            if found := discover(remains):
                warnings, document.broken = [], place
                break
    runs = [warned(run, warnings) for run in read_found(found, file, contents.unread)]
    if not runs:
        raise refusals.no_run(document)
    runs = with_unread_named(with_common_zone(runs), found, document.values or document.logged)
    if document.broken:
        kept = plural(len(runs[-1].steps), "step") if len(runs) == 1 else plural(len(runs), "run")
        runs[-1] = warned(runs[-1], [f"{document.broken}. What is whole before that was kept: {kept}."])
    contents.runs = runs
    contents.record = dict.fromkeys(value) if isinstance(value, dict) else None
    contents.place = found[0].path if len(found) == 1 else ()


def _only_value(document: Document) -> Json:
    if len(document.values) == 1:
        return document.values[0]
    return [] if document.head.strip() == "[]" else None


def _discover_document(document: Document) -> list[Found]:
    return discover_lines(document.values) or discover_lines(_in_log(document))


def _in_log(document: Document) -> list[Json]:
    """Whatever else a program logged between its steps is no step."""
    logged_steps = list(filter(is_step, document.logged))
    return logged_steps if step_logs.split_runs(logged_steps) else document.logged


def discover_lines(values: list[Json]) -> list[Found]:
    """The runs in a file's values. A log's header and footer are fields around its runs."""
    if len(values) <= 1:
        return discover(values[0]) if values else []
    body = step_logs.body_of(values)
    found = discover(lines(values[body]))
    for heading in values[: body.start] + values[body.stop :]:
        for one in found:
            if len(found) == 1:
                one.wrapper = merged(one.wrapper, heading)
            else:
                one.shared = merged(one.shared, heading)
    return found


def read_found(found: list[Found], file: File, unread: list[str]) -> list[Run]:
    """The runs that can be read. `unread` is told of the others, unless none can be."""
    runs, errors = [], {}
    for number, one in enumerate(found, 1):
        try:
            runs += _read(one, file, several=len(found) > 1)
        except InputError as error:
            errors[number] = error
    if errors and not runs:
        raise errors[min(errors)]
    unread += [f"Run {number:,} of {len(found):,}: {error}" for number, error in errors.items()]
    return runs


def _read(found: Found, file: File, *, several: bool) -> list[Run]:
    models = {key: found.shared[key] for key in _MODEL_KEYS if key in found.shared}
    runs = [empty_run(found.wrapper)] if found.format is None else _read_format(found, models | found.wrapper, file)
    if len(runs) == 1:
        is_request = bool(found.copies) or not found.wrapper.keys().isdisjoint(("response", "choices"))
        runs = [with_wrapper_cost(runs[0], found.wrapper, is_request=is_request)]
    name = found.label if several else None
    return [with_score(_in_wrapper(replace(run, name=_name(run, name)), found), file) for run in runs]


def _in_wrapper(run: Run, found: Found) -> Run:
    metadata = merged(merged(found.shared, found.wrapper), run.metadata)
    return with_wrapper_facts(replace(run, metadata=metadata), own=found.wrapper | run.metadata)


def _read_format(found: Found, wrapper: dict[str, Json], file: File) -> list[Run]:
    assert found.format is not None
    with refusals.crash_of(getattr(found.format, "__name__", type(found.format).__name__)):
        if read_in_file := formats.hooks_of(found.format).read_in_file:
            return read_in_file(found.value, wrapper, file)
        return found.format.read(found.value, wrapper)


def _name(run: Run, label: str | None) -> str | None:
    """Runs that are filed under keys go by key and task."""
    if label is None:
        return run.name
    task = run.name or next((turn.task for turn in run.turns if turn.task), None)
    return one_line(f"{label}: {task}" if task else label)


def warned(run: Run, warnings: list[str]) -> Run:
    return replace(run, warnings=(*warnings, *run.warnings)) if warnings else run
