"""A run as a list of JSON records: the one form in which runs are stored, saved, sent and embedded.

The list only ever grows, so a recorder appends to it and a cut-off list is still a run. docs/saved-runs.md
defines the format.
"""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import orjson

from steplens.errors import MAX_DEPTH, InputError
from steplens.model import Action, Json, Kind, Message, Plan, Request, Run, Step, Summary, Task, Unknown
from steplens.model.builder import RunBuilder
from steplens.model.edits import Edit
from steplens.model.fields import given_fields
from steplens.model.results import with_results
from steplens.model.steps import OBSERVATION_HEAD
from steplens.model.typed import typed_fields
from steplens.text import one_line

VERSION = 3
Record = dict[str, Json]
Path = tuple[tuple[int, int], ...]

_LONG = 200
_SCALARS = frozenset({type(None), bool, int})
_NESTED = frozenset({dict, list})
_STEP_TYPES: dict[str, type[Step]] = {kind.kind: kind for kind in (Task, Plan, Action, Summary, Unknown)}
_NOT_FACTS = ("steps", "messages", "id", "path", "price_settings")
_FRAME = ("record", "version", "texts", "requests", "in")


def dumps(value: Json, *, sort_keys: bool = False) -> bytes:
    """JSON by the standard library, which keeps NaN, huge integers and lone surrogates; orjson does not."""
    return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()


class _NotFinite(float):
    """orjson writes NaN and infinity as null, but refuses a subclass of float."""


def encoded(batch: Record | list[Record]) -> bytes:
    """A `Writer`'s records as JSON, by orjson unless they hold a value that only `dumps` keeps."""
    try:
        return orjson.dumps(batch)
    except orjson.JSONEncodeError:
        return dumps(batch)


class Writer:
    """Turns one run into records. Keep it for the whole run: it remembers the texts and requests written."""

    def __init__(self) -> None:
        self._texts: dict[str | bytes, int] = {}
        self._new: list[str] = []
        self._requests: dict[bytes, int] = {}

    def facts(self, path: Path = (), **facts: Any) -> Record:
        """Set fields of `Run`; `messages` are added to those before."""
        return self._record("run", path, {"version": VERSION, **facts})

    def step(self, step: Step, messages: Sequence[Message] = (), path: Path = ()) -> Record:
        """The next step, without its children, and the messages that joined the pool since the last one."""
        body = {"kind": step.kind, **given_fields(step, ("position", "children"))}
        return self._record("step", path, {**body, "messages": list(messages)} if messages else body)

    def update(self, position: int, path: Path = (), **changes: Any) -> Record:
        return self._record("update", path, {"position": position, **changes})

    def run(self, run: Run, path: Path = ()) -> Iterator[Record]:
        yield self.facts(path, **given_fields(run, (*_NOT_FACTS, "memory")))
        written = 0
        for step in run.steps:
            needed = max([written, *(max(splice.insert, default=-1) + 1 for splice in step.sent or ())])
            if step is run.steps[-1]:
                needed = len(run.messages)
            yield self.step(step, run.messages[written:needed], path)
            written = needed
            for index, child in enumerate(step.children if isinstance(step, Action) else ()):
                yield from self.run(child, (*path, (step.position, index)))
        if run.memory is not None:
            yield self.facts(path, memory=run.memory)

    def _record(self, kind: str, path: Path, body: dict[str, Any]) -> Record:
        record = {"record": kind, **self._pack(body)}
        if (request := record.get("request")) is not None:
            key = dumps(request)
            if key not in self._requests:
                self._requests[key] = len(self._requests)
                record["requests"] = [request]
            record["request"] = self._requests[key]
        if path:
            record["in"] = self._pack(path)
        if self._new:
            record["texts"], self._new = self._new, []
        return record

    def _pack(self, value: Any) -> Json:
        if isinstance(value, dict):
            packed = dict(value)
            for key, item in value.items():
                if type(item) not in _SCALARS and (type(item) is not str or len(item) >= _LONG):
                    packed[key] = self._pack(item)
            return {"$": packed} if "$" in packed else packed
        if isinstance(value, (list, tuple)):
            return [item if type(item) in _SCALARS else self._pack(item) for item in value]
        if isinstance(value, float):
            return value if math.isfinite(value) else _NotFinite(value)
        if isinstance(value, str):
            return value if len(value) < _LONG else self._reference(value)
        if isinstance(value, bytes):
            return self._reference(value)
        return value if value is None or isinstance(value, int) else self._pack(given_fields(value))

    def _reference(self, value: str | bytes) -> Json:
        if isinstance(value, str) and value.startswith(OBSERVATION_HEAD):
            known = self._texts.get(value.removeprefix(OBSERVATION_HEAD))
            if known is not None:
                return {"$": known, "head": OBSERVATION_HEAD}
        if value not in self._texts:
            self._texts[value] = len(self._texts)
            self._new.append(value if isinstance(value, str) else base64.b64encode(value).decode())
        return {"$": self._texts[value]}


class _Draft(RunBuilder):
    """One agent's share of the records read so far, checked as they come."""

    def __init__(self) -> None:
        super().__init__()
        self.facts: dict[str, Any] = {}
        self.children: dict[int, dict[int, _Draft]] = {}
        self._sent: dict[Kind, int] = {}

    def append(self, step: Step) -> None:
        self._sent[step.kind] = self._length_after(step.sent, step.kind)
        super().append(step)
        if isinstance(step, Action) and step.sent is not None:
            self.facts.pop("memory", None)  # It was an edit of the prompt before.

    def _length_after(self, edit: Edit | None, kind: Kind) -> int:
        length = self._sent.get(kind, 0)
        for start, stop, insert in edit or ():
            if not (0 <= start <= stop <= length and all(0 <= index < len(self.messages) for index in insert)):
                raise ValueError("a prompt refers to messages that the run doesn't have")
            length += len(insert) - (stop - start)
        return length

    def run(self, lost: bool, version: int) -> Run:
        children = {
            position: [drafts[key].run(lost, version) for key in sorted(drafts)]
            for position, drafts in self.children.items()
        }
        run = self.build(children, **self.facts)
        if version == 1:  # It had no results.
            steps = (with_results(step) if isinstance(step, Action) else step for step in run.steps)
            run = replace(run, steps=tuple(steps))
        self._length_after(run.memory, "action")
        return replace(run, state="lost") if lost and run.state == "running" else run


class Reader:
    """Folds records back into a run. Feed it more at any time."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._requests: list[Request] = []
        self._version = VERSION
        self._root = _Draft()

    def feed(self, records: Iterable[Record]) -> None:
        for record in records:
            try:
                self._read(record)
            except InputError:
                raise
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
                raise _damaged(error) from error

    def run(self, *, lost: bool = False) -> Run:
        """`lost` says that the writer is gone, so that nothing is still running."""
        try:
            return self._root.run(lost, self._version)
        except (LookupError, TypeError, ValueError) as error:
            raise _damaged(error) from error

    def _read(self, record: Record) -> None:
        check_version(version := record.get("version", VERSION))
        self._version = min(self._version, version)
        self._texts += record.get("texts", ())
        for request in record.get("requests", ()):
            self._requests.append(Request(**typed_fields(Request, self._unpack(request))))
        if len(record.get("in", ())) > MAX_DEPTH:
            raise InputError(f"The run's sub-agents are past the limit of {MAX_DEPTH} levels.")
        draft = self._root
        for position, index in record.get("in", ()):
            draft = draft.children.setdefault(position, {}).setdefault(index, _Draft())
        body = {key: self._unpack(value) for key, value in record.items() if key not in _FRAME}
        if "messages" in body:
            draft.messages += typed_fields(Run, {"messages": body.pop("messages")})["messages"]
        if derived := body.keys() & {*_NOT_FACTS, "children"}:
            raise ValueError(f"a record can't set {min(derived)!r}")
        if record["record"] == "run":
            draft.facts |= typed_fields(Run, body)
        elif record["record"] == "step":
            kind = _STEP_TYPES[body.pop("kind")]
            draft.append(kind(position=len(draft.steps) + 1, **self._step_fields(kind, body)))
        elif record["record"] == "update":
            position = body.pop("position")
            if not 1 <= position <= len(draft.steps) + 1 or "sent" in body:
                raise ValueError(f"step {position} can't be updated")
            if position > len(draft.steps):
                draft.describe_unfinished(self._step_fields(Action, body))
                return
            step = draft.steps[position - 1]
            draft.steps[position - 1] = replace(step, **self._step_fields(type(step), body))
        else:
            raise ValueError(f"unknown record {record['record']!r}")

    def _step_fields(self, kind: type[Step], body: dict[str, Json]) -> dict[str, Any]:
        if body.get("request") is None:
            return typed_fields(kind, body)
        request = self._requests[body.pop("request")]
        return {**typed_fields(kind, body), "request": request}

    def _unpack(self, value: Json) -> Json:
        if type(value) is dict:
            if "$" in value:
                if type(index := value["$"]) is int:
                    return value.get("head", "") + self._texts[index]
                value = index
            return {key: self._unpack(item) if type(item) in _NESTED else item for key, item in value.items()}
        return [self._unpack(item) for item in value] if type(value) is list else value


def _damaged(error: Exception) -> InputError:
    cause = f"nothing is known as {error}" if isinstance(error, KeyError) else str(error)
    return InputError(f"The saved run is damaged: {one_line(cause, 200)}.")


def check_version(version: Json) -> None:
    if type(version) is not int:
        raise InputError("The saved run is damaged: its version is not a whole number.")
    if version > VERSION:
        raise InputError(f"The run is in format {version}, from a newer steplens; this one reads up to {VERSION}.")


def check_outline(batch: Json) -> None:
    """As much as can be said of records without those before them."""
    if not isinstance(batch, list) or not batch:
        raise InputError("A chunk is a list of records.")
    for record in batch:
        if not isinstance(record, dict) or record.get("record") not in ("run", "step", "update"):
            raise InputError("The chunk holds something other than a record.")
        check_version(record.get("version", VERSION))


def encode(run: Run) -> Iterator[Record]:
    return Writer().run(run)


def decode(records: Iterable[Record]) -> Run:
    reader = Reader()
    reader.feed(records)
    return reader.run()


def document(run: Run) -> bytes:
    """The saved file: JSON, with one record a line."""
    lines = b",\n".join(map(dumps, encode(run)))
    return b'{"format":"steplens","version":%d,"records":[\n%b\n]}\n' % (VERSION, lines)
