"""Where a transcript is not one line of history: what a fork copied from its parent, and what a rewind gave up."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.files.questions import question
from steplens.loaders.formats.claude_code.lines import is_message
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.beside import per_folder
from steplens.loaders.formats.shared.conversation import Entry
from steplens.loaders.formats.shared.loose import dig, items, mapping, unix_time, word
from steplens.loaders.formats.shared.sessions import records_of
from steplens.model import Step, Summary

_UUID = re.compile(r'"uuid":\s*"([0-9a-f-]{36})"')
_REWOUND = "The user went back to an earlier message. The steps since then have left the prompt."

_History = list[tuple[str | None, float]]
"""Each message's id and time."""


def copied(lines: list[Fields], file: File | None) -> tuple[int, str | None]:
    """How many lines at the start are those of the session that this one was forked from, and that session's id."""
    end, parent = _marked(lines, file.path.stem if file else None)
    if not end and file and (fork := _unmarked_fork(file)):
        last, parent = fork
        end = next((place for place, line in enumerate(lines, 1) if line.get("uuid") == last), 0)
    while 0 < end < len(lines) and (_is_result(lines[end]) or not is_message(lines[end])):
        end += 1
    return end, parent


def _marked(lines: list[Fields], file_name: str | None) -> tuple[int, str | None]:
    """Releases mark the copies in three ways: by the session of their request, by `forkedFrom`, or by their old id."""
    is_own_file = any(line.get("sessionId") == file_name for line in lines[-50:] if is_message(line))
    for place in reversed(range(len(lines))):
        line = lines[place]
        origin = word(line, "requestSessionId", "forkedFrom.sessionId", "sessionId")
        own = file_name if file_name and is_own_file else word(line, "sessionId")
        if is_message(line) and origin != own:
            return place + 1, origin
    return 0, None


@question()
def _unmarked_fork(file: File) -> tuple[str | None, str] | None:
    return _unmarked_forks(file).get(file.path)


@per_folder
def _unmarked_forks(file: File) -> dict[PurePosixPath, tuple[str | None, str]]:
    """For the folder's forks that have no mark, the last copied message and the parent.

    Of the transcripts that share a message, it belongs to the one that went on first.
    """
    by_start = defaultdict(list)
    for other in file.glob("*-*-*-*-*.jsonl"):
        if start := _UUID.search(other.head()):
            by_start[start[1]].append(other)
    forks = {}
    for group in (group for group in by_start.values() if len(group) > 1):
        histories = {one.path: history for one in group if (history := _history(one))}
        owners: dict[str | None, str] = {}
        for path in sorted(histories, key=lambda path: ([time for _, time in histories[path]], path)):
            if shared := [uuid for uuid, _ in histories[path] if uuid in owners]:
                forks[path] = shared[-1], owners[shared[-1]]
            owners = {uuid: path.stem for uuid, _ in histories[path]} | owners
    return forks


def _history(file: File) -> _History:
    """Empty for a fork that is marked."""
    lines = list(map(mapping, file.values()))
    if _marked(lines, file.path.stem)[0]:
        return []
    messages = (line for line in lines if is_message(line) and word(line, "uuid"))
    return [(word(line, "uuid"), unix_time(line.get("timestamp")) or 0) for line in messages]


def _is_result(line: Fields) -> bool:
    return any(word(block, "type") == "tool_result" for block in items(dig(line, "message.content")))


def with_rewinds(entries: list[Entry], lines: list[Fields]) -> list[Entry]:
    """The entries, with a summary before each task that goes on from a place before the task that preceded it."""
    places = {word(line, "uuid"): place for place, line in enumerate(lines)} | {None: -1}
    is_linked = any(line.get("parentUuid") for line in lines)
    found: list[Entry] = []
    last_task = -1
    for entry in entries:
        if entry.kind == "task" and is_linked and "parentUuid" in mapping(entry.raw):
            if places.get(word(entry.raw, "parentUuid"), last_task) < last_task:
                raw = {"rewoundTo": entry.raw["parentUuid"]}
                found.append(Entry("summary", _REWOUND, seen="", facts={"replaces": True}, raw=raw))
            last_task = places[word(entry.raw, "uuid")]
        elif entry.kind == "summary":
            last_task = -1
        found.append(entry)
    return found


def mark_rewound(steps: list[Step], lines: list[Fields]) -> None:
    """Have each rewind keep, in place, the steps up to the line that it went back to."""
    places = {word(line, "uuid"): place for place, line in enumerate(lines)} | {None: -1}
    starts = [places.get(word(next(iter(records_of(step)), None), "uuid"), -1) for step in steps]
    for place, step in enumerate(steps):
        if isinstance(step, Summary) and "rewoundTo" in mapping(step.raw):
            end = places[word(step.raw, "rewoundTo")]
            steps[place] = replace(step, keeps=tuple(kept + 1 for kept in range(place) if starts[kept] <= end))
