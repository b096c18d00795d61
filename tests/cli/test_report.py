import json

import pytest

import steplens
from steplens import Action, Run, Task, ToolCall, ToolResult, Usage
from steplens.model import Agent
from steplens.sample_runs import EVAL_FILE
from tests.support import PUBLIC, needs_public


def report(cli, *arguments, **options):
    return json.loads(cli("report", *arguments, "--json", **options).stdout)


def test_files_and_the_store_give_one_report(cli):
    from_file = report(cli, EVAL_FILE)
    assert [(group["name"], group["passed"]) for group in from_file["groups"]] == [
        ("baseline", 10),
        ("new_search", 0),
        ("reads_entries", 25),
    ]
    assert [(pair["verdict"], bool(pair["void"])) for pair in from_file["pairs"]] == [
        ("worse", True),
        ("better", False),
    ]
    assert [(cause["runs"], cause["steps"]) for cause in from_file["causes"]] == [(26, 52), (3, 3)]
    assert {tool["name"]: tool["failures"] for tool in from_file["tools"]}["search_service"] == 52

    cli("add", EVAL_FILE)
    stored = report(cli)
    for key in ("groups", "pairs", "tools"):
        for theirs, ours in zip(from_file[key], stored[key], strict=True):
            assert ours == {name: pytest.approx(value) for name, value in theirs.items()}
    assert (stored["causes"], stored["tasks"]) == (from_file["causes"], from_file["tasks"])


def test_gates_set_the_exit_status(cli):
    two = ["--where", "set_up=baseline", "--where", "set_up=reads_entries"]
    cli("report", EVAL_FILE, *two, "--fail-on", "score")
    assert "costs" in cli("report", EVAL_FILE, *two, "--fail-on", "score,cost:+10%", status=1).stderr
    assert (
        "worse" in cli("report", EVAL_FILE, *two, "--baseline", "reads_entries", "--fail-on", "score", status=1).stderr
    )
    assert "no runs" in cli("report", status=2).stderr


def test_the_file_is_text_and_hides_what_its_runs_give_away(cli, tmp_path):
    secret, markup = "Zq7plantedX9aB3dE6gH9jK2", "<img src=x onerror=alert(1)>"
    call = ToolCall("fetch", {}, "1")
    steps = [
        Task(text=f"Use api_key={secret}"),
        Action(calls=[call], results=[ToolResult("1", f"ValueError: {markup} {secret} is unknown", True)]),
    ]
    steplens.save(Run(steps=steps, labels={"set_up": markup}), tmp_path / "run.json")
    cli("report", tmp_path / "run.json", "--by", "set_up", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "ValueError: &lt;img src=x onerror=alert(1)&gt; [KEY_1] is unknown" in page
    assert secret[:12] not in page
    assert "<img" not in page
    assert "<script" not in page


def test_the_file_names_its_eval_if_it_has_only_one(cli, tmp_path):
    for name in ("night", "day"):
        steplens.save(Run(steps=[Task(text=name)]), tmp_path / f"{name}.json")
        cli("add", tmp_path / f"{name}.json", "--eval", name)
    cli("report", "--where", "eval=night", "-o", tmp_path / "one.html")
    cli("report", "-o", tmp_path / "both.html")
    assert "<h1>Report on 1 run of night</h1>" in (tmp_path / "one.html").read_text()
    assert "<h1>Report on 2 runs</h1>" in (tmp_path / "both.html").read_text()


def test_a_tools_output_is_charged_for_each_prompt_that_holds_it(cli, tmp_path):
    def action(tool, text, tokens):
        results = [ToolResult("1", text)]
        return Action(calls=[ToolCall(tool, {}, "1")], results=results, usage=Usage(tokens, 5, cached_tokens=0))

    steps = [
        Task(text="Go."),
        action("big", "word " * 1000, 20),
        *(action("small", "ok", n) for n in (1050, 1080, 1110)),
    ]
    steplens.save(Run(steps=steps, agent=Agent(model="gpt-4.1")), tmp_path / "run.json")
    big = report(cli, tmp_path / "run.json")["tools"][0]
    assert (big["name"], big["tokens"]) == ("big", pytest.approx(1000, abs=30))
    assert big["sent_tokens"] == 3 * big["tokens"]
    assert big["cost_usd"] == pytest.approx(big["sent_tokens"] * 2 / 1e6)


@needs_public
@pytest.mark.slow
def test_the_public_tau_bench_eval_has_its_published_pass_k(cli):
    made = report(cli, PUBLIC / "sets" / "tau_airline.tar.xz")
    [group] = made["groups"]
    assert (group["pass_k"], group["flaky"]) == (pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4), 26)
    assert [cause["runs"] for cause in made["causes"] if "not enough seats" in cause["message"]] == [8]


@needs_public
def test_the_public_simpleqa_eval(cli):
    made = report(cli, PUBLIC / "sets" / "simpleqa.tar.xz")
    assert [(group["passed"], group["scored"]) for group in made["groups"]] == [(19, 50), (44, 50), (3, 50)]
    assert (made["causes"][0]["message"], made["causes"][0]["runs"]) == ("ValueError: Not enough credits", 50)
    assert [bool(pair["void"]) for pair in made["pairs"]] == [True, False]


@needs_public
def test_the_public_swe_eval(cli):
    made = report(cli, PUBLIC / "sets" / "swe_eval.tar.xz")
    assert [(group["passed"], group["runs"]) for group in made["groups"]] == [(8, 23), (8, 23), (5, 23), (None, 15)]
    assert {pair["verdict"] for pair in made["pairs"]} == {"unclear"}
    outside = [cause for cause in made["causes"] if cause["outside"]]
    assert sum(cause["groups"].get("deepseek_reasoner_dev", 0) for cause in outside) == 10
