"""`POST v1/traces`: OpenTelemetry's protocol over HTTP, as Protobuf or JSON."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from steplens.dashboard.api.routing import RECORDING_BYTES, Endpoint, decompressed, parse_json, sender_of
from steplens.dashboard.receiver import Receiver
from steplens.errors import MAX_DEPTH, InputError
from steplens.loaders.files.cursor import nests_within
from steplens.model import Json
from steplens.text import clean

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_TRACE_ID = re.compile("(?!0+$)[0-9a-f]{32}")
_SPAN_ID = re.compile("(?!0+$)[0-9a-f]{16}")
_RETRY_SECONDS = 1
_NO_IDS = "A span needs a trace id of 16 bytes, and its own id of 8."
_NOT_OWN = "A recorder's token can add spans only to the traces that it began."


def routes(receiver: Receiver) -> list[Route]:
    def export(request: Request, body: bytes) -> Response:
        if _encoding(request) != "identity":
            body = decompressed(body, gzip=_encoding(request) == "gzip")
        spans = list(_from_json(body) if _media_type(request) == _JSON else _from_protobuf(body))
        valid = list(filter(_has_ids, spans))
        rejected = {_NO_IDS: len(spans) - len(valid), _NOT_OWN: receiver.take(valid, sender_of(request))}
        response = service.ExportTraceServiceResponse()
        if any(rejected.values()):
            response.partial_success.rejected_spans = sum(rejected.values())
            response.partial_success.error_message = " ".join(why for why, count in rejected.items() if count)
        return _answer(request, 200, response)

    async def handle(request: Request) -> Response:
        if _media_type(request) not in (_PROTOBUF, _JSON):
            return _refuse(request, 415, f"The Content-Type must be {_PROTOBUF} or {_JSON}.")
        if _encoding(request) not in ("gzip", "deflate", "identity"):
            return _refuse(request, 415, "The Content-Encoding must be gzip or deflate, if any.")
        return await run_in_threadpool(export, request, await request.body())

    return [Route("/v1/traces", Endpoint(handle, RECORDING_BYTES, refuse=_refuse), methods=["POST"])]


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _encoding(request: Request) -> str:
    return request.headers.get("content-encoding", "identity").lower()


def _answer(request: Request, status: int, message: Message) -> Response:
    headers = {"retry-after": str(_RETRY_SECONDS)} if status == 503 else None
    if _media_type(request) == _PROTOBUF:
        return Response(message.SerializeToString(), status, headers, _PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, _JSON)


def _refuse(request: Request, status: int, reason: str) -> Response:
    return _answer(request, status, Status(message=clean(reason)))


def _has_ids(span: dict[str, Json]) -> bool:
    is_own_parent = span["spanId"] == span["parentSpanId"]
    return bool(_TRACE_ID.fullmatch(span["traceId"]) and _SPAN_ID.fullmatch(span["spanId"]) and not is_own_parent)


def _from_json(body: bytes) -> Iterator[dict[str, Json]]:
    """Protobuf's own reader of JSON won't do: OTLP writes ids in hexadecimal, where that expects Base64."""
    request = parse_json(body or b"{}", json.loads)
    if not nests_within(request, MAX_DEPTH):
        raise InputError(f"The body is past the limit of {MAX_DEPTH} levels of nesting.")
    for resource in _listed(request, "resourceSpans"):
        for scope in _listed(resource, "scopeSpans"):
            for span in _listed(scope, "spans"):
                ids = {name: str(span.get(name) or "").lower() for name in ("traceId", "spanId", "parentSpanId")}
                yield span | ids


def _listed(message: Json, name: str) -> list[dict[str, Json]]:
    found = (message.get(name) or []) if isinstance(message, dict) else None
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise InputError(f"The body is no ExportTraceServiceRequest: {name} must be a list of objects in an object.")
    return found


def _from_protobuf(body: bytes) -> Iterator[dict[str, Json]]:
    try:
        request = service.ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise InputError(f"The body is no ExportTraceServiceRequest: {error}.") from error
    for span in (span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans):
        yield {
            "traceId": span.trace_id.hex(),
            "spanId": span.span_id.hex(),
            "parentSpanId": span.parent_span_id.hex(),
            "name": span.name,
            "startTimeUnixNano": span.start_time_unix_nano,
            "endTimeUnixNano": span.end_time_unix_nano,
            "attributes": _attributes(span.attributes),
            "droppedAttributesCount": span.dropped_attributes_count,
            "events": [{"name": event.name, "attributes": _attributes(event.attributes)} for event in span.events],
            "status": {"code": span.status.code, "message": span.status.message},
        }


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Json]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Json:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case kind:
            return getattr(value, kind) if kind else None
