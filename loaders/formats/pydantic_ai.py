"""pydantic-ai's messages, as `result.all_messages_json()` writes them, or as their reprs."""

import re
from collections.abc import Iterator

from steplens.loaders.formats.chat.content import image_of
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of, unknown_kinds
from steplens.loaders.formats.shared.loose import decoded, first, from_repr, items, mapping, unix_time, word
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Error, Image, Json, Run, ToolCall, Usage
from steplens.model.describe import as_text

_CALLS = ("tool-call", "builtin-tool-call")
_RETURNS = ("tool-return", "builtin-tool-return")
_RETRIES = ("retry-prompt", "retry-feedback")
_IN_REPLY = ("text", "thinking", "file", *_CALLS)
_BOOKKEEPING = ("instruction", "tool-availability", "capability", "model-settings")
_CLASSES = {"ModelRequest": "request", "ModelResponse": "response"}
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_URL_SAFE = str.maketrans("-_", "+/")


def claims(value: Json) -> bool:
    return any(
        word(message, "kind") in ("request", "response") and word(part, "part_kind", "_type")
        for message in map(_message, items(value)[:2])
        for part in items(message.get("parts"))[:1]
    )


def _message(written: Json) -> Fields:
    """A repr has the kind of a message, and of each part, as the name of its class."""
    is_repr = isinstance(written, str) and written.lstrip().startswith(tuple(_CLASSES))
    message = mapping(from_repr(written.strip()) if is_repr else written)
    if not message:
        return {"parts": [{"part_kind": "unreadable", "content": written}]}
    return message | {"kind": kind} if (kind := _CLASSES.get(word(message, "_type") or "")) else message


def read(value: Json, wrapper: Fields) -> list[Run]:
    entries: list[Entry] = []
    reply = Entry("reply")
    messages = list(map(_message, value))
    for message in messages:
        parts = list(map(mapping, items(message.get("parts"))))
        is_response = message.get("kind") == "response"
        found = [_reply(message, parts)] if is_response else []
        found += (entry for part in parts if not (is_response and _kind(part) in _IN_REPLY) for entry in _part(part))
        if is_response:
            reply = found[0]
        elif any(entry.error for entry in found):
            reply.facts.pop("answer", None)  # The model was asked to try again.
        if found:
            found[0].raw = message
        entries += found
    system, steps = steps_of(entries)
    instructions = next(filter(None, (word(message, "instructions") for message in messages)), None)
    run = assemble(
        steps,
        system_prompt="\n\n".join(filter(None, (system, instructions))) or None,
        format="pydantic-ai messages",
        warnings=unknown_kinds("kind of part", (entry.name for entry in entries if entry.kind == "note")),
    )
    return [run]


def _kind(part: Fields) -> str:
    name = (word(part, "_type") or "").removesuffix("Part")
    return word(part, "part_kind") or _BETWEEN_WORDS.sub("-", name).lower() or "part"


def _reply(message: Fields, parts: list[Fields]) -> Entry:
    def text(kind: str) -> str:
        return "\n\n".join(filter(None, (word(part, "content") for part in parts if _kind(part) == kind)))

    calls = [part for part in parts if _kind(part) in _CALLS]
    facts = {
        "usage": _usage(mapping(message.get("usage"))),
        "model": word(message, "model_name"),
        "finish_reason": word(message, "provider_details.finish_reason", "finish_reason"),
    }
    if output := next(filter(_is_output, calls), None):
        facts["answer"] = as_text(decoded(output.get("args")))
    elif calls and text("text") and all(_kind(part) != "tool-call" for part in calls):
        facts["answer"] = text("text")  # The provider ran the calls, and the reply went on after them.
    return Entry(
        "reply",
        text("text"),
        reasoning=text("thinking"),
        images=_content([part.get("content") for part in parts if _kind(part) == "file"])[1],
        calls=tuple(ToolCall(_tool(part), _arguments(part), word(part, "tool_call_id")) for part in calls),
        time=unix_time(message.get("timestamp")),
        facts=facts,
    )


def _tool(part: Fields) -> str:
    return word(part, "tool_name") or "tool"


def _arguments(part: Fields) -> Json:
    """Early releases wrap them."""
    return decoded(first(part, "args.args_json", "args.args_dict", "args"))


def _is_output(part: Fields) -> bool:
    """Whether it belongs to the tool through which the agent gives a structured answer."""
    return part.get("tool_kind") == "output" or _tool(part).startswith("final_result")


def _usage(counts: Fields) -> Usage | None:
    """The input count is the whole prompt. Its `cost` is not the provider's, but worked out from a list of prices."""
    cached = ("cache_read_tokens", "details.cached_tokens", "details.cache_read_input_tokens")
    reasoning = ("output_reasoning_tokens", "details.reasoning_tokens", "details.thoughts_tokens")
    return read_usage(
        {
            "prompt_tokens": first(counts, "input_tokens", "request_tokens"),
            "output_tokens": first(counts, "output_tokens", "response_tokens"),
            "total_tokens": counts.get("total_tokens"),
            "cached_tokens": first(counts, *cached, "details.cached_content_tokens"),
            "cache_creation_input_tokens": first(counts, "cache_write_tokens", "details.cache_creation_input_tokens"),
            "cache_creation": {"ephemeral_1h_input_tokens": counts.get("cache_write_1h_tokens")},
            "reasoning_tokens": first(counts, *reasoning),
        }
    )


def _part(part: Fields) -> Iterator[Entry]:
    kind, content, time = _kind(part), part.get("content"), unix_time(part.get("timestamp"))
    if kind == "user-prompt":
        text, images = _content(content)
        yield Entry("task", text, images=images, time=time)
    elif kind in (*_RETURNS, *_RETRIES):
        text = as_text(content)
        has_failed = kind in _RETRIES or part.get("outcome") in ("failed", "retried")
        error = Error("ModelRetry" if part.get("outcome") != "failed" else "ToolError", text) if has_failed else None
        call_id = word(part, "tool_call_id") if word(part, "tool_name") else None
        yield Entry("result", text, call_id=call_id, error=error, time=time)
    elif kind == "system-prompt":
        yield Entry("system", as_text(content))
    elif kind == "compaction":
        yield Entry("summary", word(part, "content") or "", facts={"replaces": True})
    elif not kind.startswith(_BOOKKEEPING):
        yield Entry("note", as_text(content or ""), name=kind)


def _content(content: Json) -> tuple[str, tuple[Image, ...]]:
    """A prompt's text and pictures. Any other file is only named."""
    texts, images = [], []
    for item in content if isinstance(content, list) else [content]:
        kind = word(item, "kind")
        if kind == "image-url" or (word(item, "media_type") or "").startswith("image/"):
            images.append(image_of({"data": (word(item, "data") or "").translate(_URL_SAFE)}))
        elif kind != "cache-point":
            texts.append(word(item, "content") or (f"[{kind}]" if kind else as_text(item)))
    return "\n".join(texts), tuple(images)
