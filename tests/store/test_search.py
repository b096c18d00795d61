"""The index changes how many runs a search reads, and never what it finds."""

import random
from dataclasses import replace

import pytest
from sqlalchemy import make_url, select, text

from steplens.model import Action, Agent, Run, Task
from steplens.model.ids import child_id
from steplens.store import Selection, Store, StoreError, search_index, terms, transfer
from steplens.store.source import SourceStore
from steplens.store.tables import texts
from steplens.text import clean
from tests.store.runs import ID, append, small

PIECES = [
    *("the", "Test", "was", "never", "RUN", "a", "is", "x", "7", "404", "ModuleNotFoundError", "snake_case", "v1.2.3"),
    *(
        "Straße",
        "STRASSE",
        "İstanbul",
        "ΟΔΟΣ",
        "οδός",
        "ﬁle",
        "Ёлка",
        "привет",
        "東京",
        "大学院",
        "مرحبا",
        "🙂",
        "é",
        "e\u0301",
    ),
    *(
        '"',
        "'",
        "%",
        "_",
        "*",
        "\\",
        "(",
        ")",
        "{1,2}",
        "-",
        ":",
        "^",
        "OR",
        "NOT",
        "NEAR(",
        "\x00",
        "\x1b[0m",
        "\ud83d",
    ),
]
GAPS = [*[" "] * 8, "", "", "  ", "\n", "\r\n", "\t", "\xa0", "\u3000"]


def some_text(chance, pieces):
    return "".join(chance.choice(PIECES) + chance.choice(GAPS) for _ in range(pieces))


def some_run(chance, *, is_top=True):
    children = (some_run(chance, is_top=False),) if is_top and chance.random() < 0.3 else ()
    observation = some_text(chance, chance.choice([3, 30, 30, 2500]))
    steps = Task(position=1, text=some_text(chance, 8)), Action(position=2, observation=observation, children=children)
    return Run(steps=steps, source=f"{some_text(chance, 2)}.json", agent=Agent(model=chance.choice(["m-Ünï 4", None])))


def passages(run_id, run):
    task, action = run.steps
    yield run_id, 1, task.text
    yield run_id, 2, action.observation
    for child in action.children:
        yield from passages(child_id(run_id, 2, 0), child)


def folded(raw):
    return clean(raw).casefold()


def hits(store, wanted):
    return [(hit.id, hit.step) for hit in store.query.hits(wanted)]


def assert_finds_what_a_scan_does(store, stored, asked_from, chance):
    scanned = [(own, step, folded(f"{raw}\n")) for key, run in stored.items() for own, step, raw in passages(key, run)]
    names = {key: folded(f"{run.source}\n{run.model}" if run.model else run.source) for key, run in stored.items()}
    sources = [raw for run in asked_from for raw in (run.source, *(raw for *_, raw in passages("", run)))]
    narrowed = 0
    for _ in range(40):
        source = chance.choice([*sources, some_text(chance, 3)])
        start = chance.randrange(len(source))
        part = source[start : start + chance.choice([1, 3, 4, 5, 7, 9, 14, 30, 300])]
        wanted = chance.choice([str, str.upper, str.lower])(part).strip() or "a"
        expected = [(own, step) for own, step, whole in scanned if folded(wanted) in whole]
        assert sorted(hits(store, wanted)) == sorted(expected), wanted
        runs = {own[:16] for own, _ in expected} | {key for key, own in names.items() if folded(wanted) in own}
        assert set(store.query.ids(Selection(wanted))) == runs, wanted
        candidates = store.search.candidates(wanted)
        narrowed += candidates is not None and len(candidates) < len(stored)
    assert narrowed > 5


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_the_index_finds_what_a_scan_does_through_every_change(store, seed):
    chance = random.Random(seed)
    first = [some_run(chance) for _ in range(12)]
    stored = dict(zip(store.adding.add_all(first), first, strict=True))
    assert_finds_what_a_scan_does(store, stored, first, chance)

    ids = list(stored)
    for run_id, state in zip(ids[:4], ["running", "running", "finished", "finished"], strict=True):
        stored[run_id] = replace(some_run(chance), state=state)
        store.runs.put(run_id, stored[run_id])
    deletion = store.trash.put(ids[3:6])
    store.runs.delete(ids[6])
    del stored[ids[6]]
    kept = {run_id: run for run_id, run in stored.items() if run_id not in ids[3:6]}
    assert_finds_what_a_scan_does(store, kept, [*first, *stored.values()], chance)

    store.trash.restore(deletion)
    stored[ids[0]] = replace(some_run(chance), state="finished")
    store.runs.put(ids[0], stored[ids[0]])
    with store.db.writing() as connection:  # As after an upgrade.
        connection.exec_driver_sql("UPDATE runs SET tables_version = NULL")
    assert_finds_what_a_scan_does(store, stored, [*first, *stored.values()], chance)


def test_long_and_short_texts_get_the_same_terms():
    chance = random.Random(0)
    for size in [*range(4, 40), 3000]:
        data = folded(some_text(chance, size)).encode()
        assert terms._of_long(data) == terms._of_short(data)
    for length in range(2**20 - 12, 2**20 + 2):  # Across the end of the part that is read at once.
        assert terms._of_long(b"\n" * length + b"rare word") == terms._of_short(b"\n\n\nrare word")


def test_only_the_runs_that_may_hold_a_rare_word_or_phrase_are_read(store):
    common = [small(f"the test {number} was run, and never failed") for number in range(30)]
    *_, word, phrase = store.adding.add_all([*common, small("Kumquats"), small("the test was never run")])
    assert store.search.candidates("UMQUA") == [word]
    assert store.search.candidates("was never run") == [phrase]
    assert store.query.ids(Selection(word[:8])) == [word]
    with store.db.reading() as connection:
        query = search_index.runs_with(connection, terms.terms_of("umqua"))
        explain = "EXPLAIN" if store.db.is_postgresql else "EXPLAIN QUERY PLAN"
        sql = query.compile(connection, compile_kwargs={"literal_binds": True})
        plan = str(connection.exec_driver_sql(f"{explain} {sql}").all())
    assert "search_index" in plan
    assert "SCAN run_terms" not in plan


def test_a_live_run_is_found_as_it_grows_and_indexed_when_it_ends(store):
    append(store, 1)
    assert (hits(store, "the pears"), hits(store, "such crate")) == ([(ID, 1)], [])
    append(store, 2)
    assert hits(store, "such crate") == [(ID, 2)]
    assert store.search.candidates("kumquat") == [ID]
    append(store, 3)
    append(store, 4)
    assert hits(store, "such crate") == [(ID, 2)]
    assert store.search.candidates("kumquat") == []


def test_a_change_that_leaves_the_text_alone_leaves_the_index_alone(store):
    def entries():
        store.tables.refresh()
        with store.db.reading() as connection:
            return connection.execute(select(search_index.run_terms)).all()

    run_id = store.add(small())
    before = entries()
    store.runs.put(run_id, small())
    assert entries() == before
    store.runs.rename(run_id, "Kumquats")
    assert entries() != before
    assert hits(store, "kumquat") == [(run_id, None)]


@pytest.mark.parametrize("by_way_of_trash", [False, True])
def test_deleting_for_good_leaves_no_term_of_the_run_in_the_index(store, by_way_of_trash, monkeypatch):
    monkeypatch.setattr(search_index, "_PAGES_AT_ONCE", 1)
    chance = random.Random(0)
    secrets = [store.add(small(chance.randbytes(6000).hex(" ", 5))) for _ in range(3)]
    kept = store.add(small())
    if by_way_of_trash:
        store.trash.put(secrets)
        store.trash.empty()
    else:
        store.runs.delete(*secrets)
    assert hits(store, "pears") == [(kept, 1)]
    with store.db.reading() as connection:
        assert connection.scalars(select(search_index.run_terms.c.run_id)).all() == [kept]
        if not store.db.is_postgresql:
            assert connection.scalar(text("SELECT sum(length(block)) FROM search_index_data")) < 500


def test_a_copy_of_a_store_has_an_index_of_its_own(store, where, tmp_path):
    _, rare = store.adding.add_all([small(), small("Kumquats")])
    with SourceStore(where, readonly=True) as source, Store(tmp_path / "copy") as copy:
        transfer.copy_store(source, copy)
        assert copy.search.candidates("kumquat") == [rare]


def test_damaged_text_is_named_as_damage(store):
    store.add(small())
    with store.db.writing() as connection:
        body = connection.scalar(select(texts.c.body))
        connection.execute(texts.update().values(body=body[:-8] + bytes(8)))
    with pytest.raises(StoreError, match="It is damaged"):
        hits(store, "pears")


@pytest.mark.slow
def test_a_user_who_may_only_create_tables_gets_the_index(postgres_url):
    import psycopg

    url = make_url(postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {url.database} LOGIN; GRANT CREATE ON SCHEMA public TO {url.database}")
    with Store(url.set(username=url.database).render_as_string()) as store:
        _, rare = store.adding.add_all([small(), small("Kumquats")])
        assert store.search.candidates("kumquat") == [rare]
        with store.db.reading() as connection:
            definitions = dict(connection.execute(text("SELECT indexname, indexdef FROM pg_indexes")).all())
    assert "USING gin" in definitions["search_index"]
    assert "WHERE running" in definitions["ix_figures_running"].replace("(", "")
