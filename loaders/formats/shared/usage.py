"""Token counts as each provider and framework spells them, read into one `Usage`.

The spellings differ in two ways that matter. Anthropic and Bedrock count cached tokens beside `input_tokens`,
everyone else inside it; xAI and Gemini count reasoning beside the output. `Usage.input_tokens` is always the whole
prompt, and `Usage.output_tokens` all that the model wrote.

genai-prices reads usage only when it is told the provider and its API, which a file seldom says. The tests hold
this reader to its results.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from functools import cache

from steplens.accounting.totals import known_sum
from steplens.loaders.formats.shared.loose import dig, items
from steplens.model import Json, Usage
from steplens.model.fields import given_fields

_INPUT = ("input_tokens", "inputTokens", "inputTokens.total", "input", "input_token_count", "prompt_eval_count")
_WHOLE_INPUT = ("prompt_tokens", "promptTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "outputTokens.total",
    "completionTokens",
    "output",
    "output_token_count",
    "eval_count",
    "candidates_token_count",
    "candidatesTokenCount",
)
_CACHED_BESIDE = ("cache_read_input_tokens", "cacheReadInputTokens", "cacheRead")
_WRITTEN_BESIDE = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cacheWrite")
_CACHED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "input_token_details.flex_cache_read",
    "input_token_details.priority_cache_read",
    "cached_tokens",
    "cached_input_tokens",
    "cached_prompt_text_tokens",
    "cache_tokens",
    "prompt_cache_hit_tokens",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "cachedInputTokens",
    "inputTokens.cacheRead",
    "inputTokenDetails.cacheReadTokens",
    *_CACHED_BESIDE,
)
_WRITTEN = (
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_creation_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
    "extra.cache_creation_input_tokens",
    "inputTokens.cacheWrite",
    "inputTokenDetails.cacheWriteTokens",
    *_WRITTEN_BESIDE,
)
_WRITES_BY_LIFETIME = (
    "cache_creation",
    "extra.cache_creation",
    "input_token_details",
    "prompt_tokens_details.cache_creation_token_details",
)
_WRITTEN_BRIEFLY = tuple(f"{group}.ephemeral_5m_input_tokens" for group in _WRITES_BY_LIFETIME)
_WRITTEN_FOR_AN_HOUR = tuple(f"{group}.ephemeral_1h_input_tokens" for group in _WRITES_BY_LIFETIME)
_WRITTEN_FOR_12_HOURS = (
    "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
    "prompt_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
)
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")
_GEMINI_INPUT = ("promptTokenCount", "prompt_token_count")
_REASONING = (
    *_THOUGHTS,
    "output_tokens_details.thinking_tokens",
    "output_token_details.flex_reasoning",
    "output_token_details.priority_reasoning",
    "reasoning_output_tokens",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_token_details.reasoning",
    "reasoning_tokens",
    "extra.reasoning_tokens",
    "reasoningTokens",
    "outputTokens.reasoning",
)
_COST = ("cost_usd", "cost", "cost.total")
_LARGEST = 2**53
_NOTHING = Usage()


def read_usage(value: Json, response: Json = None) -> Usage | None:
    """The usage in a provider's usage object, or None if it holds none. `response` may name the service tier.

    No real prompt is 0 tokens long, so an input count of 0 is unknown, and so are the zeros that come with it.
    """
    if not isinstance(value, dict):
        return None
    own, _ = iterations(value)
    if len(own) > 1 and (whole := summed(read_usage(one | {"iterations": None}) for one in own)):
        return replace(whole, cost_usd=_first(value, _COST), service_tier=_tier(value, response))
    sent = _input(value)
    counts = [_count(value, paths) for paths in (_OUTPUT, _CACHED, _WRITTEN, _REASONING)]
    output, cached, written, reasoning = counts if sent else [count or None for count in counts]
    if sent and cached is None and _count(value, _GEMINI_INPUT):
        cached = 0  # Gemini leaves out a count of 0.
    brief, hourly = _writes_by_lifetime(value)
    if brief + hourly > (written or 0):
        written = brief + hourly
    if sent and written and (cached or 0) <= sent < (cached or 0) + written:
        sent += written  # Older LiteLLM counts Anthropic's reads in the prompt, but not its writes.
    beside = _beside_output(value, Usage(sent, output, cached, written, reasoning))
    cost = _first(value, _COST)
    usage = Usage(
        input_tokens=sent or None,
        output_tokens=(output or 0) + beside if beside else output,
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
        cost_usd=cost if sent else cost or None,
        cache_write_1h_tokens=hourly or None,
        cache_write_12h_tokens=_count(value, _WRITTEN_FOR_12_HOURS) or None,
        beside_output_tokens=beside or None,
        upstream_cost_usd=_first(value, ("cost_details.upstream_inference_cost",)) if value.get("is_byok") else None,
    )
    if usage == _NOTHING:
        return None
    return replace(usage, service_tier=tier) if (tier := _tier(value, response)) else usage


def iterations(usage: Json) -> tuple[list[dict[str, Json]], list[dict[str, Json]]]:
    """The passes that Anthropic's server made for one request: the model's own, and its advisor's.

    The counts beside them leave out a compaction's and an advisor's.
    """
    passes = [one for one in items(dig(usage, "iterations")) if isinstance(one, dict)]
    advice = [one for one in passes if one.get("type") == "advisor_message"]
    return [one for one in passes if one.get("type") != "advisor_message"], advice


def with_counts(detailed: Usage, counted: Usage) -> Usage:
    """A provider's usage, with the figures that a framework counted for the same call."""
    merged = replace(detailed, **given_fields(counted))
    beside = detailed.beside_output_tokens
    if beside and counted.output_tokens == (detailed.output_tokens or 0) - beside:
        return replace(merged, output_tokens=detailed.output_tokens)
    return replace(merged, beside_output_tokens=counted.beside_output_tokens)


def summed(usages: Iterable[Usage | None]) -> Usage | None:
    known = [usage for usage in usages if usage]
    if not known:
        return None
    names = [field.name for field in fields(Usage) if field.name != "service_tier"]
    sums = {name: known_sum(getattr(usage, name) for usage in known) for name in names}
    return Usage(**sums, service_tier=known[0].service_tier)


def _input(usage: dict[str, Json]) -> int | None:
    if whole := _count(usage, _WHOLE_INPUT):
        return whole + (_count(usage, ("toolUsePromptTokenCount", "tool_use_prompt_token_count")) or 0)
    sent = _count(usage, _INPUT)
    return None if sent is None else known_sum((sent, _count(usage, _CACHED_BESIDE), _count(usage, _WRITTEN_BESIDE)))


def _writes_by_lifetime(usage: dict[str, Json]) -> tuple[int, int]:
    """The tokens written for five minutes, and for an hour."""
    brief, hourly = _count(usage, _WRITTEN_BRIEFLY) or 0, _count(usage, _WRITTEN_FOR_AN_HOUR) or 0
    for detail in usage["cacheDetails"] if isinstance(usage.get("cacheDetails"), list) else ():  # Bedrock's.
        if isinstance(detail, dict) and detail.get("ttl") == "1h":
            hourly += _count(detail, ("inputTokens",)) or 0
    return brief, hourly


def _beside_output(usage: dict[str, Json], counts: Usage) -> int:
    """The reasoning that the output count leaves out. Only the total shows that, unless it is more than the output."""
    reasoning, output = counts.reasoning_tokens or 0, counts.output_tokens or 0
    if _count(usage, ("totalTokenCount",)) == (counts.input_tokens or 0) + output and reasoning <= output:
        return 0  # Qwen Code puts OpenAI's counts into Gemini's form.
    if _count(usage, _THOUGHTS) or (reasoning > output and counts.output_tokens is not None):
        return reasoning
    total = _count(usage, ("total_tokens", "totalTokens"))
    if not total or not counts.input_tokens or counts.output_tokens is None:
        return 0
    unexplained = total - counts.input_tokens - output
    if reasoning:
        return reasoning if unexplained == reasoning else 0
    is_cache = unexplained in (counts.cached_tokens, (counts.cached_tokens or 0) + (counts.cache_write_tokens or 0))
    # Gemini behind OpenAI's interface names no reasoning at all.
    return unexplained if "completion_tokens" in usage and unexplained > 0 and not is_cache else 0


def _tier(usage: dict[str, Json], response: Json) -> str | None:
    details = usage.get("input_token_details")
    named = [
        "fast" if usage.get("speed") == "fast" else None,
        usage.get("service_tier"),
        response.get("service_tier") if isinstance(response, dict) else None,
        *(tier for tier in ("flex", "priority") if isinstance(details, dict) and tier in details),  # LangChain's.
    ]
    return next((tier for tier in named if isinstance(tier, str) and 0 < len(tier) < 40), None)


def amount(value: Json) -> float | None:
    """A count or a price, also one written as text; None for anything that can't be one."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < _LARGEST else None


def _count(usage: dict[str, Json], paths: tuple[str, ...]) -> int | None:
    number = _first(usage, paths)
    return None if number is None else round(number)


def _first(usage: dict[str, Json], paths: tuple[str, ...]) -> float | None:
    """The first amount above 0 at any of the paths: proxies write several spellings and fill in only one."""
    found = None
    for name, rest in _split(paths):
        value = dig(usage[name], rest) if name in usage else None
        if value is not None and (number := amount(value)) is not None:
            if number:
                return number
            found = number
    return found


@cache
def _split(paths: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each path's first name and the rest. Of some fifty spellings, a usage has only a few."""
    return [path.partition(".")[::2] for path in paths]
