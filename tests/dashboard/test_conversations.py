"""No run holds another conversation's turns, in a file or over OTLP, however the spans arrive."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from openinference.instrumentation import using_session
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from smolagents import ActionStep

import steplens
from steplens.model import Action
from tests.dashboard.test_receiver import Endpoint, from_file, spans_of
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.spans import request_of
from tests.support.tracing import coder, tracing

_numbers = count(1)


def call(history, reply, time, name="ChatCompletion", **more):
    """A model call that is a trace of its own. A message is its role and text."""
    attributes = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10, "llm.token_count.completion": 1}
    for side, messages in (("input", [("system", "Help."), *history]), ("output", [("assistant", reply)])):
        for place, (role, text) in enumerate(messages):
            attributes[f"llm.{side}_messages.{place}.message.role"] = role
            attributes[f"llm.{side}_messages.{place}.message.content"] = text
    attributes |= {key.replace("_", "."): value for key, value in more.items() if value}
    number = next(_numbers)
    return {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "name": name,
        "startTimeUnixNano": int((1.7e9 + time) * 1e9),
        "endTimeUnixNano": int((1.7e9 + time + 0.5) * 1e9),
        "attributes": [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()],
    }


def chat(exchanges, times, role="user", window=None, **more):
    history, spans = [], []
    for (said, reply), time in zip(exchanges, times, strict=False):
        history.append((role if history else "user", said))
        spans.append(call(history[-window:] if window else history, reply, time, **more))
        history.append(("assistant", reply))
    return spans


def ids(spans):
    return tuple(span["spanId"] for span in spans)


def held(run):
    return tuple(span["span_id"] for step in run.steps if isinstance(step, Action) for span in step.raw["spans"])


def in_file(spans):
    return sorted(map(held, steplens.load_all(json.dumps(request_of(spans)).encode())))


def send(endpoint, spans):
    assert endpoint.post(json=request_of(spans)).status_code == 200
    endpoint.receiver.catch_up()


def stored(endpoint):
    return sorted(map(held, endpoint.runs()))


def people(chance):
    """Chats that begin alike, get the same reply or not, overlap or not, and then go their own ways."""
    chats = []
    for person in range(chance.randint(2, 4)):
        greeting = chance.choice(["hello", "hello", "hi"]), chance.choice(["Hi!", "Hi!", f"Hi, {person}!"])
        rest = [(f"{person} asks {turn}", chance.choice(["Yes.", "No."])) for turn in range(chance.randint(0, 3))]
        first = chance.choice([0, 0, 100 * person]) + person
        times = [first + 10 * turn + chance.random() for turn in range(4)]
        chats.append(chat([greeting, *rest], times, session_id=chance.choice([None, None, f"s{person}"])))
    return chats


@pytest.mark.parametrize("seed", range(200))
def test_no_run_of_a_file_holds_two_peoples_calls(seed):
    chats = people(chance := random.Random(seed))
    spans = [span for each in chats for span in each]
    runs = in_file(spans)
    assert all(any(set(run) <= set(ids(each)) for each in chats) for run in runs)
    assert sorted(key for run in runs for key in run) == sorted(ids(spans))
    assert all(any(run[-len(each) + 1 :] == ids(each[1:]) for run in runs) for each in chats if each[1:])
    assert in_file(chance.sample(spans, len(spans))) == runs


@pytest.mark.parametrize("seed", range(20))
def test_order_batches_and_deleting_another_run_make_no_difference(seed):
    chats = people(chance := random.Random(seed))
    spans = [span for each in chats for span in each]
    expected = in_file(spans)
    doomed = chance.choice(expected)
    waiting = chance.sample(spans, len(spans)) + chance.sample([s for s in spans if s["spanId"] not in doomed], 1)
    endpoint = Endpoint()
    while waiting:
        size = chance.randint(1, 3)
        send(endpoint, waiting[:size])
        waiting = waiting[size:]
        for run in endpoint.runs():
            if held(run) == doomed and doomed in expected:
                endpoint.store.runs.delete(run.id)
                expected.remove(doomed)
    assert stored(endpoint) == expected
    assert doomed not in expected


ALICE = [("hello", "Hi!"), ("I am Alice", "Yes."), ("Bye", "Bye.")]
BOB = [("hello", "Hi!"), ("I am Bob", "Yes."), ("Bye", "Bye.")]


def test_the_same_greeting_and_reply_go_with_neither_unless_time_or_a_session_tells():
    alice, bob, later = chat(ALICE, [0, 10, 20]), chat(BOB, [1, 11, 21]), chat(BOB, [30, 40, 50])
    assert in_file(alice + bob + later) == [ids(alice[:1]), ids(alice[1:]), ids(bob[:1]), ids(bob[1:]), ids(later)]
    alice, bob = chat(ALICE, [0, 11, 20], session_id="a"), chat(BOB, [1, 10, 21], session_id="b")
    assert in_file(alice + bob) == [ids(alice), ids(bob)]


def test_what_a_deleted_run_began_is_not_given_to_another():
    alice, bob, endpoint = chat(ALICE, [0]), chat(BOB, [1, 11]), Endpoint()
    send(endpoint, [*alice, bob[0]])
    endpoint.store.runs.delete(next(run.id for run in endpoint.runs() if held(run) == ids(bob[:1])))
    send(endpoint, bob[1:])
    assert stored(endpoint) == [ids(alice), ids(bob[1:])]


def test_a_late_span_parts_a_run_and_the_note_stays_on_its_call():
    alice, bob, endpoint = chat(ALICE, [0]), chat(BOB, [1, 11]), Endpoint()
    send(endpoint, [*alice, bob[1]])
    endpoint.store.notes.add(endpoint.runs()[0].id, 4, "", "Bob's")
    send(endpoint, bob[:1])
    notes = {held(run): [note.position for note in endpoint.store.notes.of(run.id)] for run in endpoint.runs()}
    assert notes == {ids(alice): [], ids(bob[:1]): [], ids(bob[1:]): [2]}


@pytest.mark.parametrize("gap", [1, 100], ids=["at once", "in turn"])
@pytest.mark.parametrize("role", ["tool", "user"])
@pytest.mark.parametrize("session", [None, "eval"])
def test_four_trials_of_one_task_are_four_runs(gap, role, session):
    trials = [
        chat([("Count", "Looking."), ("3", "Again."), ("4", f"{n}")], range(n * gap, 999, 10), role, session_id=session)
        for n in range(4)
    ]
    spans = [span for trial in trials for span in trial]
    send(endpoint := Endpoint(), spans)
    assert in_file(spans) == stored(endpoint) == list(map(ids, trials))


@pytest.mark.parametrize("window", [1, 2])
def test_a_session_joins_calls_whose_history_is_cut(window):
    chats = [chat(ALICE, [n, 10 + n, 20 + n], window=window, session_id=f"s{n}") for n in range(2)]
    assert in_file(chats[0] + chats[1]) == list(map(ids, chats))
    assert len(in_file(chat(ALICE, [0, 10, 20], window=window))) == 3


@pytest.mark.parametrize(("reply", "runs"), [("Hi, Alice!", 1), ("Hi, Bob!", 2)])
def test_calls_of_two_libraries_at_one_moment_are_one_only_with_the_same_words(reply, runs):
    asked = [("user", "hello")]
    spans, endpoint = [call(asked, "Hi, Alice!", 0), call(asked, reply, 0.01, name="openai.chat")], Endpoint()
    for span in spans:
        send(endpoint, [span])
    assert len(in_file(spans)) == len(endpoint.runs()) == runs


def test_servers_on_one_postgresql_agree_with_the_file(postgres_url):  # noqa: F811
    servers = [Endpoint(postgres_url), Endpoint(postgres_url)]
    spans = [span for seed in range(4) for each in people(random.Random(seed)) for span in each]
    random.Random(0).shuffle(spans)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda place: send(servers[place % 2], [spans[place]]), range(len(spans))))
    servers[0].receiver.catch_up()
    assert stored(servers[1]) == in_file(spans)


def tasks(runs):
    return sorted([turn.task for turn in run.turns] for run in runs)


@pytest.mark.parametrize(
    ("greetings", "has_session", "expected"),
    [
        (("'Hi'", "'Hey'"), False, [["hello", "I am Alice"], ["hello", "I am Bob"]]),
        (("'Hi'", "'Hi'"), True, [["hello", "I am Alice"], ["hello", "I am Bob"]]),
        (("'Hi'", "'Hi'"), False, [["I am Alice"], ["I am Bob"], ["hello"], ["hello"]]),
    ],
    ids=["other replies", "sessions", "nothing tells"],
)
def test_two_real_agents_that_start_with_hello(greetings, has_session, expected):
    def work():
        agents = [coder(f"final_answer({text})", "print(1)", "final_answer(2)") for text in greetings]
        for place, task in ((0, "hello"), (1, "hello"), (0, "I am Alice"), (1, "I am Bob")):
            with using_session(f"s{place}" if has_session else ""):
                agents[place].run(task, reset=False)

    spans, endpoint = spans_of(work), Endpoint()
    for span in random.Random(0).sample(spans, len(spans)):
        endpoint.send(span)
    assert tasks(from_file(spans)) == tasks(endpoint.runs()) == expected
    if len(expected) == 2:
        answers = {run.turns[1].task: repr(run.turns[0].answer) for run in endpoint.runs()}
        assert (answers["I am Alice"], answers["I am Bob"]) == greetings


def test_real_trials_at_once_with_only_their_calls_traced():
    def trial(number):
        agent = coder("print(1)", "print(2)", f"final_answer({number})", planning_interval=2)
        agent.step_callbacks.register(ActionStep, lambda step: together.wait(60))
        agent.run("Count")

    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        spans = spans_of(lambda: list(pool.map(trial, range(4))))
    calls = [json.loads(span.to_json()) for span in spans if span.attributes["openinference.span.kind"] == "LLM"]
    alone = [c | {"parent_id": None, "context": c["context"] | {"trace_id": str(n)}} for n, c in enumerate(calls)]
    runs = steplens.load_all(alone)
    assert sorted(run.actions[-1].code for run in runs) == [f"final_answer({number})" for number in range(4)]
    assert {" ".join(step.kind for step in run.steps) for run in runs} == {"task plan action action plan action"}


def test_trials_under_one_span_are_not_turns_of_one_run():
    def work(provider):
        with provider.get_tracer("eval").start_as_current_span("eval"):
            for number in range(4):
                agent = coder(f"final_answer({number})", "final_answer(0)")
                agent.run("Count")
                agent.run(f"Why {number}?", reset=False)

    exporter = InMemorySpanExporter()
    with tracing(SimpleSpanProcessor(exporter)) as provider:
        work(provider)
        spans = exporter.get_finished_spans()
    (endpoint := Endpoint()).send(*spans)
    assert tasks(from_file(spans)) == tasks(endpoint.runs()) == [["Count", f"Why {n}?"] for n in range(4)]
    for run in endpoint.runs():
        assert endpoint.stored_bytes()
        endpoint.store.runs.delete(run.id)
        endpoint.receiver.catch_up()
    assert endpoint.stored_bytes() == 0
