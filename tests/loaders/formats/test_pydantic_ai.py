"""pydantic-ai's retries. Files that it wrote itself are in `cases`."""

from steplens import load

ASKED = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "How many jars?"}]}
RETRY = {"kind": "request", "parts": [{"part_kind": "retry-prompt", "content": "Give a number"}]}


def test_an_output_that_was_sent_back_is_no_answer():
    call = {"part_kind": "tool-call", "tool_name": "final_result", "args": {"jars": "many"}}
    run = load([ASKED, {"kind": "response", "parts": [call]}, RETRY])
    assert (run.outcome, run.actions[0].error.message) == ("unfinished", "Give a number")


def test_a_retry_whose_reply_is_missing_is_shown():
    assert load([ASKED, RETRY]).steps[1].text == "Give a number"


def test_messages_saved_as_reprs():
    texts = [
        "ModelRequest(parts=[UserPromptPart(content='How many jars?')])",
        "ModelResponse(parts=[ToolCallPart(tool_name='jars', args={}, tool_call_id='a')], "
        "usage=RequestUsage(input_tokens=50, output_tokens=4), model_name='gpt-4o')",
        "ModelRequest(parts=[ToolReturnPart(tool_name='jars', content='912', tool_call_id='a')])",
        "ModelResponse(parts=[TextPart(content='912 jars.')], model_name='gpt-4o')",
    ]
    run = load(texts)
    assert [(turn.task, turn.answer) for turn in run.turns] == [("How many jars?", "912 jars.")]
    assert (run.actions[0].observation, run.actions[0].usage.input_tokens) == ("912", 50)
    assert "unreadable" in load([*texts[:3], "ModelResponse?"]).warnings[0]
