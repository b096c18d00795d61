import random
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations
from statistics import fmean

import pytest
from scipy import stats

from steplens import Action, Run, Task
from steplens.errors import InputError
from steplens.findings.causes import merged_message, shared_wording
from steplens.model import Score
from steplens.reporting import gates, wording
from steplens.reporting.chart import chart_of, trends_of
from steplens.reporting.file import report_file
from steplens.reporting.report import report
from steplens.reporting.sections import report_json
from steplens.reporting.source import GivenSource
from steplens.reporting.stored import report_at
from steplens.reporting.terminal import text_blocks
from steplens.reporting.view import ReportView
from steplens.sets.run_summary import report_rows
from steplens.sets.statistics import difference_interval, excess_chance
from steplens.store import Selection, Store
from tests.reporting.test_report import members, report_on, struck

MONDAY = datetime(2026, 3, 2, 23, 30, tzinfo=UTC).timestamp()
DAY = 86_400


def trials(*scores_by_trial, **labels):
    return [run for n, scores in enumerate(scores_by_trial) for run in members(scores, trial=str(n), **labels)]


def test_pass_k_is_the_share_of_all_draws_of_k_trials_that_pass():
    rng = random.Random(1)
    scores = [[float(rng.random() < 0.6) for _ in range(12)] for _ in range(4)]
    made = report_json(report_on(trials(*scores)))
    [group], tasks = made["groups"], list(zip(*scores, strict=True))
    drawn = [fmean(all(draw) for task in tasks for draw in combinations(task, k)) for k in range(1, 5)]
    assert group["pass_k"] == pytest.approx(drawn)
    assert group["flaky"] == sum(0 < sum(task) < 4 for task in tasks)
    assert {row["task"]: (row["runs"], row["passed"]) for row in made["tasks"]} == {
        f"t{n}": (4, sum(task)) for n, task in enumerate(tasks)
    }


def test_pass_k_covers_the_tasks_with_enough_scored_trials():
    [group] = report_on(trials([1, 1, 0], [1, 0, None], [1])).groups
    assert (group.pass_k, group.pass_k_tasks) == ([0.5, 0.5], [3, 2])


def test_different_set_ups_are_not_called_flaky_trials():
    runs = members([1, 0], set_up="a") + members([0, 0], set_up="b")
    assert "flaky" not in " ".join(wording.sentences(report_on(runs, by="")))
    assert "1 of 2 tasks is flaky" in " ".join(wording.sentences(report_on(trials([1, 0], [0, 0]))))


@pytest.mark.parametrize(
    ("tasks", "wins", "losses"), [(20, 0.0, 0.08), (50, 0.1, 0.1), (100, 0.01, 0.04), (8, 0.5, 0.1)]
)
def test_the_interval_holds_the_true_difference_95_times_in_100(tasks, wins, losses):
    chances, covered = stats.multinomial(tasks, [wins, losses, 1 - wins - losses]), 0
    for won in range(min(tasks, 16) + 1):
        for lost in range(min(tasks - won, 16) + 1):
            ties = tasks - won - lost
            low, high = difference_interval([1] * won + [-1] * lost + [0] * ties, of_passes=True)
            covered += chances.pmf([won, lost, ties]) if low <= wins - losses <= high else 0
    assert covered > 0.94


def test_other_scores_get_the_paired_t_interval():
    old, new = [0.2, 0.5, 0.7, 0.4], [0.3, 0.55, 0.6, 0.6]
    [pair] = report_on(members(old, set_up="baseline") + members(new, set_up="new")).pairs
    assert pair.interval == pytest.approx(tuple(stats.ttest_rel(new, old).confidence_interval()))


def test_equal_results_bound_the_difference_by_the_number_of_tasks():
    def said(tasks):
        return wording.sentences(report_on(members([1] * tasks, set_up="base") + members([1] * tasks, set_up="new")))

    assert "By the 95% interval, new is at most 3 points worse." in said(100)
    assert "By the 95% interval, new is at most 24 points worse." in said(10)


def test_a_bare_value_is_named_with_its_key():
    made = report_on(trials([0, 1], [1, 1]), by="trial")
    assert wording.sentences(made)[0] == "trial=1 passed 2 of 2 and trial=0 1 of 2."


def test_unscored_runs_do_not_pass_the_score_gate():
    def failures(old, new):
        made = report_on(members(old, set_up="baseline") + members(new, set_up="new"))
        return list(gates.failures(made, gates.parse(["score"])))

    assert failures([1] * 10, [1] * 7 + [None] * 3) == ["score: 3 of the 10 runs of new have no score, over 10%."]
    assert "is worse if it failed those" in failures([1] * 100, [1] * 92 + [None] * 8)[0]
    assert failures([1] * 100, [1] * 98 + [None] * 2) == []


def test_a_cause_that_goes_with_failing_outranks_a_commoner_one():
    runs = members([0] * 20 + [1] * 30)
    causes = struck(runs[10:45], "Slow", outside=False) + struck(runs[:8], "Sold out", outside=False)
    made = report_on(runs, causes)
    assert [(cause.message, cause.goes_with_failing) for cause in made.causes] == [("Sold out", True), ("Slow", False)]
    assert made.causes[0].p_value == pytest.approx(stats.fisher_exact([[8, 0], [12, 30]], "greater").pvalue)
    assert "all 8 scored runs with it failed, against 29% of those without" in " ".join(wording.sentences(made))
    assert excess_chance(0, 0, 0, 0) == 1


@pytest.mark.parametrize(
    ("messages", "merged"),
    [
        (["Import of numpy is not allowed.", "Import from a.b is not allowed."], "Import … is not allowed."),
        (["No seats on flight XY290", "No seats on flight XY088"], "No seats on flight …"),
        (["Booking K1NW8N is closed", "Booking 4WQ150 is closed"], "Booking … is closed"),
        (["The total is 305, not 255, for 2", "The total is 99.5, not 7, for 2"], "The total is …, not …, for 2"),
        (["Closed on 2024-05-13", "Closed on 2024-05-14"], "Closed on …"),
        (["Card not found", "Card gift_7504069 not found"], "Card … not found"),
        (["No seats on flight XY290"] * 2, "No seats on flight XY290"),
    ],
)
def test_one_cause_has_placeholders_where_its_messages_differ(messages, merged):
    assert len(set(map(shared_wording, messages))) == 1
    assert merged_message(messages) == merged


@pytest.mark.parametrize(
    "messages", [("HTTP404 from it", "HTTP503 from it"), ("No module named 'h5py'", "No module named 'six'")]
)
def test_other_causes_stay_apart(messages):
    assert len(set(map(shared_wording, messages))) == 2


def dated_runs():
    days = [0, 0, 1, 1, 8, 8, None]
    runs = members([1, 1, 1, 0, 0, 0, 1])
    return [
        replace(run, started=None if day is None else MONDAY + day * DAY, duration=10.0 + n, added=MONDAY + 50 * DAY)
        for n, (run, day) in enumerate(zip(runs, days, strict=True))
    ]


def test_runs_are_grouped_by_when_they_ran_and_never_by_when_they_were_stored():
    runs = dated_runs()
    made = report_on(runs, struck(runs[3:6], "Sold out", outside=False), by="day")
    groups = [(group["name"], group["passed"], group["seconds"]) for group in report_json(made)["groups"]]
    assert groups == [("2026-03-02", 2, 21), ("2026-03-03", 1, 25), ("2026-03-10", 0, 29), ("(no date)", 1, 16)]
    assert report_json(made)["causes"][0]["first_day"] == "2026-03-03"
    assert "“Sold out” first appears on 2026-03-03, and is in 3 runs." in wording.sentences(made)
    assert [[point.value for point in trend.points] for trend in trends_of(made)] == [
        [1, 0.5, 0],
        [0.01] * 3,
        [10.5, 12.5, 14.5],
    ]
    assert [group.name for group in report_on(runs, by="week").groups] == ["2026-03-02", "2026-03-09", "(no date)"]
    assert report_on(runs, by="day", offset=-3600).groups[0].name == "2026-03-03"
    with pytest.raises(InputError, match="None of these runs records when it ran"):
        report_on(runs[-1:], by="day")


def test_an_outage_on_some_days_is_said_without_a_comparison():
    runs = [replace(run, started=MONDAY + n // 4 * DAY) for n, run in enumerate(members([1] * 4 + [0] * 8))]
    made = report_on(runs, struck(runs[5:], "No credits", outside=True), by="day")
    [(_, warning)] = wording.warnings(made)
    assert "in all 4 runs of 2026-03-04, and often in 1 other day." in warning
    assert made.shown_baseline is None


def test_a_week_leads_to_its_runs_within_the_filter():
    view = ReportView(report_on(dated_runs(), by="week"), "page", {"by": ["week"], "date": ["2026-03-03.."]})
    assert view.runs_address("2026-03-02") == "?date=2026-03-03..2026-03-08"


def test_close_points_share_one_label_in_their_order():
    runs = members([1, 0], 0.0102, set_up="a") + members([1, 0], 0.01, set_up="b") + members([1, 1], 0.01, set_up="c")
    assert {point.name: point.label for point in chart_of(report_on(runs)).points} == {"a": "B, A", "b": "", "c": "C"}


def test_tasks_with_a_long_shared_prompt_are_told_apart_and_cut_from_a_shared_report_when_deleted():
    prompt = "You are a careful clerk, and you answer in few words. " * 10
    runs = [
        Run(steps=[Task(text=f"{prompt}Count the {thing}."), Action(answer=f"{n}")], score=Score(n))
        for thing in ("crates", "barrels")
        for n in (0, 1)
    ]
    with Store() as store:
        ids = store.adding.add_all(runs)
        stored = report_at(store, "", 0)
        given = report(GivenSource(report_rows(store.get(run_id)) for run_id in ids))
        for made in (stored, given):
            titles = {task["title"] for task in report_json(made)["tasks"]}
            assert titles == {
                "…Count the crates.",
                "…Count the barrels.",
            }
        assert store.query.title(store.get(ids[0])) == "…Count the crates."
        assert store.query.count(Selection.of_query("date=2000-01-01..")) == 0
        page = report_file(stored, store.get).redacted([]).html()
        token = store.shares.add_report(ids, page, {"report": True}).token
        store.runs.delete(*ids[:2])
        assert b"crates" in page
        assert [word in store.shares.snapshot(token) for word in (b"crates", b"barrels")] == [False, True]


def test_any_page_of_the_tasks_is_that_part_of_the_whole_list():
    rng = random.Random(2)
    tasks = report_on(trials(*([rng.choice([0, 1, None]) for _ in range(30)] for _ in range(2)))).tasks
    keys = [task.key for task in tasks]
    assert sorted(keys) == sorted(f"t{n}" for n in range(30))
    assert [task.key for start in range(0, 35, 7) for task in tasks[start : start + 7]] == keys


def test_the_same_scores_in_another_order_are_a_tie():
    runs = trials([0.1], [0.2], [0.3], set_up="base") + trials([0.3], [0.2], [0.1], set_up="new")
    [pair] = report_on(runs, by="set_up").pairs
    assert (pair.wins, pair.losses, pair.difference) == (0, 0, 0)


@pytest.mark.parametrize("marked", [0, 4_000, 9_950, 10_000, 10_050, 10_400])
def test_fishers_test_holds_for_many_runs(marked):
    expected = stats.hypergeom.sf(marked - 1, 100_000, 50_000, 20_000)
    assert excess_chance(marked, 20_000, 50_000, 100_000) == pytest.approx(expected, rel=1e-6)


def test_a_file_names_columns_in_tooltips_but_no_hidden_group():
    runs = trials([1, 0], [0, 0], owner="ann@example.org") + trials([1, 1], [0, 1], owner="team")
    made = report_on(runs, struck(runs[:2], "Sold out", outside=False), by="owner")
    page = report_file(made, lambda _: Run()).redacted([]).html()
    assert b"[EMAIL_1]" in page
    assert b'title="In A"' in page
    assert b"ann@" not in page


def test_many_trials_leave_room_for_the_tasks_name():
    runs = [run for name in "abc" for run in trials(*[[1]] * 25, set_up=name)]
    *_, grid = text_blocks(report_on(runs, by="set_up"))
    assert grid.rows == [[*["✓" * 10 + " +15"] * 3, "t0: Task 0"]]
