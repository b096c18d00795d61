"""Says which spans make up each step, and which steps each agent.

The full tree is AGENT, then a CHAIN for each step, then LLM, TOOL or another AGENT. Exports may lack any level:
without steps, each model call begins one; without agents, a trace's calls whose prompts open alike are one agent's.
"""

import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from steplens.loaders.formats.shared.loose import dig
from steplens.loaders.formats.spans.calls import CallReader, ModelCall
from steplens.loaders.formats.spans.span import CALL_ID, WORK, Owner, Span, owner_of
from steplens.model import Json

_MANAGED = re.compile(r"You're a helpful agent named '([^'\n]{1,80})'")
_PARALLEL_CALLS = 32


@dataclass(slots=True)
class StepSpans:
    """The spans of one plan or action."""

    call: ModelCall | None = None
    step: Span | None = None
    tools: list[Span] = field(default_factory=list)
    children: list["Invocation"] = field(default_factory=list)

    @property
    def is_plan(self) -> bool:
        return self.step is None and self.call is not None and self.call.is_plan

    @property
    def spans(self) -> list[Span]:
        return [span for span in (self.step, self.call and self.call.span, *self.tools) if span]

    @property
    def start(self) -> float:
        return next((span.start for span in self.spans if span.start), 0)


@dataclass(slots=True)
class Invocation:
    """One call of an agent."""

    span: Span | None
    groups: list[StepSpans]
    name: str | None = None
    given: Json = None
    """The input of the outermost span around it."""
    around: list[Span] = field(default_factory=list)
    """The spans above it, innermost first, if it is no sub-agent."""

    @property
    def spans(self) -> list[Span]:
        return [*([self.span] if self.span else []), *(span for group in self.groups for span in group.spans)]

    @property
    def owner(self) -> Owner:
        return owner_of([*self.spans, *self.around])

    @property
    def start(self) -> float:
        return (self.span.start or 0) if self.span else self.groups[0].start

    @property
    def continues(self) -> bool:
        """Whether the agent kept its memory from the call before."""
        if self.span is None or not self.span.name:
            return self.first_call is not None and self.first_call.has_acted
        return dig(self.span.input, "reset") is False

    @property
    def first_call(self) -> ModelCall | None:
        return next((group.call for group in self.groups if not group.is_plan), None)


def managed_name(call: ModelCall | None) -> str | None:
    """The name by which smolagents addresses a managed agent in its task."""
    match = _MANAGED.search(call.tasks[0].text[:200]) if call and call.tasks else None
    return match[1] if match else None


def _with_work(invocations: list[Invocation]) -> list[Invocation]:
    """Some instrumentations make an agent's span of every event."""
    return [invocation for invocation in invocations if invocation.groups] or invocations


class Outliner:
    def __init__(self) -> None:
        self._calls = CallReader()

    def invocations(self, span: Span, strays_name: str) -> list[Invocation]:
        """The agents below a span. Calls beside them go under the step that was running, so that they count."""
        found = list(span.nearest(*WORK))
        if any(child.kind == "STEP" for child in found):
            return [Invocation(None, self.groups(found))]
        invocations = [invocation for child in found if child.kind == "AGENT" for invocation in self._agent(child)]
        rest = [child for child in found if child.kind != "AGENT"]
        if any(child.kind == "LLM" for child in rest):
            groups = self.groups(rest)
            # The nodes of a graph each have a prompt of their own, and yet are the steps of one agent.
            is_smolagents = any(group.call and group.call.is_of_smolagents for group in groups)
            strays = _threads(groups) if is_smolagents else [Invocation(None, groups)]
        else:
            strays = [invocation for tool in rest for invocation in self._inside(tool)]
        actions = [group for invocation in invocations for group in invocation.groups if not group.is_plan]
        if not actions:
            return invocations + strays
        for stray in strays:
            stray.name = stray.name or strays_name
            _running(actions, stray.start).children.append(stray)
        return invocations

    def _agent(self, span: Span) -> list[Invocation]:
        found = list(span.nearest(*WORK))
        if found and all(child.kind == "AGENT" for child in found):
            return _with_work([invocation for child in found for invocation in self._agent(child)])
        name = span.get("agent.name", "gen_ai.agent.name", "agent_name")
        name = name if isinstance(name, str) else span.name.removesuffix(".run").removeprefix("invoke_agent ")
        return [Invocation(span, self.groups(found), name or None)]

    def _inside(self, tool: Span) -> list[Invocation]:
        name = f"Model calls in {tool.get('tool.name', 'gen_ai.tool.name') or tool.name}"
        invocations = self.invocations(tool, name)
        for invocation in invocations:
            invocation.name = invocation.name or name
        return invocations

    def groups(self, spans: Iterable[Span]) -> list[StepSpans]:
        groups: list[StepSpans] = []
        for span in spans:
            last = groups[-1] if groups else None
            if span.kind == "STEP":
                groups.append(self._step(span))
            elif span.kind == "LLM":
                call = self._calls.read(span)
                # Some releases close a step's span before its work begins.
                if last and last.step and not last.step.children and not last.call and not call.is_plan:
                    last.call = call
                else:
                    groups.append(StepSpans(call))
                for tool in span.nearest("TOOL", "AGENT"):
                    self._attach(groups[-1], tool)
            else:
                if last is None or last.is_plan:
                    groups.append(StepSpans())
                self._attach(_asker(groups, span), span)
        return groups

    def _step(self, span: Span) -> StepSpans:
        group = StepSpans(step=span)
        calls = [self._calls.read(call) for call in span.calls()]
        calls = [call for call in calls if call.usage or not call.span.error] or calls[-1:]
        group.call = calls[0] if calls else None
        for child in span.nearest("LLM", "TOOL", "AGENT"):
            if child.kind != "LLM":
                self._attach(group, child)
        for invocation in _threads([StepSpans(call) for call in calls[1:]]):
            invocation.name = invocation.name or "Other model calls"
            group.children.append(invocation)
        return group

    def _attach(self, group: StepSpans, span: Span) -> None:
        if span.kind == "TOOL":
            group.tools.append(span)
        group.children += self._inside(span) if span.kind == "TOOL" else self._agent(span)


def _asker(groups: list[StepSpans], tool: Span) -> StepSpans:
    """The step that asked for a tool call: the one with its id, or else the latest."""
    wanted = tool.get(*CALL_ID)
    recent = reversed(groups[-_PARALLEL_CALLS:]) if wanted else ()
    asking = (group for group in recent if group.call and any(call.id == wanted for call in group.call.reply.calls))
    return next(asking, groups[-1])


def _running(actions: list[StepSpans], time: float) -> StepSpans:
    return actions[max(bisect_left(actions, time, key=lambda group: group.start) - 1, 0)]


def _threads(groups: list[StepSpans]) -> list[Invocation]:
    """The agents of one trace, from their calls alone. One that works between two steps of another was called by it."""
    top: list[Invocation] = []
    above: list[Invocation] = []
    for invocation in _by_opening(groups):
        while above and above[-1].groups[-1].start < invocation.start and not (invocation.name and len(above) == 1):
            above.pop()
        actions = [group for group in above[-1].groups if not group.is_plan] if above else []
        if actions:
            _running(actions, invocation.start).children.append(invocation)
        else:
            top.append(invocation)
            above.clear()
        above.append(invocation)
    return top


def _by_opening(groups: list[StepSpans]) -> list[Invocation]:
    """A plan has no system prompt of the agent's, so it goes with the action that follows it."""
    invocations: list[Invocation] = []
    by_opening: dict[Hashable, Invocation] = {}
    plans: list[StepSpans] = []
    invocation = None
    for group in groups:
        if group.is_plan:
            plans.append(group)
            continue
        call = group.call
        task = call.tasks[0].text if call and call.tasks else ""
        if call and call.is_at_max_steps:
            invocation = by_opening.get(task, invocation)
        elif call and call.prompt:
            opening = _opening(call)
            invocation = by_opening.get(opening) if call.has_acted else None
            invocation = invocation or Invocation(None, [], managed_name(call))
            by_opening[opening] = by_opening[task] = invocation
        invocation = invocation or Invocation(None, [])
        if not invocation.groups:
            invocations.append(invocation)
        invocation.groups += [*plans, group]
        plans = []
    if plans and invocation:
        invocation.groups += plans
    return [*invocations, Invocation(None, plans)] if plans and not invocation else invocations


def _opening(call: ModelCall) -> Hashable:
    return tuple(message.text for message in call.prompt[:1] + call.tasks[:1])
