"""The few spans of a long run that decide what further spans make of it.

The loaders read a step from its own spans and its neighbours', and the run's facts from the first or the last step
with some trait. So the steps between those can be left out, as long as new spans come later and don't refer to them.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from steplens.loaders.formats.spans.outline import Invocation, StepSpans
from steplens.loaders.formats.spans.runs import lost_records
from steplens.loaders.formats.spans.span import CALL_ID, Span, owner_of

_FIRST = 3
"""The loaders tell smolagents by so many calls."""
_LAST = 4
"""Actions that are always kept. New spans may change all but the first of them, the anchor."""

_Id = tuple[str, str]


class Excerpt:
    def __init__(self, spans: list[Span], trace: str) -> None:
        self.spans = spans
        self.trace = trace
        """The run's last trace, which is the one that may grow."""
        self.anchor = ""
        """The id of a span of the anchor."""
        self.lost_records: Counter[str] = Counter()
        """Of the calls that were left out."""
        self._since = math.inf
        self._left_out: set[_Id] = set()
        """Those spans and their parents."""
        self._above_anchor: set[_Id] = set()
        self._calls_left_out: set[str] = set()
        self._last_calls: set[str] = set()

    def admits(self, span: Span) -> bool:
        """Whether a new span has nothing to do with those that were left out."""
        own, parent, call = (span.trace, span.id), (span.trace, span.parent), str(span.get(*CALL_ID))
        return (
            span.trace == self.trace
            and (span.start or 0) >= self._since
            and own not in self._left_out
            and (parent not in self._left_out or parent in self._above_anchor)
            and (call not in self._calls_left_out or call in self._last_calls)
        )

    def shorten(self, invocations: list[Invocation]) -> bool:
        """Leave out what can be, given the invocations that the spans make now. False if the last has too few steps."""
        groups = [group for invocation in invocations for group in invocation.groups]
        last = [group for group in invocations[-1].groups if not group.is_plan][-_LAST:]
        named = [span for span in last[0].spans if span.name] if len(last) == _LAST else []
        if not named or not last[1].start:
            return False
        self.anchor, self._since = named[0].id, last[1].start
        self._last_calls = _call_ids(last)

        earlier = groups[: next(place for place, group in enumerate(groups) if group is last[0])]
        needed = _with_traits(earlier, self.trace) | {id(group) for group in invocations[-1].groups[:_FIRST]}
        gone = [group for group in earlier if id(group) not in needed and _stands_alone(group, self._since)]
        self.lost_records += lost_records([group.call for group in gone if group.call])
        self._calls_left_out |= _call_ids(gone)

        gone_ids = set(map(id, gone))
        kept = {_id(span) for group in groups if id(group) not in gone_ids for span in _all_spans(group)}
        kept |= {_id(invocation.span) for invocation in invocations if invocation.span}
        first_start = invocations[-1].groups[0].start
        for span in self.spans:
            is_before = span.trace == self.trace and (span.start or 0) <= first_start
            if is_before or not _ends_before(span, self._since):
                kept.add(_id(span))
        parents = {_id(span): (span.trace, span.parent) for span in self.spans}
        kept = _with_ancestors(kept, parents)
        self._above_anchor = _with_ancestors([_id(named[0])], parents)
        self._left_out.update(key for own in parents.keys() - kept for key in (own, parents[own]))
        self.spans = [span for span in self.spans if _id(span) in kept]
        return True


def _id(span: Span) -> _Id:
    return span.trace, span.id


def _call_ids(groups: list[StepSpans]) -> set[str]:
    return {call.id for group in groups if group.call for call in group.call.reply.calls if call.id}


def _with_ancestors(ids: Iterable[_Id], parents: dict[_Id, _Id]) -> set[_Id]:
    found, new = set(ids), set(ids)
    while new := {parents[own] for own in new if own in parents} - found:
        found |= new
    return found


def _with_traits(groups: list[StepSpans], trace: str) -> set[int]:
    """By identity, the first calls, and the first and last step with each trait, in and before the last trace."""
    first: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for group in groups:
        for trait in _traits(group):
            key = trait, group.spans[0].trace == trace
            first.setdefault(key, id(group))
            last[key] = id(group)
    return {*first.values(), *last.values(), *[id(group) for group in groups if group.call][:_FIRST]}


def _traits(group: StepSpans) -> Iterator[Hashable]:
    yield "step", group.step is not None
    yield owner_of(group.spans)
    for span in group.spans:
        yield span.kind, span.get("openinference.span.kind") is not None
    for tool in group.tools:
        yield "tool", str(tool.get("tool.name", "gen_ai.tool.name"))
    if call := group.call:
        has = call.prompt, call.tasks, call.usage and call.usage.output_tokens, call.request and call.request.tools
        yield call.is_plan, call.is_at_max_steps, call.is_of_smolagents, call.model is not None, *map(bool, has)


def _all_spans(group: StepSpans) -> Iterator[Span]:
    for span in group.spans:
        yield from span.walk()
    for child in group.children:
        yield from child.span.walk() if child.span else ()
        for inner in child.groups:
            yield from _all_spans(inner)


def _stands_alone(group: StepSpans, since: float) -> bool:
    """Whether a step is over, lacks no parent, and has only such sub-agents as no later span can join."""
    inside = {below for span in group.spans for below in span.walk()}
    is_closed = all(child.span or child.spans[0] in inside for child in group.children)
    return is_closed and all(span.name and _ends_before(span, since) for span in _all_spans(group))


def _ends_before(span: Span, time: float) -> bool:
    return span.start is not None and span.end is not None and max(span.start, span.end) < time
