"""Qwen Code's chats: lines that are linked as Claude Code's are, each with a message in Gemini's form.

Between them lie lines of telemetry. Only those have the API's errors, sub-agents' calls and calls made on the side.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.gemini_cli import is_failed_command
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.conversation import Entry, assemble, messages_of, steps_of
from steplens.loaders.formats.shared.interruptions import failed_reply, final_failure
from steplens.loaders.formats.shared.loose import dig, first, items, mapping, unix_time, word
from steplens.loaders.formats.shared.sessions import (
    attach,
    copied_context,
    gathered,
    side_call,
    unread_agents,
    what_is_left_out,
)
from steplens.loaders.formats.shared.usage import amount, read_usage
from steplens.model import Action, Agent, Json, Run, ToolCall, Usage

_SAMPLE = 100
_SUB_AGENT_TOOLS = ("task", "agent")
_RESPONSE, _API_ERROR, _TOOL_CALL = (f"qwen-code.{name}" for name in ("api_response", "api_error", "tool_call"))
_COUNTS = {
    "input_token_count": "promptTokenCount",
    "output_token_count": "candidatesTokenCount",
    "cached_content_token_count": "cachedContentTokenCount",
    "thoughts_token_count": "thoughtsTokenCount",
    "total_token_count": "totalTokenCount",
}
_UNRECORDED = "[not in the file]"
_NO_TEXT = "The file has only its calls and tokens, without its prompts, replies and results."


def claims(value: Json) -> bool:
    return any(_is_message(line) and "parentUuid" in line for line in items(value)[:_SAMPLE] or [value])


def _is_message(line: Json) -> bool:
    return word(line, "type") in ("user", "assistant", "tool_result") and isinstance(dig(line, "message.parts"), list)


def read(value: Json, wrapper: Fields) -> list[Run]:
    lines = list(map(mapping, items(value) or [value]))
    inherited = [entry for line in lines if line.get("forkedFrom") for entry in _entries(line)]
    entries = [copied_context(inherited)] if inherited else []
    own = [line for line in lines if not line.get("forkedFrom")]
    entries += _conversation(own)
    _, steps = steps_of(gathered(entries))
    children = _sub_agents(own)
    for call_id, child in children:
        attach(steps, child, call_id=call_id)
    calls = [call for step in steps if isinstance(step, Action) for call in step.calls]
    missing = sum(call.name in _SUB_AGENT_TOOLS for call in calls) - len(children)
    unread = sum("message" in line and line.get("type") != "system" and not _is_message(line) for line in lines)
    opening = next(filter(_is_message, lines))
    folder = word(opening, "cwd")
    facts = {
        "session_id": word(opening, "sessionId"),
        "working_dir": folder,
        "project": folder and PureWindowsPath(folder).name,
        "branch": word(opening, "gitBranch"),
        "version": word(opening, "version"),
    }
    run = assemble(
        steps,
        agent=Agent(name=word(opening, "agentName") or "Qwen Code"),
        failure=final_failure(entries),
        format="Qwen Code transcript",
        unread=unread_agents(steps, missing),
        warnings=what_is_left_out(steps, missing_agents=missing, unread_lines=unread),
        metadata={name: fact for name, fact in facts.items() if fact},
    )
    return [run]


def _conversation(lines: list[Fields]) -> Iterator[Entry]:
    """A response is known by the size of its prompt. One without a reply was made on the side, or was retried."""
    events = [_event(line) if _agent_id(line) is None else {} for line in lines]
    surplus = Counter(
        amount(event.get("input_token_count")) for event in events if event.get("event.name") == _RESPONSE
    )
    surplus.subtract(amount(dig(line, "usageMetadata.promptTokenCount")) for line in lines)
    is_waiting = False
    for line, event in zip(lines, events, strict=True):
        kind, time = event.get("event.name"), unix_time(line.get("timestamp"))
        if kind == _API_ERROR and is_waiting:
            cause = word(event, "error_message", "error_type") or "API error"
            is_stopped = event.get("error_type") == "APIUserAbortError"
            yield failed_reply(Entry("reply", time=time, raw=line), None if is_stopped else cause)
        elif kind == _RESPONSE and (usage := _usage(event)) and surplus[usage.input_tokens] > 0:
            surplus[usage.input_tokens] -= 1
            yield replace(side_call("", usage, word(event, "model")), time=time, raw=line)
        elif _is_message(line):
            is_waiting = line["type"] != "assistant"
        yield from _entries(line)


def _event(line: Fields) -> Fields:
    return mapping(dig(line, "systemPayload.uiEvent"))


def _usage(event: Fields) -> Usage | None:
    return read_usage({name: event.get(own) for own, name in _COUNTS.items()})


def _agent_id(line: Fields) -> str | None:
    """A sub-agent's prompts are called `SESSION#NAME-SUFFIX#NUMBER`."""
    parts = (word(_event(line), "prompt_id") or "").split("#")
    return parts[1] if len(parts) == 3 and parts[1] else None


def _sub_agents(lines: list[Fields]) -> list[tuple[str | None, Run]]:
    """Each with the id of the last call before it."""
    agents: dict[str, list[list[Entry]]] = defaultdict(list)
    callers: dict[str, str | None] = {}
    call_id = None
    for line in lines:
        for part in items(dig(line, "message.parts")):
            call_id = word(part, "functionCall.id") or call_id
        if (agent := _agent_id(line)) is None:
            continue
        event = _event(line)
        callers.setdefault(agent, call_id)
        if event.get("event.name") == _RESPONSE:
            facts = {"usage": _usage(event), "model": word(event, "model"), "answer": _UNRECORDED}
            agents[agent].append([Entry("reply", time=unix_time(line.get("timestamp")), facts=facts, raw=line)])
        elif event.get("event.name") == _TOOL_CALL and agent in agents:
            action = agents[agent][-1]
            action[0].calls += (ToolCall(word(event, "function_name") or "tool", event.get("function_args")),)
            action[0].facts.pop("answer", None)
            action.append(
                Entry("result", word(event, "error") or _UNRECORDED, failed=event.get("success") is False, raw=line)
            )
    return [(callers[agent], _sub_agent(agent, actions)) for agent, actions in agents.items()]


def _sub_agent(agent: str, actions: list[list[Entry]]) -> Run:
    _, steps = steps_of(entry for action in actions for entry in action)
    return assemble(steps, agent=Agent(name=agent.rpartition("-")[0] or agent), warnings=(_NO_TEXT,))


def _result(line: Fields, result: Entry) -> Entry:
    """A response is an object whose one field has the tool's text."""
    responses = [first(part, "functionResponse") for part in line["message"]["parts"]]
    own = next((one for one in responses if one and word(one, "id") == result.call_id), None)
    text = word(own, "response.error", "response.output") or result.text
    is_failed_call = result.failed or word(line, "toolCallResult.status") == "error"
    return replace(result, text=text, failed=is_failed_call or is_failed_command(word(own, "name"), text))


def _entries(line: Fields) -> Iterator[Entry]:
    if line.get("subtype") == "chat_compression":
        history = entries_of(items(dig(line, "systemPayload.compressedHistory")))
        adds = tuple(replace(message, part="summary") for entry in history for message in messages_of(entry))
        text, time = history[0].text if history else "", unix_time(line.get("timestamp"))
        yield Entry("summary", text, time=time, facts={"replaces": True, "adds": adds}, raw=line)
    elif _is_message(line):
        beside = {key: line.get(key) for key in ("model", "usageMetadata", "timestamp")}
        role = "model" if line["type"] == "assistant" else "user"
        for entry in entries_of([beside | {"role": role, "parts": line["message"]["parts"]}]):
            own = _result(line, entry) if entry.kind == "result" else entry
            reply_id = word(line, "uuid") if entry.kind == "reply" else None
            yield replace(own, raw=entry.raw and line, reply_id=reply_id)
