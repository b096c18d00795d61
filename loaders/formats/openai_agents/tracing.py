"""What a tracing processor gets from `span.export()`. A trace is a run, in which each agent speaks under its name.

The span of a call to the Responses API has no messages, since OpenAI keeps those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.conversation import Entry, steps_of
from steplens.loaders.formats.shared.interruptions import failed_reply
from steplens.loaders.formats.shared.loose import decoded, dig, first, items, mapping, unix_time, word
from steplens.loaders.formats.shared.requests import read_request
from steplens.loaders.formats.shared.sessions import attach, copied_context, with_prompts
from steplens.loaders.formats.shared.stated import check_totals
from steplens.loaders.formats.shared.usage import read_usage, summed
from steplens.model import Action, Agent, Error, Json, Run, ToolCall, Usage
from steplens.model.describe import as_text

_MAX_NESTED = 50
_UNRECORDED = "[not in the trace]"
_NO_MESSAGES = "The trace lacks what the model was sent and what it wrote. `result.to_state().to_json()` has that."
_CALLS = ("generation", "response")
_HOSTS = ("function", "guardrail")
"""An agent that runs inside one of these is a sub-agent."""


class _Traced(NamedTuple):
    span: Fields
    agent: str | None


def span_in(record: Json) -> Fields:
    """The span that a record is or wraps, if any."""
    return _exported(record, "trace.span")


def _exported(record: Json, kind: str) -> Fields:
    """A processor may put the export under any key, beside the name of the event or the time."""
    return next((one for one in (record, *mapping(record).values()) if word(one, "object") == kind), {})


def runs_of(records: list[Json]) -> list[Run]:
    spans = {word(span, "id"): span for span in map(span_in, records) if span}  # One that ends is written again.
    headers = {word(header, "id"): header for record in records if (header := _exported(record, "trace"))}
    turns = _turn_usages(spans)
    spans |= {key: _with_usage(span, turns) for key, span in spans.items() if _type(span) in _CALLS}
    traces: dict[str | None, dict[str | None, list[Fields]]] = defaultdict(lambda: defaultdict(list))
    for span in sorted(spans.values(), key=lambda span: unix_time(span.get("started_at")) or 0):
        parent = word(span, "parent_id")
        traces[word(span, "trace_id")][parent if parent and parent in spans else None].append(span)
    runs = []
    for trace, children in traces.items():
        header = headers.get(trace, {})
        facts = {name: header[name] for name in ("workflow_name", "group_id", "metadata") if header.get(name)}
        tasks = [span for span in children[None] if word(span, "span_data.data.sdk_span_type") == "task"]
        stated = summed(read_usage(dig(task, "span_data.data.usage")) for task in tasks) or Usage()
        run = check_totals(
            _run(children, None, 0), input_tokens=stated.input_tokens, output_tokens=stated.output_tokens
        )
        runs.append(
            replace(run, metadata=facts, name=None if any(t.task for t in run.turns) else word(header, "workflow_name"))
        )
    return runs


def _turn_usages(spans: dict[str | None, Fields]) -> dict[str | None, Json]:
    """The usage of each turn that made one model call. Where a sub-agent ran, it includes that one's tokens."""
    calls: Counter[str | None] = Counter()
    for span in spans.values():
        parent = word(span, "parent_id")
        calls[parent] += _type(span) in _CALLS
        if _type(host := spans.get(parent, {})) in _HOSTS and _type(span) in ("agent", "custom"):
            calls[word(host, "parent_id")] += 1
    turns = {key: span for key, span in spans.items() if word(span, "span_data.data.sdk_span_type") == "turn"}
    return {key: dig(span, "span_data.data.usage") for key, span in turns.items() if calls[key] == 1}


def _with_usage(call: Fields, turns: dict[str | None, Json]) -> Fields:
    """The JavaScript SDK leaves the usage in the response, and without the response only the turn has it."""
    response = next(iter(items(dig(call, "span_data.output"))), None)
    stated = first(call, "span_data.usage", "span_data.response.usage") or dig(response, "usage")
    usage = stated or turns.get(word(call, "parent_id"))
    return call | {"span_data": call["span_data"] | {"usage": usage}} if usage else call


def _type(span: Fields) -> str | None:
    return word(span, "span_data.type")


def _below(children: dict[str | None, list[Fields]], top: str | None) -> Iterator[_Traced]:
    """The spans under one, in order, without those inside a tool or a guardrail."""
    waiting = [_Traced(span, None) for span in reversed(children.pop(top, []))]
    while waiting:
        span, agent = waiting.pop()
        agent = word(span, "span_data.name") if _type(span) == "agent" else agent
        yield _Traced(span, agent)
        if _type(span) not in _HOSTS:
            waiting += (_Traced(child, agent) for child in reversed(children.pop(word(span, "id"), [])))


def _run(children: dict[str | None, list[Fields]], top: str | None, depth: int) -> Run:
    traced = list(_below(children, top))
    entries: list[Entry] = []
    prompts: dict[int, list[Json]] = {}
    reply: Entry | None = None
    for span, agent in traced:
        if _type(span) in _CALLS:
            prompt = _prompt(span)
            entries += _news(entries_of(prompt), is_first=not prompts)
            reply = _reply(span, agent)
            prompts[id(reply.raw)] = prompt
            entries.append(reply)
        elif _type(span) in ("function", "handoff"):
            if reply is None or reply.kind != "reply":  # A run that is resumed after an approval starts with its tool.
                entries.append(reply := Entry("reply", facts={"speaker": agent}, raw=span | {"span_data": {}}))
            entries.append(_result(span, reply))
    system, steps = steps_of(entries)
    for span, _ in traced:
        is_host = _type(span) in _HOSTS and word(span, "id") in children and depth < _MAX_NESTED
        if is_host and (child := _run(children, word(span, "id"), depth + 1)).actions:
            attach(steps, child, time=unix_time(span.get("started_at")))
    failures = [_cause(span) for span, _ in traced if span.get("error") and _type(span) in ("agent", *_CALLS)]
    has_answer = any(isinstance(step, Action) and step.answer is not None for step in steps[-1:])
    is_failed = not has_answer or any(span.get("error") for span, _ in traced if _type(span) == "agent")
    return with_prompts(
        steps,
        prompts,
        lambda message: entries_of([message]),
        system_prompt=system,
        agent=Agent(name=next((agent for _, agent in traced if agent), None)),
        failure=failures[-1] if failures and is_failed else None,
        format="OpenAI Agents SDK trace",
        warnings=(_NO_MESSAGES,) if not prompts or not all(prompts.values()) else (),
    )


def _prompt(span: Fields) -> list[Json]:
    given = dig(span, "span_data.input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else items(given)


def _news(prompt: list[Entry], *, is_first: bool) -> list[Entry]:
    """What a prompt adds to the steps so far: all of the first, and of a later one a task at its end."""
    if not is_first:
        return [entry for entry in prompt[-1:] if entry.kind == "task"]
    system = [entry for entry in prompt if entry.kind == "system"]
    rest = [entry for entry in prompt if entry.kind != "system"]
    if not any(entry.kind == "reply" for entry in rest):
        return system + rest
    task = rest[-1:] if rest[-1].kind == "task" else []
    return [*system, copied_context(rest[: len(rest) - len(task)]), *task]


def _cause(span: Fields) -> str:
    return ": ".join(filter(None, (word(span, "error.message"), word(span, "error.data.error")))) or "Error"


def _reply(span: Fields, agent: str | None) -> Entry:
    data = mapping(span.get("span_data"))
    written = items(first(data, "output", "response.output"))
    pieces = [entry for entry in entries_of(written) if entry.kind == "reply"]
    reply = Entry(
        "reply",
        "\n\n".join(piece.text for piece in pieces if piece.text),
        reasoning="\n\n".join(piece.reasoning for piece in pieces if piece.reasoning),
        calls=tuple(call for piece in pieces for call in piece.calls),
        time=unix_time(span.get("ended_at")),
        facts={
            "usage": read_usage(data.get("usage")),
            "model": word(data, "model", "response.model"),
            "request": read_request(data.get("model_config"), data.get("tools")),
            "speaker": agent,
        },
        raw=span | {"span_data": {name: item for name, item in data.items() if name != "input"}},
    )
    _end_at(reply, span, span)
    if span.get("error"):
        return failed_reply(reply, _cause(span))
    if not pieces:
        reply.facts["answer"] = _UNRECORDED  # Unless a tool's span follows.
    return reply


def _end_at(reply: Entry, first_span: Fields, last_span: Fields) -> None:
    start, end = unix_time(first_span.get("started_at")), unix_time(last_span.get("ended_at"))
    if start is not None and end is not None:
        reply.facts |= {"start": start, "duration": max(end - start, reply.facts.get("duration", 0))}


def _result(span: Fields, reply: Entry) -> Entry:
    """A tool's span has no call id, so it goes by name and arguments. A reply without text gets the call too."""
    data = mapping(span.get("span_data"))
    if _type(span) == "handoff":
        target = word(data, "to_agent") or ""
        made = ToolCall(f"transfer_to_{target.lower().replace(' ', '_')}", {})
        text = as_text({"assistant": target})
    else:
        made, text = (
            ToolCall(word(data, "name") or "tool", decoded(data.get("input"))),
            as_text(data.get("output") or ""),
        )
    error = Error("ToolError", text or _cause(span)) if span.get("error") else None
    _end_at(reply, reply.raw, span)
    reply.facts.pop("answer", None)
    is_written = first(reply.raw, "span_data.output", "span_data.response.output")
    if not is_written or not reply.calls:
        call = replace(made, id=word(span, "id"))
        reply.calls += (call,)
    else:
        named = [call for call in reply.calls if call.name == made.name]
        call = next((call for call in named if call.arguments == made.arguments), next(iter(named), made))
    return Entry("result", error.message if error else text, call_id=call.id, error=error, raw=span)
