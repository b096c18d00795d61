"""Spans as OTLP, the OpenTelemetry SDK, Phoenix, Jaeger, Tempo, Langfuse, MLflow, LangSmith and others export them."""

import re
from collections.abc import Iterator

from steplens.loaders.formats.shared.loose import decoded, dig, first, items, mapping, unbatched, unix_time, word
from steplens.loaders.formats.shared.usage import amount
from steplens.loaders.formats.spans import platforms
from steplens.loaders.formats.spans.messages import take_prompt
from steplens.loaders.formats.spans.span import ATTRIBUTE_LIMIT, Span
from steplens.model import Error, Json
from steplens.model.describe import as_text

_CONTAINERS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    *("spans", "child_spans", "children", "observations", "child_runs"),
)
_ID = ("spanId", "span_id", "spanID", "context.span_id", "id")
_PARENT = (
    *("parentSpanId", "parent_span_id", "parent_id", "parentId", "parent.span_id"),
    *("parentObservationId", "parent_observation_id", "parent_run_id"),
)
_TRACE = ("traceId", "trace_id", "traceID", "context.trace_id")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_OPERATIONS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "call_llm"), "LLM"),
    **dict.fromkeys(("invoke_agent", "agent"), "AGENT"),
    **dict.fromkeys(("execute_tool", "tool"), "TOOL"),
}
"""The kinds by OpenTelemetry's names, and OpenLLMetry's."""
_NO_CALLS = ("AGENT", "CHAIN", "TOOL", "PROMPT", "UNKNOWN")
_WHOLE = (
    *(".value", "json_schema", "arguments", "parameters"),
    *(".messages", "system_instructions", "tool.definitions", "call.result"),
)
"""The endings of the attributes that are not flattened."""
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_ENVELOPES = ("message", "@message", "raw_otel_json", "_source")
"""Where a row of CloudWatch Logs, AgentCore's toolkit or OpenSearch has its record."""
_LOG_FIELDS = frozenset(("body", "severityNumber", "observedTimeUnixNano"))
_SAMPLE = 20
_PERIOD = re.compile(r"PT(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d+)?)S)?")


def records(value: Json) -> Iterator[dict[str, Json]]:
    """Every span and log record in a document. Any JSON may be offered, so a list is judged by how it begins."""
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], list)
        and any(map(_may_hold_spans, value[0][:_SAMPLE]))
    ):
        value = unbatched(value)
    if isinstance(value, list) and any(_may_hold_spans(_unwrapped(item)) for item in value[:_SAMPLE]):
        for item in value:
            yield from records(_unwrapped(item))
    elif isinstance(value, dict):
        if _is_span(value):
            yield value
        if "observations" in value and isinstance(value.get("trace"), dict):  # Langfuse
            yield from records({"observations": [], **value["trace"]})
        if "info" in value:  # MLflow
            yield from records(items(dig(value, "data.spans")))
        for key in _CONTAINERS:
            yield from records(items(value.get(key)))


def _unwrapped(item: Json) -> dict[str, Json]:
    """The record in a log service's row, or else the item. A row of Logs Insights is a list of fields."""
    row = mapping(item) or {word(cell, "field") or "": dig(cell, "value") for cell in items(item)[:_SAMPLE]}
    for key in () if _is_span(row) else _ENVELOPES:
        inner = row.get(key)
        record = mapping(decoded(inner) if isinstance(inner, str) and '"spanId"' in inner else inner)
        if "spanId" in record and _is_span(record):
            return record
    return mapping(item)


def is_log_record(record: dict[str, Json]) -> bool:
    """It has the id of the span in which it was written."""
    return not _LOG_FIELDS.isdisjoint(record) and "timeUnixNano" in record


def _may_hold_spans(item: Json) -> bool:
    return isinstance(item, dict) and (_is_span(item) or any(key in item for key in _CONTAINERS))


def _is_span(record: dict[str, Json]) -> bool:
    has_body = any(key in record for key in ("name", "span_name", "operationName", "attributes"))
    return has_body and _field(record, *_ID) is not None and _field(record, *_TRACE, *_START, "attributes") is not None


def _field(record: dict[str, Json], *paths: str) -> Json:
    """A table of spans has the dots in its column names."""
    return next((found for path in paths if (found := record.get(path, dig(record, path))) not in (None, "")), None)


def span_of(record: dict[str, Json]) -> Span:
    attributes = _attributes(record)
    start = unix_time(_field(record, *_START))
    reference = next(iter(items(record.get("references"))), None)
    span = Span(
        id=_id(_field(record, *_ID)),
        trace=_id(_field(record, *_TRACE)),
        parent=_id(_field(record, *_PARENT) or word(reference, "spanID")),
        name=word(record, "name", "span_name", "operationName") or "span",
        start=start,
        end=unix_time(_field(record, *_END)) or _after(start, record),
        attributes=attributes,
        error=_error(record, attributes),
        dropped=_has_dropped(record, attributes),
    )
    if "observations" in record and not span.trace:  # Langfuse's record of a whole trace.
        span.trace, span.id = span.id, f"trace {span.id}"
    else:
        span.kind = _kind(span, record)
    if span.kind == "LLM":
        take_prompt(span)
    return span


def _has_dropped(record: dict[str, Json], attributes: dict[str, Json]) -> bool:
    """OTLP says how many attributes the SDK discarded. In other exports, a span right at the limit counts."""
    if "startTimeUnixNano" in record:
        return bool(amount(record.get("droppedAttributesCount")))
    return len(attributes) == ATTRIBUTE_LIMIT


def _kind(span: Span, record: dict[str, Json]) -> str:
    operation = span.get("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
    stated = span.get("openinference.span.kind") or _OPERATIONS.get(str(operation))
    implied = None if operation else _implied_kind(span)
    kind = stated or platforms.stated_kind(record, span.attributes) or implied or word(record, "span_kind", "spanKind")
    kind = str(kind or "").upper()
    if kind in ("CHAIN", "AGENT") and (span.number is not None or span.name.endswith("Agent.step")):
        return "STEP"
    if kind == "AGENT" and (span.name.startswith("Runnable") or _is_graph_node(span, record)):
        return "CHAIN"  # LangChain's instrumentations give this kind to whatever has "agent" in its name.
    if kind == "TOOL" and "(merged" in span.name:  # Google ADK sums up parallel calls in one more span.
        return "CHAIN"
    if kind == "LLM" and "embed" in str(span.get("gen_ai.request.model")).lower():
        return "EMBEDDING"
    if kind not in _NO_CALLS and any(key.endswith(".message.role") for key in span.attributes):
        return "LLM"  # The attribute limit can take the kind too.
    return kind


def _implied_kind(span: Span) -> str | None:
    """The kind of a span from before its framework named the operation."""
    if span.get("gen_ai.tool.name", "ai.toolCall.name"):
        return "TOOL"
    if span.name.startswith("agent_run [") or (span.get("agent_name") and span.name.endswith(" run")):
        return "AGENT"
    has_counts = span.get("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens") is not None
    return "LLM" if span.name == "call_llm" or (has_counts and span.get("gen_ai.request.model")) else None


def _is_graph_node(span: Span, record: dict[str, Json]) -> bool:
    return "langgraph_node" in str([span.get("metadata"), *span.under("metadata."), record.get("metadata")])


def _id(value: Json) -> str:
    return "" if value is None or value != value else str(value).removeprefix("0x")


def _after(start: float | None, record: dict[str, Json]) -> float | None:
    duration = record.get("duration")
    if start is not None and isinstance(duration, str) and (period := _PERIOD.fullmatch(duration)):
        return start + sum(float(part or 0) * unit for part, unit in zip(period.groups(), (3600, 60, 1), strict=True))
    microseconds = amount(duration) if "operationName" in record else None
    return None if start is None or microseconds is None else start + microseconds / 1e6


def _attributes(record: dict[str, Json]) -> dict[str, Json]:
    listed = first(record, "attributes", "span_attributes") or dig(decoded(record.get("metadata")), "attributes")
    found = {f"{side}.value": record[side] for side in ("input", "output") if record.get(side) is not None}
    found |= _flat("", {key[11:]: value for key, value in record.items() if key.startswith("attributes.")})
    found |= _from_events(record) | _pairs(decoded(listed or record.get("tags")))
    return dict(_flat("", platforms.translated(record, found)))


def _events(record: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    """Each event's name and attributes. Jaeger has them as logs, with the name among the fields."""
    for event in items(first(record, "events", "span_events", "logs")):
        facts = _pairs(first(event, "attributes", "Attributes", "fields"))
        yield word(event, "name", "Name", "event_name") or word(facts, "event") or "", facts


def _from_events(record: dict[str, Json]) -> dict[str, Json]:
    """The conventions let a call's messages be one event, and their earlier versions had an event for each."""
    found: dict[str, Json] = {}
    sent, replies = [], []
    for name, facts in _events(record):
        if name == "gen_ai.client.inference.operation.details":
            found |= facts
        elif match := _MESSAGE_EVENT.fullmatch(name):
            sent.append({"role": match[1]} | {key: decoded(value) for key, value in facts.items()})
        elif name == "gen_ai.choice":
            message = decoded(first(facts, "message", "content"))
            replies.append({"role": "assistant"} | (message if isinstance(message, dict) else {"content": message}))
    return {"gen_ai.input.messages": sent or None, "gen_ai.output.messages": replies or None} | found


def _pairs(attributes: Json) -> dict[str, Json]:
    if isinstance(attributes, dict):
        return attributes
    return {key: _plain(pair.get("value")) for pair in items(attributes) if (key := word(pair, "key"))}


def _plain(value: Json) -> Json:
    """OTLP wraps each value in an object whose one key is its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_plain(item) for item in items(dig(inner, "values"))]
    return _pairs(dig(inner, "values")) if kind.startswith("kvlist") else inner


def _flat(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    is_table = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    if (isinstance(value, dict) or is_table) and not name.endswith(_WHOLE):
        for key, item in enumerate(value) if is_table else value.items():
            yield from _flat(f"{name}.{key}" if name else str(key), item)
    elif value is not None and value == value:
        yield name, value


def _error(record: dict[str, Json], attributes: dict[str, Json]) -> Error | None:
    """smolagents' spans report a failed tool call as an event, and leave the status OK."""
    if "run_type" in record and (message := word(record, "error")):  # LangSmith
        return Error("Error", message)
    code = first(record, "status.code", "status.status_code", "status_code", "statusCode", "level")
    code = str(code or attributes.get("otel.status_code")).lower()
    failed = code == "2" or code.endswith("error") or attributes.get("error") is True or "error.type" in attributes
    for name, facts in reversed(list(_events(record))):
        if name == "agent.step_recovery" or (name == "exception" and failed):
            kind = as_text(facts.get("exception.type") or facts.get("type") or "Error")
            return Error(kind.rpartition(".")[2], as_text(facts.get("exception.message") or facts.get("message") or ""))
    if not failed:
        return None
    message = word(record, "status.message", "status.description", "status_message", "statusMessage")
    message = message or as_text(attributes.get("otel.status_description", ""))
    kind, found, rest = message.partition(": ")
    if found and kind.isidentifier():
        return Error(kind, rest)
    return Error(as_text(attributes.get("error.type", "Error")), message)
