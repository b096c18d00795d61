"""Twenty browsers on one server while four agents record, two into its store and two over HTTP."""

import contextlib
import io
import json
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import mean

import psutil

import steplens
from benchmarks import browser, ledger
from steplens.store import Store
from tests.support.server import Server

BROWSERS, AGENTS, MINUTES = 20, 4, 3
AFTERWARDS = 1
"""Minutes of browsing once the runs have stopped growing, to tell their growth from a leak."""
PAUSE = 0.9
ACTIONS = round(MINUTES * 60 / PAUSE)
SCREENS = ("tokens", "code", "pruning", "agent")


def measure(folder):
    with Store(folder / "store") as store:
        first = store.add(steplens.load(json.dumps(ledger.succinct_steps(10), default=str).encode()))
    rows, ids = _soak(folder, first)
    with (
        Server(folder / "store", folder / "log") as server,
        browser.browser() as chrome,
        browser.fresh_page(chrome) as page,
    ):
        before, after = _visit(server, page, [first]), _visit(server, page, ids)
    need = f"{(after - before) / 1e6:.0f} MB, from {before / 1e6:.0f} MB"
    return [*rows, ("What a new server needs to show one browser those runs on every screen", need)]


def _visit(server, page, ids):
    """The server's memory after it has shown each screen of these runs."""
    for run_id in ids:
        for screen in ("timeline", *SCREENS):
            page.goto(f"{server.url}/{screen}?run={run_id}")
            browser.wait_for_streamlit(page)
    return psutil.Process(server.process.pid).memory_info().rss


def _soak(folder, first):
    """`first` is a short run, by whose screens the server has imported all that it needs before it is measured."""
    faults = []
    with (
        Server(folder / "store", folder / "server.log") as server,
        browser.browser() as chrome,
        contextlib.ExitStack() as open_pages,
        ProcessPoolExecutor(AGENTS, multiprocessing.get_context("spawn")) as pool,
        Store(server.store) as store,
    ):
        pages = [open_pages.enter_context(browser.fresh_page(chrome)) for _ in range(BROWSERS)]
        for page in pages:
            page.on("pageerror", faults.append)
            page.on("response", lambda response: response.status >= 500 and faults.append(response.url))
            page.goto(server.url)
        _visit(server, pages[-1], [first])
        places = [{"store": server.store}, {"to": server.url}] * (AGENTS // 2)
        agents = [pool.submit(_record, place) for place in places]
        while len(ids := sorted({*store.query.ids()} - {first})) < AGENTS and not any(agent.done() for agent in agents):
            time.sleep(0.2)
        for number, page in enumerate(pages[: BROWSERS // 2]):
            page.goto(f"{server.url}/timeline?run={ids[number % AGENTS]}", wait_until="commit")
        during = _browse(server, pages, ids, until=lambda: all(agent.done() for agent in agents))
        end = time.monotonic() + 60 * AFTERWARDS
        after = _browse(server, pages, ids, until=lambda: time.monotonic() > end)
        for agent in agents:
            agent.result()
        for page in pages[: BROWSERS // 2]:
            browser.wait_for_text(page, "Answered")
        lost = AGENTS * ACTIONS - sum(len(store.get(run_id).actions) for run_id in ids)
    errors = len(faults) + server.log.read_text().count("Traceback")
    rows = [
        (
            f"{BROWSERS} browsers while {AGENTS} agents record {ACTIONS} steps each",
            f"{errors} errors in {len(during + after):,} moves; {lost} of {AGENTS * ACTIONS} steps lost",
        ),
        (
            "The server's memory, minute by minute",
            f"{_by_minute(during, MINUTES)} while they record; {_by_minute(after, AFTERWARDS)} as browsing goes on",
        ),
    ]
    return rows, ids


def _record(place):
    agent = ledger.agent(ACTIONS, PAUSE)
    with contextlib.redirect_stderr(io.StringIO()), steplens.record(agent, **place):
        agent.run(ledger.TASK)


def _browse(server, pages, ids, until):
    """Half of the browsers follow a run and move through its steps. The rest go from screen to screen.

    Gives the server's memory after each move.
    """
    chance, process = random.Random(0), psutil.Process(server.process.pid)
    followers = pages[: BROWSERS // 2]
    memory = []
    while not until():
        page = chance.choice(pages)
        if page in followers:
            page.keyboard.press(chance.choice("jjjke"))
        else:
            browser.wait_for_streamlit(page)
            page.evaluate("to => steplens.go(to)", f"./{chance.choice(SCREENS)}?run={chance.choice(ids)}")
        memory.append(process.memory_info().rss)
        page.wait_for_timeout(250)
    return memory


def _by_minute(memory, minutes):
    size = len(memory) // minutes
    return ", ".join(f"{mean(memory[n * size : (n + 1) * size]) / 1e6:.0f}" for n in range(minutes)) + " MB"
