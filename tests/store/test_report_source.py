"""The store gives a report what the runs themselves would, though it reads the text of few of them."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from steplens import load_all
from steplens.model import Score
from steplens.reporting import sections
from steplens.reporting.report import report
from steplens.reporting.source import GivenSource
from steplens.reporting.stored import report_at
from steplens.reporting.view import ReportView
from steplens.sample_runs import EVAL_FILE
from steplens.sets.clues import clue_row
from steplens.sets.peers import EvalRun, explain_all
from steplens.sets.run_summary import report_rows
from steplens.store import Selection
from tests.store.test_reasons import selling, trial


def from_the_runs(store, query):
    runs = {run.id: run for run in map(store.get, store.query.ids())}
    rows = {run_id: report_rows(run) for run_id, run in runs.items()}
    summaries = [own.summary for own in rows.values()]
    why = explain_all([EvalRun(own.id, own.labels, own.task, own.score, clue_row(runs[own.id])) for own in summaries])
    chosen = store.query.ids(Selection.of_query(query))
    return report(GivenSource(rows[own]._replace(reason=next(iter(why[own].reasons), None)) for own in chosen))


def drawn(made):
    return sections.report_json(made), sections.draw(ReportView(made, "page"))


@pytest.mark.slow
def test_it_equals_a_report_on_the_runs_whatever_the_filter(store):
    chance = random.Random(3)
    ids = store.adding.add_all(load_all(EVAL_FILE))
    for name in ("monday", "tuesday", ""):
        store.labels.set(chance.sample(ids, 30), {"eval": name})
    store.scores.set({run_id: Score(chance.choice([0, 1, 0.5]), "me") for run_id in chance.sample(ids, 20)})
    for query in ("", "where=eval=monday", "where=eval=", "score=wrong", "where=set_up=baseline&steps=4.."):
        assert drawn(report_at(store, query, 0)) == drawn(from_the_runs(store, query))


def test_runs_with_the_same_clues_can_have_other_reasons_in_another_eval(store):
    wrong = [selling(task, "medlar", 0, name) for name in ("monday", "tuesday") for task in (name, name.upper())]
    lenient = [selling(task, "quince", 1) for task in ("Three", "Four")]
    store.adding.add_all([*wrong, *lenient])
    found = {reason: len(places) for reason, places in report_at(store, "", 0).source.by_reason.items()}
    assert found == {("unexplained", ""): 2, ("wrong_call", "weigh"): 2}


def test_a_report_can_be_drawn_though_its_runs_have_just_been_deleted(store):
    long = "Sell whatever fruit is ripe, at the price of the day. " * 3
    ids = store.adding.add_all([trial(f"{long}{task}", fruit, n) for task in "AB" for n, fruit in enumerate("xy")])
    made = report_at(store, "", 0)
    store.runs.delete(*ids)
    figures, nodes = drawn(made)
    assert (figures["failures"][0]["runs"], bool(nodes)) == (2, True)


def test_a_score_that_a_person_gives_counts_at_once(store):
    [run_id] = store.adding.add_all([replace(trial("One", "fig", 0), score=None)])
    assert report_at(store, "", 0).total.scored == 0
    store.scores.set({run_id: Score(1, "me")})
    assert report_at(store, "", 0).total.passed == 1


def test_whoever_asks_for_an_answer_that_is_under_way_waits_for_it(store):
    begun, may_end = threading.Event(), threading.Event()

    def slowly():
        begun.set()
        return may_end.wait(30) and "first"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(store.tables.remembered, "key", slowly)
        begun.wait(30)
        second = pool.submit(store.tables.remembered, "key", lambda: "second")
        threading.Timer(0.1, may_end.set).start()
    assert (first.result(), second.result()) == ("first", "first")
