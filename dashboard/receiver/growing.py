"""Adds new spans to a stored run in a time that doesn't grow with the run's length.

The loaders build a run from an excerpt of its spans, without the new ones and with them. If the first ends as the
stored run does, and the second differs from it only at that end, the difference is appended to the stored run as
records. In any other case the run is built again from all of its spans.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from steplens.dashboard.receiver.building import Outline, Places, family, outline_of, runs_in, span_keys
from steplens.dashboard.receiver.changes import NotAppendableError, step_changes
from steplens.dashboard.receiver.excerpt import Excerpt
from steplens.dashboard.receiver.grouping import hashes_of, trace_of
from steplens.loaders.formats.spans.joining import Fingerprint, in_order
from steplens.loaders.formats.spans.outline import Invocation
from steplens.loaders.formats.spans.runs import lost_records, step_limit, warnings_of_lost
from steplens.loaders.formats.spans.span import Span
from steplens.loaders.formats.spans.stretches import runs_of
from steplens.model import Action, Kind, Run, Step, Task, edits
from steplens.model.builder import RunBuilder
from steplens.model.records import Record, Writer
from steplens.store.span_hashes import HashChange

_LONGEST_END = 8
"""Steps from the anchor on, beyond which the excerpt is shortened."""


class Growth(NamedTuple):
    records: list[Record]
    hashes: HashChange


class _Reading(NamedTuple):
    """What the loaders make of some spans."""

    outline: Outline
    invocations: list[Invocation]
    run: Run
    """Without the warnings that count `lost`."""
    lost: Counter[str]
    fingerprint: Fingerprint
    """Of the last trace."""


class GrowingRun:
    """Raises `NotAppendableError` where the run must be built again, and is of no use after that."""

    def __init__(self, outline: Outline, run: Run) -> None:
        """`run` is what the whole outline gave, and is what the store has."""
        self._reading = _reading_of(outline, run)
        self._excerpt = Excerpt(outline.spans, trace_of(self._reading.fingerprint.key))
        self._builder = RunBuilder()
        self._writer = Writer()
        self._anchor = 0
        """Its index among the steps of the reading."""
        self._number_gap = 0
        for message in run.messages:
            self._builder.intern(message)
        for step, prompt in zip(run.steps, _prompts(run.steps), strict=True):
            self._builder.add(step, prompt)
        for _ in self._writer.run(run):  # It comes to know the texts that the stored records have.
            pass
        self._shorten()

    def add(self, spans: list[Span]) -> Growth:
        if len(self._reading.run.steps) - self._anchor > _LONGEST_END:
            self._shorten()
        _require(all(map(self._excerpt.admits, spans)))
        _require(not self._number_gap or all(span.number is None for span in spans))
        self._excerpt.spans = [*self._excerpt.spans, *spans]
        before, after = self._reading, self._read()
        self._check_end_alone_differs(before, after)
        records = [*self._step_records(before.run, after.run), *self._fact_records(before, after)]
        self._reading = after
        return Growth(records, self._hash_change(before, after, spans))

    def _read(self) -> _Reading:
        return _reading_of(outline_of(self._excerpt.spans, self._reading.outline.readers))

    def _shorten(self) -> None:
        """Leave more out, and check that the excerpt still gives the run's facts and its end."""
        before = self._reading
        _require(self._excerpt.shorten(before.invocations))
        after = self._reading = self._read()
        _require(_facts(before.run) == _facts(after.run))
        _require(replace(before.fingerprint, content="") == replace(after.fingerprint, content=""))
        key, steps = f"{self._excerpt.trace} {self._excerpt.anchor}", after.run.steps
        self._anchor = next((index for index, step in enumerate(steps) if key in span_keys(step)), len(steps))
        stored = self._builder.steps[self._anchor - len(steps) :]
        _require(self._anchor < len(steps))
        self._number_gap = _number(stored[0]) - _number(steps[self._anchor])
        ours = self._numbered(steps[self._anchor :])
        _require(stored == [_in_place_of(old, step) for old, step in zip(stored, ours, strict=False)])

    def _numbered(self, end: Sequence[Step]) -> Iterator[Step]:
        """Actions that no span numbers are counted from the start of their turn, part of which may be left out."""
        gap = self._number_gap
        for step in end:
            gap = 0 if isinstance(step, Task) else gap
            yield replace(step, number=_number(step) + gap) if gap and isinstance(step, Action) else step

    def _check_end_alone_differs(self, before: _Reading, after: _Reading) -> None:
        old, new, settled = before.run, after.run, self._anchor + 1
        _require(old.steps[:settled] == new.steps[:settled] and old.messages == new.messages[: len(old.messages)])
        _require([step.sent for step in old.steps] == [step.sent for step in new.steps[: len(old.steps)]])
        _require(_facts(old) == replace(_facts(new), agent=replace(new.agent, tools=old.agent.tools)))
        _require(_opening(before.fingerprint) == _opening(after.fingerprint))
        # Notes are on positions, so every step must keep its own.
        places = Places([new], after.outline)
        for within, member in family(old):
            for step in filter(span_keys, member.steps):
                place = places.find(span_keys(step))
                _require(place is not None and (place.within, place.position) == (within, step.position))

    def _step_records(self, before: Run, after: Run) -> Iterator[Record]:
        builder, had = self._builder, len(before.steps) - self._anchor
        start, pooled = len(builder.steps) - had, len(builder.messages)
        old, new = builder.steps[start:], list(self._numbered(after.steps[self._anchor :]))
        builder.steps[start:] = map(_in_place_of, old, new)
        for step, prompt in zip(new[had:], list(_prompts(after.steps))[len(before.steps) :], strict=True):
            builder.add(step, prompt and [builder.intern(after.messages[index]) for index in prompt])
        return step_changes(self._writer, old, builder.steps[start:], builder.messages[pooled:])

    def _fact_records(self, before: _Reading, after: _Reading) -> Iterator[Record]:
        if before.run.agent != after.run.agent:
            yield self._writer.facts(agent=after.run.agent)
        if before.lost != after.lost:
            counted = warnings_of_lost(self._excerpt.lost_records + after.lost)
            yield self._writer.facts(warnings=(*counted, *after.run.warnings))

    def _hash_change(self, before: _Reading, after: _Reading, spans: list[Span]) -> HashChange:
        trace = self._excerpt.trace
        body = hashes_of(after.outline.spans, after.outline.stretches, is_excerpt=True)[trace].body
        added = hashes_of(spans, [])[trace].marks.union(after.fingerprint.after)
        return HashChange(trace, body, added, frozenset(before.fingerprint.after) - after.fingerprint.marks)


def _reading_of(outline: Outline, run: Run | None = None) -> _Reading:
    """Spans that are one run, whose last trace is one agent's, and in which nothing hangs on the count of steps."""
    keys = [each.key for each in in_order(stretch.fingerprint for stretch in outline.stretches)]
    last = [stretch for stretch in outline.stretches if trace_of(stretch.fingerprint.key) == trace_of(keys[-1])]
    _require(len(last) == 1 and len(last[0].invocations) == 1 and not last[0].is_lone)
    [invocations] = runs_of(outline.stretches, [keys])
    run = run or runs_in(outline, [keys], is_quiet=False)[0]
    agent = invocations[-1].span
    _require(run.state in ("running", "finished") and run.usage is None and not (agent and step_limit(agent)))
    # Of two spans of one call, that in the larger tree counts.
    calls = (span for root in outline.roots for span in root.walk() if span.kind == "LLM")
    _require(all(inner.parent == call.id for call in calls for inner in call.children))
    lost = lost_records([group.call for each in invocations for group in each.groups if group.call])
    others = run.warnings[len(warnings_of_lost(lost)) :]
    return _Reading(outline, invocations, replace(run, warnings=others), lost, last[0].fingerprint)


def _require(condition: bool) -> None:
    if not condition:
        raise NotAppendableError


def _facts(run: Run) -> Run:
    return replace(run, steps=(), messages=())


def _opening(fingerprint: Fingerprint) -> Fingerprint:
    """What decides which trace it goes on from."""
    return replace(fingerprint, end=0, after=(), content="")


def _number(step: Step) -> int:
    return (step.number or 0) if isinstance(step, Action) else 0


def _in_place_of(old: Step, step: Step) -> Step:
    return replace(step, position=old.position, sent=old.sent)


def _prompts(steps: Sequence[Step]) -> Iterator[list[int] | None]:
    last: dict[Kind, list[int]] = {}
    for step in steps:
        if step.sent is not None:
            last[step.kind] = list(last.get(step.kind, ()))
            edits.apply(step.sent, last[step.kind])
        yield None if step.sent is None else last[step.kind]
