"""Twenty browsers on one server while four agents record, two into its store and two over HTTP."""

import contextlib
import io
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

BROWSERS, AGENTS, MINUTES = 20, 4, 5
PAUSE = 1.5
ACTIONS = round(MINUTES * 60 / PAUSE)
SCREENS = ("tokens", "code", "pruning", "agent")


def measure(folder):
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
        places = [{"store": server.store}, {"to": server.url}] * (AGENTS // 2)
        agents = [pool.submit(_record, place) for place in places]
        while len(ids := [row.id for row in store.rows()]) < AGENTS and not any(agent.done() for agent in agents):
            time.sleep(0.2)
        memory, moves = _browse(server, pages, ids, until=lambda: all(agent.done() for agent in agents))
        for agent in agents:
            agent.result()
        for page in pages[: BROWSERS // 2]:
            browser.wait_for_text(page, "Answered")
        lost = AGENTS * ACTIONS - sum(len(store.get(run_id).actions) for run_id in ids)
    errors = len(faults) + server.log.read_text().count("Traceback")
    fifth = len(memory) // MINUTES
    by_minute = ", ".join(f"{mean(memory[n * fifth : (n + 1) * fifth]) / 1e6:.0f}" for n in range(MINUTES))
    result = f"{errors} errors in {moves:,} moves; {lost} of {AGENTS * ACTIONS} steps lost; memory {by_minute} MB"
    return [(f"{BROWSERS} browsers while {AGENTS} agents record, {MINUTES} minutes", f"{result}, minute by minute")]


def _record(place):
    agent = ledger.agent(ACTIONS, PAUSE)
    with contextlib.redirect_stderr(io.StringIO()), steplens.record(agent, **place):
        agent.run(ledger.TASK)


def _browse(server, pages, ids, until):
    """Half of the browsers follow a run and move through its steps. The rest go from screen to screen."""
    chance, process = random.Random(0), psutil.Process(server.process.pid)
    followers = pages[: BROWSERS // 2]
    for number, page in enumerate(followers):
        page.goto(f"{server.url}/timeline?run={ids[number % AGENTS]}", wait_until="commit")
    memory, moves = [], 0
    while not until():
        page = chance.choice(pages)
        if page in followers:
            page.keyboard.press(chance.choice("jjjke"))
        else:
            browser.wait_for_streamlit(page)
            page.evaluate("to => steplens.go(to)", f"./{chance.choice(SCREENS)}?run={chance.choice(ids)}")
        moves += 1
        memory.append(process.memory_info().rss)
        page.wait_for_timeout(250)
    return memory, moves
