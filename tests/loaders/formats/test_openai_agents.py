"""The OpenAI Agents SDK's spans as processors save them, and the sub-agents in a saved state."""

import json

import pytest

from steplens import load
from steplens.accounting.totals import totals
from tests.loaders.inputs import as_lines

ASKED = {"role": "user", "content": "How many crates?"}
COUNTS = {"input_tokens": 100, "output_tokens": 5}


def span(second, kind, parent=None, **data):
    return {
        "object": "trace.span",
        "id": f"span_{second}",
        "trace_id": "trace_1",
        "parent_id": parent if parent is None else f"span_{parent}",
        "started_at": f"2026-01-05T10:00:0{second}Z",
        "ended_at": f"2026-01-05T10:00:0{second}.5Z",
        "span_data": {"type": kind, **data},
    }


def turn(second, parent=None, **usage):
    return span(second, "custom", parent, name="turn", data={"sdk_span_type": "turn", "usage": COUNTS | usage})


@pytest.mark.parametrize("key", ["data", "span", "payload"])
def test_exports_under_any_key(key):
    header = {"object": "trace", "id": "trace_1", "workflow_name": "Stocktaking"}
    run = load(as_lines({"event": "end", key: one} for one in (header, span(1, "response", usage=COUNTS))))
    assert (run.name, totals(run).input_tokens) == ("Stocktaking", 100)


def test_javascript_leaves_the_usage_in_the_response():
    choices = [{"message": {"role": "assistant", "content": "3"}}]
    response = {"choices": choices, "usage": {"prompt_tokens": 100, "completion_tokens": 5}}
    run = load([span(1, "generation", input=[ASKED], output=[response])])
    assert (run.turns[0].answer, totals(run).input_tokens) == ("3", 100)


def test_a_call_without_usage_has_its_turns():
    run = load([turn(0, cached_input_tokens=60), span(1, "generation", 0)])
    assert (totals(run).input_tokens, totals(run).cached_tokens) == (100, 60)


def test_a_turns_usage_is_not_taken_where_it_includes_a_sub_agents():
    inner = [span(2, "function", 0, name="ask"), span(3, "agent", 2, name="Clerk"), turn(4, 3), span(5, "response", 4)]
    run = load([turn(0, input_tokens=300), span(1, "response", 0), *inner])
    assert (run.actions[0].usage, totals(run.actions[0].children[0]).input_tokens) == (None, 100)


def test_a_tool_that_ran_before_any_model_call_is_kept():
    answer = span(2, "generation", input=[ASKED], output=[{"role": "assistant", "content": "3"}], usage=COUNTS)
    run = load([span(1, "function", name="crates", input="{}", output="3 crates"), answer])
    assert [action.observation for action in run.actions] == ["3 crates", None]
    assert len(run.actions[0].calls) == 1


def state(task, tool, total, **fields):
    call = {"type": "function_call", "call_id": f"call_{tool}", "name": tool, "arguments": "{}"}
    return {
        "$schemaVersion": "1.0",
        "original_input": task,
        "model_responses": [{"output": [call], "usage": COUNTS}],
        "context": {"usage": {"input_tokens": total}},
        **fields,
    }


CLERK = state("Clear shelf 1.", "clear", 200, current_agent={"name": "Clerk"})


@pytest.mark.parametrize(
    "waiting",
    [
        {"last_processed_response": {"functions": [{"tool_call": {"call_id": "call_ask"}, "agent_run_state": CLERK}]}},
        {"pendingAgentToolRuns": {"ask:call_ask": json.dumps(CLERK)}},
    ],
    ids=["python", "javascript"],
)
def test_a_sub_agent_that_waits_for_approval_is_nested(waiting):
    run = load(state("Tidy up.", "ask", 200, **waiting))
    (child,) = run.actions[0].children
    assert (child.agent.name, child.turns[0].task) == ("Clerk", "Clear shelf 1.")
    assert (totals(run).input_tokens, run.warnings, child.warnings) == (200, (), ())


@pytest.mark.parametrize(("stated", "warnings"), [(100, 0), (250, 1)])
def test_a_trace_that_lacks_calls_says_so(stated, warnings):
    task = span(0, "custom", data={"sdk_span_type": "task", "usage": {"input_tokens": stated}})
    run = load([task, span(1, "generation", 0, input=[ASKED], usage=COUNTS)])
    assert sum("states 250 input tokens" in warning for warning in run.warnings) == len(run.warnings) == warnings
