"""Starting the dashboard, opening a link and switching step, beside Inspect view if asked."""

import os
import sys
from statistics import median

import steplens
from benchmarks import browser, ledger
from benchmarks import peer as inspect
from steplens.store import Store
from steplens.viewer.sharing import contents
from tests.support.server import STEPLENS, free_port

ACTIONS, LATE = 200, 190
LONGER = (2_000, 20_000)
FIRST_PAGE = "Total the revenue"


def measure(folder, *, peer=False):
    with browser.browser() as chrome:
        theirs = inspect.figures(chrome, folder / "inspect", ACTIONS, LATE) if peer else {}
        ours = _figures(chrome, folder)
        empty = _empty_streamlit(chrome, folder)

    def beside(key, value, unit):
        digits = 1 if unit == "ms" else 2
        said = f"{value:.{digits}f} {unit}"
        if peer:
            said += f"; Inspect {theirs[key]:.{digits}f} {unit}: {value / theirs[key]:.2f}×"
        return said

    return [
        *((f"Switch step, {n:,} steps", beside("switch", ms, "ms")) for n, (ms, _) in ours["moves"].items()),
        *((f"Jump to a far step, {n:,} steps", beside("jump", ms, "ms")) for n, (_, ms) in ours["moves"].items()),
        ("Link to a late step, dashboard", beside("link", ours["link"], "s")),
        ("Link to a late step, share link", beside("link", ours["share"], "s")),
        ("Start to first page", beside("start", ours["start"], "s")),
        ("An empty Streamlit page", f"{empty['link']:.2f} s to open, {empty['start']:.2f} s from start"),
        ("Added to the store", f"{ours['stored'] / 1e6:.2f} MB"),
        ("Replay file", f"{ours['replay'] / 1e6:.2f} MB"),
    ]


def _figures(chrome, folder):
    where, port = folder / "store", free_port()
    root = f"http://127.0.0.1:{port}"
    command = [STEPLENS, "serve", "--no-browser", "--port", port, "--store", where]
    with Store(where) as store:
        store.server.remember(port)
    before = _size(where)
    with Store(where) as store:
        ids = {ACTIONS: store.add(steplens.load(ledger.write_full_dump(folder / "ledger.json", ACTIONS)))}
    figures = {"stored": _size(where) - before, "start": browser.start_seconds(chrome, command, root, FIRST_PAGE)}
    with Store(where) as store:
        replay = contents(store.get(ids[ACTIONS]), {}).redacted().html()
        token = store.shares.add(ids[ACTIONS], replay).token
        ids |= {actions: store.add(steplens.load(ledger.succinct_steps(actions))) for actions in LONGER}
    with browser.serving(command, root):
        late = f"step={LATE + 1}"
        figures["link"] = browser.open_seconds(chrome, f"{root}/timeline?run={ids[ACTIONS]}&{late}", ledger.mark(LATE))
        figures["share"] = browser.open_seconds(chrome, f"{root}/r/{token}#{late}", ledger.mark(LATE))
        figures["moves"] = {n: _moves(chrome, f"{root}/timeline?run={run_id}", n) for n, run_id in ids.items()}
    return figures | {"replay": len(replay)}


def _moves(chrome, timeline, actions):
    """Milliseconds to the next step, and to a far one, whose piece of the run has to be fetched first."""
    late = actions - (ACTIONS - LATE)
    with browser.fresh_page(chrome) as page:
        with page.expect_response("**/verdict*"):
            browser.visit(page, f"{timeline}&step={late + 1}", ledger.mark(late))
        browser.wait_for_streamlit(page)
        page.wait_for_timeout(1500)
        rows = {n: page.locator(f'.row[data-step="{n + 1}"]') for n in range(late + 1, actions)}
        switch = median(browser.click_milliseconds(page, row, ledger.mark(n)) for n, row in rows.items())
        return switch, median(_jump(page, action) for action in browser.far_actions(actions))


def _jump(page, action):
    page.get_by_label("Go to step").click()
    return browser.enter_milliseconds(page, str(action + 1), ledger.mark(action))


def _empty_streamlit(chrome, folder):
    script, port = folder / "empty.py", free_port()
    script.write_text("import streamlit\nstreamlit.text('Nothing here')\n")
    root = f"http://127.0.0.1:{port}"
    settings = {"server.address": "127.0.0.1", "server.port": port, "server.headless": 1, "browser.gatherUsageStats": 0}
    command = [sys.executable, "-m", "streamlit", "run", script, *(f"--{k}={v}" for k, v in settings.items())]
    start = browser.start_seconds(chrome, command, root, "Nothing here")
    with browser.serving(command, root):
        return {"start": start, "link": browser.open_seconds(chrome, root, "Nothing here")}


def _size(folder):
    return sum(entry.stat().st_size for entry in os.scandir(folder))
