"""One span, whichever tool exported it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from steplens.loaders.formats.shared.loose import decoded
from steplens.model import Error, Json, Request
from steplens.model.describe import as_text

ATTRIBUTE_LIMIT = 128
WORK = ("AGENT", "STEP", "LLM", "TOOL")
"""The kinds of span that a run is made of."""
SESSION = (
    *("session.id", "gen_ai.conversation.id", "langfuse.session.id", "gcp.vertex.agent.session_id"),
    *("traceloop.association.properties.session_id", "ai.telemetry.metadata.sessionId"),
)
USER = ("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id")
CALL_ID = ("tool.id", "gen_ai.tool.call.id")

_STEP = re.compile(r"Step (\d{1,9})")
_INPUT = (
    *("input.value", "gen_ai.tool.args", "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args"),
    *("tool_arguments", "ai.toolCall.args", "traceloop.entity.input", "gen_ai.input.messages"),
)
_OUTPUT = (
    *("output.value", "gen_ai.output", "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response"),
    *("tool_response", "ai.toolCall.result", "ai.response.text", "traceloop.entity.output", "gen_ai.output.messages"),
)


@dataclass(eq=False, slots=True)
class Span:
    id: str
    trace: str
    parent: str = ""
    name: str = ""
    """Empty for a stand-in: the root of a trace, or a parent that the export lacks."""
    kind: str = ""
    """OpenInference's kind, or STEP for the span around one step of an agent."""
    start: float | None = None
    end: float | None = None
    attributes: dict[str, Json] = field(default_factory=dict)
    """Flat, with dotted names. A model call's prompt is not among them."""
    prompt: list[Json] = field(default_factory=list)
    """A model call's messages as they were written. Empty if the span doesn't have all of them."""
    request: Request | None = None
    error: Error | None = None
    dropped: bool = False
    """Whether the SDK discarded attributes."""
    children: list["Span"] = field(default_factory=list)

    @property
    def number(self) -> int | None:
        return int(match[1]) if (match := _STEP.fullmatch(self.name)) else None

    @property
    def input(self) -> Json:
        return decoded(self.get(*_INPUT))

    @property
    def output(self) -> str | None:
        value = self.get(*_OUTPUT)
        return None if value is None else as_text(value)

    def get(self, *names: str) -> Json:
        return next((found for name in names if (found := self.attributes.get(name)) is not None), None)

    def under(self, prefix: str) -> dict[str, Json]:
        return {key.removeprefix(prefix): value for key, value in self.attributes.items() if key.startswith(prefix)}

    def nearest(self, *kinds: str) -> Iterator["Span"]:
        """The spans of these kinds below this one, without looking inside them."""
        for child in self.children:
            yield from [child] if child.kind in kinds else child.nearest(*kinds)

    def calls(self) -> list["Span"]:
        """The model calls below this span, other than those of a tool or another agent."""
        return [span for span in self.nearest("LLM", "TOOL", "AGENT") if span.kind == "LLM"]

    def walk(self) -> Iterator["Span"]:
        """This span and all below it, parents first."""
        waiting = [self]
        while waiting:
            yield (span := waiting.pop())
            waiting += reversed(span.children)

    def shown(self) -> Json:
        """The span for Raw."""
        return {"name": self.name, "span_id": self.id, "trace_id": self.trace, "attributes": self.attributes}


class Owner(NamedTuple):
    """Whose conversation some spans are, as far as they say."""

    session: str | None
    user: str | None

    def differs(self, other: "Owner") -> bool:
        return any(mine and theirs and mine != theirs for mine, theirs in zip(self, other, strict=True))


def owner_of(spans: Sequence[Span]) -> Owner:
    def stated(names: tuple[str, ...]) -> str | None:
        return next((str(found) for span in spans if (found := span.get(*names)) not in (None, "")), None)

    return Owner(stated(SESSION), stated(USER))
