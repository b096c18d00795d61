"""Inspect's logs."""

import json
import zipfile
from dataclasses import replace

import pytest

from steplens import InputError, load, load_all
from steplens.accounting.totals import totals
from steplens.model import Score
from steplens.model.describe import title
from steplens.reporting.report import report
from steplens.reporting.source import GivenSource
from steplens.sets.run_summary import report_rows
from tests.loaders.formats.chats import last_prompt

ASK = {"id": "q", "role": "user", "content": "attachment://1", "source": "input"}
CALL = {"id": "c", "role": "assistant", "content": "", "tool_calls": [{"id": "a", "function": "barn", "arguments": {}}]}
RESULT = {"id": "r", "role": "tool", "tool_call_id": "a", "content": "", "error": {"message": "No barn."}}
ANSWER = {"id": "e", "role": "assistant", "content": "None."}
USAGE = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
SPEC = {"task": "barn", "model": "openai/gpt-4o"}


def model(prompt, reply, usage=USAGE, **more):
    output = {"model": "gpt-4o", "choices": [{"message": reply, "stop_reason": "stop"}], "usage": usage}
    return {"event": "model", "input": prompt, "output": output, "config": {"temperature": 0}, **more}


def sample(events, **more):
    return {
        "id": 7,
        "epoch": 1,
        "input": "Count the pears, Zoë.",
        "target": ["14", "fourteen"],
        "messages": [ASK, CALL, RESULT, ANSWER],
        "scores": {"match": {"value": "I"}},
        "events": events,
        "attachments": {"1": "Be brief. Count the pears, Zoë."},
        **more,
    }


def log(*samples):
    return {"version": 2, "status": "success", "eval": SPEC, "samples": list(samples)}


OWN = [model([ASK], CALL), model([ASK, CALL, RESULT], ANSWER)]
OTHER = model([{"role": "user", "content": "Grade this."}], {"content": "GRADE: I"})
SPANS = [
    {"event": "sample_init", "state": {"messages": [ASK]}},
    model([], CALL, input_refs=[[0, 1]]),
    {"event": "span_begin", "id": "t", "type": "tool", "name": "barn"},
    OTHER | {"span_id": "t"},
    model([], ANSWER, input_refs=[[0, 3]]),
    {"event": "span_begin", "id": "s", "type": "scorer", "name": "qa"},
    OTHER | {"span_id": "s"},
]
STEPS = [
    OWN[0],
    {"event": "tool", "id": "a", "function": "barn", "events": [OTHER]},
    OWN[1],
    {"event": "step", "action": "begin", "type": "scorer", "name": "qa"},
    OTHER,
    {"event": "step", "action": "end"},
]
LOG = log(sample(SPANS, events_data={"messages": [ASK, CALL, RESULT]}))


@pytest.mark.parametrize("written", [LOG, log(sample(STEPS))], ids=["spans", "steps"])
def test_a_sample_is_one_run_whose_tools_and_graders_count_in_its_tokens(written):
    run = load(written)
    assert (totals(run).actions, totals(run).input_tokens) == (2, 400)
    assert [member.agent.name for member in run.family()] == [None, "barn", "Grader qa"]
    assert [(found.text, found.failed) for found in run.actions[0].results] == [("No barn.", True)]
    assert (title(run), run.task_id) == ("Count the pears, Zoë.", "barn/7")
    assert run.score == Score(0, "Inspect's scorer “match”", "14 or fourteen")
    assert last_prompt(run) == ["Be brief. Count the pears, Zoë.", "barn({})", "No barn."]


def test_a_call_outside_the_conversation_is_no_action():
    run = load(log(sample([OWN[0], OTHER, OWN[1]])))
    assert (totals(run).actions, totals(run).input_tokens) == (2, 300)


def test_the_call_that_writes_a_summary_is_that_step():
    summary = model([ASK, CALL, RESULT], {"content": "No barn so far."})
    run = load(log(sample([OWN[0], summary, {"event": "compaction"}, model([ASK], ANSWER)])))
    assert [step.kind for step in run.steps] == ["task", "action", "summary", "action"]
    assert totals(run).input_tokens == 300


@pytest.mark.parametrize(("sent", "total"), [(100, 105), (40, 105)])
def test_the_total_tells_whether_the_input_includes_the_cache(sent, total):
    usage = USAGE | {"input_tokens": sent, "total_tokens": total, "input_tokens_cache_read": 60}
    sums = totals(load(log(sample([model([ASK], ANSWER, usage)]))))
    assert (sums.input_tokens, sums.cached_tokens) == (100, 60)


def test_stated_totals_are_checked_or_stand_in_for_missing_events():
    stated = {"model_usage": {"gpt-4o": USAGE}}
    assert "states 100 input tokens" in load(log(sample(OWN, **stated))).warnings[0]
    sums = totals(load(log(sample([], **stated))))
    assert (sums.actions, sums.input_tokens) == (2, 100)


@pytest.mark.parametrize(("value", "number"), [("C", 1), ("P", 0.5), (True, 1), ("0.25", 0.25), ("fine", None)])
def test_scores(value, number):
    score = load(log(sample(OWN, scores={"qa": {"value": value}}))).score
    assert (score and score.value) == number


def test_an_eval_archive_gives_a_run_for_each_sample_and_epoch(tmp_path):
    archive = tmp_path / "barn.eval"
    members = {"_journal/start.json": {"eval": SPEC}, "summaries.json": [{"input": [ASK]}], "header.json": log()}
    members |= {f"samples/7_epoch_{epoch}.json": sample(OWN, epoch=epoch) for epoch in (1, 2)}
    with zipfile.ZipFile(archive, "w") as opened:
        for name, value in members.items():
            opened.writestr(name, json.dumps(value))
        with pytest.warns(UserWarning, match="Duplicate"):  # Inspect appends a sample that it runs again.
            opened.writestr("samples/7_epoch_2.json", json.dumps(sample(OWN, epoch=2, scores={"qa": {"value": 1}})))
    runs = load_all(archive)
    assert {run.source for run in runs + load_all(tmp_path)} == {"barn.eval"}
    facts = [(run.task_id, run.labels["epoch"], run.score.value, run.warnings) for run in runs]
    assert facts == [("barn/7", "1", 0, ()), ("barn/7", "2", 1, ())]


def test_a_sample_that_cannot_be_read_is_counted():
    assert load(log(sample(OWN), {"id": 8})).warnings == ("Left out 1 sample that can't be read.",)


def test_a_log_without_samples_says_so():
    with pytest.raises(InputError, match="Inspect log without samples"):
        load(log())


@pytest.mark.parametrize("epochs", [1, 3])
@pytest.mark.parametrize(("models", "by"), [(["gpt-4o"], None), (["gpt-4o", "gpt-5"], "model")])
def test_a_samples_metadata_is_a_label_but_not_the_default_grouping(models, by, epochs):
    """`level` belongs to the task, and `tries` is what a solver noted as it ran."""
    samples = [
        sample([], id=task, epoch=epoch, metadata={"level": task % 2, "tries": epoch})
        for task in range(1, 9)
        for epoch in range(1, epochs + 1)
    ]
    runs = [run for name in models for run in load_all(log(*samples) | {"eval": SPEC | {"model": name}})]
    tables = GivenSource(report_rows(replace(run, id=str(place))) for place, run in enumerate(runs))
    assert report(tables).by == by
    assert [group.name for group in report(tables, by="level").groups] == ["0", "1"]


SCORES = {"chars": {"value": 42}, "multi": {"value": {"format": "C", "right": "I"}}, "match": {"value": "P"}}
RESULTS = [
    {"scorer": "match", "name": "match"},
    {"scorer": "multi", "name": "right"},
    {"scorer": "gone", "name": "gone"},
]


@pytest.mark.parametrize(("headline", "value"), [(None, 0.5), ({"scorer": "multi"}, 0), ({"scorer": "gone"}, None)])
def test_the_score_is_that_of_the_logs_headline(headline, value):
    score = load(log(sample(OWN, scores=SCORES)) | {"results": {"scores": RESULTS, "headline": headline}}).score
    assert (score and score.value) == value


def write_eval(path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as opened:
        opened.writestr("_journal/start.json", json.dumps({"eval": SPEC}))
        opened.writestr("header.json", json.dumps(log()))
        for name in ids:
            opened.writestr(f"samples/{name}_epoch_1.json", json.dumps(sample(OWN, id=name)))


def test_an_id_may_be_any_path(tmp_path):
    ids = [".env", "HumanEval/0", "a/.b/samples/c"]
    write_eval(tmp_path / "barn.eval", ids)
    found = [(run.task_id, run.source, run.warnings) for run in load_all(tmp_path)]
    assert found == [(f"barn/{name}", "barn.eval", ()) for name in ids]


def test_shards_count_only_until_they_are_merged(tmp_path):
    for shard in "01":
        write_eval(tmp_path / f"barn.shards/{shard}/attempt.eval", [shard])
    assert [run.source for run in load_all(tmp_path)] == ["attempt.eval"] * 2
    write_eval(tmp_path / "barn.eval", "01")
    assert [run.source for run in load_all(tmp_path)] == ["barn.eval"] * 2
