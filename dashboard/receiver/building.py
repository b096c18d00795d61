"""The runs of a log of spans, under the ids that they had before, and where each earlier step is in them."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from steplens.errors import MAX_DEPTH
from steplens.loaders.formats.shared.loose import dig, items
from steplens.loaders.formats.spans.runs import NO_AGENT_SPAN, run_of
from steplens.loaders.formats.spans.span import Span
from steplens.loaders.formats.spans.stretches import Readers, Stretch, runs_of, stretches_of
from steplens.loaders.formats.spans.tree import traces
from steplens.model import Action, Run, Step, Task
from steplens.store import Store, child_id
from steplens.store.spans import Move

_Key = str
"""A trace's id and a span's, with a space between."""


class Outline(NamedTuple):
    """A log's spans as they came, as trees, and as stretches of conversations."""

    spans: list[Span]
    roots: list[Span]
    stretches: list[Stretch]
    readers: Readers


def outline_of(spans: list[Span], readers: Readers | None = None) -> Outline:
    roots = traces(sorted(spans, key=lambda span: span.id))
    readers = readers or Readers()
    return Outline(spans, roots, stretches_of(roots, readers), readers)


def runs_in(outline: Outline, joined: Iterable[list[_Key]] | None, *, is_quiet: bool) -> list[Run]:
    ended = {root.trace for root in outline.roots if _has_ended(root)}
    return [_with_state(run_of(invocations), ended, is_quiet) for invocations in runs_of(outline.stretches, joined)]


def build(
    store: Store, before: dict[str, _Key], outline: Outline, joined: Iterable[list[_Key]], *, is_quiet: bool
) -> tuple[dict[str, _Key], dict[str, Run], Move]:
    """The arguments of `SpanLogs.publish`. `before` has one span of each earlier run, by which its id is passed on."""
    runs = runs_in(outline, joined, is_quiet=is_quiet)
    places = Places(runs, outline)

    inherited: dict[int, str] = {}
    for run_id, key in before.items():
        if place := places.find([key]):
            inherited.setdefault(place.run, run_id)
    ids = [inherited.get(index) or secrets.token_hex(8) for index in range(len(runs))]
    after, changed = {}, {}
    for run_id, run in zip(ids, runs, strict=True):
        after[run_id] = next((key for step in run.steps for key in span_keys(step)), "")
        # A run that a user has deleted stays away.
        if run_id not in before or (run_id in store and (run is runs[-1] or not _is_stored(store, run_id, run))):
            changed[run_id] = run
    return after, changed, partial(_moved, store, places, ids)


def _is_stored(store: Store, run_id: str, run: Run) -> bool:
    stored = store.get(run_id)
    return (stored.steps, stored.state) == (run.steps, run.state)


def _key(span: Span) -> _Key:
    return f"{span.trace} {span.id}"


def span_keys(step: Step) -> list[_Key]:
    shown = [step.raw] if isinstance(step, Task) else items(dig(step.raw, "spans"))
    return [f"{span['trace_id']} {span['span_id']}" for span in shown if span]


def _has_ended(root: Span) -> bool:
    """Whether a trace's outermost span has come. A call without a parent may be a second instrumentor's."""
    outermost = [span for span in root.children if span.name]
    return outermost == root.children or any(span.kind != "LLM" for span in outermost)


def _with_state(run: Run, ended: set[str], is_quiet: bool) -> Run:
    if run.outcome == "crashed":
        return replace(run, state="failed")
    latest = next((key for step in reversed(run.steps) for key in span_keys(step)), "")
    agent_has_ended = bool(span_keys(run.step(run.turns[-1].first)))
    if latest.partition(" ")[0] in ended or (run.outcome != "unfinished" and (agent_has_ended or is_quiet)):
        return replace(run, state="finished")
    return replace(run, state="lost") if is_quiet else _running(run)


def _running(run: Run) -> Run:
    """The run, with the sub-agents of its last step that are still at work."""
    last = run.steps[-1]
    if isinstance(last, Action):
        children = (_running(child) if NO_AGENT_SPAN in child.warnings else child for child in last.children)
        last = replace(last, children=tuple(children), answer=None)
    warnings = tuple(warning for warning in run.warnings if warning != NO_AGENT_SPAN)
    return replace(run, steps=(*run.steps[:-1], last), state="running", warnings=warnings)


class Place(NamedTuple):
    run: int
    """Its index among the runs."""
    within: str
    """The rest of a sub-agent's id."""
    member: Run
    position: int


class Places:
    """The step that each span is part of."""

    def __init__(self, runs: list[Run], outline: Outline) -> None:
        in_trees = (span for root in outline.roots for span in root.walk() if span.id)
        self._parents = {_key(span): f"{span.trace} {span.parent}" for span in outline.spans if span.parent}
        self._parents |= {_key(child): _key(span) for span in in_trees for child in span.children}
        self._places = {
            key: Place(index, within, member, step.position)
            for index, run in enumerate(runs)
            for within, member in family(run)
            for step in member.steps
            for key in span_keys(step)
        }

    def find(self, keys: Iterable[_Key]) -> Place | None:
        """A call's span may have become the inner layer of one that came later, so those above it count too."""
        keys = list(keys)
        for _ in range(MAX_DEPTH):
            if place := next(filter(None, map(self._places.get, keys)), None):
                return place
            keys = [self._parents[key] for key in keys if key in self._parents]
        return None


def family(run: Run, within: str = "") -> Iterator[tuple[str, Run]]:
    yield within, run
    for action in run.actions:
        for index, child in enumerate(action.children):
            yield from family(child, child_id(within, action.position, index))


def _moved(store: Store, places: Places, ids: list[str], run_id: str, position: int) -> tuple[str, int] | None:
    """Where a step of a stored run is in the new runs. A task has no span until its agent ends."""
    steps = store.get(run_id).steps[position - 1 : position + 1]
    is_task = bool(steps) and isinstance(steps[0], Task)
    place = places.find(key for step in steps[: 2 if is_task else 1] for key in span_keys(step))
    if place is None:
        return None
    index, within, member, found = place
    return ids[index] + within, member.turn_of(found).first if is_task else found
