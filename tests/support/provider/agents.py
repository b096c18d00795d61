"""A scripted agent of many steps on each client, with or without an exported policy, and its run as people log it."""

import json
import random
from itertools import count

import steplens
from steplens.pruning.export.chat_file import messages_source
from steplens.pruning.specs.spec import parse
from tests.support.provider import Provider, Turn, loops

_WORDS = ("pear", "crate", "shelf", "northern", "barn", "ripe", "delivered", "of", "the", "consignment")
_MARK = {"type": "ephemeral"}
_SYSTEM = [{"type": "text", "text": loops.SYSTEM, "cache_control": _MARK}]
_POINTS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
_CLAUDE = {"system": _SYSTEM, "cache_control": _MARK}
SETUPS = {
    "chat": (loops.chat_loop, "gpt-4.1", {}),
    "gemini": (loops.chat_loop, "gemini-3.5-flash", {}),
    "deepseek": (loops.chat_loop, "deepseek-v4-pro", {}),
    "responses": (loops.responses_loop, "gpt-5", {}),
    "responses with breakpoints": (loops.responses_loop, "gpt-6-sol", {}),
    "responses for 12 hours": (
        loops.responses_loop,
        "gpt-6-sol",
        {"extra_body": {"prompt_cache_options": {"ttl": "12h"}}},
    ),
    "claude": (loops.anthropic_loop, "claude-opus-5-5", _CLAUDE),
    "claude for an hour": (loops.anthropic_loop, "claude-opus-5-5", {"cache_control": _MARK | {"ttl": "1h"}}),
    "claude uncached": (loops.anthropic_loop, "claude-opus-5-5", {}),
    "older claude": (loops.anthropic_loop, "claude-sonnet-4-6", _CLAUDE | {"thinking": {"type": "adaptive"}}),
    "litellm claude": (loops.litellm_loop, "anthropic/claude-opus-5-5", {"cache_control_injection_points": _POINTS}),
    "litellm deepseek": (loops.litellm_loop, "deepseek/deepseek-v4-pro", {}),
}
_TOOLS = {
    loops.anthropic_loop: (loops.ANTHROPIC_TOOLS, "RECALL_TOOL_ANTHROPIC"),
    loops.responses_loop: (loops.RESPONSES_TOOLS, "RECALL_TOOL_RESPONSES"),
}


def exported(spec):
    module = {"__name__": "prune_messages"}
    exec(messages_source(parse(spec)), module)
    return module


def _prose(seed, lines):
    chosen = random.Random(seed)
    ends = [f"{chosen.choice(_WORDS)}/row_{chosen.randrange(900)}.txt" for _ in range(lines)]
    return "\n".join(f"{' '.join(chosen.choices(_WORDS, k=8))}: {end}" for end in ends)


def _script(steps, has_items, only_shell):
    """Most steps think, some speak, some make two calls, and in Responses the kinds of call take turns."""
    for n in range(steps):
        calls = [("read", {"path": f"page {n}"})]
        if has_items and n % 3:
            calls = [("shell", {"commands": [f"cat page {n}"]}) if n % 3 == 1 else ("apply_patch", f"page {n}")]
        if n % 7 == 3:
            calls.append(("read", {"path": f"notes {n}"}))
        if only_shell:
            calls = [("shell", {"commands": [f"cat page {n}"]})]
        text = (None, f"<think>{_prose(n, 4)}</think>", _prose(n, 3), None)[n % 4]
        yield Turn(text, calls, None if n % 9 == 5 else _prose(-n, 10 + n * 7 % 40))
    yield Turn("Done.", thinking="That is all.")


def _tool():
    numbers = count()

    def result(name, arguments):
        n = next(numbers)
        return "Error: no such page" if n % 11 == 6 else _prose(1000 + n, 400 if n == 17 else 8 + n * 37 % 90)

    return result


def run_loop(setup, spec=None, steps=40, prepare=None, only_shell=False):
    """The provider, and the run. `prepare(module, arguments)` gives a request, by default through `prune_request`."""
    loop, model, settings = SETUPS[setup]
    module = exported(spec or "none")
    needs_recall = parse(spec or "none").needs_recall
    key = "input" if loop is loops.responses_loop else "messages"
    tools, recall = _TOOLS.get(loop, (loops.CHAT_TOOLS, "RECALL_TOOL"))
    arguments = {"model": model, "tools": [*tools, module[recall]] if needs_recall else tools, **settings}
    prepare = prepare or (lambda module, arguments: module["prune_request"](**arguments))
    responses = []
    with Provider(_script(steps, key == "input", only_shell)) as provider:
        answer = provider.answer
        provider.answer = lambda *request: responses.append(answer(*request)) or responses[-1]
        history = loop(provider, model, _tool(), lambda whole: prepare(module, arguments | {key: whole}))
    log = provider.requests[-1] | {key: _with_usage(history, responses)}
    return provider, steplens.load(json.dumps(log).encode())


def _with_usage(history, responses):
    """Each reply's first item gets its response's usage."""
    left, logged, was_reply = iter(responses), [], False
    for item in history:
        is_reply = item.get("role") == "assistant" or item.get("type", "").endswith(("reasoning", "_call"))
        logged.append(item | {"usage": next(left)["usage"]} if is_reply and not was_reply else item)
        was_reply = is_reply
    return logged
