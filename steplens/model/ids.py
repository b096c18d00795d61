"""Run ids. A recording gets a random one; any other run's is a hash of its content, so a file keeps its link.

Links are in use, so what is hashed is frozen as release 0.1 had it. A field that the model gains later is left
out, and so is the wording that screens show.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from steplens.model import Json, Run, Usage, derived
from steplens.model.fields import given_fields
from steplens.model.steps import CLOSING_MESSAGE, Unknown

TOP_ID = re.compile("[0-9a-f]{16}")
RUN_ID = re.compile(rf"({TOP_ID.pattern})((?:\.[0-9]{{1,6}}\.[0-9]{{1,6}})*)")
"""The top run's id, then the path to a sub-agent's run, if it is one."""

_STEP = "position start duration model usage sent adds raw"
_HASHED = {
    kind: frozenset(names.split())
    for kind, names in {
        "Run": "steps messages memory system_prompt agent usage state failure metadata",
        "Agent": "name type description model model_class max_steps imports tools managed",
        "Tool": "name description inputs output_type",
        "Task": f"{_STEP} text images",
        "Plan": f"{_STEP} text",
        "Summary": f"{_STEP} text replaces",
        "Unknown": f"{_STEP} name text",
        "Action": f"{_STEP} number task output reasoning code calls attempted observation pruned_to images error "
        "answer crashed children",
        "Message": "role text part step images raw",
        "Image": "width height data media_type",
        "Usage": "input_tokens output_tokens cached_tokens cache_write_tokens reasoning_tokens cost_usd",
        "ToolCall": "name arguments id",
        "Error": "type message",
    }.items()
}


def child_id(run_id: str, position: int, index: int) -> str:
    """The id of `run.step(position).children[index]`."""
    return f"{run_id}.{position}.{index + 1}"


def names_stored_run(source: object) -> bool:
    """Whether a source that a user gave is a run's id rather than a file."""
    return isinstance(source, str) and RUN_ID.fullmatch(source) is not None and not Path(source).exists()


def id_of(run: Run) -> str:
    """Its id in its store, or the one that it would get there."""
    return run.id or content_id(run)


@derived
def content_id(run: Run) -> str:
    """A hash of what the run holds, whatever its file was called and however that was encoded."""
    return _hash(run, own_wording=False)


def repeat_id(run_id: str, repeat: int) -> str:
    """The id of a trial that has the same content as so many before it."""
    return hashlib.sha256(f"{run_id} {repeat}".encode()).hexdigest()[:16] if repeat else run_id


def released_ids(run: Run) -> list[str]:
    """The ids that release 0.1 may have given the run. Of some failures it read only the class's name, or nothing."""
    failures = [run.failure, run.failure.partition(":")[0].rpartition(".")[2], None] if run.failure else [run.failure]
    return [_hash(replace(run, failure=failure), own_wording=True) for failure in dict.fromkeys(failures)]


def later_facts(run: Run) -> dict[str, Json]:
    """What `content_id` leaves out of the run's steps, by where it is. Results are not among them: they only
    divide up the observation."""
    return dict(_later_facts(run, ""))


def variant_id(run: Run) -> str:
    """An id for a run whose `content_id` belongs to another, which has a different parent or other later facts."""
    facts = [content_id(run), run.parent, later_facts(run)]
    return hashlib.sha256(json.dumps(facts, default=given_fields, sort_keys=True).encode()).hexdigest()[:16]


def _later_facts(run: Run, path: str) -> Iterator[tuple[str, Json]]:
    holders: list[tuple[str, Any]] = [(path, run.usage)]
    for step in run.steps:
        holders += [(f"{path}.{step.position}", step), (f"{path}.{step.position}", step.usage)]
    for place, holder in holders:
        if holder is not None:
            given = given_fields(holder)
            for name in given.keys() - _HASHED[type(holder).__name__] - {"results"}:
                yield f"{place}.{name}", given[name]
    for action in run.actions:
        for index, child in enumerate(action.children):
            yield from _later_facts(child, child_id(path, action.position, index))


def _hash(run: Run, *, own_wording: bool) -> str:
    def plain(value: Any) -> Json:
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        found = given_fields(value, _not_hashed(value.__class__))
        if isinstance(value, Usage) and value.beside_output_tokens and value.output_tokens:
            found["output_tokens"] -= value.beside_output_tokens
        if isinstance(value, Run):
            origin = _Origin(value.format, value.unrecorded) if own_wording else _origin(value)
            found |= {name: item for name, item in origin._asdict().items() if item}
        return found

    facts = {name: item for name, item in plain(run).items() if name not in ("steps", "messages")}
    digest = hashlib.sha256()
    encoder = json.JSONEncoder(default=plain, sort_keys=True, check_circular=False)
    # The `raw` of the step before a closing message holds it too.
    steps = [step for step in run.steps if not (isinstance(step, Unknown) and step.name == CLOSING_MESSAGE)]
    for part in (facts, *steps, *run.messages):
        digest.update(encoder.encode(part).encode())
    return repeat_id(digest.hexdigest()[:16], run.repeat)


@cache
def _not_hashed(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if field.name not in _HASHED[kind.__name__])


class _Origin(NamedTuple):
    format: str
    unrecorded: tuple[str, ...]


def _origin(run: Run) -> _Origin:
    """Constants of the hash, chosen by the run's content alone, and never shown.

    Release 0.1 hashed `format` and `unrecorded`. These are the values that it had for smolagents' files.
    """
    if run.agent.model_class:
        return _Origin("smolagents agent", ())
    if not run.steps:
        return _Origin("a record without steps", ("steps",))
    has = {
        "prompts": any(step.sent is not None for step in run.steps),
        "the system prompt": run.system_prompt is not None,
        "tokens per step" if run.usage else "tokens": any(step.usage for step in run.steps),
        "durations" if any(step.start for step in run.steps) else "times": any(
            step.duration is not None for step in run.steps
        ),
        "the model's name": run.model is not None,
    }
    gaps = tuple(name for name, present in has.items() if not present)
    added = [message for step in run.steps for message in step.adds or ()]
    if has["prompts"] or not added:
        return _Origin("OpenInference spans" if run.agent.type else "smolagents steps", gaps)
    if run.agent.type or any(message.text.startswith("New task:\n") for message in added):
        return _Origin("smolagents messages", gaps)
    return _Origin("chat messages", gaps)
