"""A long run takes new spans at its end, and after each is the run that all of its spans give at once."""

import json
import random
from dataclasses import replace

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import steplens
from steplens.dashboard.api.traces import _from_protobuf
from steplens.dashboard.receiver import Receiver, building, extending, kept_span
from steplens.loaders.formats.spans.calls import CallReader
from steplens.loaders.formats.spans.exports import span_of
from steplens.model.packed import compressed, decoded
from steplens.store import Store
from tests.dashboard.test_receiver import spans_of
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.spans import SHAPES, Trace, request_of
from tests.support.tracing import coder


@pytest.fixture(autouse=True)
def no_failure_is_logged(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "steplens"]


class Feed:
    """Sends spans to a receiver, and after each batch compares the store's runs with those of all spans so far."""

    def __init__(self, where=None):
        self.store = Store(where)
        self.receiver = Receiver(self.store)
        self.appended = self.rebuilt = 0
        self._spans, self._editions = {}, {}

    def send(self, *spans):
        self.receiver.take(spans)
        self.receiver.catch_up()
        self._spans |= {span["spanId"]: kept_span(span_of(span)) for span in spans}
        had, self._editions = self._editions, {run.id: self.store.runs.head(run.id).edition for run in self.runs()}
        self.appended += had == self._editions
        self.rebuilt += had != self._editions

    def runs(self):
        with self.store.db.reading() as connection:
            ids = connection.exec_driver_sql("SELECT id FROM runs").scalars().all()
        return sorted(map(self.store.get, ids), key=lambda run: run.steps[0].start or 0)

    def check(self):
        built = building.runs_in(building.outline_of(list(self._spans.values())), None, is_quiet=False)
        expected = [decoded(compressed(run)) for run in built]
        assert [run.steps for run in self.runs()] == [run.steps for run in expected]
        assert self.runs() == expected

    def send_disturbed(self, spans, chance, disorder):
        """Some spans come late, twice or together, and the server starts again once."""
        late = [chance.choice([1, 2, 5, 40]) + 0.5 if chance.random() < disorder else 0 for _ in spans]
        order = [spans[place] for place in sorted(range(len(spans)), key=lambda place: place + late[place])]
        restart, sent = chance.randrange(len(order)), 0
        while sent < len(order):
            batch = order[sent : sent + chance.choice([1, 1, 1, 2, 5])]
            again = chance.sample(order[:sent], 1) if sent and chance.random() < disorder else []
            if sent <= restart < sent + len(batch):
                self.receiver = Receiver(self.store)
            self.send(*batch, *again)
            self.check()
            sent += len(batch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_after_each_span_the_run_is_that_of_all_spans(seed, monkeypatch):
    monkeypatch.setattr(extending, "SHORT_RUN", 6)
    chance, feed = random.Random(seed), Feed()
    session, window = chance.choice([(None, None), ("a session", 4)])
    trace = Trace(seed, SHAPES[seed % len(SHAPES)], variety=chance.choice([0.05, 0.2]), session=session, window=window)
    for calls in chance.choice([[24], [24], [8, 18]]):
        trace.turn(calls)
    feed.send_disturbed(trace.spans, chance, disorder=chance.choice([0.03, 0.15]))
    assert feed.appended > 5
    from_file = steplens.load_all(json.dumps(request_of(trace.spans)).encode())
    assert [run.steps for run in feed.runs()] == [decoded(compressed(run)).steps for run in from_file]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [128, 10_000])
def test_a_real_agent_with_plans_and_a_sub_agent(limit, monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", str(limit))
    clerk = coder(*["print(read_page(2, 1))", "final_answer(1)"] * 9, name="clerk", description="Counts.")
    sources = ["print(read_page(1, 2))", "1 / 0", "print(3)", "print(clerk(task='Count'))", "print(5)"] * 7
    agent = coder(*sources, "final_answer(2)", managed_agents=[clerk], planning_interval=8, max_steps=40)
    spans = list(_from_protobuf(encode_spans(spans_of(lambda: agent.run("Ask"))).SerializeToString()))
    feed = Feed()
    feed.send_disturbed(spans, random.Random(limit), disorder=0.03)
    assert feed.appended > 15


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_one_more_span_reads_as_few_calls_in_a_long_run_as_in_a_short_one(shape, monkeypatch, tmp_path):
    read, real = [], CallReader.read
    monkeypatch.setattr(CallReader, "read", lambda reader, span: read.append(span) or real(reader, span))
    counts = []
    for calls in (30, 90):
        spans, feed = Trace(calls, shape, window=4).turn(calls).spans[:-3], Feed(tmp_path / str(calls))
        feed.send(*spans[:-13])
        feed.send(spans[-13])
        read.clear()
        for span in spans[-12:]:
            feed.send(span)
        counts.append(len(read))
        feed.check()
        assert feed.rebuilt == 1
    assert counts[0] == counts[1]


def test_a_trace_that_goes_on_from_an_appended_step_joins_its_run():
    trace, feed = Trace(0).turn(30), Feed()
    first = trace.spans[:-1]
    feed.send(*first[:-4])
    for span in first[-4:]:
        feed.send(span)
    feed.send(*trace.turn(2).spans[len(first) + 1 :])
    feed.check()
    assert ([len(run.turns) for run in feed.runs()], feed.appended) == ([2], 4)


def test_a_trace_that_came_first_is_joined_once_the_step_before_it_is_there():
    trace, feed = Trace(0).turn(30), Feed()
    first = trace.spans[:-1]
    feed.send(*first[:-4], *trace.turn(2).spans[len(first) + 1 :])
    for span in first[-4:]:
        assert len(feed.runs()) == 2
        feed.send(span)
        feed.check()
    assert [len(run.turns) for run in feed.runs()] == [2]


def test_a_late_span_at_the_end_leaves_each_note_on_its_step():
    spans, feed = Trace(0, window=0).turn(30).spans[:-2], Feed()
    feed.send(*spans[:-4], *spans[-2:])
    [run] = feed.runs()
    feed.store.notes.add(run.id, len(run.steps), "", "The last one")
    feed.send(*spans[-4:-2])
    feed.check()
    assert [note.position for note in feed.store.notes.of(run.id)] == [len(run.steps) + 1]


def test_a_run_that_another_writer_has_replaced_is_built_again():
    spans, feed = Trace(0).turn(30).spans[:-2], Feed()
    feed.send(*spans[:-1])
    [run] = feed.runs()
    feed.store.runs.put(run.id, replace(run, steps=run.steps[:3]))
    feed.send(spans[-1])
    feed.check()


def test_two_servers_take_turns_on_one_postgresql(postgres_url):  # noqa: F811
    spans, feed = Trace(0, variety=0.1).turn(34).spans, Feed(postgres_url)
    servers = [feed.receiver, Receiver(Store(postgres_url))]
    feed.send(*spans[:-24])
    for place, span in enumerate(spans[-24:]):
        feed.receiver = servers[place // 6 % 2]
        feed.send(span)
        feed.check()
    assert feed.appended > 12
