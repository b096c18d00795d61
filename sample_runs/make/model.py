"""A model that reads from a script, and counts its usage with a real tokenizer."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Any

from smolagents import ChatMessage, Model, TokenUsage
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction, get_tool_json_schema
from tokenizers import Tokenizer

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_ID = "gpt-4.1"
"""The name only gives the samples a price list. No provider is called."""
TOKENS_PER_MESSAGE = 4
TOKENS_PER_IMAGE = 425
"""What OpenAI's tile formula gives for the one chart in the samples."""

Reply = str | tuple[str, list[tuple[str, dict[str, Any]]]]
"""Text, or text and tool calls."""


@cache
def _tokenizer() -> Any:
    return Tokenizer.from_pretrained(TOKENIZER).compile()


@cache
def _count(text: str) -> int:
    return len(_tokenizer().encode(text).ids)


def code(thought: str, *lines: str) -> str:
    return "\n".join([f"Thought: {thought}", "<code>", *lines, "</code>"])


class ScriptedModel(Model):  # type: ignore[misc]
    def __init__(self, replies: Iterable[Reply]) -> None:
        super().__init__(model_id=MODEL_ID)
        self._replies = iter(replies)
        self._calls = 0

    def generate(self, messages: list[Any], tools_to_call_from: list[Any] | None = None, **_: Any) -> Any:
        parts = [part for message in messages for part in message.content]
        sent = TOKENS_PER_MESSAGE * len(messages)
        sent += sum(_count(part["text"]) if "text" in part else TOKENS_PER_IMAGE for part in parts)
        sent += sum(_count(json.dumps(get_tool_json_schema(tool))) for tool in tools_to_call_from or ())
        reply = next(self._replies)
        text, calls = (reply, []) if isinstance(reply, str) else reply
        written = _count(text) + sum(_count(json.dumps(call)) for call in calls)
        return ChatMessage(
            "assistant", text, [self._call(*call) for call in calls] or None, token_usage=TokenUsage(sent, written)
        )

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        self._calls += 1
        function = ChatMessageToolCallFunction(name=name, arguments=arguments)
        return ChatMessageToolCall(function, f"call_{self._calls:02d}", "function")
