"""An LLM span as one model call: the prompt, the reply and the usage."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from steplens.loaders.formats.chat import smolagents
from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.shared.conversation import Entry, messages_of
from steplens.loaders.formats.shared.loose import decoded, dig, first, items, word
from steplens.loaders.formats.shared.requests import finish_reason
from steplens.loaders.formats.spans.messages import reply_of, response_of
from steplens.loaders.formats.spans.span import Span
from steplens.loaders.formats.spans.usage import usage_of
from steplens.model import Json, Message, Request, Usage
from steplens.model.describe import as_text
from steplens.prompts.render import PROCEED, TASK_HEAD

_PLANNING = (
    "You are a world expert at analyzing a situation",
    "You are a world expert at making efficient plans",
    "You are a world expert at gathering known and unknown facts",
    "Below I will present you a task.",
)
_PLANNED_TASK = re.compile(r"Here is your task:\s+```\n(.*)\n```", re.DOTALL)
_MAX_STEPS_OPENING = "An agent tried to answer a user query but it got stuck"
_OTHER_AGENTS = "For context:"
"""How Google ADK begins a user message that only passes on what other agents did."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    span: Span
    prompt: list[Message]
    """With smolagents' roles, unmerged. Empty if the span doesn't have all of it."""
    entries: list[Entry]
    """The same prompt, with each reply's tool calls."""
    results: list[Entry]
    """The tool results that the prompt ends with."""
    reply: Entry
    usage: Usage | None
    model: str | None
    is_plan: bool
    finish_reason: str | None
    request: Request | None

    @property
    def is_at_max_steps(self) -> bool:
        """The call that smolagents makes on reaching `max_steps`."""
        return bool(self.prompt) and self.prompt[0].text.startswith(_MAX_STEPS_OPENING)

    @property
    def planned_task(self) -> str | None:
        """The task that the prompt for a turn's first plan quotes."""
        match = _PLANNED_TASK.search(self.prompt[0].text) if self.prompt else None
        return match[1] if match else None

    @property
    def is_of_smolagents(self) -> bool:
        return self.is_plan or any(task.text.startswith(TASK_HEAD) for task in self.tasks)

    @property
    def has_acted(self) -> bool:
        """Whether the prompt has an earlier step in it."""
        roles = [message.role for message in self.prompt]
        plans = sum(message.text == PROCEED for message in self.prompt)
        return "tool-response" in roles or "tool-call" in roles or roles.count("assistant") > plans

    @property
    def tasks(self) -> list[Message]:
        asked = [message for message in self.prompt if message.role == "user"]
        asked = [message for message in asked if not message.text.startswith(_OTHER_AGENTS)]
        return [message for message in asked if message.text.startswith(TASK_HEAD)] or asked


class CallReader:
    """Reads LLM spans. Every prompt repeats the one before it, so each distinct message is read once."""

    def __init__(self) -> None:
        self._texts: dict[int, tuple[Json, str]] = {}
        """By a written message's identity, since spans from a log share theirs."""
        self._read: dict[tuple[str, bool], tuple[list[Entry], list[Message]]] = {}

    def read(self, span: Span) -> ModelCall:
        layers = list(_layers(span))
        written = next((layer.prompt for layer in layers if layer.prompt), [])
        is_smolagents = any(TASK_HEAD.strip() in as_text(message) for message in written[:3])
        models = (layer.get("llm.model_name", "gen_ai.response.model", "gen_ai.request.model") for layer in layers)
        named = word(decoded(span.get("llm.invocation_parameters")), "model") or word(response_of(span), "model")
        read = [self._messages(item, is_smolagents) for item in written]
        return ModelCall(
            span,
            [message for _, messages in read for message in messages],
            [entry for entries, _ in read for entry in entries],
            [] if is_smolagents else _last_results(written),
            next(filter(None, map(reply_of, layers)), Entry("reply")),
            usage_of(span),
            next((model for model in models if isinstance(model, str)), named),
            any(map(is_plan, layers)),
            next(filter(None, map(_finish_reason, layers)), None),
            next((layer.request for layer in reversed(layers) if layer.request), None),
        )

    def _messages(self, written: Json, is_smolagents: bool) -> tuple[list[Entry], list[Message]]:
        if id(written) not in self._texts:
            self._texts[id(written)] = written, sys.intern(as_text(written))
        key = self._texts[id(written)][1], is_smolagents
        if key not in self._read:
            entries = entries_of([written])
            entries = smolagents.reread(entries) if is_smolagents else entries
            messages = [replace(message, part="other") for entry in entries for message in messages_of(entry)]
            self._read[key] = [entry for entry in entries if messages_of(entry)], messages
        return self._read[key]


def is_plan(span: Span) -> bool:
    """Whether a call asks for one of smolagents' plans."""
    stops = items(first(span.request and span.request.settings, "stop", "stop_sequences"))
    opening = as_text(span.prompt[0])[:2000] if span.prompt else ""
    return "<end_plan>" in stops or any(phrase in opening for phrase in _PLANNING)


def _layers(span: Span) -> Iterator[Span]:
    """A call is traced once by each instrumented library that it passes through."""
    yield span
    for inner in span.calls():
        yield from _layers(inner)


def _last_results(written: list[Json]) -> list[Entry]:
    backwards = (entry for message in reversed(written) for entry in reversed(entries_of([message])))
    since_reply = takewhile(lambda entry: entry.kind != "reply", backwards)
    return [entry for entry in since_reply if entry.kind == "result"][::-1]


def _finish_reason(span: Span) -> str | None:
    stated = span.get("llm.finish_reason", "gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
    stated, response = decoded(stated), response_of(span)
    return finish_reason({"finish_reason": next(iter(items(stated)), stated)}, response, dig(response, "raw"))
