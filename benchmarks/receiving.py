"""What one more span costs in a long trace, and how soon a batch of traces is acknowledged. Protobuf, a real server."""

import time
from base64 import b64encode
from functools import partial
from statistics import mean, median

import psutil
import requests
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steplens.store import Store
from tests.support.server import Server
from tests.support.spans import Trace, request_of

SHORT, LONG, TIMED = 100, 1000, 24
"""Calls in the two traces, and about how many spans each figure is of: those of calls and of their tools, in turn."""
TRACES, CALLS = 512, 3
WINDOW = 6


def measure(folder):
    with Server(folder / "store", folder / "log") as server, Store(server.store) as store, requests.Session() as http:
        http.trust_env = False
        client = _Client(server, store, http)
        yield from _one_more(client, WINDOW, f"prompts of {WINDOW + 2} messages")
        yield _batch(client)
        yield from _one_more(client, None, "prompts with the whole history")


class _Client:
    def __init__(self, server, store, http):
        self.store, self._url, self._http = store, server.url, http
        self._process = psutil.Process(server.process.pid)

    def send(self, body):
        headers = {"content-type": "application/x-protobuf"}
        self._http.post(f"{self._url}/v1/traces", body, headers=headers).raise_for_status()

    def wait_until_built(self, pause):
        while self.store.spans.backlog():
            time.sleep(pause)

    def follow(self, run_id):
        """What a timeline asks for when its run has changed."""
        self._http.get(f"{self._url}/api/viewer/{run_id}/changes").raise_for_status()

    def cpu_seconds(self):
        return sum(self._process.cpu_times()[:2])


def _encoded(spans):
    def with_bytes(span):
        return span | {
            key: b64encode(bytes.fromhex(span[key])).decode() for key in ("traceId", "spanId", "parentSpanId")
        }

    return ParseDict(request_of(map(with_bytes, spans)), ExportTraceServiceRequest()).SerializeToString()


def _begun(client, calls, window):
    """A running run of so many calls, and the requests that go on with it. Only its last prompts have `window`."""
    seed, length = f"{calls} {window}", calls + TIMED
    spans = Trace(seed, window=WINDOW).turn(length).spans[: 2 * calls - 20]
    spans += Trace(seed, window=window).turn(length).spans[len(spans) :]
    known = set(client.store.query.ids())
    client.send(_encoded(spans[: 2 * calls]))
    client.wait_until_built(0.05)
    [run_id] = set(client.store.query.ids()) - known
    return run_id, [_encoded([span]) for span in spans[2 * calls :][: 2 * TIMED - 2]]


def _timed(client, body, then):
    """Seconds to the acknowledgement, to the stored run and to the end of `then`, and of the server's CPU."""
    cpu, began = client.cpu_seconds(), time.perf_counter()
    client.send(body)
    acknowledged = time.perf_counter() - began
    client.wait_until_built(0.002)
    stored = time.perf_counter() - began
    then()
    ended = time.perf_counter() - began
    time.sleep(stored + 0.02)  # The receiver rests for as long as it has worked.
    return acknowledged, stored, ended, client.cpu_seconds() - cpu


def _one_more(client, window, prompts):
    """The two traces get their spans in turn. A page follows them for the later spans."""
    begun = {calls: _begun(client, calls, window) for calls in (SHORT, LONG)}
    for run_id, bodies in begun.values():  # The first after a whole build also picks the excerpt.
        _timed(client, bodies.pop(0), partial(client.follow, run_id))
    alone, followed, sizes = ({calls: [] for calls in begun} for _ in range(3))
    for place in range(2 * TIMED - 3):
        for calls, (run_id, bodies) in begun.items():
            sizes[calls].append(len(bodies[place]))
            if place < TIMED:
                alone[calls].append(_timed(client, bodies[place], lambda: None))
            else:
                followed[calls].append(_timed(client, bodies[place], partial(client.follow, run_id)))
    for calls, (run_id, _) in begun.items():
        assert len(client.store.get(run_id).actions) == calls + TIMED - 1

    def compared(times, column, average=median):
        short, long = (1000 * average(row[column] for row in times[calls]) for calls in (SHORT, LONG))
        return f"{short:.0f} and {long:.0f} ms ({long / short:.2f}×)"

    size = " and ".join(f"{mean(sizes[calls]) / 1000:.0f}" for calls in (SHORT, LONG))
    return [
        (
            f"One more span of a trace with {SHORT} and with {LONG:,} calls, {prompts} ({size} KB a span)",
            f"Acknowledged in {compared(alone, 0)}; in the stored run after {compared(alone, 1)}; "
            f"the server's CPU, mean: {compared(alone, 3, mean)}",
        ),
        ("The same, until a timeline that follows the run has its new outline", compared(followed, 2)),
    ]


def _batch(client):
    body = _encoded(span for seed in range(TRACES) for span in Trace(seed).turn(CALLS).spans)
    had, began = client.store.query.count(), time.perf_counter()
    client.send(body)
    acknowledged = time.perf_counter() - began
    client.wait_until_built(0.05)
    built = time.perf_counter() - began
    assert client.store.query.count() == had + TRACES
    return (
        f"A batch of {TRACES} traces of {CALLS} calls ({len(body) / 1e6:.1f} MB)",
        f"Acknowledged in {acknowledged:.2f} s; all are runs after {built:.1f} s",
    )
