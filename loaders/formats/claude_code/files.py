"""The files beside a transcript. Sub-agents are in SESSION/subagents/, or in older releases next to SESSION.jsonl."""

import re
from collections.abc import Iterator
from glob import escape
from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.files.questions import question
from steplens.loaders.formats.claude_code.lines import is_message
from steplens.loaders.formats.shared.beside import per_folder
from steplens.model import Json

_SESSION_ID = re.compile(r'"sessionId":\s*"([^"]+)"')
_TRANSCRIPT = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.jsonl")
_FOLDERS = ("subagents", "tool-results")


def sub_agents(file: File) -> Iterator[tuple[str, list[Json], Json]]:
    """Each sub-agent's id, its lines, and the facts in its .meta.json."""
    folder = f"{escape(file.path.stem)}/subagents"
    found = [*file.glob(f"{folder}/agent-*.jsonl"), *file.glob(f"{folder}/workflows/*/agent-*.jsonl")]
    found += [File(path, file.tree) for path in _agents_beside(file)]
    for agent in found:
        facts = (value for meta in agent.glob(f"{escape(agent.path.stem)}.meta.json") for value in meta.values())
        yield agent.path.stem.removeprefix("agent-"), agent.values(), next(facts, None)


def is_side_file(file: File, opened: PurePosixPath) -> bool:
    path = file.path
    for folder in path.parents:
        if folder.name in _FOLDERS and opened in folder.parent.parents:
            return bool(File(folder.parent, file.tree).glob(f"{escape(folder.parent.name)}.jsonl"))
    if path.match("agent-*.jsonl"):
        return path in _sessions(file)
    # A session that was closed before its first message leaves only bookkeeping.
    is_bare = _TRANSCRIPT.fullmatch(path.name) and '"parentUuid"' not in (head := file.head())
    is_ours = is_bare and any(key in head for key in ('"sessionId"', '"leafUuid"', '"file-history-snapshot"'))
    return bool(is_ours) and not any(map(is_message, file.values()))


@question()
def _agents_beside(file: File) -> list[PurePosixPath]:
    return [path for path, session in _sessions(file).items() if session == file.path.stem]


@per_folder
def _sessions(file: File) -> dict[PurePosixPath, str]:
    """The session of each sub-agent's file in the folder, if that session's transcript is there too."""
    named = {agent.path: _SESSION_ID.search(agent.head()) for agent in file.glob("agent-*.jsonl")}
    present = {other.path.stem for other in file.glob("*.jsonl") if other.path not in named} if named else set()
    return {path: match[1] for path, match in named.items() if match and match[1] in present}
