"""What each release wrote must open for ever. Never make these files again: add a folder for a new format."""

import json
import os
import shutil
from pathlib import Path

import pytest

import steplens
from steplens.accounting.totals import totals
from steplens.store import Store, trash
from steplens.store.tokens import token_key
from tests.agents.agents import ANSWER, sent
from tests.dashboard.test_receiver import Endpoint
from tests.support.agents import code_agent

RELEASES = Path(__file__).with_name("releases")


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def check(run):
    assert [step.kind for step in run.steps] == ["task", "plan", *["action"] * 3, "task", "plan", "action", "action"]
    assert [(turn.outcome, turn.answer) for turn in run.turns] == [("answered", "shelf 1101"), ("crashed", None)]
    assert ("quota" in run.failure, run.steps[7].error.type) == (True, "AgentExecutionError")
    assert (run.model, run.agent.managed[0].name, run.agent.tools[0].name) == ("gpt-4o", "clerk", "read_page")
    assert run.steps[0].images[0].data.startswith(b"\x89PNG")
    assert ("item_9_59" in run.steps[2].observation, run.steps[2].pruned_to) == (True, "[gone]")
    assert [len(child.steps) for child in run.steps[3].children] == [3, 3]
    # The scripted model counted a quarter of each prompt's characters. The last call crashed, and has no usage.
    prompts = sent(run)[:-1] + [prompt for child in run.steps[3].children for prompt in sent(child)]
    assert totals(run).input_tokens == sum(sum(len(text) for _, text in prompt) // 4 for prompt in prompts)
    agent = code_agent([ANSWER])
    steplens.restore(agent, run)
    assert agent.memory.steps[7].observations == "[gone]"


def test_the_saved_file_opens_whole(release):
    check(steplens.load(release / "run.json"))


@pytest.mark.parametrize("copied", [False, True])
def test_the_store_opens_whole(release, tmp_path, where, cli, copied):
    old = Path(shutil.copytree(release, tmp_path / "old"))
    store = Store(old)
    if copied:
        cli("copy-store", old, where)
        store = Store(where)
    added, recorded = store.query.rows()
    assert (added.title, recorded.title) == ("Where are the first two items?", "Shelves")
    check(store.get(added.id))
    check(store.get(recorded.id))
    assert [(note.position, note.text) for note in store.notes.of(recorded.id)] == [(4, "The clerk is asked twice.")]
    [share] = store.shares.active()
    assert (share.settings, store.shares.snapshot(share.token)) == ({"step": 4}, b"<p>A snapshot</p>")
    assert store.add(steplens.load(release / "run.json")) == added.id


def test_a_command_that_only_reads_opens_the_store(release, tmp_path, cli):
    old = shutil.copytree(release, tmp_path / "old")
    added, _ = json.loads(cli("list", "--json", "--store", old).stdout)
    assert json.loads(cli("summary", added["id"], "--json", "--store", old).stdout)


@pytest.mark.parametrize("copied", [False, True])
def test_labels_scores_prices_and_checks_of_0_2_give_its_report_again(tmp_path, where, cli, copied):
    store = old = Path(shutil.copytree(RELEASES / "0.2", tmp_path / "old"))
    if copied:
        cli("copy-store", old, store := where)
    then = json.loads((old / "report.json").read_text())
    now = json.loads(cli("report", "--by", "set_up", "--json", "--store", store).stdout)
    for part in ("groups", "pairs", "causes", "tools", "checks"):
        assert then[part][0].keys() <= now[part][0].keys()
    for old_group, group in zip(then["groups"], now["groups"], strict=True):
        for key in ("name", "runs", "score", "input_tokens", "cost_usd"):
            assert group[key] == pytest.approx(old_group[key])
    assert [check["policy"] for check in now["checks"]] == ["window:keep=1"]


@pytest.fixture
def team(tmp_path):
    """A team's store of 0.3, and what that release said of it."""
    folder = Path(shutil.copytree(RELEASES / "0.3" / "team", tmp_path / "team"))
    return folder, json.loads((folder / "facts.json").read_text())


@pytest.mark.parametrize("copied", [False, True])
def test_evals_answers_tokens_and_links_of_0_3_are_kept(team, where, cli, copied):
    place, facts = team
    if copied:
        cli("copy-store", place, place := where)
    report = json.loads(cli("report", "--where", "eval=nightly", "--json", "--store", place).stdout)
    for part, keys in {"groups": ("name", "runs", "passed"), "pairs": ("group", "wins", "losses")}.items():
        then, now = ([[row[key] for key in keys] for row in own[part]] for own in (facts["report"], report))
        assert now == then != []
    with Store(place) as store:
        assert len(store.evals.trials(eval="nightly")) == 20
        assert [store.get(run_id).labels["opened"] for run_id in facts["crates"][:2]] == ["yes", "yes"]
        assert [token.name for token in store.tokens.active()] == ["nightly-eval"]
        assert store.tokens.find(token_key(facts["token"])).role == "recorder"
        assert b"A report" in store.shares.snapshot(facts["link"])


def test_the_trash_of_0_3_is_restored(team, monkeypatch):
    place, facts = team
    monkeypatch.setattr(trash, "KEPT_DAYS", 100_000)
    with Store(place) as store:
        assert store.trash.restore(facts["deletion"]) == 1
        assert store.get(facts["crates"][2]).turns[0].answer == "2 apples"
        assert [note.text for note in store.notes.of(facts["crates"][2])] == ["Kept in the trash."]


def test_spans_that_0_3_acknowledged_become_runs(team):
    endpoint = Endpoint(team[0])
    before = len(endpoint.runs())
    endpoint.receiver.catch_up()
    assert [len(run.actions) for run in endpoint.runs()[before:]] == [2] * 5


def test_a_store_that_can_not_be_written_is_read_from_a_copy(tmp_path, monkeypatch):
    old = Path(shutil.copytree(RELEASES / "0.1", tmp_path / "old"))
    before = (old / "steplens.db").read_bytes()
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    with Store(old, readonly=True) as store:
        check(store.get(store.query.rows()[0].id))
    assert (old / "steplens.db").read_bytes() == before


def test_a_call_in_a_version_1_file_gains_its_result():
    action = steplens.load(RELEASES / "0.1/run.json").steps[2]
    assert [result.text for result in action.results] == [action.observation]
