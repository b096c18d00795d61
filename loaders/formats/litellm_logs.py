"""LiteLLM's logs of requests: the standard logging payload, the proxy's spend logs, and what `logger_fn` is given.

Each request is read as the span of one model call, so those that go on from one another are one run.
"""

from collections import Counter
from dataclasses import replace

from steplens.errors import InputError
from steplens.loaders.formats import spans
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.loose import decoded, first, from_repr, items, mapping, unbatched, word
from steplens.loaders.formats.shared.requests import read_request
from steplens.model import Json, Request, Run
from steplens.model.describe import as_text
from steplens.text import plural

_SAMPLE = 5
_SIGNS = frozenset({"litellm_call_id", "response_cost", "spend"})
_CHATS = ("completion", "responses", "messages", "generate_content", "pass_through")
_NO_MESSAGES = (
    "The log has no messages. They are kept with `store_prompts_in_spend_logs`, and without `turn_off_message_logging`."
)
_REDACTED = "redacted-by-litellm"
_SESSION = ("session_id", "trace_id", "litellm_trace_id")


def claims(value: Json) -> bool:
    return any(map(_is_request, items(unbatched(value))[:_SAMPLE] or [value]))


def _is_request(record: Json) -> bool:
    return "call_type" in mapping(record) and "model" in record and not _SIGNS.isdisjoint(record)


def read(value: Json, wrapper: Fields) -> list[Run]:
    requests = _last_of_each(list(filter(_is_request, items(unbatched(value)) or [value])))
    chats = [request for request in requests if _is_chat(request)]
    if not chats:
        raise InputError("It is a log of LiteLLM, but none of its requests is a chat.")
    sessions = Counter(word(request, *_SESSION) for request in chats)
    records = [_span(request, place, sessions) for place, request in enumerate(chats)]
    runs = [replace(run, format="LiteLLM log") for run in spans.read(records, {})]
    runs = [
        run if any(step.sent for step in run.steps) else replace(run, warnings=(*run.warnings, _NO_MESSAGES))
        for run in runs
    ]
    if others := len(requests) - len(chats):
        warning = f"Left out {plural(others, 'request')} that ran no chat model, such as embeddings or cache hits."
        runs[0] = replace(runs[0], warnings=(*runs[0].warnings, warning))
    return runs


def _is_chat(request: Fields) -> bool:
    """A request that was refused has no type. One that LiteLLM answered from its cache was not billed."""
    kind = word(request, "call_type") or "completion"
    return any(name in kind for name in _CHATS) and request.get("cache_hit") not in (True, "True")


def _last_of_each(records: list[Fields]) -> list[Fields]:
    """A request is logged before it is sent, and again with its response. A retry has the same id."""
    requests: list[Fields] = []
    latest: dict[str | None, Fields] = {}
    for record in records:
        call = word(record, "litellm_call_id") if "log_event_type" in record else None
        if call is None or call not in latest or record["log_event_type"] == "pre_api_call":
            requests.append({})
            latest[call] = requests[-1]
        latest[call] |= mapping(record.get("standard_logging_object")) | record
    return requests


def _field(request: Fields, *paths: str) -> Json:
    """The first that is not empty. A database has them as JSON text, and `default=str` writes a repr."""
    for path in paths:
        found = decoded(first(request, path))
        found = from_repr(found) if isinstance(found, str) and found.startswith("ModelResponse(") else found
        if found:
            return found
    return None


def _span(request: Fields, place: int, sessions: Counter[str | None]) -> Fields:
    request = request | {name: decoded(request.get(name)) for name in ("metadata", "proxy_server_request")}
    sent = mapping(_field(request, "model_parameters", "optional_params", "proxy_server_request"))
    response = _field(request, "response", "complete_streaming_response", "original_response")
    prompt = _field(request, "messages", "proxy_server_request.messages", "proxy_server_request.input", "input")
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    if any(word(message, "content") == _REDACTED for message in items(prompt)):
        prompt, response, sent = None, None, sent | {"system": None, "instructions": None}
    if system := first(sent, "system", "instructions"):
        prompt = [{"role": "system", "content": system}, *items(prompt)]
    counts = mapping(_field(request, "metadata.usage_object"))
    error = _error(request, response)
    session = word(request, *_SESSION)
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": word(request, "model"),
        "input.value": {"messages": prompt, "tools": sent.get("tools")} if prompt else None,
        "output.value": response if isinstance(response, dict) and not error else None,
        "llm.invocation_parameters": (read_request(sent) or Request()).settings,
        "llm.token_count.prompt": request.get("prompt_tokens") or None,
        "llm.token_count.completion": request.get("completion_tokens") or None,
        "llm.token_count.prompt_details.cache_read": first(counts, "prompt_tokens_details.cached_tokens"),
        "llm.token_count.prompt_details.cache_write": counts.get("cache_creation_input_tokens"),
        "llm.cost.total": first(request, "response_cost", "spend"),
        "session.id": session if sessions[session] > 1 else None,  # Unless it is set, each request gets a new one.
    }
    key = f"{place:09}"
    return {
        "name": word(request, "call_type") or "completion",
        "span_id": key,
        "trace_id": key,
        "start_time": first(request, "startTime", "start_time"),
        "end_time": first(request, "endTime", "end_time"),
        "status": {"code": "error", "message": error} if error else None,
        "attributes": attributes,
    }


def _error(request: Fields, response: Json) -> str | None:
    stated = word(request, "error_str", "metadata.error_information.error_message", "exception")
    if stated or request.get("status") == "failure":
        return stated or "The request failed."
    is_error = isinstance(response, str) and response.startswith("Error code: ")
    return as_text(response) if is_error or word(response, "error.message") else None


HOOKS = Hooks(is_step=_is_request)
