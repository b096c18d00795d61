"""Reads one dumped step, of any release, as a `Step`. A field of an unexpected type counts as not recorded."""

import json
from dataclasses import replace
from typing import Any

from steplens.loaders.files import reprs
from steplens.loaders.formats.shared.loose import decoded, first, from_repr, items, unix_time
from steplens.loaders.formats.shared.requests import finish_reason
from steplens.loaders.formats.shared.usage import read_usage, with_counts
from steplens.loaders.formats.steps.shapes import TAG_KEYS, Shape, is_blank, tag_of
from steplens.model import MAX_STEPS_ERROR, Action, Error, Json, Plan, Step, Summary, Task, ToolCall, Unknown, Usage
from steplens.model.describe import as_text
from steplens.model.results import with_results

INTERPRETER = "python_interpreter"
LAST_OUTPUT = "Last output from code snippet:\n"
ERROR_TYPES = {
    "Reached max steps": MAX_STEPS_ERROR,
    "Error in code parsing": "AgentParsingError",
    "Error while parsing tool call": "AgentParsingError",
    "Code execution failed": "AgentExecutionError",
    "Error executing tool": "AgentToolExecutionError",
    "Unknown tool ": "AgentToolExecutionError",
    "Argument ": "AgentToolCallError",
    "Invalid call to tool": "AgentToolCallError",
}
"""By how the message starts, for sources that have nothing else of an error."""
_TRUNCATED = "_This content has been truncated"
_DURATION_KEYS = ("duration", "duration_seconds", "duration_s")
_USAGE_KEYS = ("token_usage", "usage", "tokens", "compression_token_usage")
_NEVER_TEXT = ("step_number", "step", "timing", "tool_calls", "token_usage", "is_final_answer", *_DURATION_KEYS)


def typed(raw: Json) -> Json:
    """The step with the types that smolagents gave its fields, if it went through `str()` or a table field by field."""
    if not isinstance(raw, dict):
        return raw
    all_text = all(isinstance(item, str) for item in raw.values()) and "None" in raw.values()
    is_row = any(key in raw and is_blank(raw[key]) for key in ("task", "plan"))
    changes: dict[str, Json] = {}
    for key, item in raw.items():
        if (all_text and item == "None") or (is_row and is_blank(item)):
            changes[key] = None
        elif isinstance(item, str) and (key in _NEVER_TEXT or (key == "error" and item.startswith('{"type"'))):
            changes[key] = from_repr(decoded(item))
        elif key == "step_number" and isinstance(item, float) and item.is_integer():
            changes[key] = int(item)
    return raw | changes if changes else raw


def read_step(raw: Json, shape: Shape) -> Step:
    """The step without its prompt and images, which need the steps around it."""
    if not isinstance(raw, dict):
        return Unknown(name="Unknown step", text=as_text(raw), raw=raw)
    if shape == "task":
        return Task(text=text_of(first(raw, "task", "content")) or "", raw=raw)
    if shape in ("system", "answer"):
        text = text_of(first(raw, "system_prompt", "output", "final_answer")) or ""
        return Unknown(name="System prompt" if shape == "system" else "Final answer", text=text, raw=raw)
    reply = fields_of(first(raw, "model_output_message", "model_output_message_plan"))
    response = fields_of(reply.get("raw"))
    start, duration = read_timing(raw)
    common: dict[str, Any] = {
        "start": start,
        "duration": duration,
        "model": _string(response.get("model")) or _string(raw.get("model_id")),
        "usage": _usage(raw, reply, response),
        "finish_reason": finish_reason(_choice(response), response),
        "raw": raw,
    }
    if shape == "action":
        return with_results(_action(raw, reply, response, common))
    if shape == "plan":
        return Plan(text=text_of(first(raw, "plan", "model_output", "content")) or "", **common)
    if shape == "summary":
        return Summary(text=raw["summary"], **common)
    text = next((item for key, item in raw.items() if isinstance(item, str) and key not in TAG_KEYS), "")
    return Unknown(name=tag_of(raw) or "Unknown step", text=text, **common)


def _action(raw: dict[str, Json], reply: dict[str, Json], response: dict[str, Json], common: dict[str, Any]) -> Action:
    single = {"name": raw.get("tool_name"), "arguments": first(raw, "tool_arguments", "tool_args")}
    calls = read_calls(raw.get("tool_calls") or single)
    code = _string(first(raw, "code_action", "code"))
    if code is None and "code_action" not in raw:
        code = next((as_text(call.arguments) for call in calls if _runs_code(call)), None)
    if code is not None:  # Dumping parses code that happens to be JSON.
        calls = tuple(replace(call, arguments=code) if _is_parsed_code(call) else call for call in calls)
    number = first(raw, "step_number", "step")
    action = Action(
        number=number if type(number) is int and abs(number) < 2**53 else None,
        output=text_of(first(raw, "model_output", "llm_output", "thought")),
        reasoning=_reasoning(reply, response),
        code=code,
        calls=calls,
        attempted=() if calls else read_calls(reply.get("tool_calls")),
        observation=text_of(first(raw, "observations", "observation")),
        error=read_error(raw.get("error")),
        **common,
    )
    if raw.get("is_final_answer") is True or action.hit_max_steps:
        return replace(action, answer=answer_of(action))
    return action


def _runs_code(call: ToolCall) -> bool:
    """A ToolCallingAgent can have an interpreter too, but passes it named arguments."""
    return call.name == INTERPRETER and not (isinstance(call.arguments, dict) and "code" in call.arguments)


def _is_parsed_code(call: ToolCall) -> bool:
    return _runs_code(call) and not isinstance(call.arguments, str)


def answer_of(action: Action) -> str | None:
    """`str()` of the final answer. An object is dumped as its attributes, but the observation has its text."""
    value = action.raw.get("action_output")
    if isinstance(value, str | int | float):
        return str(value)
    if action.hit_max_steps:
        return text_of(value)
    _, found, shown = (action.observation or "").rpartition(LAST_OUTPUT)
    if found and (_TRUNCATED not in shown or value is None or "_type" in value):
        return shown
    final = next((call for call in action.calls if call.name == "final_answer"), None)
    if value is None and final is not None:
        if len(action.calls) == 1 and action.observation is not None:
            return action.observation
        value = final.arguments.get("answer", final.arguments) if isinstance(final.arguments, dict) else final.arguments
    return "" if value is None else as_text(value)


def fields_of(value: Json) -> dict[str, Json]:
    """An object's fields, whether it was dumped as JSON or, by `default=str`, as its repr."""
    if isinstance(value, str) and reprs.is_object(value):
        value = from_repr(value)
    return value if isinstance(value, dict) else {}


def text_of(value: Json) -> str | None:
    """A field that is text, or a list of content parts."""
    if isinstance(value, list) and value and all(isinstance(part, dict) and "text" in part for part in value):
        return "".join(as_text(part["text"]) for part in value)
    return None if value is None else as_text(value)


def read_calls(value: Json) -> tuple[ToolCall, ...]:
    calls = []
    for item in map(fields_of, value if isinstance(value, list) else [value]):
        function = fields_of(item.get("function")) or item
        if isinstance(name := function.get("name"), str):
            calls.append(ToolCall(name, first(function, "arguments", "args"), text_of(item.get("id"))))
    return tuple(calls)


def read_error(value: Json) -> Error | None:
    if not value or value == "None":
        return None
    if not (fields := fields_of(value)):
        return Error(MAX_STEPS_ERROR if value == "Reached max steps." else "Error", as_text(value))
    arguments = fields.get(reprs.ARGUMENTS)
    message = fields.get("message", arguments[0] if isinstance(arguments, list) and arguments else fields)
    return Error(tag_of(fields) or "Error", as_text(message))


def read_timing(raw: dict[str, Json]) -> tuple[float | None, float | None]:
    """Start and duration."""
    timing = fields_of(raw.get("timing")) or raw
    start, end = timing.get("start_time"), timing.get("end_time")
    began, ended = (unix_time(time) if isinstance(time, str) else _number(time) for time in (start, end))
    duration = _number(first(timing, *_DURATION_KEYS))
    # A date string names no time zone, so it can't be set against a Unix time.
    if duration is None and began is not None and ended is not None and isinstance(start, str) == isinstance(end, str):
        duration = _number(ended - began)
    return began, duration


def _number(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e11 else None


def _string(value: Json) -> str | None:
    return value if isinstance(value, str) else None


def _usage(raw: dict[str, Json], reply: dict[str, Json], response: dict[str, Json]) -> Usage | None:
    """smolagents' own counts, with the cached and reasoning tokens that only the provider's response has."""
    flat = {f"{side}_tokens": first(raw, f"{side}_tokens", f"{side}_token_count") for side in ("input", "output")}
    places = [*(raw.get(key) for key in _USAGE_KEYS), reply.get("token_usage"), flat]
    own = next((usage for place in places if place and (usage := read_usage(fields_of(place)))), None)
    detail = read_usage(fields_of(response.get("usage")), response) if response else None
    if own is not None and not own.input_tokens:  # No prompt is empty, so the provider didn't count.
        own = Usage(output_tokens=own.output_tokens) if own.output_tokens else None
    if own is None or own.input_tokens is None:
        return detail if detail is not None and detail.input_tokens else own
    if detail is None:
        return own
    if (detail.cached_tokens or 0) + (detail.cache_write_tokens or 0) > own.input_tokens:
        return detail
    return with_counts(detail, Usage(own.input_tokens, own.output_tokens))


def _choice(response: dict[str, Json]) -> dict[str, Json]:
    return fields_of(next(iter(items(response.get("choices"))), None))


def _reasoning(reply: dict[str, Json], response: dict[str, Json]) -> str | None:
    message = fields_of(_choice(response).get("message"))
    return _string(first(reply | message, "reasoning_content", "reasoning")) or None


def as_dumped(value: Json) -> Json:
    """What smolagents makes of a value on dumping: any text that is a JSON object or list gets parsed."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("{}", "[]"):
        try:
            return as_dumped(json.loads(value))
        except (ValueError, RecursionError):
            return value
    if isinstance(value, dict):
        return {key: as_dumped(item) for key, item in value.items()}
    return [as_dumped(item) for item in value] if isinstance(value, list) else value
