"""Deleting to the trash, and coming back whole."""

import json
import time

import pytest
from sqlalchemy import select

from steplens import load
from steplens.model import Score
from steplens.store import Selection, schema
from steplens.store import trash as trash_module
from steplens.store.senders import NotAllowedError
from tests.support import FIXTURES

FILE = FIXTURES / "1.26.0" / "code_mixed.full.json"


@pytest.fixture
def run_id(store):
    added = store.add(load(FILE))
    store.runs.rename(added, "The ledger")
    store.labels.set([added], {"setup": "a"})
    store.scores.set({added: Score(1, "a person")})
    store.notes.add(added, 2, "ana", "Look here")
    store.tables.refresh()
    return added


def test_a_restored_run_is_as_it_was_but_for_its_links(store, run_id):
    before = store.get(run_id), store.notes.of(run_id), store.query.rows(Selection())
    link, upload = store.shares.add(run_id, b"page"), store.uploads.remember([run_id])
    deletion = store.trash.put([run_id, "00000000000000aa"], "ben")
    assert (run_id in store, store.query.ids(), store.shares.snapshot(link.token)) == (False, [], None)
    assert [(each.runs, each.title, each.deleted_by) for each in store.trash.deletions()] == [(1, "The ledger", "ben")]
    assert (store.trash.restore(deletion), store.trash.restore(deletion)) == (1, 0)
    store.tables.refresh()
    assert (store.get(run_id), store.notes.of(run_id), store.query.rows(Selection())) == before
    assert store.query.ids(Selection(upload=upload)) == store.query.ids(Selection("ledger")) == [run_id]
    assert (store.shares.snapshot(link.token), store.trash.deletions()) == (None, [])


def test_a_run_that_was_added_again_gets_its_notes_back_and_keeps_newer_labels(store, run_id):
    deletion = store.trash.put([run_id])
    store.add(load(FILE))
    store.labels.set([run_id], {"setup": "b"})
    store.trash.restore(deletion)
    run = store.get(run_id)
    assert (run.labels["setup"], run.score.value, len(store.notes.of(run_id))) == ("b", 1, 1)


def test_more_runs_than_one_batch_come_back(store, run_id, monkeypatch):
    monkeypatch.setattr(trash_module, "_AT_ONCE", 2)
    others = [f"{number:016x}" for number in range(4)]
    for other in others:
        store.runs.put(other, load(FILE))
    assert store.trash.restore(store.trash.put([run_id, *others])) == 5
    assert all(store.get(other).steps == store.get(run_id).steps for other in others)


def test_the_trash_is_kept_for_thirty_days(store, run_id, monkeypatch):
    deletion, now = store.trash.put([run_id]), time.time()
    for days, kept in ((29.9, 1), (30.1, 0)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 24 * 3600)
        store.trash.drop_expired()
        with store.db.reading() as connection:
            assert len(connection.execute(select(schema.trash)).all()) == len(store.trash.deletions()) == kept
    assert store.trash.restore(deletion) == 0


def test_emptying_spares_what_was_deleted_after_the_person_looked(store, run_id):
    store.trash.put([run_id])
    [seen] = store.trash.deletions()
    later = store.trash.put([store.add(load(FILE))])
    assert store.trash.empty(seen.deleted) == 1
    assert [each.id for each in store.trash.deletions()] == [later]


def test_a_recorder_cannot_take_the_id_of_a_run_in_the_trash(store, run_id):
    store.trash.put([run_id])
    with pytest.raises(NotAllowedError):
        store.senders.check(run_id, "ci", claim=True)


def test_the_command_lists_restores_and_empties(cli, store, where, run_id):
    store.trash.put([run_id])
    assert "The ledger" in cli("trash", "--store", where).stdout
    [listed] = json.loads(cli("trash", "--json", "--store", where).stdout)
    assert cli("trash", "--restore", listed["id"], "--store", where).stdout == "Restored 1 run.\n"
    assert "holds no deletion" in cli("trash", "--restore", listed["id"], "--store", where, status=2).stderr
    store.trash.put([run_id])
    assert cli("trash", "--empty", "--store", where).stdout == "Deleted 1 run for good.\n"
    assert store.trash.deletions() == []


def test_every_table_about_a_run_is_kept_or_left_out_on_purpose():
    about_a_run = {table.name for table in schema.metadata.tables.values() if "run_id" in table.c}
    left_out = about_a_run - {table.name for table in (schema.chunks, *trash_module._BESIDE)}
    assert left_out == {"shares", "report_runs", "span_logs", "senders", "trash", "readings"}
