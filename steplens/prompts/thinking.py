"""A model's thinking at an earlier step, in the forms that providers want back.

Exported files hold these definitions, so they may use only the standard library.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from steplens.model import Json

BINDING_MODELS = re.compile(r"(fable|mythos)-5[-.][1-9]\b|(opus|sonnet|haiku)-5[-.][5-9]\b|claude-[a-z]+-[6-9]\b")
NAMED_MODELS = re.compile(r"claude|gpt|gemini|deepseek|kimi|glm|minimax|qwen|grok")


@dataclass(frozen=True)
class Thinking:
    text: str = ""
    """DeepSeek's `reasoning_content`."""
    blocks: tuple[Json, ...] = ()
    """Claude's signed blocks."""
    encrypted: tuple[str, ...] = ()
    """The contents of OpenAI's reasoning items."""
    signature: str = ""
    """Gemini's, of the step's first call."""

    def __bool__(self) -> bool:
        return bool(self.text or self.blocks or self.encrypted or self.signature)


def thinking_in(raw: Json, text: str | None = None) -> Thinking:
    """From a response, or a step as its source wrote it. Sources nest these parts in many ways, and repeat them."""
    blocks: dict[str, Json] = {}
    encrypted: dict[str, None] = {}
    signature = ""
    for part in _objects(raw):
        kind = part.get("type")
        if kind == "thinking" and (signed := _text(part, "signature")):
            blocks[signed] = {"type": kind, "thinking": _text(part, "thinking"), "signature": signed}
        elif kind == "redacted_thinking" and (data := _text(part, "data")):
            blocks[data] = {"type": kind, "data": data}
        elif isinstance(bedrock := part.get("reasoningText"), dict) and (signed := _text(bedrock, "signature")):
            blocks[signed] = {"type": "thinking", "thinking": _text(bedrock, "text"), "signature": signed}
        elif kind == "reasoning" and (content := _text(part, "encrypted_content")):
            encrypted[content] = None
        if "thought_signature" in part or "thoughtSignature" in part:
            signature = signature or _text(part, "thought_signature") or _text(part, "thoughtSignature")
        if "reasoning_content" in part:
            text = text or _text(part, "reasoning_content")
    return Thinking(text or "", tuple(blocks.values()), tuple(encrypted), signature)


def binds_thinking(model: str | None) -> bool:
    """Whether an edit voids the signed thinking blocks after it. An unknown model is taken to be one that checks."""
    name = (model or "").lower()
    return bool(BINDING_MODELS.search(name)) or not NAMED_MODELS.search(name)


def _objects(value: Json) -> Iterator[dict[str, Json]]:
    """In the order of writing."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            continue
        if isinstance(value, dict):
            yield value
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)


def _text(part: dict[str, Json], key: str) -> str:
    value = part.get(key)
    return value if isinstance(value, str) else ""
