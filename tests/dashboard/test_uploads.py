import asyncio
import json
import signal
import socket
import subprocess
import sys
from urllib.parse import quote

import psutil
import pytest
import requests
from anyio.from_thread import start_blocking_portal
from starlette.applications import Starlette
from starlette.requests import Request

from steplens import InputError, load
from steplens.client import Client, ServerError
from steplens.dashboard.api import uploads
from steplens.store import Store
from tests.support import FIXTURES
from tests.support.server import Server
from tests.support.waiting import wait_until

FILE = FIXTURES / "1.26.0" / "code_mixed.full.json"
BODY = FILE.read_bytes()
PADDING = b" " * (uploads.SMALL_BYTES + 1)
both_readers = pytest.mark.parametrize("padding", [b"", PADDING], ids=["small", "large"])


def post(store, chunks, *, limit=10**9, headers=(), whole=True):
    """Hands the route its body piece by piece, as a server does. What it did not ask for stays in `chunks`."""
    sent = []

    async def receive():
        if chunks:
            return {"type": "http.request", "body": chunks.pop(0), "more_body": True}
        return {"type": "http.request" if whole else "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/api/upload", "headers": list(headers)}
    app = Starlette(routes=uploads.routes(store, limit))
    with start_blocking_portal() as portal:  # The browser's driver has this thread's event loop.
        portal.call(app, scope | {"query_string": b"name=../a.json"}, receive, send)
    return sent[0]["status"], json.loads(sent[1]["body"])


@both_readers
def test_an_upload_is_stored_as_the_file_would_load(padding):
    store = Store()
    status, answer = post(store, [BODY[:1], padding, BODY[1:]])
    [entry] = answer["runs"]
    assert (status, entry["url"]) == (200, f"timeline?run={entry['id']}")
    assert store.get(entry["id"]).source == "a.json"
    assert store.adding.add_all([load(FILE)]) == [entry["id"]]


def folder_form(files):
    parts = [("file", (quote(path, safe=""), content)) for path, content in files.items()]
    request = requests.Request("POST", "http://localhost/", files=parts).prepare()
    return request.body, [(b"content-type", request.headers["content-type"].encode())]


def test_a_folder_comes_as_a_form():
    store = Store()
    body, headers = folder_form({'år "1"/run.json': BODY, "notes.bin": b"\0\1"})
    status, answer = post(store, [body[:500], body[500:]], headers=headers)
    [entry] = answer["runs"]
    assert (status, store.get(entry["id"]).steps) == (200, load(FILE).steps)


def test_a_form_that_is_cut_short_stores_nothing():
    body, headers = folder_form({"1.json": BODY, "2.json": BODY})
    status, answer = post(Store(), [body[:-200]], headers=headers)
    assert (status, answer, Store().query.rows()) == (400, {"error": "a.json: The form is cut short."}, [])


@both_readers
def test_a_bad_file_is_named(padding):
    status, answer = post(Store(), [b"[", padding, b"1]"])
    assert (status, Store().query.rows()) == (400, [])
    assert "a.json" in answer["error"]


@both_readers
def test_an_upload_that_breaks_off_stores_nothing(padding):
    status, answer = post(Store(), [BODY[:1], padding, BODY[1:-100]], whole=False)
    assert (status, answer, Store().query.rows()) == (408, {"error": "The request broke off."}, [])


@pytest.mark.parametrize("megabytes", [2, 6])
def test_an_upload_past_the_limit_is_refused_while_it_streams(megabytes):
    chunks = [b"[", *[b" " * 2**20] * 100]
    status, answer = post(Store(), chunks, limit=megabytes * 2**20)
    assert (status, len(chunks)) == (413, 100 - megabytes)
    assert "a.json is larger than the limit" in answer["error"]


def test_a_declared_size_past_the_limit_is_refused_unread():
    chunks = [BODY]
    status, answer = post(Store(), chunks, limit=2 * 1024**3, headers=[(b"content-length", b"3000000000")])
    assert (status, answer["error"], chunks) == (413, "a.json is larger than the limit of 2 GB a file.", [BODY])


@pytest.mark.slow
def test_a_server_killed_during_an_upload_leaves_no_part_of_the_run(tmp_path, store_folder):
    body = BODY[:-100] + PADDING * 2
    with Server(store_folder, tmp_path / "log") as server, socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(b"POST /api/upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (len(body) + 100))
        link.sendall(body)
        [reader] = wait_until(psutil.Process(server.process.pid).children)
        server.process.kill()
        wait_until(lambda: has_ended(reader))
    assert Store().query.rows() == []
    assert post(Store(), [BODY])[0] == 200


DIES_AT = """
import os, signal, sys
from sqlalchemy import Engine, event
from steplens.cli import main

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith(os.environ["LAST_STATEMENT"]):
        os.kill(os.getpid(), signal.SIGKILL)

main()
"""


@pytest.mark.parametrize("table", ["chunks", "figures"])
@pytest.mark.slow
def test_a_server_killed_while_it_writes_an_upload_leaves_no_part_of_the_run(table, monkeypatch):
    monkeypatch.setenv("LAST_STATEMENT", f"INSERT INTO {table}")
    command = [sys.executable, "-P", "-c", DIES_AT, "serve", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with pytest.raises(ServerError, match="Can't reach"):
                Client(server.stdout.readline().strip().rstrip("/"), 120).post("api/upload", BODY, "runs")
            assert server.wait(120) == -signal.SIGKILL
        finally:
            server.kill()
    store = Store()
    assert store.query.count() == 0
    [entry] = post(store, [BODY])[1]["runs"]
    assert store.get(entry["id"]) == load(FILE)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_cancel_while_the_runs_are_written_changes_nothing():
    cancelled = asyncio.Event()

    store = Store()
    add_entries = store.adding.add_entries

    def cancelled_meanwhile(*arguments):
        cancelled.set()
        return add_entries(*arguments)

    store.adding.add_entries = cancelled_meanwhile
    known = Store().add(load(FILE))
    lines = [json.dumps(json.loads(file.read_bytes())) for file in (FILE, FIXTURES / "1.26.0/code_basic.full.json")]
    source = uploads.read_upload("\n".join(lines).encode(), "a.jsonl")
    assert len(source.runs) == 2
    with pytest.raises(InputError, match="Cancelled"):
        uploads._store(store, source, Request({"type": "http"}), cancelled)
    assert (Store().query.ids(), Store().evals.all()) == ([known], [])
