"""LiteLLM's spend logs. Files that it wrote itself are in `cases`."""

import json

from steplens import load

ROW = {"call_type": "acompletion", "model": "gpt-4o", "spend": 0.01, "prompt_tokens": 90, "completion_tokens": 5}


def test_a_log_without_messages_says_how_to_keep_them():
    assert "store_prompts_in_spend_logs" in load([ROW | {"messages": "{}", "response": "{}"}]).warnings[0]
    assert load([ROW | {"messages": json.dumps([{"role": "user", "content": "Crates?"}])}]).warnings == ()


def test_redacted_messages_are_neither_task_nor_answer():
    hidden = "redacted-by-litellm"
    run = load([ROW | {"messages": [{"role": "user", "content": hidden}], "response": {"text": hidden}}])
    assert (hidden in repr(run.turns), run.actions[0].usage.input_tokens) == (False, 90)
    assert "turn_off_message_logging" in run.warnings[0]
