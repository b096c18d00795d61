"""Cline's tasks: `api_conversation_history.json` of the editor extension, and `SESSION.messages.json` of its CLI.

In the extension's history, a call may be XML in the reply's text, and its result is text in the next user message.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.chat.content import Body
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of
from steplens.loaders.formats.shared.loose import decoded, dig, first, items, mapping, unix_time, word
from steplens.loaders.formats.shared.sessions import attach, unread_agents, what_is_left_out
from steplens.loaders.formats.shared.stated import check_totals
from steplens.loaders.formats.shared.usage import amount, read_usage, summed
from steplens.model import Agent, Error, Json, Run, ToolCall, Usage

_HISTORY, _SCREEN = "api_conversation_history.json", "ui_messages.json"
_MESSAGES = ".messages.json"
_SAMPLE = 5
_MAX_UNCLOSED = 50
_TYPED_WITHIN = 1000
_RESULT = re.compile(r"\[(\w++).{0,20000}?\] Result:\n?", re.DOTALL)
_SKIPPED = re.compile(r"Tool \[\w+\] was not executed|Skipping tool \[|Tool \[\w+[^\n]{0,300} was interrupted")
_OPENING = re.compile(r"<([a-z][a-z_]{2,40})>")
_TYPED = re.compile(r"<(task|feedback|user_message|user_input)(?: mode=\"\w+\")?>")
_ANSWERS = {"attempt_completion": "result", "plan_mode_respond": "response", "plan_mode_response": "response"}
_TOOLS = frozenset(
    {
        *("read_file", "write_to_file", "replace_in_file", "apply_patch", "search_files", "list_files"),
        *("list_code_definition_names", "execute_command", "browser_action", "web_fetch", "web_search"),
        *("use_mcp_tool", "access_mcp_resource", "load_mcp_documentation", "use_skill", "use_subagents"),
        *("ask_followup_question", "act_mode_respond", "new_task", "condense", "summarize_task", *_ANSWERS),
    }
)
_SPAWN = "spawn_agent"
_FAILED = "The tool execution failed with the following error:"
_EXIT_CODE = re.compile(r"Command failed with exit code [1-9]")


def claims(value: Json) -> bool:
    start = items(dig(value, "messages") if "sessionId" in mapping(value) else value)[:_SAMPLE]
    if any(word(message, "role") and word(message, "modelInfo.modelId", "modelInfo.id") for message in start):
        return True
    texts = [word(block, "text") or "" for message in start[:1] for block in items(dig(message, "content"))]
    return any(text.startswith("<task>") for text in texts) and any("<environment_details>" in text for text in texts)


def read(value: Json, wrapper: Fields, file: File | None = None) -> list[Run]:
    messages = list(map(mapping, items(dig(value, "messages") or value)))
    requests = _requests(file)
    usages = _matched(messages, requests)
    entries: list[Entry] = []
    calls: tuple[ToolCall, ...] = ()
    for place, message in enumerate(messages):
        if message.get("role") == "assistant":
            following = Body.of(messages[place + 1].get("content")) if place + 1 < len(messages) else Body()
            found = [_reply(message, usages.get(place) or _usage(message), following)]
            calls = found[0].calls
        else:
            found, calls = list(_from_user(message, calls, is_first=not entries)), ()
        if found:
            found[0].raw, found[0].time = message, unix_time(message.get("ts"))
        entries += found
    _, steps = steps_of(entries)
    spawned = [call for entry in entries for call in entry.calls if call.name == _SPAWN]
    children = list(_sub_agents(file))
    missing = len(spawned) - sum(child.agent.name is None for child in children)
    for child in children:
        task = next((turn.task for turn in child.turns), None)
        caller = next((call for call in spawned if word(call.arguments, "task") == task), None)
        attach(steps, child, call_id=caller.id if caller else None, time=child.actions[0].start)
        spawned = [call for call in spawned if call is not caller]
    run = assemble(
        steps,
        system_prompt=word(value, "system_prompt"),
        agent=Agent(name="Cline", model=None if any(step.model for step in steps) else _model(file)),
        format="Cline task",
        unread=unread_agents(steps, missing),
        warnings=what_is_left_out(steps, missing_agents=missing, unread_lines=0),
        metadata={"session_id": session} if (session := word(value, "sessionId")) else {},
    )
    stated = summed(usage for _, usage in requests) or Usage()
    return [
        check_totals(run, input_tokens=stated.input_tokens, output_tokens=stated.output_tokens, cost=stated.cost_usd)
    ]


def _sub_agents(file: File | None) -> Iterator[Run]:
    """The CLI keeps sub-agents' and teammates' messages beside the session's own, which have the folder's name."""
    if file is None or file.path.name != f"{file.path.parent.name}{_MESSAGES}":
        return
    for other in file.glob(f"*{_MESSAGES}"):
        written = next(iter(other.values()), None) if other.path != file.path else None
        if claims(written) and (child := read(written, {})[0]).actions:
            name = other.path.name.partition("__")[0] if word(written, "agent") == "teammate" else None
            yield replace(child, agent=Agent(name=name), metadata={})


def _reply(message: Fields, usage: Usage | None, following: Body) -> Entry:
    body = Body.of(message.get("content"))
    answered = {match[1] for text in following.texts if (match := _RESULT.match(text))}
    text, written = (body.text, []) if body.calls else _written_calls(body.text, _TOOLS | answered)
    calls = tuple(body.calls or written)
    facts = {"usage": usage, "model": word(message, "modelInfo.modelId", "modelInfo.id")}
    if ending := next((call for call in calls if call.name in _ANSWERS), None):
        facts["answer"] = word(ending.arguments, _ANSWERS[ending.name]) or ""
    reply = Entry("reply", text, reasoning="\n\n".join(body.thoughts), calls=calls, facts=facts)
    return replace(reply, seen=body.text, seen_calls="") if written else reply


def _elements(text: str, names: frozenset[str] | None = None) -> Iterator[tuple[str, str, range]]:
    """Each outermost `<name>…</name>`: its name, what it holds, and where it is."""
    place = 0
    unclosed: set[str] = set()
    while (opening := _OPENING.search(text, place)) and len(unclosed) < _MAX_UNCLOSED:
        name, place = opening[1], opening.end()
        if name in unclosed or (names is not None and name not in names):
            continue
        if (end := text.find(f"</{name}>", place)) < 0:
            unclosed.add(name)
            continue
        yield name, text[place:end].strip("\n"), range(opening.start(), place := end + len(name) + 3)


def _written_calls(text: str, names: frozenset[str]) -> tuple[str, list[ToolCall]]:
    """The text before the first call, and the calls."""
    found = list(_elements(text, names))
    calls = [ToolCall(name, {key: item for key, item, _ in _elements(inner)}) for name, inner, _ in found]
    return text[: found[0][2].start].strip() if found else text, calls


def _from_user(message: Fields, calls: tuple[ToolCall, ...], *, is_first: bool) -> Iterator[Entry]:
    """The results, then what the user typed, then what Cline added."""
    body = Body.of(message.get("content"))
    results, others = _results(body)
    yield from map(_with_failure, results)
    has_ended = any(call.name in _ANSWERS for call in calls)
    typed = [_typed(text) for text in (*others, *(result.text for result in results if has_ended))]
    task = next((text for text in typed if text is not None), None)
    if task is None and (is_first or "id" in message) and not results and not message.get("metadata"):
        task = next(iter(others), "")
    if task is not None and (not calls or has_ended or not results):
        yield Entry("task", task, seen="\n".join(others), images=tuple(body.images))
    elif others or body.images:
        yield Entry("aside", "\n".join(others), images=tuple(body.images))


def _results(body: Body) -> tuple[list[Entry], list[str]]:
    """The results, and the other texts. Older releases write a result's heading as a block of its own."""
    results, others = list(body.results), []
    is_open = False
    for text in body.texts:
        if heading := _RESULT.match(text):
            results.append(Entry("result", text[heading.end() :], seen=text))
            is_open = heading.end() == len(text)
        elif _SKIPPED.match(text):
            results.append(Entry("result", text, failed=True))
        elif is_open and not text.startswith("<environment_details>"):
            results[-1], is_open = Entry("result", text, seen=f"{results[-1].seen}\n{text}"), False
        else:
            others.append(text)
    return results, others


def _with_failure(result: Entry) -> Entry:
    heading = _RESULT.match(result.text)
    text = result.text[heading.end() :] if heading else result.text
    has_failed_part = any(dig(part, "success") is False for part in items(decoded(text)))  # The CLI's tools do several.
    error = Error("ToolError", text) if text.startswith(_FAILED) else result.error
    return replace(result, error=error, failed=result.failed or has_failed_part or _EXIT_CODE.match(text) is not None)


def _typed(text: str) -> str | None:
    if text.startswith("<environment_details>") or (opening := _TYPED.search(text, 0, _TYPED_WITHIN)) is None:
        return None
    return text[opening.end() :].partition(f"</{opening[1]}>")[0].strip()


def _usage(message: Fields) -> Usage | None:
    """The CLI's input count is the whole prompt. The extension's leaves out `cached`: reads and writes in one sum."""
    metrics = mapping(message.get("metrics"))
    cost = metrics.get("cost") or None
    if "tokens" in metrics:
        sent, cached = (amount(dig(metrics, f"tokens.{name}")) or 0 for name in ("prompt", "cached"))
        return read_usage({"input": sent + cached, "output": dig(metrics, "tokens.completion"), "cost": cost})
    cache = {"cached_tokens": metrics.get("cacheReadTokens"), "cache_write_tokens": metrics.get("cacheWriteTokens")}
    return read_usage(metrics | {"input_tokens_details": cache, "cost": cost})


def _beside(file: File | None, name: str) -> Json:
    found = file.glob(name) if file and file.path.name == _HISTORY else []
    return next((value for one in found for value in one.values()), None)


def _model(file: File | None) -> str | None:
    used = {word(one, "model_id") for one in items(dig(_beside(file, "task_metadata.json"), "model_usage"))}
    return used.pop() if len(used) == 1 else None


def _requests(file: File | None) -> list[tuple[Json, Usage]]:
    """For each request on the screen, the place of the last message before it, and its usage."""
    found = []
    for line in items(_beside(file, _SCREEN)):
        counts = mapping(decoded(dig(line, "text"))) if word(line, "say") == "api_req_started" else {}
        sent, read, written = (amount(counts.get(name)) or 0 for name in ("tokensIn", "cacheReads", "cacheWrites"))
        is_whole = "apiProtocol" in counts and sent >= read + written  # As the fork Roo Code counts.
        spelled = {
            "input_tokens": sent if is_whole else sent + read + written,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "output_tokens": counts.get("tokensOut"),
            "cost": counts.get("cost") or None,
        }
        if usage := read_usage(spelled):
            found.append((first(line, "conversationHistoryIndex"), usage))
    return found


def _matched(messages: list[Fields], requests: list[tuple[Json, Usage]]) -> dict[int, Usage]:
    """Each reply's usage by its place. A request is shown before its user message joins the history."""
    replies = [place for place, message in enumerate(messages) if message.get("role") == "assistant"]
    if len(replies) == len(requests):
        return {place: usage for place, (_, usage) in zip(replies, requests, strict=True)}
    return {before + 2: usage for before, usage in requests if type(before) is int}


def _is_side_file(file: File, opened: PurePosixPath) -> bool:
    """A task's folder holds one run."""
    if file.path.name in (_SCREEN, "task_metadata.json", "context_history.json", "settings.json", "history_item.json"):
        return bool(file.glob(_HISTORY))
    session = file.path.parent.name
    is_bookkeeping = file.path.name in (f"{session}.json", f"{session}.compaction.json", "hooks.jsonl")
    is_sub_agent = file.path.name.endswith(_MESSAGES) and file.path.name != f"{session}{_MESSAGES}"
    return (is_bookkeeping or is_sub_agent) and bool(file.glob(f"{session}{_MESSAGES}"))


HOOKS = Hooks(read_in_file=read, is_side_file=_is_side_file)
