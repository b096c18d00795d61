"""The totals equal what the runs add up to, and everyday work reads no more of a large store than of a small one."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import event

from benchmarks.large_store import eval_name, repeat_eval
from steplens.model import Action, Agent, Run, Score, Task, Usage
from steplens.pages.runs import runlist
from steplens.reporting import sections
from steplens.reporting.stored import stored_report
from steplens.reporting.view import ReportView
from steplens.runset.adding import add_sources
from steplens.store import Selection, Store, refresh
from tests.store.runs import ID, append, small

SELECTIONS = [
    "",
    "score=wrong",
    "score=other&model=a",
    "score=none",
    "outcome=answered&where=team=x",
    "outcome=unfinished",
    "where=team=x&where=team=y&where=score=right",
    "where=eval=one&sort=-cost",
]


def varied(number, choose):
    steps = [Task(text=f"Task {number}"), Action(usage=Usage(10, 1, cost_usd=choose([None, 0, 0.1, 0.7, 1e17])))]
    return Run(
        steps=[*steps, *choose([[], [Action(answer="7")]])],
        agent=Agent(model=choose([None, "a", "b"])),
        score=choose([None, Score(0), Score(1), Score(0.3)]),
        labels={"eval": choose(["one", "two", ""]), "team": choose(["x", "y", ""])},
    )


def assert_totals_are_true(store):
    runs = store.query.rows()
    for query in SELECTIONS:
        chosen = Selection.of_query(query)
        one_by_one = replace(chosen, except_ids=["none"])  # The totals can't answer this.
        assert store.query.sums(chosen)[:-1] == pytest.approx(store.query.sums(one_by_one)[:-1], rel=1e-12, abs=1e-9)
        assert store.query.rows(chosen, limit=2) == store.query.rows(one_by_one)[:2]
        assert store.query.sample(chosen, 2) == sorted(store.query.ids(one_by_one))[:2]
    facets = store.query.facets()
    assert store.tables.stamp().runs == len(runs)
    assert facets.outcomes == Counter(run.status for run in runs)
    assert facets.models == Counter(run.model for run in runs if run.model)
    counted = {(key, value): count for key, values in facets.labels.items() for value, count in values.items()}
    assert counted == Counter(label for run in runs for label in run.labels.items())
    names = {run.labels["eval"] for run in runs if "eval" in run.labels}
    added = {name: [run.added for run in runs if run.labels.get("eval") == name] for name in names}
    expected = {name: (len(times), max(times)) for name, times in added.items()}
    assert {own.name: (own.runs, own.added) for own in store.evals.all()} == expected


def change_at_random(store, number, chance):
    ids = store.query.ids()
    some = chance.sample(ids, min(len(ids), 3))
    chance.choice(
        [
            lambda: store.adding.add_all(varied(f"{number} {each}", chance.choice) for each in range(4)),
            lambda: store.labels.set(some, {chance.choice(["eval", "team"]): chance.choice(["one", "", "two"])}),
            lambda: store.scores.set(dict.fromkeys(some, chance.choice([None, Score(1, "me"), Score(0.5, "me")]))),
            lambda: store.runs.delete(*ids[:1], *some[:1]),
            lambda: store.trash.restore(store.trash.put(some)),
            lambda: store.runs.put(chance.choice(ids or [ID]), varied(number, chance.choice)),
        ]
    )()


@pytest.mark.slow
def test_the_totals_follow_every_change(store):
    chance = random.Random(1)
    store.adding.add_all(varied(f"first {number}", chance.choice) for number in range(12))
    for number in range(30):
        change_at_random(store, number, chance)
        assert_totals_are_true(store)


@pytest.mark.slow
def test_the_totals_survive_writers_at_once(store, where):
    def write(seed):
        chance = random.Random(seed)
        with Store(where) as own:
            for number in range(8):
                ids = own.adding.add_all(varied(f"{seed} {number} {each}", chance.choice) for each in range(3))
                own.labels.set([shared], {"team": chance.choice("xy")})
                own.runs.delete(ids[0])

    shared = store.add(small())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert store.query.count() == 1 + 4 * 8 * 2
    assert_totals_are_true(store)


def test_a_deleted_run_leaves_nothing_in_a_sum(store):
    costs = [0, 0.1, 0.2, 1e17]
    ids = store.adding.add_all(Run(steps=[Action(usage=Usage(1, 1, cost_usd=cost))]) for cost in costs)
    for run_id in ids[1:]:
        store.runs.delete(run_id)
    assert store.query.sums(Selection()).cost_usd == 0


def test_a_live_run_is_counted_as_running_and_then_as_lost(store):
    append(store, 1)
    assert store.query.facets().outcomes == {"running": 1}
    with store.db.writing(counted=False) as connection:
        connection.exec_driver_sql("UPDATE runs SET seen = 0")
    assert store.query.facets().outcomes == {"lost": 1}
    assert [store.query.count(Selection(outcome=outcome)) for outcome in ("running", "lost")] == [0, 1]


def test_a_refresh_of_many_runs_takes_them_a_page_at_a_time(store, where, monkeypatch):
    store.adding.add_all(small(f"Task {number}") for number in range(7))
    with store.db.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET added = 5, tables_version = 'old'")
    monkeypatch.setattr(refresh, "_PAGE", 2)
    assert store.tables.stamp()[2:] == (7, 7, 7)
    store.tables.refresh()
    assert store.tables.stamp()[2:] == (7, 0, 0)


def test_a_run_that_starts_during_a_long_refresh_does_not_wait_for_its_end(store, monkeypatch):
    store.adding.add_all(small(f"Task {number}") for number in range(7))
    with store.db.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET tables_version = 'old'")
    monkeypatch.setattr(refresh, "_PAGE", 2)
    order, work_out = [], refresh._work_out

    def watched(stored, due):
        append(store, 1)
        order.append(due[0])
        return work_out(stored, due)

    monkeypatch.setattr(refresh, "_work_out", watched)
    store.tables.refresh()
    assert order.index(ID) == 2
    assert store.tables.stamp()[2:] == (8, 0, 0)


def test_a_copied_eval_is_as_good_as_an_added_one(store):
    ids = store.adding.add_all(small(f"Count {fruit}") for fruit in ("pears", "plums"))
    store.labels.set(ids, {"eval": eval_name(0)})
    repeat_eval(store, 3)
    copied = store.query.rows(), store.query.sums(Selection())[:-1], store.evals.all()
    assert store.query.count(Selection(search="plums")) == 3
    with store.db.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET tables_version = 'old'")
    assert (store.query.rows(), store.query.sums(Selection())[:-1], store.evals.all()) == copied
    assert_totals_are_true(store)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Of 2,000 and 8,000 runs. Both have one run of a rare kind."""
    found = [Store(tmp_path_factory.mktemp("store")) for _ in range(2)]
    for store, evals in zip(found, (10, 40), strict=True):
        facts = [{"score": Score(number % 2), "labels": {"team": "xyz"[number % 3]}} for number in range(200)]
        ids = store.adding.add_all(small(f"{'Count. ' * 30}{number}", **own) for number, own in enumerate(facts))
        store.labels.set(ids, {"eval": eval_name(0)})
        repeat_eval(store, evals)
        store.add(Run(steps=[Task(text="Wait")], agent=Agent(model="rare")))
    yield found
    for store in found:
        store.close()


def list_runs(query):
    def work(store):
        chosen = Selection.of_query(query)
        runlist._overview(store, chosen)
        assert runlist._page(store, chosen, 0, store.query.facets())
        store.evals.all()

    return work


def draw_report(query):
    def work(store):
        made = stored_report(store, Selection.of_query(query), None, None)
        assert sections.draw(ReportView(made, "page"))
        made.source.tool_uses("search")

    return work


def open_run(store):
    [run_id] = store.query.sample(Selection(where=[("eval", eval_name(1))], score="wrong"), 1)
    run = store.get(run_id)
    store.query.title(run)
    store.query.retries(run_id)
    store.reasons.peers(run)


def record(store):
    for number in range(1, 5):
        append(store, number)
        store.tables.catch_up()
    store.runs.delete(ID)


def label_and_delete(store):
    [run] = store.query.rows(limit=1)
    store.labels.set([run.id], {"seen": "yes"})
    store.trash.restore(store.trash.put([run.id]))
    store.tables.catch_up()


IN_EVAL = f"where=eval={eval_name(1)}"
FILTERS = ["", "score=wrong&sort=-cost", "where=team=x", IN_EVAL, f"{IN_EVAL}&where=team=x&sort=title"]
FILTERS += ["outcome=unfinished", "score=none&sort=-cost"]
WORK = {f"runs?{query}": list_runs(query) for query in FILTERS} | {
    "report": draw_report(IN_EVAL),
    "filtered report": draw_report(f"{IN_EVAL}&score=wrong"),
    "open": open_run,
    "record": record,
    "add": lambda store: add_sources(store, [small("Another task")]),
    "label and delete": label_and_delete,
}


def instructions(store, work):
    """How many SQLite runs for the work, after a change to the store."""
    hundreds = []

    def count(connection, *_):
        connection.set_progress_handler(lambda: hundreds.append(1), 100)

    store.settings.set("changed", random.random())
    event.listen(store.db._engine, "checkout", count)
    work(store)
    event.remove(store.db._engine, "checkout", count)
    return 100 * len(hundreds)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORK)
def test_work_does_not_grow_with_the_store(stores, name):
    """To pass over a row takes at least three instructions."""
    few, many = (instructions(store, WORK[name]) for store in stores)
    assert few > 0
    assert many - few < 2 * 6_000
