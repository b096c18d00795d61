"""An exporter writes a list for each batch, and a batch ends wherever it is full."""

import json
from pathlib import Path

import pytest

from steplens import load_all

CASES = Path(__file__).parents[1] / "cases"


def lines_of(name):
    return [json.loads(line) for line in (CASES / name).read_text().splitlines()]


def trace(**root):
    """An agent with three model calls. Each span has what OpenInference and LangSmith need."""
    spans = [{"id": "0", "name": "agent", "trace_id": "0", "start_time": 1_700_000_000, **root}]
    messages = [{"role": "user", "content": "How many crates?"}]
    for number in range(1, 4):
        reply = {"role": "assistant", "content": f"Perhaps {number}."}
        sent, got = {"messages": messages}, {"choices": [{"message": reply}]}
        span = {"id": str(number), "name": "call", "trace_id": "0", "start_time": 1_700_000_000 + number}
        if "run_type" in root:
            span |= {"parent_run_id": "0", "run_type": "llm", "inputs": sent, "outputs": got}
        else:
            facts = {"openinference.span.kind": "LLM", "input.value": sent, "output.value": got}
            span |= {"parent_id": "0", "attributes": facts}
        spans.append(span)
        messages = [*messages, reply, {"role": "user", "content": "Count again."}]
    return spans


RECORDS = {
    "the Agents SDK": lines_of("agents_sdk_chat_spans.jsonl"),
    "LiteLLM": lines_of("litellm_standard_payloads.jsonl"),
    "LangSmith": trace(run_type="chain", inputs={}),
    "OpenInference": trace(attributes={"openinference.span.kind": "AGENT"}),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("records", RECORDS.values(), ids=RECORDS)
def test_batches_give_the_runs_of_one_list(records, size, indent):
    batches = (json.dumps(records[start : start + size], indent=indent) for start in range(0, len(records), size))
    whole = load_all(json.dumps(records).encode())
    assert max(len(run.actions) for run in whole) > 1
    assert [run.steps for run in load_all("\n".join(batches).encode())] == [run.steps for run in whole]
