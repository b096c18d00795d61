"""Sends a request to a smolagents model: one call, with a limit on output and no retries of the libraries' own."""

import copy
import inspect
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from types import SimpleNamespace
from typing import Any

import smolagents
from smolagents.models import ApiModel

from steplens.agents.internals import RETRYER
from steplens.agents.rebuilding import VerbatimStep
from steplens.agents.responses import finish_reason_of
from steplens.agents.values import plain
from steplens.errors import InputError, missing_extra
from steplens.llm.client import OUTPUT_LIMITS, CallError
from steplens.llm.fitting import FittedRequest, RequestFitter
from steplens.llm.messages import ModelRequest, Reply
from steplens.llm.native import native_messages
from steplens.llm.responses_api import STATELESS, as_completion, responses_arguments
from steplens.loaders.formats.shared.loose import decoded
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Json, ToolCall, Usage
from steplens.prompts.thinking import thinking_in
from steplens.redact import redact
from steplens.text import one_line

TIMEOUT = 180.0
_SIDE_BY_SIDE = 4
_IN_PROCESS = (smolagents.TransformersModel, smolagents.VLLMModel, smolagents.MLXModel)
_OPENAI_MESSAGES = (smolagents.OpenAIServerModel, smolagents.LiteLLMModel, smolagents.InferenceClientModel)
_ROUTER = smolagents.LiteLLMRouterModel
_PASSING = (408, 409, 429, 500, 502, 503, 504, 529)
_REFUSED = frozenset(range(400, 499)) - {408, 422}
"""Statuses of a request that was turned away. LiteLLM gives 422 for a response that it can't read."""
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ConnectionRefusedError")
_COMPLETION_LIMIT_MODELS = re.compile(r"gpt-[5-9]|o\d")
"""OpenAI's that refuse `max_tokens`. Many compatible servers know no other name."""
_RATE_LIMIT = re.compile(r"\b429\b|rate.limit|too many requests", re.IGNORECASE)
_MORE_CALLS = ("n", "best_of", "fallbacks", "context_window_fallback_dict", "retry_policy", "retry_strategy")
"""Settings by which one request gives several replies, or is repeated."""
DEAR_CACHE = "prompt_cache_options"
"""It can ask for writes that last 12 hours, at a higher price."""


def named_model(name: str, api_base: str | None, timeout: float = TIMEOUT) -> Any:
    """With an address or a plain name, an OpenAI-compatible model; `provider/name` goes through LiteLLM.

    The key comes from the environment.
    """
    uses_litellm = name.startswith("litellm/") or ("/" in name and api_base is None)
    try:
        if uses_litellm:
            os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
            model = smolagents.LiteLLMModel(name.removeprefix("litellm/"), api_base, timeout=timeout, max_retries=0)
            model.client.suppress_debug_info = True
        else:
            key = os.environ.get("OPENAI_API_KEY") or ("none" if api_base else None)
            if key is None:
                raise InputError("Set OPENAI_API_KEY, or give --api-base for a server that needs no key.")
            model = smolagents.OpenAIServerModel(
                name, api_base, key, client_kwargs={"timeout": timeout, "max_retries": 0}
            )
    except ModuleNotFoundError as error:
        raise missing_extra("Asking a model", "models") from error
    return model


class SmolagentsBackend:
    """The model that it is given stays as it is, since an agent may be using it."""

    def __init__(self, model: Any) -> None:
        if not callable(getattr(model, "generate", None)):
            raise InputError(f"The model must be a smolagents Model, not a {type(model).__name__}.")
        self._model = model
        self.name = str(getattr(model, "model_id", None) or type(model).__name__)
        self.is_local = isinstance(model, _IN_PROCESS)
        self.side_by_side = 1 if self.is_local else _SIDE_BY_SIDE
        self.has_native_messages = isinstance(model, _OPENAI_MESSAGES)
        self.settings: dict[str, Json] = getattr(model, "kwargs", {})
        self._fitter = RequestFitter(self.name, through_litellm=isinstance(model, smolagents.LiteLLMModel))
        self.uncappable = _why_uncappable(model)
        options = {**getattr(model, "client_kwargs", {}), **vars(model), **getattr(model, "kwargs", {})}
        self._keys = [value for name, value in {**os.environ, **options}.items() if _is_key(name, value)]
        telling = {name: value for name, value in options.items() if isinstance(value, str | float)}
        telling |= getattr(model, "kwargs", {})
        settings = {name: value for name, value in telling.items() if name != "timeout" and not _is_key(name, value)}
        self.identity = json.dumps([type(model).__qualname__, settings], sort_keys=True, default=lambda _: None)

    def send(self, request: ModelRequest, output_limit: int) -> Reply:
        messages, responses = VerbatimStep(request.messages).to_messages(), list[Any]()
        model, options = self._model, self._options(request)
        if isinstance(model, ApiModel):
            model = _for_one_call(model, output_limit)
            setattr(model, RETRYER, partial(self._call, model, responses))
            if request.style in ("chat", "text") and self.has_native_messages:
                model.kwargs["messages"] = native_messages(request)  # These override the converted ones.
        elif not self.is_local and takes_output_limit(model):
            options["max_tokens"] = output_limit
        try:
            message = model.generate(messages, **options)
            is_cut = finish_reason_of(message.raw) == "length"
            for stop in request.stop if isinstance(message.content, str) else ():  # Not every model takes them.
                if stop and stop in message.content:
                    message.content, is_cut = message.content.partition(stop)[0], False
            if request.tools and not message.tool_calls:
                with suppress(Exception):  # As an agent does: some models write their calls as text.
                    message = model.parse_tool_calls(message)
            return self._reply(message, responses[-1] if responses else message.raw, is_cut)
        except Exception as error:
            raise self.failure(error, responses) from None

    def notes(self) -> list[str]:
        return self._fitter.notes()

    def _call(self, model: Any, responses: list[Any], call: Callable[..., Any], /, **arguments: Any) -> Any:
        """Takes the place of smolagents' retries. A request is changed and sent again only after a free refusal."""
        if not self.has_native_messages:
            responses.append(call(**arguments))
            return responses[-1]
        while True:
            fitted = self._fitter.fit(arguments)
            try:
                return _send(model, call, fitted, responses.append)
            except Exception as error:
                if responses or not self._fitter.learn(fitted, status_of(error), str(error)):
                    raise

    def _options(self, request: ModelRequest) -> dict[str, Any]:
        options = {
            "stop_sequences": list(request.stop),
            "tools_to_call_from": list(map(_as_tool, request.tools)),
            "response_format": request.settings.get("response_format"),
        }
        options = {name: value for name, value in options.items() if value}
        if self.has_native_messages and request.tools:
            options["tools"] = list(request.tools)
            if request.style == "chat":
                options["tool_choice"] = None
        if isinstance(self._model, ApiModel) and not isinstance(self._model, smolagents.AmazonBedrockServerModel):
            options |= without_limits(request.settings)
        return options

    def _reply(self, message: Any, response: Any, is_cut: bool) -> Reply:
        functions = ((call.function, call.id) for call in message.tool_calls or ())
        calls = tuple(ToolCall(str(own.name), decoded(plain(own.arguments)), call_id) for own, call_id in functions)
        content = message.content or ""
        text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else str(content)
        usage = usage_of(response)
        if usage is None and (counted := message.token_usage):
            usage = Usage(counted.input_tokens, counted.output_tokens)
        thinking = thinking_in(plain(response) if hasattr(response, "usage") else None)
        return Reply(self._without_keys(text), calls, usage, is_cut, thinking)

    def failure(self, error: Exception, responses: list[Any]) -> CallError:
        kind, status = type(error).__name__, status_of(error)
        message = one_line(redact(self._without_keys(f"{kind}: {error}"[:4000])).value, 300)
        if responses:
            return CallError(
                f"The provider's response can't be read as a reply. {message}", usage=usage_of(responses[-1])
            )
        is_throttled = status is None and _RATE_LIMIT.search(str(error)) is not None
        passing = status in _PASSING or "Connection" in kind or is_throttled
        refused = status in _REFUSED or any(type(cause).__name__ in _NEVER_CONNECTED for cause in _causes(error))
        retry_after = max(map(_retry_after, _causes(error)))
        return CallError(message, passing=passing and "Timeout" not in kind, refused=refused, retry_after=retry_after)

    def _without_keys(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, "[KEY]")
        return text


def _send(model: Any, call: Callable[..., Any], fitted: FittedRequest, on_response: Callable[[Any], None]) -> Any:
    """`call` is the client's function for Chat Completions. Gives a chat completion in either case."""
    arguments, converts = fitted.arguments, False
    if not isinstance(model, smolagents.LiteLLMModel):
        if converts := fitted.to_responses:
            call, arguments = model.client.responses.create, responses_arguments(arguments)
        arguments = _with_extra_body(call, arguments)
    elif fitted.to_responses and "responses/" not in model.model_id and not isinstance(model, _ROUTER):
        provider, _, name = model.model_id.rpartition("/")
        arguments = arguments | STATELESS | {"model": f"{provider or 'openai'}/responses/{name}"}
    on_response(response := call(**arguments))
    return as_completion(response) if converts else response


def _with_extra_body(call: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's client takes only OpenAI's settings by name, though other servers have more."""
    known = inspect.signature(call).parameters
    extra = {name: value for name, value in arguments.items() if name not in known}
    if not extra or "extra_body" not in known:
        return arguments
    named = {name: value for name, value in arguments.items() if name in known}
    return named | {"extra_body": extra | (arguments.get("extra_body") or {})}


def _for_one_call(model: Any, output_limit: int) -> Any:
    """A copy of an API model whose client doesn't retry. A model's own `kwargs` override those of a call."""
    own = copy.copy(model)
    own.kwargs = without_limits(model.kwargs)
    if isinstance(model, smolagents.AmazonBedrockServerModel):
        own.kwargs["inferenceConfig"] = {"maxTokens": output_limit} | own.kwargs.get("inferenceConfig", {})
    else:
        own.kwargs[limit_name(model)] = output_limit
    if isinstance(model, smolagents.LiteLLMModel):
        own.kwargs |= {"max_retries": 0, "num_retries": 0}
    elif hasattr(model.client, "with_options"):
        own.client = model.client.with_options(max_retries=0)
    return own


def without_limits(settings: dict[str, Any], but: str | None = None) -> dict[str, Any]:
    """Without the settings that decide what one call can cost."""
    dropped = {*OUTPUT_LIMITS, *_MORE_CALLS, DEAR_CACHE} - {but}
    kept = {name: value for name, value in settings.items() if name not in dropped}
    if isinstance(kept.get("extra_body"), dict):
        kept["extra_body"] = without_limits(kept["extra_body"], but)
    return kept


def limit_name(model: Any) -> str:
    if isinstance(model.kwargs.get("max_completion_tokens"), int):
        return "max_completion_tokens"
    if isinstance(model.kwargs.get("max_tokens"), int) or not isinstance(model, smolagents.OpenAIServerModel):
        return "max_tokens"
    if isinstance(model, smolagents.AzureOpenAIServerModel) or _COMPLETION_LIMIT_MODELS.match(model.model_id):
        return "max_completion_tokens"
    return "max_tokens"


def takes_output_limit(model: Any) -> bool:
    parameters = inspect.signature(model.generate).parameters.values()
    return any(own.name == "max_tokens" or own.kind is own.VAR_KEYWORD for own in parameters)


def _why_uncappable(model: Any) -> str | None:
    if isinstance(model, _ROUTER):
        return "a router retries by itself, and may choose a model of another price. Use a LiteLLMModel."
    if isinstance(model, smolagents.AmazonBedrockServerModel):
        return "boto3 retries by itself. Use a LiteLLMModel with the name bedrock/MODEL."
    if isinstance(model, smolagents.LiteLLMModel) and (model.client.num_retries or model.client.model_fallbacks):
        return "litellm.num_retries or litellm.model_fallbacks is set, so one call may be billed several times."
    if not takes_output_limit(model):
        return "its generate() takes no max_tokens."
    return None


def status_of(error: Exception) -> int | None:
    return getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)


def _retry_after(error: BaseException) -> float:
    """The seconds that a provider's headers ask for, as a number or as a date."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(str(headers["retry-after"])).timestamp() - time.time()
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_key(name: str, value: object) -> bool:
    return (
        name.lower().endswith(("api_key", "token", "secret_access_key")) and isinstance(value, str) and len(value) > 7
    )


def _as_tool(schema: Json) -> Any:
    """What a model reads of a tool. It can't be called."""
    function = schema["function"]
    parameters = function.get("parameters") or {}
    required = parameters.get("required") or ()
    inputs = {
        name: {"type": "string", **own} | ({} if name in required else {"nullable": True})
        for name, own in (parameters.get("properties") or {}).items()
    }
    return SimpleNamespace(
        name=function["name"], description=function.get("description", ""), inputs=inputs, output_type="any"
    )


def usage_of(response: Any) -> Usage | None:
    raw = plain(response) if hasattr(response, "usage") else None
    return read_usage(raw.get("usage"), raw) if isinstance(raw, dict) else None


def usage_of_messages(messages: list[Any]) -> Usage | None:
    """Of a model's reply, or of the pieces of a streamed one."""
    if messages and (usage := usage_of(getattr(messages[-1], "raw", None))):
        return usage
    counts = [message.token_usage for message in messages if getattr(message, "token_usage", None)]
    if not counts:
        return None
    return Usage(sum(own.input_tokens for own in counts), sum(own.output_tokens for own in counts))
