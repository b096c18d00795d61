"""Spans that come over OTLP give the runs that the same spans give in a file, however they arrive."""

import gzip
import json
import random
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count
from unittest.mock import patch

import pytest
import requests
import smolagents
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from playwright.sync_api import expect
from sqlalchemy import func, select, update
from starlette.applications import Starlette
from starlette.testclient import TestClient

import steplens
from steplens.accounting.totals import totals
from steplens.dashboard.api import routing, traces
from steplens.dashboard.receiver import Receiver
from steplens.dashboard.receiver.updating import QUIET_AFTER
from steplens.store import Store, schema
from steplens.store.spans import KEPT_SECONDS
from tests.support import FIXTURES
from tests.support.agents import ScriptedModel
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.server import STEPLENS, Server
from tests.support.spans import Trace, request_of
from tests.support.tracing import coder, tracing
from tests.support.waiting import wait_until

PROTOBUF = {"content-type": "application/x-protobuf"}
OTLP = FIXTURES / "otlp/managed.otlp.json"


class Endpoint:
    """One server's route, in this process."""

    def __init__(self, where=None):
        self.store = Store(where)
        self.receiver = Receiver(self.store)
        self._client = TestClient(Starlette(routes=traces.routes(self.receiver)))

    def post(self, **request):
        return self._client.post("/v1/traces", **request)

    def send(self, *spans):
        response = self.post(content=encode_spans(spans).SerializeToString(), headers=PROTOBUF)
        assert (response.status_code, response.content) == (200, b"")
        self.receiver.catch_up()

    def runs(self):
        with self.store.db.reading() as connection:
            ids = connection.scalars(select(schema.runs.c.id).order_by(schema.runs.c.added)).all()
        return [self.store.get(run_id) for run_id in ids]

    def stored_bytes(self):
        with self.store.db.reading() as connection:
            return connection.scalar(select(func.sum(func.length(schema.span_chunks.c.body)))) or 0

    def wait(self, seconds):
        with self.store.db.writing() as connection:
            connection.execute(update(schema.span_logs).values(seen=schema.span_logs.c.seen - seconds))
        self.receiver.catch_up()


def spans_of(work):
    exporter = InMemorySpanExporter()
    with tracing(SimpleSpanProcessor(exporter)):
        work()
        return exporter.get_finished_spans()


def team(**options):
    clerk = coder(*["print(read_page(2, 1))", "final_answer(1)"] * 2, name="clerk", description="Counts.")
    sources = "print(clerk(task='Count'))", "1 / 0", "print(clerk(task='Count again'))", "final_answer(2)"
    return coder(*sources, managed_agents=[clerk], **options)


@cache
def team_spans():
    return spans_of(lambda: team(planning_interval=3).run("Ask twice"))


def story(run):
    def told(step):
        tokens = step.usage and (step.usage.input_tokens, step.usage.output_tokens)
        did = (step.code, step.observation, step.error and step.error.type) if step.kind == "action" else step.text
        return step.kind, tokens, did if step.kind != "plan" else None

    return [list(map(told, member.steps)) for member in run.family()]


def from_file(spans):
    return steplens.load_all("\n".join(span.to_json(indent=None) for span in spans).encode())


def test_a_run_grows_under_one_id_with_each_step_at_its_agent():
    endpoint, [whole], ids = Endpoint(), from_file(team_spans()), set()
    for span in team_spans():
        endpoint.send(span)
        [run] = endpoint.runs()
        ids.add(run.id)
        assert (run.state, run.warnings) == ("finished" if span.parent is None else "running", ())
        for member, final in zip(run.family(), whole.family(), strict=False):
            assert [(s.kind, s.usage) for s in member.steps] == [
                (s.kind, s.usage) for s in final.steps[: len(member.steps)]
            ]
    assert (len(ids), story(run)) == (1, story(whole))


@pytest.mark.parametrize("seed", range(3))
def test_spans_in_any_order_and_twice_leave_each_note_on_its_step(seed):
    endpoint, noted, ids = Endpoint(), {}, set()
    for span in random.Random(seed).sample(team_spans() * 2, 2 * len(team_spans())):
        endpoint.send(span)
        for run in endpoint.runs():
            ids.add(run.id)
            for action in run.actions:
                if action.usage and action.usage not in noted:
                    noted[action.usage] = endpoint.store.notes.add(run.id, action.position, "", repr(action.usage))
    [run] = endpoint.runs()
    assert (ids, run.state, story(run)) == ({run.id}, "finished", story(from_file(team_spans())[0]))
    members = [run.id, *(f"{run.id}.{action.position}.1" for action in run.actions if action.children)]
    notes = [(note, endpoint.store.get(member)) for member in members for note in endpoint.store.notes.of(member)]
    assert len(notes) == len(noted) >= 4
    assert [repr(member.step(note.position).usage) for note, member in notes] == [note.text for note, _ in notes]


def test_a_second_turn_goes_on_with_its_run_and_a_run_after_a_crash_is_its_own():
    def work():
        agent = coder("final_answer(1)", "print(2)", "final_answer(2)", "print(3)", ConnectionError("Down"))
        agent.run("One")
        agent.run("Two", reset=False)
        with suppress(smolagents.AgentGenerationError):
            agent.run("Doomed")
        coder("print(4)", "final_answer(4)").run("Fine")

    endpoint, ids = Endpoint(), set()
    for span in spans_of(work):
        endpoint.send(span)
        ids |= {run.id for run in endpoint.runs()}
    found = [([turn.task for turn in run.turns], run.state) for run in endpoint.runs()]
    assert (found, len(ids)) == ([(["One", "Two"], "finished"), (["Doomed"], "failed"), (["Fine"], "finished")], 3)


def planner(failing, *sources, **options):
    """An agent that plans before each step, and whose model fails at plan number `failing`."""
    agent, plans = coder(*sources, planning_interval=1, **options), count(1)
    generate = ScriptedModel.generate

    def fail_once(model, messages, stop_sequences=None, **more):
        if model is agent.model and "<end_plan>" in (stop_sequences or ()) and next(plans) == failing:
            raise ConnectionError("Down")
        return generate(model, messages, stop_sequences, **more)

    return agent, patch.object(ScriptedModel, "generate", fail_once)


@pytest.mark.parametrize("failing", [1, 2])
@pytest.mark.parametrize("runs_again", [False, True])
def test_a_crash_in_a_planning_call_fails_the_run(failing, runs_again):
    def work():
        agent, outage = planner(failing, *["print(1)"] * (failing - 1), "final_answer(1)")
        with outage, pytest.raises(ConnectionError):
            agent.run("Count")
        if runs_again:
            agent.run("Again")

    spans, endpoint = spans_of(work), Endpoint()
    for span in spans:
        endpoint.send(span)
    assert [run.state for run in endpoint.runs()] == ["failed", "finished"][: 1 + runs_again]
    for crashed, *later in (endpoint.runs(), from_file(spans)):
        assert (crashed.outcome, crashed.turns[0].task, totals(crashed).errors) == ("crashed", "Count", 1)
        assert crashed.steps[-1].error.message == "The planning call failed: Down"
        assert [(run.outcome, totals(run).errors) for run in later] == [("answered", 0)] * runs_again


def test_a_sub_agent_that_crashes_in_its_plan_is_not_left_unfinished():
    def work():
        clerk, outage = planner(1, name="clerk", description="Counts.")
        with outage:
            coder("print(clerk(task='Count'))", "final_answer(1)", managed_agents=[clerk]).run("Ask")

    (endpoint := Endpoint()).send(*spans_of(work))
    assert [[member.outcome for member in run.family()] for run in endpoint.runs()] == [["answered", "crashed"]]


def test_a_quiet_run_is_lost_until_its_last_spans_come_and_its_spans_go_in_the_end():
    endpoint = Endpoint()
    endpoint.send(*team_spans()[:-4])
    endpoint.wait(QUIET_AFTER + 1)
    assert endpoint.runs()[0].state == "lost"
    endpoint.send(*team_spans()[-4:])
    endpoint.wait(KEPT_SECONDS + 1)
    assert ([run.state for run in endpoint.runs()], endpoint.stored_bytes()) == (["finished"], 0)


def test_deleting_a_run_deletes_its_spans():
    endpoint = Endpoint()
    endpoint.send(*team_spans())
    endpoint.store.runs.delete(endpoint.runs()[0].id)
    assert endpoint.stored_bytes() == 0


def test_each_text_is_stored_once_however_often_it_is_sent(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "10000")
    pages = [random.Random(page).randbytes(2000).hex() for page in range(15)]
    agent = coder(*(f"print('{page}')" for page in pages), "final_answer(1)")
    endpoint = Endpoint()
    for span in spans_of(lambda: agent.run("Print")):
        assert endpoint.post(content=encode_spans([span]).SerializeToString(), headers=PROTOBUF).is_success
    assert len(endpoint.runs()[0].actions) == 16
    assert endpoint.stored_bytes() < 3 * len(zlib.compress("".join(pages).encode()))


def test_a_batch_is_acknowledged_once_stored_and_becomes_runs_on_the_next_server():
    endpoint = Endpoint()
    before = endpoint.store.db.changes()
    batch = [span for seed in range(12) for span in Trace(seed).turn(2).spans]
    assert endpoint.post(json=request_of(batch)).json() == {}
    assert (endpoint.runs(), endpoint.store.spans.without_runs(), endpoint.store.db.changes()) == ([], 12, before + 1)
    with endpoint.receiver._building:  # One more trace doesn't wait until those are built.
        assert endpoint.post(json=request_of(Trace(12).turn(2).spans)).json() == {}
    (restarted := Endpoint()).wait(KEPT_SECONDS + 1)
    assert [(run.state, len(run.actions)) for run in restarted.runs()] == [("finished", 2)] * 13
    assert restarted.store.spans.without_runs() == 0


def test_spans_of_no_agent_are_accepted_and_not_kept():
    endpoint = Endpoint()
    noise = ({"traceId": f"{number:032x}", "spanId": f"{number:016x}", "name": "GET /"} for number in range(1, 500))
    assert endpoint.post(json=request_of(noise)).json() == {}
    assert (endpoint.store.spans.logs_of([f"{1:032x}"]), endpoint.stored_bytes(), endpoint.runs()) == ({}, 0, [])


def test_gzipped_json_with_a_bad_span_is_a_partial_success():
    request = json.loads(OTLP.read_text())
    spans = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[0] |= {"traceId": spans[0]["traceId"].upper(), "aNewField": 1}
    spans += [{"traceId": "0" * 32, "spanId": "1" * 16}, {"name": "No ids"}]
    endpoint = Endpoint()
    headers = {"content-type": "application/json; charset=utf-8", "content-encoding": "gzip"}
    response = endpoint.post(content=gzip.compress(json.dumps(request).encode()), headers=headers)
    assert (response.status_code, response.json()["partialSuccess"]["rejectedSpans"]) == (200, "2")
    assert story(endpoint.runs()[0]) == story(steplens.load(OTLP))


def test_an_empty_request_succeeds():
    response = Endpoint().post(content=b"", headers=PROTOBUF)
    assert (response.status_code, response.headers["content-type"]) == (200, "application/x-protobuf")
    assert not ExportTraceServiceResponse.FromString(response.content).HasField("partial_success")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, 400, "no ExportTraceServiceRequest"),
        (b'{"resourceSpans": [1]}', {"content-type": "application/json"}, 400, "resourceSpans must be"),
        (b"{", {"content-type": "application/json"}, 400, "not JSON"),
        (b"plain", PROTOBUF | {"content-encoding": "gzip"}, 400, "not gzip"),
        (gzip.compress(bytes(2000)), PROTOBUF | {"content-encoding": "gzip"}, 413, "limit"),
        (b"", PROTOBUF | {"content-length": str(2**30)}, 413, "limit"),
        (b"", PROTOBUF | {"content-encoding": "br"}, 415, "Content-Encoding"),
        (b"{}", {"content-type": "text/plain"}, 415, "Content-Type"),
    ],
    ids=range(8),
)
def test_a_refusal_is_a_status_in_the_requests_encoding(monkeypatch, body, headers, status, cause):
    monkeypatch.setattr(routing, "RECORDING_BYTES", 1000)
    response = Endpoint().post(content=body, headers=headers)
    is_protobuf = headers.items() >= PROTOBUF.items()
    assert response.status_code == status
    assert cause in (Status.FromString(response.content).message if is_protobuf else response.json()["message"])


def test_a_store_that_can_not_be_written_asks_for_a_retry():
    endpoint = Endpoint()
    endpoint.store.db.readonly = True
    response = endpoint.post(json=json.loads(OTLP.read_text()))
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_two_servers_on_one_postgresql(postgres_url):  # noqa: F811
    servers = [Endpoint(postgres_url), Endpoint(postgres_url)]
    spans = team_spans()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda place: servers[place % 2].send(spans[place // 2]), range(2 * len(spans))))
    servers[0].receiver.catch_up()
    [run] = servers[1].runs()
    assert (run.state, story(run)) == ("finished", story(from_file(spans)[0]))


def test_a_real_exporter_gives_what_record_gives_across_a_restart_and_is_followed_live(page, tmp_path, store_folder):
    with steplens.record(agent := team(), store=tmp_path / "recorded") as recording:
        agent.run("Ask twice")
    recorded = Store(tmp_path / "recorded").get(recording.id)
    headers = {"authorization": "Bearer a-made-up-token-for-tests"}

    def after_step(step):
        run_id = wait_until(Store().query.ids)[0]
        if step.step_number == 1:
            page.goto(f"{server.url}/timeline?run={run_id}")
        expect(page.locator(f'.row[data-step="{step.step_number + 1}"]')).to_be_visible()
        expect(page.locator(".outcome")).to_have_text("Running")
        if step.step_number == 2:
            server.process.kill()
            server.process.wait()
            restarts.append(pool.submit(server.start))

    restarts = []
    page.set_extra_http_headers(headers)
    token = {"STEPLENS_TOKEN": headers["authorization"].split()[1]}
    with Server(store_folder, tmp_path / "log", env=token) as server, ThreadPoolExecutor(1) as pool:
        assert requests.post(f"{server.url}/v1/traces", json={}, timeout=60).status_code == 401
        exporter = OTLPSpanExporter(
            f"{server.url}/v1/traces", headers=headers, timeout=120, compression=Compression.Gzip
        )
        with tracing(SimpleSpanProcessor(exporter)):
            team(step_callbacks=[after_step]).run("Ask twice")
        [received] = map(Store().get, Store().query.ids())
        assert (story(received), totals(received).input_tokens) == (story(recorded), totals(recorded).input_tokens)
        expect(page.locator(".outcome")).to_contain_text("Answered")
    assert restarts[0].result()
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_a_batch_outlasts_a_killed_server_and_no_list_is_empty_in_silence(tmp_path, store_folder):
    batch = [span for seed in range(300) for span in Trace(seed).turn(2).spans]
    with Server(store_folder, tmp_path / "log") as server:
        assert requests.post(f"{server.url}/v1/traces", json=request_of(batch), timeout=60).json() == {}
        server.process.kill()
    assert Store().spans.without_runs() > 200
    listed = subprocess.run([STEPLENS, "list"], capture_output=True, text=True, check=True)
    assert "received traces must still be read" in listed.stderr
    with Server(store_folder, tmp_path / "log"):
        wait_until(lambda: not Store().spans.backlog())
    assert Store().query.count() == 300


@pytest.mark.slow
def test_pages_say_that_traces_are_waiting(page, tmp_path, store_folder):
    """The traces are stored as by another server, and this one's receiver is kept from them."""
    server = Server(store_folder, tmp_path / "log")
    idle = (
        "from steplens.dashboard.receiver import Receiver; Receiver.follow = id; from steplens.cli import main; main()"
    )
    server.command[:1] = sys.executable, "-c", idle
    endpoint = Endpoint()
    endpoint.post(json=request_of(span for seed in range(6) for span in Trace(seed).turn(2).spans))
    with server:
        for screen in ("report", ""):
            page.goto(f"{server.url}/{screen}")
            expect(page.get_by_text("6 received traces must still be read")).to_be_visible()
            page.locator("[data-test-script-state=notRunning] .st-key-bar").wait_for()
            expect(page.get_by_text("Drop in a folder of them")).to_have_count(0)
        endpoint.receiver.catch_up()
        expect(page.get_by_text("Check the stock of branch")).to_have_count(6)
        expect(page.get_by_text("must still be read")).to_have_count(0)
