"""Qwen Code's chats, and what only the telemetry between their messages has."""

import pytest

from steplens import load
from steplens.accounting.totals import totals
from tests.loaders.inputs import as_lines


def line(kind, *parts, **fields):
    return {"uuid": str(parts), "parentUuid": None, "type": kind, "message": {"parts": parts}, **fields}


def event(name, prompt="s########1", **fields):
    told = {"event.name": f"qwen-code.{name}", "prompt_id": prompt, "model": "qwen3", **fields}
    return {"parentUuid": None, "type": "system", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": told}}


def response(tokens, output=5, **fields):
    return event("api_response", input_token_count=tokens, output_token_count=output, **fields)


def reply(tokens, part):
    counts = {"promptTokenCount": tokens, "candidatesTokenCount": 5}
    return [response(tokens), line("assistant", part, model="qwen3", usageMetadata=counts)]


def calling(tool, output, *between):
    result = {"functionResponse": {"id": "a", "name": tool, "response": {"output": output}}}
    return [*reply(100, {"functionCall": {"id": "a", "name": tool}}), *between, line("tool_result", result)]


ASKED, ANSWER = line("user", {"text": "Count."}), reply(200, {"text": "None."})


def test_a_chat_of_one_line():
    assert load(as_lines([ASKED])).turns[0].task == "Count."


@pytest.mark.parametrize(
    ("tool", "code", "failed"),
    [("run_shell_command", 2, True), ("run_shell_command", 0, False), ("read_file", 2, False)],
)
def test_a_command_fails_by_its_exit_code(tool, code, failed):
    run = load(as_lines([ASKED, *calling(tool, f"Output: no barn\nExit Code: {code}"), *ANSWER]))
    assert (run.actions[0].results[0].failed, totals(run).input_tokens) == (failed, 300)
    assert run.actions[0].observation == f"Output: no barn\nExit Code: {code}"


def test_an_api_error_ends_a_chat_only_if_no_reply_follows():
    error = event("api_error", error_message="429 Out of quota")
    assert load(as_lines([ASKED, error])).failure == "429 Out of quota"
    assert load(as_lines([ASKED, error, *ANSWER])).outcome == "answered"
    assert load(as_lines([ASKED, *ANSWER, error])).outcome == "answered"


def test_a_request_that_the_user_stopped_is_no_crash():
    run = load(as_lines([ASKED, event("api_error", error_type="APIUserAbortError", error_message="Aborted.")]))
    assert (run.outcome, run.failure) == ("unfinished", None)


def test_calls_without_a_reply_are_paid_for():
    run = load(as_lines([ASKED, *calling("web_fetch", "A page.", response(40)), response(200, output=70), *ANSWER]))
    assert (len(run.actions), totals(run).input_tokens, totals(run).output_tokens) == (2, 540, 85)


def test_a_sub_agent_is_nested_with_its_calls_and_tokens():
    prompt = "s#Explore-x1#0"
    tool = event("tool_call", prompt, function_name="read_file", function_args={"path": "a"}, success=False)
    run = load(as_lines([ASKED, *calling("agent", "Done.", response(40, prompt=prompt), tool), *ANSWER]))
    (child,) = run.actions[0].children
    assert (child.agent.name, child.actions[0].calls[0].name, child.actions[0].results[0].failed) == (
        "Explore",
        "read_file",
        True,
    )
    assert (totals(run).input_tokens, run.unread) == (340, None)
