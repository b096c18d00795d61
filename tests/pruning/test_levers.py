"""The levers, and that their code does what they promise on a provider that bills."""

import json
import shlex
from dataclasses import replace

import pytest
from smolagents import CodeAgent, tool

import steplens
from steplens.accounting.cost import AS_RUN, Pricing
from steplens.model import Action, Usage
from steplens.pruning.reporting.levers import advice_lines, lead, levers, tuning_json
from steplens.pruning.tuning.candidates import fold_for
from steplens.pruning.tuning.search import tune
from tests.accounting.test_bills import CLAUDE, billed, collect_garbage_afterwards, read_page, script  # noqa: F401
from tests.pruning.runs import act, long, run_of, uniform
from tests.pruning.test_messages import anthropic_turn, bedrock_turn
from tests.pruning.test_tuning import CACHED, PLAIN, PRICES, reaching
from tests.support.agents import code, code_agent, tool_agent
from tests.support.provider import Provider
from tests.support.provider.agents import exported, run_loop
from tests.verification.lockers import LockerModel, locker_run

pytestmark = pytest.mark.filterwarnings("ignore:.*(ReadOnly|model_fields|model_computed_fields)")  # LiteLLM's own.
BREAKPOINT = Pricing(prices=PRICES, cache="breakpoint")


def by_name(runs, pricing=AS_RUN):
    return {lever.name: lever for lever in levers(tune(runs, pricing))}


@tool
def send_invoice(customer: str) -> str:
    """Writes an invoice for everything that the customer ordered this month, and sends it to their accounts office.

    Args:
        customer: The customer's name, as it stands in the order book.
    """
    return "sent"


def test_levers_are_ranked_by_dollars_and_the_cache_comes_first():
    tuning = tune([reaching(4, actions=40)], PLAIN)
    found = tuning_json(tuning)["levers"]
    assert [lever["name"] for lever in found] == ["cache", "pruning", "repeated_code"]
    assert found[0]["cost_usd"] == pytest.approx(tune([reaching(4, actions=40)], BREAKPOINT).unpruned.cost_usd)
    assert found[1]["cost_usd"] == tuning.best.cost_usd
    assert shlex.split(found[1]["how"])[2] == tuning.best.policy
    assert advice_lines(tuning)[0].startswith("Turn the prompt cache on first: −")


def test_a_cache_that_works_is_no_lever():
    assert "cache" not in by_name([uniform(12)], CACHED)


def test_the_mark_is_a_lever_only_where_it_saves_something():
    found = by_name([uniform(40)], BREAKPOINT)
    assert found["cache_mark"].cost_usd < found["pruning"].cost_usd
    short = run_of(act(long(lines=2000), "print(visit())"), act(), act())
    assert "cache_mark" not in by_name([short], BREAKPOINT)


def test_without_evidence_no_deep_cut_is_recommended():
    tuning = tune([run_of(act(long(lines=600), "print(visit())"), act())], PLAIN)
    assert (tuning.best.policy, [lever.policy for lever in levers(tuning) if lever.name == "tool_output"]) == (
        "none",
        [],
    )


def test_where_thinking_is_the_bill_that_is_said_first():
    steps = [Action(output="ok", observation=long(), usage=Usage(900 * n, 5000, reasoning_tokens=4900)) for n in (1, 2)]
    tuning = tune([run_of(*steps)], CACHED)
    assert advice_lines(tuning)[0].startswith("Pruning can't help much: what the model wrote is")
    assert "reasoning effort" in tuning_json(tuning)["verdict"]
    assert lead(tune([uniform(12)], CACHED)) == []


def test_pauses_that_outlast_the_cache_are_mended_by_longer_marks():
    def paused(seconds):
        run = uniform(12, model="claude-sonnet-4-5")
        steps = (replace(step, start=1.8e9 + seconds * place) for place, step in enumerate(run.steps))
        return by_name([replace(run, steps=tuple(steps))], Pricing(cache="breakpoint"))

    assert '"ttl": "1h"' in paused(600)["cache"].how
    assert "cache" not in paused(60)


def test_a_system_prompt_that_changes_is_named():
    def stamp(step, agent):
        agent.memory.system_prompt.system_prompt = f"It is minute {step.step_number}. {agent.system_prompt}"

    replies = [*(code(f"print(read_page(n={n}))") for n in range(6)), code("final_answer(1)")]
    agent = code_agent(replies, step_callbacks=[stamp])
    agent.run("Read.")
    lever = by_name([steplens.load(agent)], CACHED)["cache"]
    assert (lever.title, "system prompt changes" in lever.note) == ("Mend the prompt cache", True)


def test_pruning_that_breaks_the_cache_is_better_stopped():
    replies = [*(code(f"print(read_page(n={n}))") for n in range(14)), code("final_answer(1)")]
    agent = code_agent(replies, step_callbacks=[steplens.callback("mask:keep=8,min_chars=100")])
    agent.run("Read.")
    assert by_name([steplens.load(agent)], CACHED)["no_pruning"].saving_usd > 0


@pytest.mark.parametrize("form", ["agent", "dump"])
@pytest.mark.parametrize("kind", ["code", "tools"])
def test_a_tool_is_unused_only_if_no_run_calls_it(kind, form):
    def run(name, **arguments):
        if kind == "code":
            make, replies = code_agent, [code(f"print({name}(**{arguments}))"), code("final_answer(1)")]
        else:
            make, replies = tool_agent, [(name, arguments), ("final_answer", {"answer": 1})]
        agent = make(replies, tools=[read_page, send_invoice])
        agent.run("Do it.")
        return steplens.load(agent if form == "agent" else agent.memory.get_full_steps())

    reading = run("read_page", n=1)
    scope = {"tools": [read_page, send_invoice]}
    exec(by_name([reading], PLAIN)["unused_tools"].how, scope)
    assert scope["tools"] == [read_page]
    assert "unused_tools" not in by_name([reading, run("send_invoice", customer="A")], PLAIN)


def test_the_costliest_tool_is_named_and_a_cut_that_hides_a_value_is_not_recommended():
    run = run_of(act(long(lines=900), "print(visit())"), act(long(lines=300), "print(search())"), act(), act())
    lever = by_name([run], PLAIN)["tool_output"]
    assert (lever.title, lever.policy) == ("Shorten what visit returns", "focus:max_chars=20000,tool=visit")
    secret = "\n".join(f"Row {n} holds code ZX-{n}471" for n in range(3000))
    hiding = run_of(act(secret, "print(visit())"), act(code="use('ZX-1500471')"), act())
    lever = by_name([hiding], PLAIN)["tool_output"]
    assert (lever.recommended, "never shown" in lever.note) == (False, True)


def test_without_a_price_levers_are_ranked_by_tokens():
    lever, _ = tuning_json(tune([reaching(4)]))["levers"]
    assert (lever["name"], lever["cost_usd"], lever["saving_usd"]) == ("pruning", None, None)


def test_the_command_does_not_recommend_what_verify_found_worse(cli, tmp_path):
    steplens.save(locker_run(), path := tmp_path / "run.json")
    options = ["--price", "3,15", "--max-risk", 100]
    best = json.loads(cli("tune", path, *options, "--json").stdout)["best"]["policy"]
    assert steplens.verify(path, best, model=LockerModel(), samples=1).verdict == "worse"
    [stored] = json.loads(cli("add", path, "--json").stdout)
    for source in (path, stored["id"]):
        text = cli("tune", source, *options).stdout
        assert (text.startswith(f"Don't use {best}\n"), "To apply it" in text) == (True, False)
        result = json.loads(cli("tune", source, *options, "--json").stdout)
        assert (result["best"], result["refuted"]) == (None, [best])
        assert best not in [lever["policy"] for lever in result["levers"]]


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["no marks", "system mark"])
def test_the_code_for_the_cache_gives_the_bill_that_was_promised(setup):
    run, _, paid = billed(setup, stream=False, pages=12)
    lever = by_name([run])["cache"]
    with Provider(script(12, tool_calls=False)) as provider:
        scope = {"LiteLLMModel": provider.litellm, "model_id": CLAUDE}
        exec(lever.how, scope)
        CodeAgent([read_page], scope["model"], max_steps=13, verbosity_level=-1).run("Count the crates.")
    assert lever.cost_usd == pytest.approx(provider.bill, rel=0.03)
    assert provider.bill < 0.7 * paid


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["claude", "responses with breakpoints"])
def test_a_mark_after_the_folded_part_saves_what_is_predicted(setup):
    marked, unmarked = (f"fold:keep=2,ratio=3,cache={cache}" for cache in ("marked", "breakpoint"))
    (_, run), (without, _), (provider, _) = (run_loop(setup, spec, steps=24) for spec in (None, unmarked, marked))
    assert (provider.refusals, provider.bill < without.bill) == ([], True)
    assert steplens.simulate(run, marked).score.cost_usd == pytest.approx(provider.bill, rel=0.03)


@pytest.mark.slow
def test_no_saving_is_predicted_from_a_mark_that_shell_outputs_can_not_take():
    setup, marked = "responses with breakpoints", "fold:keep=2,ratio=3,cache=marked"
    (_, run), (provider, _) = (run_loop(setup, spec, steps=24, only_shell=True) for spec in (None, marked))
    assert steplens.simulate(run, marked).score.cost_usd == pytest.approx(provider.bill, rel=0.03)
    assert fold_for(run, AS_RUN).endswith("cache=breakpoint")


@pytest.mark.parametrize(("turn", "takes_marks"), [(anthropic_turn, True), (bedrock_turn, False)])
def test_a_mark_is_simulated_only_where_the_export_writes_it(turn, takes_marks):
    spec = "fold:keep=1,ratio=1,cache=marked"
    messages = [{"role": "user", "content": [{"text": "Read."}]}, *(item for n in range(6) for item in turn([n]))]
    sent = exported(spec)["prune"](messages, model="claude-sonnet-4-6")
    simulated = steplens.simulate(steplens.load(messages), spec).prompts.calls
    assert ("cache_control" in json.dumps(sent), any(call.cache_marks for call in simulated)) == (takes_marks,) * 2


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["marks", "implicit breakpoints"])
def test_a_smolagents_agent_sends_that_mark(setup):
    marked, unmarked = (f"fold:keep=2,ratio=3,cache={cache}" for cache in ("marked", "breakpoint"))
    (run, _, _), (_, _, without), (_, _, bill) = (
        billed(setup, stream=False, pages=24, spec=spec) for spec in (None, unmarked, marked)
    )
    assert bill < without
    # These pages fold to bare numbers, which this provider counts as fewer tokens than the estimate does.
    assert bill <= steplens.simulate(run, marked).score.cost_usd <= 1.06 * bill


@pytest.mark.slow
def test_context_editing_is_asked_of_claude_and_predicted():
    whole, run = run_loop("claude", steps=24)
    lever = by_name([run])["context_editing"]
    provider, _ = run_loop("claude", lever.policy, steps=24)
    assert provider.requests[-1]["messages"] == whole.requests[-1]["messages"]
    assert provider.charges[-1].input < 0.7 * whole.charges[-1].input
    assert lever.cost_usd == pytest.approx(provider.bill, rel=0.05)  # The trigger is met by an estimate.


def test_context_editing_is_not_offered_where_results_are_plain_text():
    assert "context_editing" not in by_name([uniform(12, model="claude-sonnet-4-5")])
