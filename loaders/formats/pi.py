"""Sessions of the coding agent pi. The lines form a tree, and are read in the order in which they were written."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.chat.content import Body, call_of, content_entry, text_of
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of, unknown_kinds
from steplens.loaders.formats.shared.interruptions import failed_reply, final_failure, rewind
from steplens.loaders.formats.shared.loose import dig, items, mapping, unix_time, word
from steplens.loaders.formats.shared.requests import tools_of
from steplens.loaders.formats.shared.sessions import add_context, copied_context, gathered, mark_kept, side_call
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Agent, Error, Json, Run, Usage

_SAMPLE = 20
_PARENT_COUNTED = "It is a fork of a session that is not beside it, so the steps that it copied count as its own."
_MESSAGES = ("message", "message_end")
"""The second is in what `pi --mode json` prints, among events that repeat it."""
_SUMMARIES = ("compaction", "branch_summary")
_CONTEXT = ("custom", "hookMessage", "custom_message")


def claims(value: Json) -> bool:
    start = items(value)[:_SAMPLE]
    has_header = any(word(line, "type") == "session" and "cwd" in line for line in start[:1])
    return has_header or any(
        word(line, "type") in _MESSAGES and "cacheRead" in mapping(dig(line, "message.usage")) for line in start
    )


def read(value: Json, wrapper: Fields, file: File | None = None) -> list[Run]:
    lines = list(map(mapping, value))
    header = lines[0] if lines[0].get("type") == "session" else {}
    entries: list[Entry] = []
    for entry in _entries(lines):
        if entry.name == "Context":
            add_context(entries, entry)
        else:
            entries.append(entry)
    parent = PureWindowsPath(word(header, "parentSession", "branchedFrom") or "").name
    copied = _copied(entries, header) if parent else 0
    has_parent = bool(file and parent and file.glob(parent))
    if copied and has_parent:
        entries[:copied] = [copied_context(entries[:copied])]
    entries = gathered(entries)
    system, steps = steps_of(entries)
    tools = next((dig(entry.raw, "message.toolsAdded") for entry in entries if entry.kind == "system"), None)
    by_id = {key: line for line in lines if (key := word(line, "id"))}
    mark_kept(steps, lambda line: _kept_by(line, lines, by_id))
    folder = word(header, "cwd")
    facts = {"session_id": word(header, "id"), "working_dir": folder, "project": PureWindowsPath(folder or "").name}
    run = assemble(
        steps,
        system_prompt=system,
        agent=Agent(name="pi", tools=tools_of(tools)),
        failure=final_failure(entries),
        format="pi session",
        warnings=(
            *((_PARENT_COUNTED,) if copied and not has_parent else ()),
            *unknown_kinds("role", (entry.name for entry in entries if _is_strange(entry))),
        ),
        metadata={name: fact for name, fact in facts.items() if fact},
        name=next((word(line, "name") for line in reversed(lines) if line.get("type") == "session_info"), None),
    )
    return [run]


def _is_strange(entry: Entry) -> bool:
    return entry.kind == "note" and entry.name == word(entry.raw, "message.role")


def _entries(lines: list[Fields]) -> Iterator[Entry]:
    latest = None
    for line in lines:
        kind = word(line, "type")
        if "parentId" in line:
            if latest and line["parentId"] != latest and kind not in _SUMMARIES:
                yield rewind({"parentId": line["parentId"]})
            latest = word(line, "id")
        if kind in _SUMMARIES:
            facts = {"replaces": True, "usage": _usage(line.get("usage"))}
            entry = Entry("summary", word(line, "summary") or "", facts=facts)
        elif kind in _MESSAGES or kind == "custom_message" or ("message" in line and "parentId" in line):
            entry = _entry(mapping(line.get("message")) or line)
        elif usage := _usage(line.get("usage")):
            entry = side_call(word(line, "kind") or "", usage, word(line, "model"))
        else:
            continue
        time = unix_time(line.get("timestamp") or dig(line, "message.timestamp"))
        yield replace(entry, raw=line, time=time)
        if entry.kind == "result" and (usage := _usage(dig(line, "message.usage"))):
            yield replace(side_call(word(line, "message.toolName") or "", usage, None), time=time)


def _entry(message: Fields) -> Entry:
    role, content = word(message, "role", "type"), message.get("content")
    if role == "assistant":
        return _reply(message)
    if role == "toolResult":
        result = replace(content_entry("result", content), call_id=word(message, "toolCallId"))
        return replace(result, error=Error("ToolError", result.text)) if message.get("isError") is True else result
    if role == "bashExecution":
        text = f"$ {word(message, 'command') or ''}\n{word(message, 'output') or ''}"
        return Entry("note", text, seen="" if message.get("excludeFromContext") else None, name="User's command")
    if role == "system":
        texts = (text_of(content), *map(text_of, mapping(message.get("sections")).values()))
        return Entry("system", "\n\n".join(filter(None, texts)))
    if role == "user":
        return content_entry("task", content)
    return replace(content_entry("note", content), name="Context" if role in _CONTEXT else role or "")


def _reply(message: Fields) -> Entry:
    blocks = items(message.get("content"))
    body = Body.of([block for block in blocks if word(block, "type") != "toolCall"])
    reason = word(message, "stopReason")
    reply = Entry(
        "reply",
        body.text,
        reasoning="\n\n".join(body.thoughts),
        calls=tuple(call_of(block) for block in blocks if word(block, "type") == "toolCall"),
        facts={"usage": _usage(message.get("usage")), "model": word(message, "model"), "finish_reason": reason},
    )
    if reason in ("error", "aborted"):
        return failed_reply(reply, None if reason == "aborted" else word(message, "errorMessage") or "Unknown error")
    return reply


def _usage(counts: Json) -> Usage | None:
    """`input` leaves out what was read from the cache or written to it. A model without a price costs 0."""
    return read_usage(
        {
            "input_tokens": dig(counts, "input"),
            "cache_read_input_tokens": dig(counts, "cacheRead"),
            "cache_creation_input_tokens": dig(counts, "cacheWrite"),
            "cache_creation": {"ephemeral_1h_input_tokens": dig(counts, "cacheWrite1h")},
            "output_tokens": dig(counts, "output"),
            "reasoning_tokens": dig(counts, "reasoning"),
            "cost": dig(counts, "cost.total") or None,
        }
    )


def _copied(entries: list[Entry], header: Fields) -> int:
    """How many entries a fork has from its parent. They keep their times."""
    began = unix_time(header.get("timestamp")) or 0
    return next((place for place, entry in enumerate(entries) if (entry.time or began) >= began), len(entries))


def _kept_by(boundary: Fields, lines: list[Fields], by_id: dict[str, Fields]) -> Callable[[Json], bool]:
    """Whether a line is still in the prompt after a compaction or a change of branch."""
    if type(index := boundary.get("firstKeptEntryIndex")) is int:  # The first version has no ids.
        kept = set(map(id, lines[index:]))
    else:
        kept, line = set(), by_id.get(word(boundary, "parentId") or "")
        while line is not None and id(line) not in kept:
            kept.add(id(line))
            is_oldest = line["id"] == boundary.get("firstKeptEntryId")
            line = None if is_oldest else by_id.get(word(line, "parentId") or "")
    return lambda line: id(line) in kept


HOOKS = Hooks(read_in_file=read)
