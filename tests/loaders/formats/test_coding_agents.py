"""pi, opencode, Gemini CLI and Cline, beyond the plain sessions in `cases`."""

import json
import sqlite3
from contextlib import closing

import pytest

from steplens import InputError, load, load_all
from steplens.accounting.totals import totals
from steplens.prompts import prompts_of
from tests.loaders.inputs import as_lines


def last_prompt(run):
    return " ".join(message.text for message in prompts_of(run).at(run.actions[-1].position))


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(f"{json.dumps(line)}\n" for line in value) if path.suffix == ".jsonl" else json.dumps(value)
    )
    return path


def pi_header(second=0, **fields):
    return {"type": "session", "id": "s", "cwd": "/pantry", "timestamp": f"2026-01-05T09:00:0{second}Z", **fields}


def pi_line(number, parent, role, text, **fields):
    usage = {"input": 10, "cacheRead": 90, "cacheWrite": 0, "output": 5, "cost": {"total": 0.5}}
    message = {"role": role, "content": [{"type": "text", "text": text}] if text else []}
    message |= {"usage": usage} if role == "assistant" and text else {}
    time = f"2026-01-05T09:00:0{number}Z"
    return {"type": "message", "id": f"m{number}", "parentId": parent, "timestamp": time, "message": message | fields}


PI_START = [pi_line(1, None, "user", "Count jars"), pi_line(2, "m1", "assistant", "912")]


def test_a_branch_that_pi_left_is_paid_for_but_not_sent():
    left = [pi_line(3, "m2", "user", "Count lids"), pi_line(4, "m3", "assistant", "7")]
    taken = [pi_line(5, "m2", "user", "Count spoons"), pi_line(6, "m5", "assistant", "3")]
    run = load(as_lines([pi_header(), *PI_START, *left, *taken]))
    assert totals(run).input_tokens == 300
    assert ["jars" in last_prompt(run), "lids" in last_prompt(run)] == [True, False]


def test_a_compaction_of_pi_keeps_its_tail():
    tail = [pi_line(3, "m2", "user", "Count lids"), pi_line(4, "m3", "assistant", "7")]
    cut = {"type": "compaction", "id": "c", "parentId": "m4", "summary": "So far", "firstKeptEntryId": "m3"}
    after = [pi_line(5, "c", "user", "Go on"), pi_line(6, "m5", "assistant", "3")]
    prompt = last_prompt(load(as_lines([pi_header(), *PI_START, *tail, cut, *after])))
    assert [word in prompt for word in ("jars", "So far", "lids")] == [False, True, True]


def test_a_fork_of_pi_is_billed_once(tmp_path):
    own = [pi_line(5, "m2", "user", "Count lids"), pi_line(6, "m5", "assistant", "7")]
    fork = write(tmp_path / "b.jsonl", [pi_header(4, parentSession="/old/a.jsonl"), *PI_START, *own])
    alone = load(fork)
    assert (totals(alone).input_tokens, "fork" in alone.warnings[0]) == (200, True)
    write(tmp_path / "a.jsonl", [pi_header(), *PI_START])
    assert [totals(run).input_tokens for run in load_all(tmp_path)] == [100, 100]


@pytest.mark.parametrize(("reason", "outcome"), [("error", "crashed"), ("aborted", "unfinished")])
def test_a_call_of_pi_that_gave_nothing(reason, outcome):
    failed = pi_line(2, "m1", "assistant", "", stopReason=reason, errorMessage="529 overloaded")
    run = load(as_lines([pi_header(), PI_START[0], failed]))
    assert (run.outcome, run.actions) == (outcome, ())


def test_pis_system_prompt_and_what_it_spent_on_the_side():
    system = pi_line(0, None, "system", "", sections={"preamble": "Be brief."}, toolsAdded=[{"name": "read"}])
    warming = {"type": "usage", "kind": "cache_warm", "usage": {"input": 0, "cacheRead": 50, "output": 0}}
    run = load(as_lines([pi_header(), system, PI_START[0] | {"parentId": "m0"}, PI_START[1], warming]))
    assert (run.system_prompt, run.agent.tools[0].name, run.warnings) == ("Be brief.", "read", ())
    assert (totals(run).input_tokens, len(run.actions), run.outcome) == (150, 1, "answered")


def opencode_message(number, role, *parts, **info):
    return {"info": {"id": f"msg_{number}", "sessionID": "s", "role": role, **info}, "parts": list(parts)}


def finish(**tokens):
    return {"type": "step-finish", "cost": 0, "tokens": {"input": 10, "cache": {"read": 90, "write": 0}, **tokens}}


def bash(call, **state):
    return {"type": "tool", "tool": "bash", "callID": call, "state": {"input": {"command": "ls"}, **state}}


ASKED = opencode_message(1, "user", {"type": "text", "text": "Count jars"})


@pytest.mark.parametrize(("output", "total"), [(50, 150), (30, 150), (50, None)])
def test_opencodes_reasoning_counts_once(output, total):
    reply = opencode_message(2, "assistant", finish(output=output, reasoning=20, total=total))
    usage = load([ASKED, reply]).actions[0].usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (100, 50, None)


def test_opencodes_calls_in_one_message_and_their_failures():
    tools = [
        bash("a", status="error", error="No such tool"),
        bash("b", status="completed", output="", metadata={"exit": 2}),
        bash("c", status="completed", output="jars", metadata={"exit": 0, "sessionId": "child"}),
    ]
    parts = [*tools, finish(output=1), {"type": "step-start"}, {"type": "text", "text": "912"}, finish(output=1)]
    run = load([ASKED, opencode_message(2, "assistant", *parts)])
    assert [result.failed for result in run.actions[0].results] == [True, True, False]
    assert (run.turns[0].answer, totals(run).input_tokens) == ("912", 200)
    assert "leave out 1 sub-agent" in run.warnings[0]


def test_what_opencode_prints():
    events = [
        {"type": "event", "sessionID": "s", "part": part | {"messageID": "msg_2"}}
        for part in (bash("a", status="completed", output="jars"), finish(output=1))
    ]
    error = {"type": "error", "sessionID": "s", "error": {"name": "APIError", "data": {"message": "Overloaded"}}}
    run = load(as_lines([*events, error]))
    assert (run.actions[0].observation, totals(run).input_tokens, run.failure) == ("jars", 100, "Overloaded")


def test_opencodes_compaction_is_no_turn():
    summary = opencode_message(3, "assistant", {"type": "text", "text": "So far"}, finish(output=1), summary=True)
    reply = opencode_message(4, "assistant", {"type": "text", "text": "912"}, finish(output=1))
    run = load([ASKED, opencode_message(2, "user", {"type": "compaction"}), summary, reply])
    assert (len(run.turns), totals(run).input_tokens, last_prompt(run)) == (1, 200, "So far")


@pytest.fixture
def database(tmp_path):
    """opencode's tables with a session, its sub-agent and a fork of it. It stays open, as while opencode runs."""
    task = bash("a", status="completed", output="912", metadata={"sessionId": "child"})
    start = [ASKED, opencode_message(2, "assistant", task, finish(output=1))]
    reply = opencode_message(9, "assistant", {"type": "text", "text": "912"}, finish(output=1))
    with closing(sqlite3.connect(tmp_path / "opencode.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE session (id, parent_id, title, directory, version, time_created);"
            "CREATE TABLE message (id, session_id, time_created, data);"
            "CREATE TABLE part (id, message_id, session_id, data)"
        )
        for key, parent, title, began, messages in [
            ("top", None, "Jars", 100, start),
            ("child", "top", "Look", 102, [ASKED, reply]),
            ("fork", None, "Jars (fork #1)", 105, [*start, reply]),
        ]:
            db.execute("INSERT INTO session VALUES (?, ?, ?, '/pantry', '1', ?)", [key, parent, title, began])
            for message in messages:
                name, time = key + message["info"]["id"], 100 + int(message["info"]["id"][-1])
                info = json.dumps(message["info"] | {"time": {"created": time}})
                db.execute("INSERT INTO message VALUES (?, ?, ?, ?)", [name, key, time, info])
                parts = [(place, name, key, json.dumps(part)) for place, part in enumerate(message["parts"])]
                db.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", parts)
        yield db


def test_opencodes_database_while_it_runs_and_as_an_upload(database, tmp_path):
    def figures(source):
        return [(run.name, totals(run).input_tokens, len(list(run.family())), run.warnings) for run in load_all(source)]

    assert figures(tmp_path / "opencode.db") == [("Jars", 200, 2, ()), ("Jars (fork #1)", 100, 1, ())]
    database.execute("PRAGMA wal_checkpoint")
    assert figures((tmp_path / "opencode.db").read_bytes()) == figures(tmp_path / "opencode.db")


def test_a_damaged_database_and_another_programs(database, tmp_path):
    database.execute("UPDATE part SET data = '{'")
    with pytest.raises(InputError, match="opencode's database is damaged"):
        load_all(tmp_path / "opencode.db")
    database.execute("DROP TABLE part")
    with pytest.raises(InputError, match="an SQLite database"):
        load_all(tmp_path / "opencode.db")


GEMINI = {"sessionId": "abcdefgh-1", "projectHash": "0"}


def gemini(key, text, **fields):
    return {"id": key, "type": "gemini", "content": text, "model": "m", "tokens": {"input": 100, "output": 5}, **fields}


def typed(key, text):
    return {"id": key, "type": "user", "content": [{"text": text}]}


def test_gemini_lines_repeat_and_rewind():
    response = [{"functionResponse": {"id": "c", "name": "ls", "response": {"error": "No such folder"}}}]
    called = gemini("2", "", toolCalls=[{"id": "c", "name": "ls", "args": {}, "status": "error", "result": response}])
    echo = {"id": "3", "type": "user", "content": response}
    start = [typed("0", "<session_context>Linux"), typed("1", "Count jars"), gemini("2", ""), called, echo]
    rest = [typed("4", "Count lids"), gemini("5", "7"), {"$rewindTo": "4"}, typed("6", "Go on"), gemini("7", "912")]
    run = load(as_lines([GEMINI, *start, {"$set": {"messages": start}}, *rest]))
    assert [turn.task for turn in run.turns] == ["Count jars", "Count lids", "Go on"]
    assert (totals(run).input_tokens, run.actions[0].error.message) == (300, "No such folder")
    assert ["jars" in last_prompt(run), "lids" in last_prompt(run)] == [True, False]


def test_calls_that_were_cancelled_in_gemini_belong_to_their_reply():
    calls = [{"id": "c", "name": "run_shell_command", "status": "cancelled"}]
    messages = [
        typed("a", "Count."),
        {"id": "b", "type": "gemini", "content": "I will look.", "tokens": {"input": 100, "output": 5}},
        {"id": "c", "type": "info", "content": "Request cancelled."},
        {"id": "d", "type": "gemini", "content": "", "toolCalls": calls},
    ]
    run = load({"sessionId": "s", "projectHash": "p", "messages": messages})
    (action,) = run.actions
    assert (action.output, len(action.calls), action.usage.input_tokens) == ("I will look.", 1, 100)
    assert run.outcome == "unfinished"


def test_a_compression_of_gemini_repeats_no_turn():
    kept = [
        typed("a", "<state_snapshot>So far"),
        typed("b", "Count lids"),
        {"id": "c", "type": "gemini", "content": []},
    ]
    before = [typed("1", "Count jars"), gemini("2", "912"), typed("3", "Count lids"), gemini("4", "7")]
    run = load(as_lines([GEMINI, *before, {"$set": {"messages": kept}}, typed("5", "Go on"), gemini("6", "3")]))
    assert (len(run.turns), len(run.actions), last_prompt(run)) == (3, 3, "<state_snapshot>So far Count lids Go on")


def test_a_folder_of_gemini_counts_each_call_once(tmp_path):
    called = gemini("2", "", toolCalls=[{"id": "c", "name": "helper", "agentId": "child"}])
    chat = tmp_path / "project/chats/session-2026-abcdefgh"
    write(chat.with_suffix(".json"), GEMINI | {"messages": [typed("1", "Count jars")]})
    assert (
        "leave out 1 sub-agent"
        in load(write(chat.with_suffix(".jsonl"), [GEMINI, typed("1", "Go"), called])).warnings[0]
    )
    write(
        chat.parent / "abcdefgh-1/child.jsonl", [GEMINI | {"sessionId": "child"}, typed("1", "Look"), gemini("2", "9")]
    )
    write(tmp_path / "project/logs.json", [{"sessionId": "abcdefgh-1", "type": "user", "message": "Go"}])
    run = load(tmp_path)
    assert (len(run.actions[0].children), totals(run).input_tokens, run.warnings) == (1, 200, ())


def cline(role, *texts):
    texts += ("<environment_details>None</environment_details>",) if role == "user" else ()
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts]}


CLINE = [
    cline("user", "<task>\nCount jars\n</task>"),
    cline("assistant", "I will look.\n<read_file>\n<path>jars.txt</path>\n</read_file>"),
    cline("user", "[read_file for 'jars.txt'] Result:", "The tool execution failed with the following error:\nGone"),
    cline("assistant", "<attempt_completion><result>No <b>list</b></result></attempt_completion>"),
    cline(
        "user", "[attempt_completion] Result:", "The user has provided feedback.\n<feedback>\nLook again\n</feedback>"
    ),
]


def test_clines_calls_in_xml():
    run = load(CLINE)
    first = run.actions[0]
    assert (first.output, first.calls[0].arguments, first.results[0].failed) == (
        "I will look.",
        {"path": "jars.txt"},
        True,
    )
    assert [(turn.task, turn.answer) for turn in run.turns] == [("Count jars", "No <b>list</b>"), ("Look again", None)]


def test_clines_tokens_come_from_the_screen(tmp_path):
    counts = json.dumps({"tokensIn": 10, "tokensOut": 5, "cacheReads": 70, "cacheWrites": 20, "cost": 0.25})
    write(tmp_path / "api_conversation_history.json", CLINE)
    write(tmp_path / "ui_messages.json", [{"say": "api_req_started", "text": counts}] * 2)
    run = load(tmp_path)
    assert (totals(run).input_tokens, totals(run).cached_tokens, run.warnings) == (200, 140, ())


def test_the_input_count_of_clines_cli_is_the_whole_prompt():
    metrics = {"inputTokens": 100, "outputTokens": 5, "cacheReadTokens": 70, "cacheWriteTokens": 20}
    reply = {"role": "assistant", "content": "912", "modelInfo": {"id": "m"}, "metrics": metrics}
    asked = {"id": "1", "role": "user", "content": '<user_input mode="act">Count jars</user_input>'}
    run = load({"sessionId": "s", "messages": [asked, reply]})
    assert (run.turns[0].task, totals(run).input_tokens, totals(run).cached_tokens) == ("Count jars", 100, 70)


def cline_session(task, *spawned, **fields):
    calls = [{"type": "tool_use", "id": one, "name": "spawn_agent", "input": {"task": one}} for one in spawned]
    facts = {"role": "assistant", "modelInfo": {"id": "gpt-4o"}, "metrics": {"inputTokens": 100, "outputTokens": 5}}
    replies = [facts | {"content": [block]} for block in calls or [{"type": "text", "text": "Done."}]]
    return {"sessionId": task, "messages": [{"id": "m", "role": "user", "content": task}, *replies], **fields}


def test_clines_sub_agents_are_nested_under_the_calls_that_gave_their_tasks(tmp_path):
    lead = write(tmp_path / "s1/s1.messages.json", cline_session("Count.", "Barn.", "Shed.", "Loft."))
    write(tmp_path / "s1/agent_a.messages.json", cline_session("Shed.", agent="subagent"))
    write(tmp_path / "s1/agent_b.messages.json", cline_session("Barn.", agent="subagent"))
    (run,) = load_all(tmp_path)
    tasks = [[child.turns[0].task for child in action.children] for action in run.actions]
    assert tasks == [["Barn."], ["Shed."], []]
    assert (totals(run).input_tokens, run.unread.agents) == (500, 1)
    assert totals(load(lead)).input_tokens == 500
