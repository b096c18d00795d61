"""An agent's invocations as a run, with its sub-agents nested and each token counted once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import Any

from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.shared.conversation import with_gaps_named
from steplens.loaders.formats.shared.loose import decoded, dig, first, items
from steplens.loaders.formats.shared.requests import tools_of
from steplens.loaders.formats.shared.usage import amount, summed
from steplens.loaders.formats.spans.actions import OUT_OF_STEPS, generic_action, plan_step, smolagents_action
from steplens.loaders.formats.spans.calls import ModelCall
from steplens.loaders.formats.spans.outline import Invocation, StepSpans
from steplens.loaders.formats.spans.span import ATTRIBUTE_LIMIT, Span
from steplens.loaders.formats.spans.usage import counted_usage
from steplens.model import Action, Agent, Json, Message, Plan, Run, Step, Task, Tool, Usage
from steplens.model.builder import RunBuilder
from steplens.model.describe import as_text
from steplens.prompts.render import TASK_HEAD
from steplens.text import plural

NO_AGENT_SPAN = "The agent's own span is missing: it crashed, was stopped, or was still running at the export."

_TYPES = ("CodeAgent", "ToolCallingAgent")
_QUESTION = ("task", "question", "query", "input", "inputs", "prompt", "user_input", "new_message", "messages")


def run_of(invocations: list[Invocation]) -> Run:
    groups = [group for invocation in invocations for group in invocation.groups]
    calls = [group.call for group in groups if group.call]
    is_smolagents = _is_smolagents(invocations, calls)
    acting = [group for group in groups if not group.is_plan]
    later = {id(group): after.call for group, after in pairwise(acting) if after.call}
    builder = RunBuilder()
    steps = [pair for invocation in invocations for pair in _steps(invocation, later, is_smolagents)]
    for step, prompt in steps if is_smolagents else _with_handoffs_joined(steps):
        builder.add(step, [builder.intern(message) for message in prompt] or None)
    spans = [span for group in groups for span in group.spans] + [each.span for each in invocations if each.span]
    is_openinference = is_smolagents or any(span.get("openinference.span.kind") for span in spans)
    opening = next((group.call.prompt[0] for group in acting if group.call and group.call.prompt), None)
    failure = invocations[-1].span and invocations[-1].span.error
    usage = _whole_usage(invocations, builder.steps)
    run = builder.build(
        system_prompt=opening.text if opening and opening.role == "system" else None,
        agent=_agent(invocations[0], groups, builder.steps, is_smolagents),
        usage=usage,
        failure=f"{failure.type}: {failure.message}" if failure else None,
        format="OpenInference spans" if is_openinference else "OpenTelemetry spans",
        warnings=tuple(_warnings(invocations, calls, usage)),
    )
    gaps = ("what the model wrote",) if groups and not calls else ()
    run = with_gaps_named(run)
    return replace(run, unrecorded=(*gaps, *run.unrecorded))


def _is_smolagents(invocations: list[Invocation], calls: list[ModelCall]) -> bool:
    tagged = any(invocation.span and invocation.span.under("smolagents.") for invocation in invocations)
    stepped = any(group.step for invocation in invocations for group in invocation.groups)
    return tagged or stepped or any(call.is_of_smolagents for call in calls[:3])


def _steps(
    invocation: Invocation, later: dict[int, ModelCall], is_smolagents: bool
) -> Iterator[tuple[Step, list[Message]]]:
    for place, groups in enumerate(turns := _turns(invocation, is_smolagents)):
        yield _task(invocation, groups, is_smolagents), []
        steps = []
        number = 0
        for group in groups:
            if group.is_plan:
                step: Step = plan_step(group)
            else:
                number = (group.step and group.step.number) or number + 1
                action = (smolagents_action if is_smolagents else generic_action)(group, later.get(id(group)))
                step = replace(action, number=number, children=tuple(run_of([child]) for child in group.children))
            steps.append(replace(step, **_facts(group)))
        _end(steps, invocation.span if place == len(turns) - 1 else None, is_smolagents)
        for step, group in zip(steps, [*groups, StepSpans()], strict=False):
            yield step, group.call.prompt if group.call else []


def _with_handoffs_joined(steps: list[tuple[Step, list[Message]]]) -> list[tuple[Step, list[Message]]]:
    """An agent that takes over a task from another, in the same trace, goes on with its turn."""
    joined: list[tuple[Step, list[Message]]] = []
    task = None
    for step, prompt in steps:
        this = (step.text, dig(step.raw, "trace_id")) if isinstance(step, Task) and step.raw else None
        last, last_prompt = joined[-1] if joined else (None, [])
        if this is not None and this == task and isinstance(last, Action):
            joined[-1] = replace(last, answer=None), last_prompt
        else:
            joined.append((step, prompt))
        task = this or task
    return joined


def _turns(invocation: Invocation, is_smolagents: bool) -> list[list[StepSpans]]:
    """Where no AGENT span marks them, a turn begins with a new task in the prompt, and the plans before it.

    A call with another system prompt is another node of a graph, whatever it is asked.
    """
    turns: list[list[StepSpans]] = [[]]
    latest = None
    system: list[Message] = []
    for group in invocation.groups:
        call = group.call
        if invocation.span is None and call and call.tasks and not group.is_plan and not call.is_at_max_steps:
            task = len(call.tasks), call.tasks[-1].text
            earlier_system, system = system, [message for message in call.prompt[:1] if message.role == "system"]
            if latest not in (None, task) and (is_smolagents or system == earlier_system):
                kept = max(place for place, earlier in enumerate(turns[-1], 1) if not earlier.is_plan)
                turns[-1:] = turns[-1][:kept], turns[-1][kept:]
            latest = task
        turns[-1].append(group)
    return turns


def _task(invocation: Invocation, groups: list[StepSpans], is_smolagents: bool) -> Task:
    """A prompt may wrap the question in a template, so the question that the agent was given comes first."""
    calls = (group.call for group in groups if group.call and not group.is_plan)
    call = next((call for call in calls if call.tasks), None)
    given = invocation.span.input if invocation.span else None
    planned = (group.call.planned_task for group in groups if group.call and group.is_plan)
    question = _question(given) or _question(invocation.given) or next(filter(None, planned), None)
    sent = call.tasks[-1] if call else Message("user", question or ("" if given is None else as_text(given)))
    is_wrapped = not is_smolagents and question and question in sent.text
    return Task(
        text=question if question and is_wrapped else sent.text.removeprefix(TASK_HEAD),
        images=sent.images,
        start=invocation.start or None,
        adds=None if is_smolagents else (replace(sent, part="task"),),
        raw=invocation.span.shown() if invocation.span and invocation.span.name else None,
    )


def _question(given: Json) -> str | None:
    """The user's words in a span's input."""
    while isinstance(given, dict) and "role" not in given:
        given = first(given, *_QUESTION)
    return given if isinstance(given, str) else _last_text([given] if isinstance(given, dict) else given, "task")


def _last_text(messages: Json, kind: str) -> str | None:
    return next((entry.text for entry in reversed(entries_of(items(messages))) if entry.kind == kind), None)


def _facts(group: StepSpans) -> dict[str, Any]:
    last_steps = [step for invocation in group.children for step in invocation.groups[-1:]]
    ends = [span.end for step in (group, *last_steps) for span in step.spans if span.end]
    call = group.call
    return {
        "start": group.start or None,
        "duration": max(max(ends) - group.start, 0) if ends and group.start else None,
        "model": call and call.model,
        "usage": call and call.usage,
        "finish_reason": call and call.finish_reason,
        "request": call and call.request,
        "raw": {"spans": [span.shown() for span in group.spans if span.name]},
    }


def _end(steps: list[Step], agent: Span | None, is_smolagents: bool) -> None:
    """Only a turn's last action ends it. The agent's span has the answer, also where no step shows one."""
    actions = [(place, step) for place, step in enumerate(steps) if isinstance(step, Action)]
    for place, action in actions[:-1]:
        steps[place] = replace(action, answer=None, crashed=False)
    if agent is None or agent.error or not actions:
        return
    place, last = actions[-1]
    answer = None if dig(agent.input, "stream") is True else agent.output
    if not is_smolagents and not isinstance(output := decoded(answer), str):  # A graph's state, or messages.
        answer = last.answer or _last_text(output, "reply") or _handed_on(last) or answer
    if last.crashed or (answer is None and last.answer is not None):
        return
    limit = step_limit(agent)
    if last.answer is None and limit and len(actions) >= limit and "final_answer(" not in (last.code or ""):
        steps.append(Action(number=len(actions) + 1, error=OUT_OF_STEPS, answer=answer))
    elif answer is not None:
        steps[place] = replace(last, answer=answer)


def step_limit(agent: Span) -> float | None:
    return amount(dig(agent.input, "max_steps") or agent.get("smolagents.max_steps"))


def _handed_on(action: Action) -> str | None:
    """The answer of the agent that Google ADK transferred the conversation to."""
    is_transfer = action.children and any(call.name == "transfer_to_agent" for call in action.calls)
    return action.children[-1].turns[-1].answer if is_transfer else None


def _agent(invocation: Invocation, groups: list[StepSpans], steps: list[Step], is_smolagents: bool) -> Agent:
    span = invocation.span or Span("", "")
    requests = (group.call.request for group in groups if group.call and group.call.request)
    schemas = next((request.tools for request in requests if request.tools), ())
    tools = {name: Tool(name) for name in items(decoded(span.get("smolagents.tools_names"))) if isinstance(name, str)}
    for ran in (tool for group in groups for tool in group.tools):
        if isinstance(name := ran.get("tool.name", "gen_ai.tool.name"), str):
            description = as_text(ran.get("tool.description", "gen_ai.tool.description") or "")
            tools[name] = Tool(name, description, decoded(ran.get("tool.parameters")))
    tools |= {tool.name: tool for tool in tools_of(list(schemas))}
    managed = span.under("smolagents.managed_agents.")
    actions = [step for step in steps if isinstance(step, Action)]
    kind = invocation.name if invocation.name in _TYPES else None
    if is_smolagents and any(group.call for group in groups) and any(action.calls for action in actions):
        kind = _TYPES[all(action.code is None for action in actions)]
    limit = amount(span.get("smolagents.max_steps"))
    return Agent(
        name=None if invocation.name in _TYPES else invocation.name,
        type=kind,
        max_steps=None if limit is None else int(limit),
        tools=tuple(tools.values()),
        managed=tuple(
            Agent(name=as_text(name), description=as_text(managed.get(key.replace(".name", ".description"), "")))
            for key, name in managed.items()
            if key.endswith(".name")
        ),
    )


def _whole_usage(invocations: list[Invocation], steps: list[Step]) -> Usage | None:
    """The AGENT spans' counts, if they cover actions that have none of their own.

    They are running totals, which begin again when the agent is reset, and leave out planning.
    """
    actions = [step for step in steps if isinstance(step, Action)]
    ends = [
        invocation
        for invocation, after in zip_longest(invocations, invocations[1:])
        if after is None or not after.continues
    ]
    stated = summed(counted_usage(invocation.span) for invocation in ends if invocation.span)
    known = summed(action.usage for action in actions) or Usage()
    if stated is None or (actions and all(action.usage and action.usage.output_tokens for action in actions)):
        return None
    if not stated.input_tokens or stated.input_tokens < (known.input_tokens or 0):
        return None
    whole = summed([stated, *(step.usage for step in steps if isinstance(step, Plan))]) or stated
    return Usage(whole.input_tokens, whole.output_tokens)


def lost_records(calls: list[ModelCall]) -> Counter[str]:
    """How many of the calls lost a part of their record, in each way."""
    cut = [call for call in calls if call.span.dropped]
    return Counter(cut=len(cut), usage=sum(call.usage is None for call in cut), text=sum(map(_was_logged_apart, calls)))


def warnings_of_lost(lost: Counter[str]) -> list[str]:
    """A run's warnings begin with these."""
    warnings = []
    if lost["cut"]:
        effect = f"; {lost['usage']} of them lost their reply and token counts" if lost["usage"] else ""
        warnings.append(
            f"OpenTelemetry's limit of {ATTRIBUTE_LIMIT} attributes a span cut the record of "
            f"{plural(lost['cut'], 'model call')}{effect}. Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT higher when tracing."
        )
    if lost["text"]:
        warnings.append(
            f"The text of {plural(lost['text'], 'model call')} is missing: AWS keeps it in log records, apart from the "
            "spans. Export the agent's own log group too, into the same list."
        )
    return warnings


def _warnings(invocations: list[Invocation], calls: list[ModelCall], whole: Usage | None) -> Iterator[str]:
    yield from warnings_of_lost(lost_records(calls))
    if any(call.span.name.startswith(f"{call.span.get('target')}-") for call in calls):
        yield "These are spans of events, so steps and times count more than once. Upgrade BeeAI's instrumentor."
    if whole and any(call.is_plan and not call.usage for call in calls):
        yield "The totals leave out plans whose token counts are missing."
    if any(invocation.span and not invocation.span.name for invocation in invocations):
        yield NO_AGENT_SPAN
    if invocations[0].continues and whole:
        yield "This trace continues an earlier one, whose tokens may be part of its totals."


def _was_logged_apart(call: ModelCall) -> bool:
    has_text = call.prompt or call.reply.text or call.reply.calls
    return call.span.get("aws.local.service") is not None and not has_text and not call.span.error
