"""The server lets go of the earlier states of a growing run. A real server counts its live objects."""

import json
import signal
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from steplens import load
from steplens.store import Store
from tests.support import FIXTURES
from tests.support.server import Server
from tests.support.waiting import wait_until

RUN = "00000000000000aa"
COUNTING_SERVER = """
import gc, json, pathlib, signal
from steplens.cli import main
from steplens.model import Run

def count(*_):
    import pyarrow

    gc.unfreeze()
    gc.collect()
    names = sorted({it.name for it in gc.get_objects() if type(it) is Run and it.id})
    pathlib.Path("counting").write_text(json.dumps([names, pyarrow.default_memory_pool().backend_name]))
    pathlib.Path("counting").rename("counted")

signal.signal(signal.SIGUSR1, count)
main()
"""


@pytest.mark.slow
def test_a_session_keeps_no_state_of_a_run_that_it_no_longer_shows(page, tmp_path, store_folder):
    run, store, counted = load(FIXTURES / "1.26.0" / "code_mixed.full.json"), Store(), tmp_path / "counted"

    def alive():
        counted.unlink(missing_ok=True)
        server.process.send_signal(signal.SIGUSR1)
        wait_until(counted.exists)
        return json.loads(counted.read_text())

    def change(name):
        store.runs.put(RUN, replace(run, name=name))
        expect(page.get_by_text(name, exact=True).first).to_be_visible()
        page.locator("[data-test-script-state=notRunning] .st-key-bar").wait_for()

    server = Server(store_folder, tmp_path / "log")
    server.command[:1] = sys.executable, "-c", COUNTING_SERVER
    store.runs.put(RUN, run)
    with server:
        page.goto(f"{server.url}/agent?run={RUN}")
        change("First")
        for screen in ("tokens?view=diff&", "code?", "pruning?", "agent?"):
            page.evaluate("to => steplens.go(to)", f"./{screen}run={RUN}")
            change(f"On {screen}")
        page.evaluate("to => steplens.go(to)", f"./tokens?run={RUN}")
        change("On the tokens")
        page.route("**/revision", lambda request: request.abort())  # The screen stays as it was drawn.
        store.runs.put(RUN, replace(run, name="Not yet shown"))
        page.request.get(f"{server.url}/api/viewer/{RUN}/opening")
        wait_until(lambda: alive()[0] == ["Not yet shown"])
        page.unroute_all()
        page.evaluate("to => steplens.go(to)", f"./timeline?run={RUN}")
        change("On the timeline")
        change("Last")
        wait_until(lambda: alive()[0] == ["Last"])
        assert alive() == [["Last"], "system"]
    assert "Traceback" not in server.log.read_text()
