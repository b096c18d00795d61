"""Chat messages as OpenAI (chat and Responses), Anthropic, LangChain and smolagents write them, read into entries."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from steplens.describe import as_text
from steplens.loaders.conversation import Entry, EntryKind
from steplens.loaders.loose import decoded, dig, first, from_repr, items, mapping, moment, word
from steplens.loaders.steps.images import describe_image
from steplens.loaders.usage import read_usage
from steplens.model import Error, Image, Json, ToolCall

_KINDS: dict[str, EntryKind] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "task"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "tool-call"), "reply"),
    **dict.fromkeys(("tool", "function", "tool-response", "ipython", "observation"), "result"),
}
_MESSAGE_REPR = re.compile(r"\w*Message(Chunk)?\(|\{'role':")
_BODY = ("content", "value", "parts", "tool_calls", "function_call")
_USAGE = (
    "usage_metadata",
    "usage",
    "token_usage",
    "extra.response.usage",
    "response_metadata.token_usage",
    "response_metadata.usage",
    "raw.usage",
)
_MODEL = ("model", "extra.response.model", "response_metadata.model_name", "response_metadata.model", "raw.model")
_REASONING = ("reasoning_content", "reasoning", "thinking", "additional_kwargs.reasoning_content")
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call")


def unwrapped(item: Json) -> dict[str, Json]:
    """The message itself, out of a repr or out of the envelope that LangChain or a session log puts around it."""
    message = mapping(from_repr(item) if isinstance(item, str) and _MESSAGE_REPR.match(item) else item)
    if "role" in message:
        return message
    if "lc" in message and items(message.get("id")):
        return {"_type": message["id"][-1], **mapping(message.get("kwargs"))}
    for key in ("data", "message", "payload"):
        if "type" in message and isinstance(message.get(key), dict):
            return {"type": message["type"], "timestamp": message.get("timestamp"), **message[key]}
    return message


def role_of(message: dict[str, Json]) -> str:
    """In lower case, also from `MessageRole.TOOL_CALL` or `AIMessage`."""
    role = (word(message, "role", "from", "type", "_type") or "").lower()
    return role.removeprefix("messagerole.").removesuffix("chunk").removesuffix("message").replace("_", "-")


def kind_of(message: dict[str, Json]) -> EntryKind | None:
    """None for what is no chat message."""
    role = role_of(message)
    if role in _KINDS:
        has_body = any(key in message for key in _BODY)
        return _KINDS[role] if has_body and ("role" in message or role != "function") else None
    if role.endswith("-call-output"):
        return "result"
    is_item = role == "reasoning" or (role.endswith("-call") and ("call_id" in message or "status" in message))
    return "reply" if is_item or _response_items(message) else None


def _response_items(message: dict[str, Json]) -> list[Json]:
    """What the model wrote, if this is a whole API response."""
    if message.get("object") == "response":
        return items(message.get("output"))
    return [choice["message"] for choice in items(message.get("choices"))[:1] if "message" in mapping(choice)]


def entries_of(history: Iterable[Json]) -> list[Entry]:
    entries: list[Entry] = []
    last_id = None
    for item in history:
        message = unwrapped(item)
        found = list(_entries(message)) or [_note(message, item)]
        if found[0].kind == "reply":
            # A Responses reply is several items; a session log writes each block of a reply under one id.
            this_id = word(message, "id")
            goes_on = bool(entries) and entries[-1].joins and not entries[-1].text
            found[0].joins |= goes_on or (this_id is not None and this_id == last_id)
            last_id = this_id
            found[0].facts |= _facts(message)
        found[0].raw = item
        found[-1].time = moment(first(message, "timestamp", "extra.timestamp"))
        entries += found
    return entries


def _note(message: dict[str, Json], item: Json) -> Entry:
    """A message of an unknown role was part of the prompt; anything else in the list was not."""
    name = word(message, "role", "type") or "Unknown"
    if "role" in message:
        return Entry("note", text_of(message.get("content")), name=name)
    return Entry("note", item if isinstance(item, str) else "", seen="", name=name)


def _facts(message: dict[str, Json]) -> dict[str, Json]:
    usage = next((usage for path in _USAGE if (usage := read_usage(dig(message, path)))), None)
    return {name: value for name, value in (("usage", usage), ("model", word(message, *_MODEL))) if value}


def _entries(message: dict[str, Json]) -> Iterator[Entry]:
    kind, role = kind_of(message), role_of(message)
    if parts := _response_items(message):
        for place, part in enumerate(parts):
            for entry in _entries(mapping(part)):
                entry.joins = place > 0
                yield entry
    elif kind == "result":
        yield _result(message, role)
    elif kind == "reply":
        yield from _reply(message, role)
    elif kind is not None:
        body = _Body.of(first(message, "content", "value", "parts"))
        yield from body.results
        if body.texts or body.images or not body.results:
            yield Entry("aside" if body.results else kind, body.text, images=tuple(body.images))


def _reply(message: dict[str, Json], role: str) -> Iterator[Entry]:
    if role == "reasoning":
        yield Entry("reply", reasoning=text_of(message.get("summary") or message.get("content")), joins=True)
        return
    if role not in _KINDS:
        yield Entry("reply", calls=(call_of(message),), joins=True)
        return
    body = _Body.of(first(message, "content", "value", "parts"))
    listed = items(message.get("tool_calls")) or items(dig(message, "additional_kwargs.tool_calls"))
    listed = listed or [call for call in [first(message, "function_call", "additional_kwargs.function_call")] if call]
    yield Entry(
        "reply",
        body.text or word(message, "refusal") or "",
        images=tuple(body.images),
        reasoning="\n\n".join(body.thoughts) or word(message, *_REASONING) or "",
        calls=tuple([call_of(mapping(call)) for call in listed] or body.calls),
        name=role,
    )
    yield from body.results


def call_of(call: dict[str, Json]) -> ToolCall:
    arguments = first(call, "function.arguments", "arguments", "args", "input", "action")
    name = word(call, "function.name", "name", "type") or "tool"
    return ToolCall(name, decoded(arguments), word(call, "call_id", "id"))


def _result(block: dict[str, Json], role: str = "") -> Entry:
    body = _Body.of(first(block, "content", "output", "value", "parts", "response"))
    body = _Body([result.text for result in body.results], body.images) if body.results else body
    failed = block.get("is_error") is True or block.get("status") == "error" or body.text.startswith("Error: ")
    error = Error("ToolError", body.text) if failed else None
    return Entry("result", body.text, images=tuple(body.images), error=error, name=role)


def content_entry(kind: EntryKind, content: Json) -> Entry:
    """An entry of the text and images in a message's content."""
    body = _Body.of(content)
    return Entry(kind, body.text, images=tuple(body.images))


def text_of(content: Json) -> str:
    return _Body.of(content).text


@dataclass(slots=True)
class _Body:
    """A message's content, sorted by the kind of block."""

    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @classmethod
    def of(cls, content: Json) -> "_Body":
        body = cls()
        if isinstance(content, list) and all(isinstance(b, str) or word(b, "type", "text") for b in content):
            for block in content:
                body._take(block if isinstance(block, dict) else {"text": block})
        elif content is not None:
            body.texts.append(as_text(content))
        return body

    def _take(self, block: dict[str, Json]) -> None:
        kind = word(block, "type") or "text"
        if kind in _CALL_BLOCKS:
            self.calls.append(call_of(block))
        elif kind.endswith(("tool_result", "tool_call_response")):
            self.results.append(_result(block))
        elif kind in ("thinking", "reasoning", "redacted_thinking"):
            self.thoughts += filter(None, [text_of(first(block, "thinking", "reasoning", "text", "summary"))])
        elif kind in ("image", "image_url", "input_image"):
            self.images.append(image_of(block))
        elif kind.endswith("text") and (text := first(block, "text", "content")) is not None:
            self.texts.append(as_text(text))
        elif kind in ("document", "file", "input_file", "audio", "input_audio"):
            self.texts.append(f"[{kind}]")
        else:
            self.texts.append(as_text(block))


def image_of(block: dict[str, Json]) -> Image:
    """The picture if the block holds it. One that it only names is never fetched or opened."""
    return describe_image(
        first(block, "source.data", "image_url.url", "image_url", "image.url", "image", "base64", "data")
    )
