"""A model call's prompt and reply, in each way in which spans hold them."""

import re

from steplens.loaders.formats.chat.dialects import entries_of, kind_of
from steplens.loaders.formats.shared.conversation import Entry
from steplens.loaders.formats.shared.loose import decoded, dig, first, from_repr, items, mapping, word
from steplens.loaders.formats.shared.requests import read_request
from steplens.loaders.formats.shared.usage import amount
from steplens.loaders.formats.spans.span import Span
from steplens.model import Json, ToolCall
from steplens.model.describe import as_text

_ARGUMENTS = ("gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "input.value")
_PROMPT = (*_ARGUMENTS, "llm.input_messages.", "gen_ai.prompt.", "gen_ai.system_instructions")
_SYSTEM = ("system", "instructions", "config.system_instruction", "system_instruction", "systemInstruction")
_SPEAKER = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
"""OpenLIT writes a prompt as one text."""


def take_prompt(span: Span) -> None:
    """Move a model call's prompt out of its attributes, and read its request."""
    arguments = _parsed(span.get(*_ARGUMENTS))
    given = _messages_in(arguments)
    listed = _listed(span, "llm.input_messages.") or _listed(span, "gen_ai.prompt.")
    # The attribute limit discards some messages, so the call's arguments count if they have more.
    is_whole = list(listed) == list(range(len(listed))) and all("role" in item for item in listed.values())
    messages = list(listed.values()) if is_whole and len(listed) >= len(given) and not span.dropped else given
    span.prompt = [_with_role(message) for message in messages if not _is_tool_schema(message)]
    system = decoded(span.get("gen_ai.system_instructions")) or first(arguments, *_SYSTEM)
    if system and span.prompt and word(span.prompt[0], "role") not in ("system", "developer"):
        span.prompt.insert(0, {"role": "system", "content": first(system, "parts") or system})

    settings = mapping(arguments) | mapping(dig(arguments, "config")) | span.under("gen_ai.request.")
    settings |= mapping(decoded(span.get("llm.invocation_parameters")))
    schemas = [message["content"] for message in messages if _is_tool_schema(message)]
    span.request = read_request(settings, schemas or _tool_schemas(span, settings))
    span.attributes = {name: value for name, value in span.attributes.items() if not name.startswith(_PROMPT)}


def _parsed(value: Json) -> Json:
    value = decoded(value)
    return from_repr(value) if isinstance(value, str) and value.startswith(("[{'", "{'")) else value


def _messages_in(arguments: Json) -> list[Json]:
    given = arguments
    if isinstance(given, dict):
        named = first(given, "messages", "kwargs.messages", "contents", "input", "prompt")
        given = [given] if "role" in given else named or next(iter(items(given.get("args"))), None)
    if len(items(given)) == 1 and isinstance(given[0], list):
        given = given[0]
    if not isinstance(given, str) or given.startswith(("{", "[")):
        return items(given)
    pieces = _SPEAKER.split(given)[1:] if _SPEAKER.match(given) else ["user", given]
    return [{"role": role, "content": text.strip()} for role, text in zip(pieces[::2], pieces[1::2], strict=True)]


def _with_role(message: Json) -> Json:
    """Langfuse's handler for LangChain in JavaScript gives a result its tool's name as the role."""
    is_result = "additional_kwargs" in mapping(message) and "role" in message and kind_of(message) is None
    return message | {"role": "tool"} if is_result else message


def _is_tool_schema(message: Json) -> bool:
    """Langfuse lists the tools after the messages, as if they were results."""
    content = mapping(dig(message, "content"))
    is_schema = content.get("type") == "function" or {"name", "input_schema"} <= content.keys()
    return is_schema and message.get("role") == "tool" and "tool_call_id" not in message


def _tool_schemas(span: Span, settings: dict[str, Json]) -> list[Json]:
    functions = _numbered(span.under("llm.request.functions."), "").values()
    schemas = (
        list(span.under("llm.tools.").values())
        or [function | {"parameters": decoded(function.get("parameters"))} for function in functions]
        or items(decoded(span.get("gen_ai.tool.definitions")) or settings.get("tools"))
    )
    return [each for schema in schemas for each in items(dig(schema, "function_declarations")) or [schema]]


def _listed(span: Span, prefix: str) -> dict[int, Json]:
    """Messages from the flat attributes of OpenInference or OpenLLMetry, in OpenAI's form."""
    return {place: _message(fields) for place, fields in _numbered(span.under(prefix), "message.").items()}


def _numbered(flat: dict[str, Json], label: str, prefix: str = "") -> dict[int, dict[str, Json]]:
    found: dict[int, dict[str, Json]] = {}
    for key, value in flat.items():
        place, _, rest = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and (number := amount(place)) is not None:
            found.setdefault(int(number), {})[rest.removeprefix(label)] = value
    return dict(sorted(found.items()))


def _message(fields: dict[str, Json]) -> Json:
    blocks = [
        {"type": part.get("type", "text"), "text": part.get("text", ""), "image": part.get("image.image.url")}
        for part in _numbered(fields, "message_content.", "contents.").values()
    ]
    calls = [
        {name.removeprefix("function."): value for name, value in call.items()}
        for call in _numbered(fields, "tool_call.", "tool_calls.").values()
    ]
    named = {name: fields[name] for name in ("role", "tool_call_id") if name in fields}
    return {"content": fields.get("content", blocks), "tool_calls": calls, **named}


def response_of(span: Span) -> Json:
    return _parsed(span.get("gcp.vertex.agent.llm_response", "output.value"))


def reply_of(span: Span) -> Entry | None:
    """The whole response comes first: the attributes lack arguments that aren't text, and mix in the reasoning."""
    response = response_of(span)
    listed = _listed(span, "llm.output_messages.") or _listed(span, "gen_ai.completion.")
    for written in (
        [response],
        [{**message, "role": "assistant"} for message in listed.values()],
        items(decoded(span.get("gen_ai.output.messages"))),
        _enclosed(response),
    ):
        if replies := [entry for entry in entries_of(written) if entry.kind == "reply"]:
            thought = word(next(iter(items(dig(response, "raw.choices"))), None), "message.reasoning_content")
            return Entry(
                "reply",
                "\n\n".join(reply.text for reply in replies if reply.text),
                reasoning=thought or "\n\n".join(reply.reasoning for reply in replies if reply.reasoning),
                calls=tuple(call for reply in replies for call in reply.calls),
            )
    asked = items(decoded(span.get("ai.response.toolCalls") or span.output))
    if calls := tuple(filter(None, map(_bare_call, map(mapping, asked)))):
        return Entry("reply", as_text(span.get("ai.response.text") or ""), calls=calls)
    return None if span.output is None or response == {} else Entry("reply", span.output)


def _enclosed(response: Json) -> list[Json]:
    """The messages inside a response of Gemini, Google ADK, Bedrock or LangChain, or a Responses reply's items."""
    inner = first(response, "candidates", "generations")
    while isinstance(inner, list):
        inner = inner[0] if inner else None
    listed = items(response) or items(dig(response, "output"))
    return listed or [first(inner or response, "message", "output.message", "content")]


def _bare_call(call: dict[str, Json]) -> ToolCall | None:
    """A call as any-agent and the Vercel AI SDK list them."""
    if name := call.get("tool.name") or call.get("toolName"):
        arguments = call.get("tool.args", first(call, "input", "args"))
        return ToolCall(as_text(name), decoded(arguments), word(call, "toolCallId"))
    return None
