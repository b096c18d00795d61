"""A folder of Claude Code transcripts: added, added again and searched, beside agentsview if asked.

`python -m benchmarks.transcripts EVAL_FOLDER TARGET COPIES` only writes the transcripts.
"""

import json
import random
import subprocess
import sys
import tarfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.loading import medians, process
from benchmarks.peer import agentsview
from tests.support import PUBLIC
from tests.support.server import STEPLENS

EVAL = PUBLIC / "sets" / "swe_eval.tar.xz"
COPIES = 10
ROUNDS = 7
PHRASE = "No module named"
START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def measure(folder, peer=False):
    if not EVAL.exists():
        return []
    with tarfile.open(EVAL) as archive:
        archive.extractall(folder / "eval", filter="data")
    transcripts, store, home = folder / "transcripts", folder / "store", folder / "agentsview"
    count = generate(folder / "eval", transcripts, COPIES)
    add, search = (STEPLENS, "add", transcripts, "--store", store), (STEPLENS, "search", PHRASE, "--store", store)
    first_page = (*search, "--json", "--limit", str(agentsview.PAGE))
    process(STEPLENS, "add", next(transcripts.rglob("*.jsonl")), "--store", folder / "warm-up")
    if peer:
        agentsview.install()
        with agentsview.offline(transcripts, home) as other:
            first = _seconds([add, other.sync_command()], rounds=1)
            again = _seconds([add, other.sync_command()])
            sizes = [_megabytes(store), _megabytes(home)]
            with other.daemon():
                found, theirs = _sessions_with(PHRASE, store), other.sessions_with(PHRASE)
                assert found == theirs, f"Only one of the two finds {sorted(found ^ theirs)}"
                every, *searching = _seconds([search, first_page, other.search_command(PHRASE)])
    else:
        first, again, sizes = _seconds([add], rounds=1), _seconds([add]), [_megabytes(store)]
        found = _sessions_with(PHRASE, store)
        every, *searching = _seconds([search, first_page])
    assert 0 < len(found) < count
    return [
        (f"`add` of {count:,} transcripts ({_megabytes(transcripts):.0f} MB)", _beside(first, "{:.1f} s")),
        ("`add` of them again, unchanged", _beside(again, "{:.2f} s")),
        (f"`search` for a phrase, to {agentsview.PAGE} matches, agentsview's most", _beside(searching, "{:.2f} s")),
        (f"The same, with all matches in the {len(found):,} that hold it", f"{every:.2f} s"),
        ("Their store", _beside(sizes, "{:.0f} MB")),
    ]


def _seconds(commands, rounds=ROUNDS):
    """The median of each command. They take turns."""
    return medians([[process(*command)[0] for command in commands] for _ in range(rounds)])


def _megabytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def _beside(figures, form):
    ours, *peers = figures
    return form.format(ours) + "".join(f"; agentsview {form.format(other)}: {ours / other:.2f}×" for other in peers)


def _sessions_with(text, store):
    def output(*words):
        command = [STEPLENS, *words, "--json", "--store", store]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    files = {run["id"]: run["labels"]["file"] for run in output("list")}
    return {Path(files[hit["id"]]).stem for hit in output("search", text)}


def generate(runs, target, copies):
    """Write each mini-swe-agent run under `runs` as `copies` sessions of Claude Code, and give their number."""
    project, chance = target / "-testbed", random.Random(0)
    project.mkdir(parents=True)
    files = sorted(runs.rglob("*.traj.json"))
    for number, file in enumerate(files):
        messages = json.loads(file.read_bytes())["messages"]
        for copy in range(copies):
            session = _new_id(chance)
            start = START + timedelta(days=copy, minutes=15 * number)
            lines = _lines(_as_claude(messages, session, attempt=copy + 1), session, start, chance)
            (project / f"{session}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return len(files) * copies


def _new_id(chance):
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))


def _lines(messages, session, start, chance):
    shared = {"sessionId": session, "cwd": "/testbed", "isSidechain": False}
    previous = None
    for number, message in enumerate(messages):
        sent = start + timedelta(seconds=4 * number)
        ids = {"uuid": _new_id(chance), "parentUuid": previous}
        yield {**shared, **ids, "type": message["role"], "timestamp": f"{sent:%FT%T}.000Z", "message": message}
        previous = ids["uuid"]


def _as_claude(messages, session, attempt):
    """The messages of a chat completion, as Anthropic's API has them."""
    for number, message in enumerate(messages):
        match message["role"]:
            case "user":
                yield {"role": "user", "content": f"Attempt {attempt}. {message['content']}"}
            case "assistant":
                yield _reply(message, session, number)
            case "tool":
                call_id = f"toolu_{session}_{message['tool_call_id']}"
                result = {"type": "tool_result", "tool_use_id": call_id, "content": message["content"]}
                yield {"role": "user", "content": [result]}


def _reply(message, session, number):
    blocks = [{"type": "text", "text": message.get("content") or "Going on."}]
    for call in message.get("tool_calls") or []:
        command = {"command": call["function"]["arguments"]}
        blocks.append({"type": "tool_use", "id": f"toolu_{session}_{call['id']}", "name": "Bash", "input": command})
    response = (message.get("extra") or {}).get("response") or {}
    used = response.get("usage") or {}
    return {
        "id": f"msg_{session}_{number}",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": blocks,
        "usage": {"input_tokens": used.get("prompt_tokens", 0), "output_tokens": used.get("completion_tokens", 0)},
    }


if __name__ == "__main__":
    print(generate(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])), "transcripts")
