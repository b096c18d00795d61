import pickle
from collections import Counter
from dataclasses import replace

import pytest

import steplens
from steplens.accounting.cost import Pricing
from steplens.accounting.prices import Prices
from steplens.pruning.reporting.advice import advice, beginning, first_policy
from steplens.pruning.reporting.wording import change, describe_change, details, held_out_summary, recommendation
from steplens.pruning.simulation.simulation import PolicyScore, simulation_of
from steplens.pruning.specs.spec import parse
from steplens.pruning.tuning.limits import Limits, choose
from steplens.pruning.tuning.search import tune
from tests.pruning.runs import act, long, observations, run_of, uniform

PRICES = Prices(3, 15, 0.3, 3.75)
PLAIN, CACHED = Pricing(prices=PRICES, cache="none"), Pricing(prices=PRICES, cache="prefix")


def line(number):
    return f"the shelf of crate {number} is the one behind the door"


def reaching(distance, actions=24, every=1):
    """Some actions copy a line that they read `distance` actions before."""
    copied = [line(n - distance) if n % every == 0 and n >= distance else "pass" for n in range(actions)]
    return run_of(*(act(long(line(n)), code) for n, code in enumerate(copied)))


def score(policy="mask", tokens=100, cost=1.0, lost=0, peak=10, references=9, **more):
    return PolicyScore(
        policy, tokens, 0, peak, cost, references, lost, True, True, actions=100, actions_at_risk=lost, **more
    )


def keep_of(chosen):
    return next(parse(chosen.policy).rules).values["keep"]


def test_the_best_is_the_cheapest_that_loses_nothing_and_seldom_recalls():
    tuning = tune([reaching(4)], PLAIN)
    assert tuning.verified
    assert (keep_of(tuning.best), tuning.best.lost_references, tuning.best.recalls) == (4, 0, 0)
    assert tuning.best.cost_usd == min(s.cost_usd for s in tuning.tried if not s.lost_references and s.recalls <= 1)
    costs, losses = zip(*((s.cost_usd, s.lost_references) for s in tuning.frontier), strict=True)
    assert (costs, losses) == (tuple(sorted(costs)), tuple(sorted(set(losses), reverse=True)))
    assert losses[0] > losses[-1] == 0


def test_a_rare_long_reach_is_a_recall_and_max_risk_sets_the_share():
    run = reaching(30, actions=60, every=25)
    tuning = tune([run], PLAIN)
    assert (tuning.best.policy.partition(":")[0], tuning.best.recalls) == ("fold", 1)
    [recalled] = tuning.as_json()["best"]["recalled"]
    assert (recalled["value"], recalled["recall"], recalled["used_step"]) == (line(20), 21, 52)
    assert recalled["link"] == f"timeline?run={recalled['id']}&step=52"
    strict, bold = (tune([run], PLAIN, max_risk=share).best for share in (0, 2))
    assert (strict.recalls, strict.lost_references, bold.lost_references) == (0, 0, 1)
    assert bold.cost_usd < tuning.best.cost_usd < strict.cost_usd


def test_the_limits():
    scores = [score("a", cost=0.9), score("b", cost=0.7, recalls=5), score("c", cost=0.6, recalls=6)]
    scores += [score("d", cost=0.5, lost=7), score("e", cost=0.1, peak=99)]
    chosen = [choose(scores, Limits(50, share)).policy for share in (0, None, 6, 7)]
    assert chosen == ["a", "b", "c", "d"]


def test_where_cache_use_is_unknown_the_choice_is_no_dearer_either_way():
    none = score("none", cost_with_cache_usd=0.3, cost_without_cache_usd=1.0)
    breaks = score("breaks", cost=0.5, cost_with_cache_usd=0.4, cost_without_cache_usd=0.5)
    spares = score("spares", cost=0.8, cost_with_cache_usd=0.25, cost_without_cache_usd=0.8)
    assert choose([none, breaks, spares], Limits(unpruned=none)) is spares
    words = describe_change(replace(breaks, input_tokens=50), none, cached=False)
    assert "−50% cost without caching (+33% if there was a cache)" in words


@pytest.mark.parametrize(
    ("cache", "settings"), [("none", "ratio=1"), ("prefix", "ratio=12"), ("breakpoint", "ratio=12,cache=marked")]
)
def test_it_fills_in_the_cache_settings_of_fold(cache, settings):
    assert tune([uniform(4)], Pricing(prices=PRICES, cache=cache)).tried[1].policy == f"fold:keep=2,{settings}"


def test_two_actions_always_stay():
    run = reaching(1)
    for tried in tune([run], PLAIN).tried:
        assert list(observations(run, tried.policy).values())[-2:] == [long(line(21)), long(line(22))]


def test_without_references_nothing_that_drops_steps_is_tried():
    tuning = tune([uniform(30)], CACHED)
    assert not tuning.verified
    names = {rule.name for tried in tuning.tried for rule in parse(tried.policy).rules}
    assert names == {"none", "fold", "focus", "cap", "mask", "digest"}
    assert tuning.best.cost_usd < 0.4202
    assert "Unverified" in recommendation(tuning)[1][-1]


@pytest.mark.parametrize("run", [run_of(*[act()] * 6), run_of(), run_of(act())], ids=["small", "empty", "one step"])
def test_where_nothing_saves_money_the_answer_is_not_to_prune(run):
    tuning = tune([run], CACHED)
    assert tuning.best.policy == "none"
    assert recommendation(tuning) == ("Don't prune", ["No policy that was tried costs less."])


def test_one_huge_observation_outside_the_sample_is_found(monkeypatch):
    monkeypatch.setattr("steplens.pruning.tuning.search._SAMPLE_ACTIONS", 1)
    runs = [run_of(act(long(lines=9000 if place == 5 else 2)), act()) for place in range(12)]
    tuning = tune(runs, CACHED)
    assert tuning.best.cost_usd < tuning.unpruned.cost_usd / 2


def test_a_sample_that_recalls_less_than_the_rest_does_not_decide(monkeypatch):
    monkeypatch.setattr("steplens.pruning.tuning.search._SAMPLE_ACTIONS", 1)
    monkeypatch.setattr("steplens.pruning.tuning.search._SAMPLE_RUNS", 1)
    best = tune([reaching(1), reaching(5)], PLAIN).best
    assert (keep_of(best), best.recalls, best.lost_references) == (5, 0, 0)


def test_a_sample_that_recalls_a_little_more_than_the_rest_does_not_decide(monkeypatch):
    monkeypatch.setattr("steplens.pruning.tuning.search._SAMPLE_ACTIONS", 1)
    monkeypatch.setattr("steplens.pruning.tuning.search._SAMPLE_RUNS", 1)
    sampled = reaching(8, actions=32, every=12)
    assert keep_of(tune([sampled], PLAIN).best) > 2
    best = tune([sampled, reaching(1, actions=32)], PLAIN).best
    assert (keep_of(best), best.recalls) == (2, 2)


def test_the_best_fits_the_context_even_if_that_costs_more():
    tuning = tune([uniform(6)], CACHED, max_context=7000)
    assert tuning.best.peak_tokens <= 7000 < tuning.unpruned.peak_tokens


def test_cutting_deep_into_the_newest_observation_is_the_last_resort():
    run = run_of(*(act(f"key_{n + 100}\n" + long(lines=2000), f"use(key_{n + 99})") for n in range(8)))
    assert "max_chars=1000+" in tune([run], PLAIN, max_context=1200).best.policy + "+"


@pytest.mark.parametrize(("limit", "words"), [(10, "The smallest peak is"), (3500, "The closest is")])
def test_it_says_so_when_nothing_safe_fits(limit, words):
    tuning = tune([reaching(12)], PLAIN, max_context=limit)
    assert tuning.best is None
    assert words in recommendation(tuning)[1][0]


def test_without_a_price_it_ranks_by_tokens():
    tuning = tune([reaching(3)])
    assert (tuning.best.cost_usd, tuning.best.lost_references) == (None, 0)
    assert tuning.best.input_tokens < tuning.unpruned.input_tokens / 2
    answer, notes = recommendation(tuning)
    assert answer == f"For the fewest tokens, use {tuning.best.policy}"
    assert next(parse(tuning.best.policy).rules).description in notes[1]
    assert all(words in " ".join(notes) for words in ("no price", "fewer tokens can cost more"))


def test_left_out_runs_have_no_say_in_the_choice_that_is_tried_on_them():
    runs, shares = [reaching(2), reaching(2), reaching(7)], []
    tuning = tune(runs, PLAIN, progress=shares.append)
    assert tuning.best.lost_references == 0
    assert [(part.runs, part.chosen.lost_references) for part in tuning.held_out] == [((1,), 0), ((2,), 0), ((3,), 17)]
    assert tuning.held_out[2].chosen.policy == tune(runs[:2], PLAIN).best.policy
    assert held_out_summary(tuning).endswith(
        "17 values lost. Without them it chose another policy 1 of 3 times, and only that did the harm."
    )
    assert shares == sorted(shares)
    assert 0 < shares[0] < 0.5 < shares[-1] < 1


def test_it_gives_the_spread_and_the_runs_that_get_dearer():
    runs = [uniform(60), uniform(12), uniform(2)]
    tuning = tune(runs, CACHED)
    costs = [
        [steplens.simulate(run, spec, cache="prefix", price=str(PRICES)).score.cost_usd for run in runs]
        for spec in (tuning.best.policy, "none")
    ]
    changes = [new / old - 1 for new, old in zip(*costs, strict=True)]
    assert tuning.changes == pytest.approx(changes)
    assert f"{sum(share > 0 for share in changes)} of 3 runs get" in details(tuning)[0]


def test_hindsight_keeps_each_message_until_its_last_use():
    # Every call but the first sees the system prompt of 2,500 tokens and the last action's 1,700.
    assert tune([uniform(10)], PLAIN).hindsight == (40_300, pytest.approx((40_300 * 3 + 2000 * 15) / 1e6))
    near, far = (tune([reaching(distance)], PLAIN).hindsight.input_tokens for distance in (1, 6))
    assert far > 4 * near


def test_the_advice_for_a_run(monkeypatch):
    def advised(run):
        policy = first_policy(run, CACHED)
        return advice(*(simulation_of(run, spec, CACHED) for spec in (policy, "recorded")))

    assert advised(run_of(act(), act())) == (
        False,
        "Don't prune this run: no policy saves anything within the limit of risk.",
    )
    assert advised(uniform(30))[1].startswith(f"Use {tune([uniform(30)], CACHED).best.policy}: −")
    assert advised(uniform(30, state="running"))[1].startswith("Use fold:ratio=12: −")
    monkeypatch.setattr("steplens.pruning.reporting.advice._FIRST_STEPS", 5)
    assert [len(beginning(uniform(calls)).steps) for calls in (10, 11)] == [10, 5]


@pytest.mark.slow
def test_a_run_outside_the_sample_is_read_once():
    reads = Counter()

    class Counted:
        def __len__(self):
            return 12

        def map(self, function, places):
            reads.update(places)
            return (function(uniform(70)) for _ in places)

    assert tune(Counted(), PLAIN).bill.input_tokens == 12 * tune([uniform(70)], PLAIN).bill.input_tokens
    assert min(reads.values()) == 1


def test_the_work_on_each_run_can_be_done_in_another_process():
    class Elsewhere:
        def __len__(self):
            return 2

        def map(self, function, places):
            for place in places:
                work = pickle.loads(pickle.dumps(function))
                yield pickle.loads(pickle.dumps(work(reaching(3 + place, actions=8))))

    assert tune(Elsewhere(), PLAIN) == tune([reaching(3, actions=8), reaching(4, actions=8)], PLAIN)


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (score(tokens=59, cost=1.12, lost=2), "−41% tokens, but +12% cost with caching on; 2 values lost"),
        (score(tokens=59, cost=0.8), "−41% tokens and −20% cost with caching on; no value lost"),
        (score(tokens=120, cost=0.8), "+20% tokens, but −20% cost with caching on; no value lost"),
        (score(tokens=59, cost=None, references=0), "−41% tokens; no evidence on what is lost"),
        (score(tokens=59, cost=None, recalls=2), "−41% tokens; no value lost, a recall in 2 of 100 actions"),
        (score(), "No change in tokens or cost; no value lost"),
    ],
)
def test_the_verdict(after, words):
    assert describe_change(after, score(), cached=True) == words


def test_a_change_is_never_rounded_to_nothing_or_everything():
    assert [change(new, 10_000) for new in (10_000, 10_001, 9_950, 1, 0)] == ["±0%", "+0.1%", "−0.5%", "−99%", "−100%"]
