"""Filters, order, labels, scores and search, on both databases."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from steplens.errors import InputError
from steplens.model import Action, Run, Score, Task, ToolCall, ToolResult, Usage
from steplens.store import Selection, Store, child_id
from tests.store.runs import family, small


def refuse(name, given):
    raise ValueError(f"{name}={given}")


def titles(store, **query):
    lists = {name: value if isinstance(value, list) else [value] for name, value in query.items()}
    return [row.title for row in store.query.rows(Selection.parse(lists, refuse))]


def costing(title, dollars, **facts):
    return Run(steps=[Task(text=title), Action(usage=Usage(10, 1, cost_usd=dollars))], **facts)


def test_filters_and_order(store):
    failure = Action(calls=[ToolCall("fetch", {}, "1")], results=[ToolResult("1", "KeyError: 'shelf'", True)])
    store.adding.add_all(
        [
            costing("cheap", 0.1, labels={"team": "a", "size": "1"}, score=Score(1), task_id="t"),
            Run(steps=[Task(text="unknown"), failure], labels={"team": "ab"}),
            costing("dear", 2.0, labels={"team": "b", "size": "1"}, score=Score(0), task_id="t"),
            costing("Middling", 0.5, score=Score(0.5)),
        ]
    )
    assert titles(store) == ["Middling", "dear", "unknown", "cheap"]
    assert titles(store, sort="cost") == ["cheap", "Middling", "dear", "unknown"]
    assert titles(store, sort="-cost") == titles(store, sort="score") == ["dear", "Middling", "cheap", "unknown"]
    assert titles(store, sort="title") == ["cheap", "dear", "Middling", "unknown"]
    assert titles(store, cost="..0.5") == ["Middling", "cheap"]
    assert titles(store, steps="2..", failed="1..") == titles(store, tool="fetch") == ["unknown"]
    assert [titles(store, score=word) for word in ("right", "wrong", "other", "none")] == [
        ["cheap"],
        ["dear"],
        ["Middling"],
        ["unknown"],
    ]
    assert titles(store, where="team=a") == titles(store, where=["team=a", "team=ab", "size=1"]) == ["cheap"]
    assert titles(store, where="team=") == ["Middling"]
    assert titles(store, task="t", outcome="unfinished", sort="outcome") == ["dear", "cheap"]
    [cause], [tool] = (store.query.details(kind, Selection(where=[("team", "ab")])) for kind in ("causes", "tools"))
    assert (titles(store, cause=cause.cause), tool[1:5]) == (["unknown"], ("fetch", "", 1, 1))
    assert store.query.sums(Selection())[:5] == (4, 3, 1, 1, 3)
    assert store.query.facets().labels == {"size": {"1": 2}, "team": {"a": 1, "ab": 1, "b": 1}}


@pytest.mark.parametrize("query", [{"cost": ["5"]}, {"steps": ["nan.."]}, {"where": ["team"]}, {"sort": ["id; --"]}])
def test_a_bad_parameter_is_named(query):
    with pytest.raises(ValueError, match=f"^{next(iter(query))}="):
        Selection.parse(query, refuse)


def test_days_are_whole_and_the_readers_own():
    low, high = Selection.parse({"date": ["2026-03-01..2026-03-01"]}, refuse, offset=5 * 3600).bounds["date"]
    assert low == datetime(2026, 3, 1, 5, tzinfo=UTC).timestamp()
    assert high == pytest.approx(low + 86_400, abs=0.01)


def test_labels_and_scores_live_beside_the_run(store, where):
    run = small(labels={"team": "a", "old": "x"}, score=Score(0, "a rule", "8"))
    run_id, other = store.add(run), Store(where)
    revision = other.runs.revision(run_id)
    store.labels.set([run_id], {"team": "b\n\x00'", "old": "", "n": 3})
    store.scores.set({run_id: Score(1, "a person")})
    assert (store.tables.stamp().behind, other.runs.revision(run_id) != revision) == (0, True)
    for _ in range(2):
        [row] = other.query.rows()
        assert (row.labels, row.score, row.expected) == ({"model": "gpt-4o", "team": "b ␀'", "n": "3"}, 1, "8")
        assert other.get(run_id).score == Score(1, "a person", "8")
        assert store.add(replace(run, warnings=("Read anew.",))) == run_id
    store.scores.set({run_id: None})
    assert other.query.rows()[0].score_rule == "a rule"
    with pytest.raises(InputError, match="without ="):
        store.labels.set([run_id], {"a=b": "c"})


def test_adding_again_brings_a_score_that_has_come_since_and_loses_none(store):
    run_id = store.add(small())
    assert store.add(small(score=Score(1))) == store.add(small()) == run_id
    assert store.query.rows()[0].score == 1


def test_search_is_literal_covers_all_text_and_names_the_step(store):
    call = ToolCall("grep", {"pattern": "a_b%\nc"}, "1")
    steps = [Task(text="word " * 1000 + "Straße 9"), Action(calls=[call], observation="\x00No such\tShelf (2)")]
    first, second = store.adding.add_all([Run(steps=steps, system_prompt="Be brief."), family()])

    def found(text):
        hits = list(store.search.hits(store.query.ids(), text))
        assert {hit.id[:16] for hit in hits} <= set(store.query.ids(Selection(text)))
        return [(hit.id, hit.step) for hit in hits]

    assert found("STRASSE 9") == [(first, 1)]
    assert found("such\tshelf (") == found("A_B%\nc") == found("\x00no") == [(first, 2)]
    assert found("be BRIEF") == [(first, None)]
    assert found("no such crate") == [(child_id(second, 2, 0), 2), (child_id(second, 2, 1), 2)]
    assert found("a_b_") == found("shelf no") == store.query.ids(Selection("shelf no")) == []
    assert next(store.search.hits([first], "9", before=7)).excerpt == "…Straße 9"


def test_a_page_gets_what_is_ready_while_a_thread_does_the_rest(store, monkeypatch):
    store.add(small())
    store.runs.put("0" * 16, small("later"))
    store.tables.longest_wait = 0
    with store.tables._refreshing:
        assert (store.query.count(), store.tables.stamp().behind) == (1, 1)
    store.tables._background[0].wait()
    assert (store.query.count(), store.tables.stamp().behind) == (2, 0)
