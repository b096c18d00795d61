"""Gemini CLI's chats: one JSON object, or lines that add a message, write one again, rewind or set fields."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.chat.content import Body
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, assemble, messages_of, steps_of, unknown_kinds
from steplens.loaders.formats.shared.interruptions import failed_reply, final_failure, rewind
from steplens.loaders.formats.shared.loose import dig, first, items, mapping, unix_time, word
from steplens.loaders.formats.shared.sessions import add_context, attach, mark_kept, unread_agents, what_is_left_out
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Agent, Error, Json, Run, ToolCall
from steplens.model.describe import as_text

_ADDED = ("<session_context>", "<hook_context>", "This is the Gemini CLI. We are setting up the context")
_NOTICES = ("info", "warning", "error")
_SNAPSHOT = "<state_snapshot>"
_EXIT_CODE = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)
_COUNTS = {
    "input": "promptTokenCount",
    "output": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
}


def claims(value: Json) -> bool:
    header = value[0] if isinstance(value, list) else value
    return {"sessionId", "projectHash"} <= mapping(header).keys() and (header is not value or "messages" in value)


def read(value: Json, wrapper: Fields, file: File | None = None) -> list[Run]:
    lines = [mapping(line) for line in items(value) or [value]]
    records = _records(lines)
    entries: list[Entry] = []
    for record in records:
        _add(entries, record)
    _, steps = steps_of(entries)
    places = {word(record, "id"): place for place, record in enumerate(records)}
    mark_kept(
        steps, lambda cut: lambda kept: places.get(word(kept, "id"), 0) < places.get(word(cut, "$rewindTo") or "", 0)
    )
    callers = {word(call, "agentId"): word(call, "id") for one in records for call in items(one.get("toolCalls"))}
    for own in _sub_agents(file, word(lines[0], "sessionId")):
        if (written := own.values()) and claims(written):
            began = unix_time(written[0].get("startTime"))
            child = replace(read(written, {})[0], agent=Agent(), metadata={})
            attach(steps, child, call_id=callers.pop(own.path.stem, None), time=began)
    run = assemble(
        steps,
        agent=Agent(name="Gemini CLI"),
        failure=final_failure(entries),
        format="Gemini CLI session",
        unread=unread_agents(steps, len(callers.keys() - {None})),
        warnings=(
            *what_is_left_out(steps, missing_agents=len(callers.keys() - {None}), unread_lines=0),
            *unknown_kinds("type", filter(_is_strange, (word(record, "type") or "user" for record in records))),
        ),
        metadata={"session_id": lines[0].get("sessionId")},
        name=next(filter(None, (word(line, "$set.summary", "summary") for line in reversed(lines))), None),
    )
    return [run]


def _is_strange(kind: str) -> bool:
    return kind not in ("user", "gemini", *_NOTICES)


def _records(lines: list[Fields]) -> list[Fields]:
    """Each message in its last form, with rewinds and compressions between them.

    A line that sets all messages repeats the history as the model now gets it, so known ones are not taken from there.
    """
    records: dict[str | int, Fields] = {}
    for place, line in enumerate(lines):
        history = list(map(mapping, items(first(line, "messages", "$set.messages"))))
        new = [message for message in history if word(message, "id") not in records]
        if "$set" in line and any(_SNAPSHOT in _body(message).text for message in new):
            records |= {key: {} for message in new if (key := word(message, "id"))}
            records[place] = {"compressed": history}
            continue
        is_echo = "$set" in line and new and any(map(_is_call, records.values()))
        for number, message in enumerate(new):
            records[word(message, "id") or f"{place}.{number}"] = {} if is_echo and not _is_call(message) else message
        if word(line, "id") or "$rewindTo" in line:
            records[word(line, "id") or place] = line
    return _with_late_calls(filter(None, records.values()))


def _with_late_calls(records: Iterable[Fields]) -> list[Fields]:
    """Calls that the user cancelled are written after the notice of that, as a message apart from their reply."""
    joined: list[Fields] = []
    reply = None
    for record in records:
        is_late = record.get("toolCalls") and not any(map(record.get, ("content", "tokens", "thoughts")))
        if is_late and reply is not None and reply < len(joined) - 1:
            joined[reply], reply = joined[reply] | {"toolCalls": record["toolCalls"]}, None
            continue
        if record.get("type") not in _NOTICES:
            reply = len(joined) if _is_call(record) and not record.get("toolCalls") else None
        joined.append(record)
    return joined


def _is_call(message: Fields) -> bool:
    """The CLI also writes messages in the model's name."""
    return message.get("type") == "gemini" and any(map(message.get, ("model", "tokens", "toolCalls", "thoughts")))


def _body(message: Fields) -> Body:
    content = message.get("content")
    return Body.of([content] if isinstance(content, dict) else content)


def _add(entries: list[Entry], record: Fields) -> None:
    kind, body = word(record, "type"), _body(record)
    plain = Entry("note", body.text, images=tuple(body.images), time=unix_time(record.get("timestamp")), raw=record)
    if "$rewindTo" in record:
        entries.append(rewind(record))
    elif "compressed" in record:
        entries.append(_compression(items(record["compressed"])))
    elif _is_call(record) or (kind == "gemini" and isinstance(record.get("content"), str)):
        entries += _reply(record, plain)
    elif kind == "error" and body.text.startswith("[API Error"):
        entries.append(failed_reply(Entry("reply", time=plain.time, raw=record), body.text))
    elif kind not in ("user", "gemini"):
        entries.append(replace(plain, seen="", name=(kind or "").capitalize()))
    elif kind == "gemini" or body.text.startswith(_ADDED):
        add_context(entries, plain)
    elif not body.results:  # Results are with their calls too.
        entries.append(replace(plain, kind="task"))


def _compression(history: list[Json]) -> Entry:
    bodies = [(message.get("type"), _body(message)) for message in map(mapping, history)]
    kept = [
        entry
        for kind, body in bodies
        for entry in body.results or [Entry("reply" if kind == "gemini" else "aside", body.text, calls=(*body.calls,))]
    ]
    text = next((body.text for _, body in bodies if _SNAPSHOT in body.text), "")
    adds = tuple(message for entry in kept for message in messages_of(entry))
    return Entry("summary", text, facts={"replaces": True, "adds": adds})


def _reply(record: Fields, plain: Entry) -> Iterator[Entry]:
    tools = list(map(mapping, items(record.get("toolCalls"))))
    thoughts = (filter(None, (word(one, "subject"), word(one, "description"))) for one in items(record.get("thoughts")))
    usage = read_usage({name: dig(record, f"tokens.{own}") for own, name in _COUNTS.items()})
    yield replace(
        plain,
        kind="reply",
        reasoning="\n\n".join(map("\n".join, thoughts)),
        calls=tuple(ToolCall(word(tool, "name") or "tool", tool.get("args"), word(tool, "id")) for tool in tools),
        facts={"usage": usage, "model": word(record, "model")},
    )
    yield from (_result(tool) for tool in tools if tool.get("result") or tool.get("status") == "error")


def _result(tool: Fields) -> Entry:
    """`result` may hold the responses to all the calls of its reply."""
    parts = items(tool.get("result")) or [tool.get("result") or tool.get("resultDisplay") or ""]
    responses = [response for part in parts if (response := dig(part, "functionResponse"))]
    own = next((one for one in responses if dig(one, "id") == tool.get("id")), next(iter(responses), None))
    rest = Body.of([part for part in parts if not dig(part, "functionResponse")])
    given = first(own, "response.error", "response.output", "response")
    text = "\n".join([*([] if given is None else [as_text(given)]), *rest.texts])
    return Entry(
        "result",
        text,
        images=tuple(rest.images),
        call_id=word(tool, "id"),
        failed=is_failed_command(word(tool, "name"), text),
        error=Error("ToolError", text) if tool.get("status") == "error" else None,
        time=unix_time(tool.get("timestamp")),
    )


def is_failed_command(tool: str | None, result: str) -> bool:
    """The shell tool has the status of a success whatever its command returned."""
    return tool == "run_shell_command" and _EXIT_CODE.search(result) is not None


def _sub_agents(file: File | None, session: str | None) -> list[File]:
    """They are in a folder that is named after the session."""
    is_name = session is not None and session.replace("-", "").isalnum()
    return file.glob(f"{session}/*.jsonl") if file and is_name else []


def _is_side_file(file: File, opened: PurePosixPath) -> bool:
    """A chat that was resumed from .json is copied to .jsonl. Beside `chats` lies a log of what was typed."""
    name, folder = file.path.name, file.path.parent
    if name == "logs.json":
        return bool(file.glob("chats/session-*"))
    if name.startswith("session-") and name.endswith(".json") and folder.name == "chats":
        return bool(file.glob(f"{name}l"))
    is_below = folder.parent.name == "chats" and folder != opened and name.endswith(".jsonl")
    return is_below and bool(file.glob(f"../session-*-{folder.name[:8]}.jsonl"))


HOOKS = Hooks(read_in_file=read, is_side_file=_is_side_file)
