"""One action from its spans. What they lack of its calls and results is read from the prompt that came next."""

from dataclasses import replace

from steplens.loaders.formats.chat import smolagents
from steplens.loaders.formats.chat.content import result_of
from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.shared.conversation import Entry, final_answer, grouped, step_of
from steplens.loaders.formats.shared.loose import decoded, dig, from_repr, items, mapping
from steplens.loaders.formats.spans.calls import ModelCall
from steplens.loaders.formats.spans.missing import FATAL
from steplens.loaders.formats.spans.outline import StepSpans
from steplens.loaders.formats.spans.span import Span
from steplens.loaders.formats.steps.fields import INTERPRETER
from steplens.model import MAX_STEPS_ERROR, Action, Error, Message, Plan, ToolCall, ToolResult
from steplens.model.describe import as_text
from steplens.model.results import with_results

OUT_OF_STEPS = Error(MAX_STEPS_ERROR, "Reached max steps.")
_RESULT_ROLES = ("tool-response", "tool-call")


def generic_action(group: StepSpans, following: ModelCall | None) -> Action:
    """An action of any framework, given the next action's model call."""
    reply = _reply(group)
    if group.tools and not reply.calls:  # The reply asked for them in its text, or the agent's code ran them.
        reply = replace(reply, calls=tuple(map(_call, group.tools)), seen_calls="")
    resent = following.results if following else []
    by_id = {entry.call_id: entry for entry in resent if entry.call_id}
    in_order = len(resent) == len(reply.calls) and not by_id.keys() & {call.id for call in reply.calls}
    tools = _tools_of(reply.calls, group.tools)
    results = []
    for place, (call, tool) in enumerate(zip(reply.calls, tools, strict=True)):
        seen = resent[place] if in_order else by_id.get(call.id or "")
        if result := _result(tool, seen):
            results.append(replace(result, call_id=call.id))
    if not results:
        results = list(filter(None, map(_result, group.tools)))
    action = step_of([reply, *results])
    assert isinstance(action, Action)
    error = action.error or _error(group)
    return replace(action, error=error, crashed=_model_failed(group), answer=None if error else action.answer)


def _result(tool: Span | None, seen: Entry | None = None) -> Entry | None:
    """What a tool gave, by its span and by the next prompt. A span that has no output says only that the tool ran."""
    if tool is None or (tool.output is None and not tool.error):
        return seen and replace(seen, raw=None, time=None)
    output = decoded(tool.output)
    if dig(output, "type") == "tool":  # LangChain's message
        result = result_of(output)
    else:
        messages = entries_of(items(decoded(tool.get("gen_ai.output.messages"))))
        result = Entry("result", "\n".join(entry.text for entry in messages) or _output(tool))
    reported = Error("ToolError", result.text) if dig(output, "isError") is True else None
    error = tool.error or result.error or reported or (seen.error if seen else None)
    return replace(result, error=error, seen=seen.text if seen else None)


def smolagents_action(group: StepSpans, following: ModelCall | None) -> Action:
    later = following.prompt if following else []
    reply = _reply(group)
    if group.call and group.call.is_at_max_steps:
        return Action(error=OUT_OF_STEPS, answer=reply.text)
    resent = _from_next_prompt(group, later)
    error = (
        _error(group) or resent.error or next((tool.error for tool in group.tools if tool.error and not later), None)
    )
    if _model_failed(group) or (error and error.type in FATAL):
        return Action(output=reply.text or None, error=error, crashed=True)
    code, calls = resent.code, resent.calls
    asked = group.call.reply.calls if group.call else ()
    if not calls and not asked and not (error and error.type == "AgentParsingError"):
        code = smolagents.code_written(reply.text)
    if code is not None and not calls:
        calls = (ToolCall(INTERPRETER, code),)
    elif not calls and not error:
        calls = reply.calls
    observation = group.step.output if group.step and group.step.output is not None else resent.observation
    if observation is None and code is None and not error:
        observation = "\n".join(tool.output for tool in group.tools if tool.output is not None) or None
    action = Action(
        output=resent.output or reply.text or None,
        reasoning=reply.reasoning or None,
        code=code,
        calls=calls,
        attempted=() if calls else reply.calls,
        observation=observation,
        results=_results(group.tools, calls) if len(calls) > 1 else (),
        images=resent.images,
        error=error,
        answer=None if error else _answer(group, code, calls, observation),
    )
    return with_results(action)


def plan_step(group: StepSpans) -> Plan | Action:
    """A plan. A planning call that failed made none, and smolagents doesn't go on from it."""
    if _model_failed(group) and (error := _error(group)):
        return Action(error=replace(error, message=f"The planning call failed: {error.message}"), crashed=True)
    return Plan(text=_reply(group).text)


def _output(tool: Span) -> str:
    return (tool.error.message or tool.error.type) if tool.error else tool.output or ""


def _tools_of(calls: tuple[ToolCall, ...], tools: list[Span]) -> list[Span | None]:
    """Each call's tool span where that is certain: by its id, else by its arguments, else by its name."""
    ran = [(tool, _call(tool)) for tool in tools]
    spans = []
    for call in calls:
        by_id = [tool for tool, made in ran if call.id and made.id == call.id]
        by_arguments = [tool for tool, made in ran if (made.name, made.arguments) == (call.name, call.arguments)]
        by_name = [tool for tool, made in ran if made.name == call.name]
        is_only_call = sum(other.name == call.name for other in calls) == 1
        found = by_id or by_arguments or (by_name if is_only_call else [])
        spans.append(found[0] if len({_output(tool) for tool in found}) == 1 else None)
    return spans


def _results(tools: list[Span], calls: tuple[ToolCall, ...]) -> tuple[ToolResult, ...]:
    pairs = zip(calls, _tools_of(calls, tools), strict=True)
    results = tuple(ToolResult(call.id, _output(tool), tool.error is not None) for call, tool in pairs if tool)
    return results if len(results) == len(calls) or all(call.id for call in calls) else ()


def _reply(group: StepSpans) -> Entry:
    """Where no span has the reply, the tools that ran are all that is known of it."""
    if group.call and (group.call.reply.text or group.call.reply.calls):
        return group.call.reply
    return Entry("reply", calls=tuple(map(_call, group.tools)))


def _call(tool: Span) -> ToolCall:
    arguments = tool.input
    if isinstance(arguments, str) and arguments.startswith("{'"):
        arguments = from_repr(arguments)
    if isinstance(arguments, dict) and "kwargs" in arguments:
        names = mapping(decoded(tool.get("tool.parameters")))
        arguments = dict(zip(names, items(arguments.get("args")), strict=False)) | mapping(arguments["kwargs"])
    name = tool.get("tool.name", "gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name") or tool.name
    call_id = tool.get("tool.id", "gen_ai.tool.call.id", "ai.toolCall.id")
    return ToolCall(as_text(name), arguments, call_id if isinstance(call_id, str) else None)


def _error(group: StepSpans) -> Error | None:
    return (group.step and group.step.error) or (group.call and group.call.span.error) or None


def _model_failed(group: StepSpans) -> bool:
    call = group.call
    return call is not None and call.span.error is not None and not call.reply.text and not call.reply.calls


def _from_next_prompt(group: StepSpans, later: list[Message]) -> Action:
    """The action as the next prompt tells it, if that prompt has grown by it."""
    earlier = group.call.prompt if group.call else []
    results = [place for place, message in enumerate(later) if message.role in _RESULT_ROLES]
    if not results or earlier[-4:] == later[-4:]:
        return Action()
    tail = later[max(results[-1] - 4, 0) : results[-1] + 1]
    action = step_of(grouped(smolagents.reread([_entry(message) for message in tail]))[-1])
    return action if isinstance(action, Action) else Action()


def _entry(message: Message) -> Entry:
    if message.role in ("assistant", "tool-call"):
        return Entry("reply", message.text)
    return Entry("result" if message.role == "tool-response" else "task", message.text, images=message.images)


def _answer(group: StepSpans, code: str | None, calls: tuple[ToolCall, ...], observation: str | None) -> str | None:
    if (ran := final_answer(map(_call, group.tools))) is not None:
        return ran
    if code is None:
        return final_answer(calls)
    return smolagents.written_answer(code) if observation is None else smolagents.answer_of(code, observation)
