"""A recorder's token changes and reads nothing of a run that is not its own, whichever way it sends."""

import io
import zipfile
import zlib
from dataclasses import replace

import pytest

from steplens import load
from steplens.dashboard.receiver import Receiver
from steplens.model import Score, ids, records
from steplens.store import schema
from tests.dashboard.test_roles import FILE, NEW_ID, team  # noqa: F401
from tests.support.spans import Trace, request_of

OTHER = FILE.with_name("code_mixed.succinct.json")


def everything(store):
    tables = schema.runs, schema.chunks, schema.given_labels, schema.annotations, schema.trials
    store.tables.refresh()
    with store.db.reading() as connection:
        return [set(connection.execute(table.select())) for table in tables]


def chunk(run):
    return zlib.compress(records.dumps(list(records.encode(run))))


def archive(files):
    with zipfile.ZipFile(body := io.BytesIO(), "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return body.getvalue()


def upload(client, content, name="a.json"):
    return client.post("/api/upload", params={"name": name}, content=content)


def folder(**more):
    return archive({"one.json": FILE.read_bytes(), "two.json": OTHER.read_bytes(), **more})


CHANGES = {
    "labels": lambda client: upload(client, records.document(replace(load(FILE), labels={"setup": "b"}))),
    "score": lambda client: upload(client, records.document(replace(load(FILE), score=Score(1)))),
    "eval": lambda client: upload(
        client, archive({FILE.name: FILE.read_bytes(), "b.json": OTHER.read_bytes()}), "e.zip"
    ),
    "copy": lambda client: client.post(f"/api/record/{NEW_ID}", content=chunk(replace(load(FILE), score=Score(1)))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_sending_anothers_run_again_with_more_is_refused(team, change):  # noqa: F811
    before = everything(team.store)
    refusal = CHANGES[change](team.clients["recorder"])
    assert (refusal.status_code, team.run in refusal.json()["error"]) == (403, True)
    assert everything(team.store) == before
    assert CHANGES[change](team.clients["editor"]).status_code == 200
    assert everything(team.store) != before


def test_a_sheet_beside_the_runs_scores_only_the_senders_own(team):  # noqa: F811
    team.store.runs.delete(team.run)
    own, other = team.clients["recorder"], team.client("another", "recorder")
    assert upload(own, folder(), "e.zip").status_code == 200
    scored, before = folder(**{"scores.csv": "file,score\none.json,1\ntwo.json,0\n"}), everything(team.store)
    assert upload(other, scored, "e.zip").status_code == 403
    assert everything(team.store) == before
    assert upload(own, scored, "e.zip").json()["scored"] == 2


def test_an_upload_tells_nothing_that_was_said_of_the_run(team):  # noqa: F811
    team.store.runs.rename(team.run, "A private name")
    before = everything(team.store)
    answer = upload(team.clients["recorder"], FILE.read_bytes())
    assert (answer.status_code, "private" in answer.text, everything(team.store)) == (200, False, before)


def test_a_run_in_the_trash_is_not_free(team):  # noqa: F811
    team.store.trash.put([team.run])
    assert upload(team.clients["recorder"], FILE.read_bytes()).status_code == 403
    assert team.run not in team.store


def test_an_id_that_was_claimed_in_vain_gives_no_right_to_the_run_that_gets_it(team):  # noqa: F811
    run, recorder = load(OTHER), team.clients["recorder"]
    path = f"/api/record/{ids.content_id(run)}/2"
    assert recorder.post(path, content=chunk(run)).status_code == 409
    assert team.store.add(run) == ids.content_id(run)
    assert recorder.post(path, content=chunk(run)).status_code == 403


def send(client, spans):
    return client.post("/v1/traces", json=request_of(spans)).json().get("partialSuccess", {})


def received(team):  # noqa: F811
    """The number of actions in each turn of each run that came as spans."""
    Receiver(team.store).catch_up()
    runs = [team.store.get(run_id) for run_id in team.store.query.ids() if run_id != team.run]
    return sorted([turn.last - turn.first for turn in run.turns] for run in runs)


@pytest.mark.parametrize("owner", ["recorder", "editor"])
def test_spans_of_anothers_trace_are_rejected_and_the_rest_of_the_batch_is_taken(team, owner):  # noqa: F811
    spans, other = Trace(0).turn(3).spans, team.client("another", "recorder")
    assert send(team.clients[owner], spans[:2]) == {}
    rejection = send(other, [*spans[2:], *Trace(1).turn(2).spans])
    assert (rejection["rejectedSpans"], "only to the traces that it began" in rejection["errorMessage"]) == ("4", True)
    assert received(team) == [[1], [2]]
    assert send(team.clients[owner], spans[2:4]) == send(team.clients["editor"], spans[4:]) == {}
    assert received(team) == [[2], [3]]


@pytest.mark.parametrize("session", [None, "a session"])
@pytest.mark.parametrize("owner", ["recorder", "editor"])
def test_a_conversation_goes_on_only_with_its_senders_traces(team, owner, session):  # noqa: F811
    """The other's trace has the history, the session and even the calls, and doesn't keep the real one from joining."""
    trace = Trace(0, session=session)
    first = list(trace.turn(2).spans)
    second = trace.turn(3).spans[len(first) :]
    copies = [span | {"traceId": span["traceId"][::-1], "name": "other"} for span in trace.spans]
    assert send(team.clients[owner], first) == send(team.client("another", "recorder"), copies[len(first) :]) == {}
    assert received(team) == [[2], [3]]
    assert send(team.client("a third", "recorder"), copies[: len(first)]) == send(team.clients[owner], second) == {}
    assert received(team) == [[2], [2, 3], [3]]


def test_traces_of_several_senders_that_are_built_together_stay_apart(team):  # noqa: F811
    trace, filling = Trace(0), [span for seed in range(1, 6) for span in Trace(seed).turn(1).spans]
    first = list(trace.turn(2).spans)
    send(team.clients["recorder"], [*first, *filling])
    send(team.client("another", "recorder"), trace.turn(3).spans[len(first) :])
    assert team.store.spans.without_runs() == 7
    assert received(team) == [[1]] * 5 + [[2], [3]]


def test_a_trace_keeps_its_sender_when_its_run_is_deleted(team):  # noqa: F811
    spans = Trace(0).turn(2).spans
    send(team.clients["recorder"], spans)
    team.store.runs.delete(*set(team.store.query.ids()) - {team.run})
    assert send(team.client("another", "recorder"), spans)["rejectedSpans"] == str(len(spans))
    assert (send(team.clients["recorder"], spans), received(team)) == ({}, [[2]])
