import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import steplens
from steplens.store import Selection, Store, StoreError, schema, search_index, tables
from tests.store.runs import ID, append, family, small
from tests.support import FIXTURES
from tests.verification.lockers import LockerModel, locker_run


def test_the_migrations_make_the_schema(store):
    def is_described(name, *_):
        return not str(name).startswith("search_index")

    with store.db.reading() as connection:
        options = {"version_table": schema.VERSION_TABLE, "include_name": is_described}
        context = MigrationContext.configure(connection, opts=options)
        differences = compare_metadata(context, [schema.metadata, tables.metadata, search_index.metadata])
    # Alembic doesn't see where an index puts its nulls, and no migration makes this one.
    assert [found for found in differences if getattr(found[1], "name", None) != "ix_figures_cost"] == []


def test_servers_that_start_together_share_one_store(where):
    with ThreadPoolExecutor(4) as pool:
        [identity] = set(pool.map(lambda _: Store(where).server.identity, range(4)))
    assert identity


@pytest.mark.parametrize("readonly", [False, True])
def test_a_newer_store_is_refused_by_name(store, where, readonly):
    with store.db.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '999'")
    with pytest.raises(StoreError, match="schema 999, from a newer steplens"):
        Store(where, readonly=readonly)


def test_reading_creates_nothing(where, store_folder):
    with Store(where, readonly=True) as reader:
        assert reader.query.rows() == []
        with pytest.raises(StoreError, match="reading only"):
            reader.add(small())
    assert not store_folder.exists()
    append(Store(where), 1)
    with Store(where, readonly=True) as reader:
        assert [row.status for row in reader.query.rows()] == ["running"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("mysql://me:hunter2@db/runs", "is neither"),
        ("postgresql://me:hunter2@db:port/runs", "malformed"),
        ("postgresql://me:hunter2@/runs?host={folder}", "can't be used"),
        ("{folder}/file", "is a file"),
        ("{folder}/file/below", "can't be used"),
        ("{folder}", "not a database"),
    ],
)
def test_an_unusable_store_names_the_cause_and_no_password(tmp_path, given, cause):
    (tmp_path / "file").touch()
    (tmp_path / "steplens.db").write_text("This is somebody's letter. " * 100)
    with pytest.raises(StoreError, match=cause) as refusal:
        Store(given.format(folder=tmp_path))
    assert "hunter2" not in str(refusal.value)


def test_a_locked_store_says_so_and_can_still_be_read(store_folder):
    store = Store(timeout=0.01)
    run_id = store.add(small())
    other = sqlite3.connect(store_folder / "steplens.db")
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(StoreError, match="locked"):
        store.add(small("more"))
    assert store.get(run_id) == small()
    other.close()


def test_closing_a_store_that_was_recorded_into_leaves_no_connection_open(store_folder):
    with Store() as store:
        append(store, 1)
        append(store, 2)
        assert (store_folder / "steplens.db-wal").exists()
    assert [path.name for path in store_folder.iterdir()] == ["steplens.db"]


def test_a_repeated_chunk_leaves_no_lock_behind(store_folder):
    store = Store()
    append(store, 1)
    append(store, 1)
    append(Store(timeout=0.01), 2)
    assert store.runs.length(ID) == 2


def test_links_keep_their_port(store, where):
    assert store.server.link("x") == Store(where).server.link("x")
    assert "steplens serve" in store.server.start_hint()
    store.server.remember(9001, "https://example.org/lens/")
    assert (Store(where).server.link("x"), store.server.start_hint()) == ("https://example.org/lens/x", None)


def test_copy_store_moves_everything_and_can_be_repeated(where, tmp_path, cli):
    old = Store(tmp_path / "old")
    run_id = old.add(family())
    old.runs.rename(run_id, "Kept")
    note, share = old.notes.add(run_id, 1, "me", "hm"), old.shares.add(run_id, b"page")
    append(old, 1)
    assert "Copied 2 runs" in cli("copy-store", old.db.where, where).stdout
    append(old, 2)
    assert "1 was already there" in cli("copy-store", old.db.where, where).stdout
    cli("copy-store", where, tmp_path / "back")
    for new in (Store(where), Store(tmp_path / "back")):
        assert new.query.rows() == old.query.rows()
        assert (new.get(run_id), len(new.get(ID).steps)) == (family(), 2)
        assert (new.notes.of(run_id), new.shares.snapshot(share.token)) == ([note], b"page")
    assert "There is no store" in cli("copy-store", tmp_path / "typo", where, status=2).stderr
    assert "TO is empty" in cli("copy-store", where, "", status=2).stderr


def test_copy_store_brings_replies_and_the_newest_checks(where, tmp_path, cli):
    old, run, model = Store(tmp_path / "old"), locker_run(), LockerModel()
    run_id = old.add(run)

    def verify(store, steps):
        return steplens.verify(run, "fold", model=model, steps=steps, samples=1, store=store)

    verify(old.db.where, 2)
    cli("copy-store", old.db.where, where)
    cli("copy-store", old.db.where, tmp_path / "backup")
    assert Store(where).checks.of([run_id]) == old.checks.of([run_id]) != []
    verify(old.db.where, 4)
    cli("copy-store", old.db.where, where)
    cli("copy-store", tmp_path / "backup", where)
    assert [check.steps for check in Store(where).checks.of([run_id])] == [4]
    assert verify(where, 4).calls == 0


def test_an_uploads_list_goes_with_its_last_run(store):
    first, second, third = (store.add(small(task)) for task in ("a", "b", "c"))
    key, other = store.uploads.remember([first, second]), store.uploads.remember([second, third])
    store.runs.delete(first)
    assert store.query.ids(Selection(upload=key)) == [second]
    store.runs.delete(second)
    assert (store.settings.get(f"upload-{key}"), store.query.ids(Selection(upload=other))) == (None, [third])
    store.runs.delete(third)
    assert store.settings.get(f"upload-{other}") is None
    assert store.server.identity is not None


def test_add_and_list(where, tmp_path, cli):
    good, bad = FIXTURES / "1.26.0/code_basic.full.json", tmp_path / "bad.json"
    bad.write_text("{}")
    assert json.loads(cli("list", "--json", "--store", where).stdout) == []
    result = cli("add", bad, good, "--json", "--store", where, status=2)
    [added] = json.loads(result.stdout)
    assert "bad.json" in result.stderr
    assert added["url"].endswith(f"/timeline?run={added['id']}")
    assert json.loads(cli("add", good, "--json", "--store", where).stdout) == [added]
    [listed] = json.loads(cli("list", "--json", "--store", where).stdout)
    assert (listed["id"], listed["title"], listed["status"]) == (added["id"], added["title"], "answered")
    assert "Answered" in cli("list", "--store", where).stdout
