"""LangSmith's runs are spans. Every chain among them repeats the messages and the tokens of its calls."""

import json

import pandas as pd
import pytest

from steplens import load, load_all
from steplens.accounting.totals import totals
from tests.loaders.inputs import as_lines

ASKED = {"role": "user", "content": "How many crates?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "crates", "arguments": '{"shelf": 1}'}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "3 crates", "tool_call_id": "c1"}
ANSWER = {"role": "assistant", "content": "3"}


def record(second, run_type, inputs, outputs, **fields):
    return {
        "id": f"id{second}",
        "trace_id": "id0",
        "parent_run_id": "id0" if second else None,
        "name": "crates" if run_type == "tool" else run_type,
        "run_type": run_type,
        "start_time": f"2026-01-05T10:00:0{second}",
        "end_time": f"2026-01-05T10:00:0{second or 9}.5",
        "inputs": inputs,
        "outputs": outputs,
        "extra": {"metadata": {"ls_model_name": "gpt-4o"}},
        **fields,
    }


def by_openai(second, messages, reply, tokens):
    outputs = {"choices": [{"message": reply}]}
    return record(second, "llm", {"messages": messages}, outputs, prompt_tokens=tokens, completion_tokens=5)


def by_langchain(second, messages, reply, tokens):
    usage = {"input_tokens": tokens, "output_tokens": 5}
    message = {"lc": 1, "id": ["langchain", "AIMessage"], "kwargs": reply | {"usage_metadata": usage}}
    return record(second, "llm", {"messages": [messages]}, {"generations": [[{"message": message}]]})


def trace(call, **tool):
    return [
        record(0, "chain", {"messages": [ASKED]}, {"messages": [ASKED, CALLING, RESULT, ANSWER]}, prompt_tokens=300),
        call(1, [ASKED], CALLING, 100),
        record(2, "tool", {"shelf": 1}, {"output": "3 crates"}, **tool),
        call(3, [ASKED, CALLING, RESULT], ANSWER, 200),
    ]


@pytest.mark.parametrize("call", [by_openai, by_langchain])
@pytest.mark.parametrize("form", [as_lines, lambda runs: runs[0] | {"child_runs": runs[1:]}], ids=["lines", "tree"])
def test_a_trace_is_one_run(call, form):
    run = load(form(trace(call)))
    assert (totals(run).input_tokens, totals(run).output_tokens, run.model) == (300, 10, "gpt-4o")
    assert [(turn.task, turn.answer) for turn in run.turns] == [("How many crates?", "3")]
    assert [action.observation for action in run.actions] == ["3 crates", None]


def test_a_tools_error():
    assert load(trace(by_openai, error="KeyError('shelf')")).actions[0].error.message == "KeyError('shelf')"


def scored(name, mean):
    root, *others = [one | {"trace_id": name, "id": name + one["id"]} for one in trace(by_openai)]
    root |= {"feedback_stats": {"brevity": {"avg": 0.2}, "correctness": {"avg": mean}}, "reference_example_id": "e1"}
    return [root, *(one | {"parent_run_id": root["id"]} for one in others)]


def test_a_bulk_export_has_json_text_and_each_traces_feedback(tmp_path):
    rows = [
        {name: json.dumps(item) if isinstance(item, dict) else item for name, item in one.items()}
        for one in scored("a", 1) + scored("b", 0)
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "export.parquet")
    runs = load_all(tmp_path / "export.parquet")
    assert [(run.score.value, run.task_id, run.turns[0].answer) for run in runs] == [(1, "e1", "3"), (0, "e1", "3")]
    assert [totals(run).input_tokens for run in runs] == [300, 300]


def test_a_run_and_its_patch_are_one():
    whole = by_openai(0, [ASKED], ANSWER, None)
    outputs = whole.pop("outputs") | {"usage_metadata": {"input_tokens": 9, "output_tokens": 2}}
    run = load({"post": [whole], "patch": [{"id": whole["id"], "outputs": outputs}]})
    assert (run.turns[0].answer, totals(run).input_tokens) == ("3", 9)


def test_the_command_lines_export():
    def exported(one):
        counts = {name: one.pop(name) for name in ("prompt_tokens", "completion_tokens") if name in one}
        return {"run_id": one.pop("id"), "custom_metadata": one.pop("extra")["metadata"], "token_usage": counts} | one

    run = load(as_lines(map(exported, trace(by_openai))))
    assert (totals(run).input_tokens, len(run.actions[0].calls), run.model, run.warnings) == (300, 1, "gpt-4o", ())


def test_a_patch_names_its_run_only_in_its_dotted_order():
    started = by_openai(0, [ASKED], ANSWER, 9)
    patch = {"dotted_order": "20260105T100000000000Zid0", "outputs": started.pop("outputs")}
    assert load({"post": [started], "patch": [patch]}).turns[0].answer == "3"


def test_a_reply_of_the_responses_api_that_has_only_its_items():
    asked = {"type": "function_call", "call_id": "c1", "name": "crates", "arguments": '{"shelf": 1}'}
    run = load([record(0, "llm", {"input": [ASKED]}, {"output": [asked]})])
    assert [(call.name, call.arguments) for call in run.actions[0].calls] == [("crates", {"shelf": 1})]


def test_a_tool_that_was_asked_for_in_plain_text_is_a_call():
    runs = trace(by_openai)
    runs[1] = by_openai(1, [ASKED], {"role": "assistant", "content": "Action: crates"}, 100)
    action = load(runs).actions[0]
    assert ([call.name for call in action.calls], action.observation) == (["crates"], "3 crates")


@pytest.mark.parametrize("kept", [(0,), (0, 2)], ids=["root", "root and tool"])
def test_a_trace_without_model_calls_is_read_from_its_roots_messages(kept):
    run = load(as_lines([trace(by_openai)[place] for place in kept]))
    assert [(turn.task, turn.answer) for turn in run.turns] == [("How many crates?", "3")]
    assert (len(run.actions[0].calls), totals(run).input_tokens) == (1, 300)
    assert "lacks this trace's model calls" in run.warnings[0]


def test_a_bare_trace_among_whole_ones_keeps_its_input_tools_and_output():
    root = record(0, "chain", {"question": "Which shelf?"}, {"answer": "The first."}, id="bare", trace_id="bare")
    tool = record(1, "tool", {"shelf": 1}, None, id="t", trace_id="bare", parent_run_id="bare", error="No shelf")
    whole, bare = load_all(as_lines([root, *trace(by_openai), tool]))
    assert [(turn.task, turn.answer) for turn in bare.turns] == [("Which shelf?", "The first.")]
    assert (bare.actions[0].results[0].failed, totals(bare).input_tokens, totals(whole).input_tokens) == (
        True,
        None,
        300,
    )
