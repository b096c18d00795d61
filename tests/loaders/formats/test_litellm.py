"""LiteLLM's spend logs. Files that it wrote itself are in `cases`."""

import json

from steplens import load

ROW = {"call_type": "acompletion", "model": "gpt-4o", "spend": 0.01, "prompt_tokens": 90, "completion_tokens": 5}


def test_a_log_without_messages_says_how_to_keep_them():
    assert "store_prompts_in_spend_logs" in load([ROW | {"messages": "{}", "response": "{}"}]).warnings[0]
    assert load([ROW | {"messages": json.dumps([{"role": "user", "content": "Crates?"}])}]).warnings == ()
