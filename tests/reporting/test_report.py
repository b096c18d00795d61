import random
from dataclasses import replace

import pytest
from scipy import stats

from steplens import Action, Run, Task
from steplens.errors import InputError
from steplens.reporting import gates, wording
from steplens.reporting.report import report
from steplens.reporting.sections import report_json
from steplens.reporting.source import GivenSource
from steplens.reporting.terminal import text_blocks
from steplens.sets.rows import CauseRow
from steplens.sets.run_summary import summary_of
from steplens.sets.summary import RunRows

ANSWERED = summary_of(Run(steps=[Task(text="Go."), Action(answer="Done.")]))


def members(scores, cost=0.01, **labels):
    name = "-".join(labels.values())
    shared = replace(ANSWERED, labels=labels, cost_usd=cost, input_tokens=100)
    return [replace(shared, id=f"{name}-{n}", title=f"Task {n}", task=f"t{n}", score=s) for n, s in enumerate(scores)]


def struck(runs, message, *, outside):
    return [(run.id, CauseRow(message, message, 2, 1, "search", False, outside)) for run in runs]


def report_on(runs, causes=(), **options):
    return report(GivenSource(RunRows(run, [row for of, row in causes if of == run.id]) for run in runs), **options)


@pytest.mark.parametrize("seed", range(10))
def test_the_verdict_is_that_of_the_exact_paired_test(seed):
    rng = random.Random(seed)
    old, new = ([float(rng.random() < share) for _ in range(40)] for share in (0.5, rng.random()))
    shuffled = members(old, set_up="baseline") + members(new, set_up="a")
    rng.shuffle(shuffled)
    [pair] = report_on(shuffled).pairs
    wins, losses = (sum(a > b for a, b in zip(*sides, strict=True)) for sides in ((new, old), (old, new)))
    p_value = stats.binomtest(wins, wins + losses).pvalue
    assert (pair.baseline, pair.tasks, pair.wins, pair.losses) == ("baseline", 40, wins, losses)
    assert pair.p_value == pytest.approx(p_value)
    assert pair.verdict == ("unclear" if p_value >= 0.05 else "better" if wins > losses else "worse")


def test_the_default_label_tells_runs_of_one_task_apart():
    runs = [
        *members([1, 0], model="m1", folder="a", exit_status="x"),
        *members([1, 1], model="m1", folder="b", exit_status="y"),
        *members([0, 0], model="m2", folder="c", exit_status="z"),
    ]
    assert report_on(runs).by == "folder"
    assert [group.runs for group in report_on(runs, by="").groups] == [6]
    with pytest.raises(InputError, match="Their labels are: exit_status, folder, model"):
        report_on(runs, by="modle")
    with pytest.raises(InputError, match="The groups are: a, b, c"):
        report_on(runs, baseline="d")


def test_unknown_is_never_zero():
    priced, unpriced = members([1, 0], set_up="a"), members([None, None], None, set_up="b")
    made = report_on([*priced, *unpriced])
    first, second = report_json(made)["groups"]
    assert (first["score"], first["cost_per_success"]) == (0.5, 0.02)
    assert (second["score"], second["interval"], second["cost_usd"]) == (None, None, None)
    assert "b is ungraded." in wording.sentences(made)
    assert "not counting 2 runs of unknown cost" in wording.sentences(made)[-1]


def test_only_a_cause_outside_the_agent_that_strikes_unevenly_makes_a_comparison_void():
    old, new = members([1] * 10, set_up="baseline"), members([0] * 10, set_up="new")

    def outcome(causes):
        made = report_on(old + new, causes)
        return made.pairs[0].void, [text for _, text in wording.warnings(made)]

    void, [warning] = outcome(struck(new, "No credit", outside=True))
    assert (void, "Comparisons with new are void" in warning) == ("No credit", True)
    assert outcome(struck(new, "NameError", outside=False)) == (None, [])
    assert outcome(struck(old[:3] + new[:4], "Timeout", outside=True)) == (None, [])
    void, [warning] = outcome(struck(old + new, "No credit", outside=True))
    assert (void, "in all 20 runs" in warning) == (None, True)


@pytest.mark.parametrize("outside", [False, True])
def test_a_void_comparison_shows_no_saving(outside):
    old, new = members([1] * 10, set_up="baseline"), members([0] * 10, cost=0.005, set_up="new")
    tables = text_blocks(report_on(old + new, struck(new, "No credit", outside=outside)))
    assert ("−50%" in repr(list(tables))) != outside


@pytest.mark.parametrize(
    ("scores", "cost", "gate", "fails"),
    [
        ([0] * 10, 0.01, "score", True),
        ([0, *[1] * 9], 0.01, "score", False),
        ([None] * 10, 0.01, "score", True),
        ([0] * 5 + [None] * 5, 0.01, "score", True),
        ([1] * 5, 0.01, "score", False),
        ([1] * 10, 0.011, "score,cost:+10%", False),
        ([1] * 10, 0.0111, "score,cost:+10%", True),
        ([1] * 10, None, "cost:+10%", True),
    ],
)
def test_gates(scores, cost, gate, fails):
    made = report_on(members([1] * 10, set_up="main") + members(scores, cost, set_up="branch"))
    assert bool(list(gates.failures(made, gates.parse([gate])))) == fails


def test_a_gate_needs_a_known_name_and_two_groups():
    with pytest.raises(InputError, match="no gate 'speed'"):
        gates.parse(["speed"])
    with pytest.raises(InputError, match="form one group"):
        list(gates.failures(report_on(members([1], set_up="a")), gates.parse(["score"])))
