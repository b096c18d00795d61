"""The screens of a large store, against those of a small one."""

import time
from statistics import median

import steplens
from benchmarks import browser
from steplens.model.ids import repeat_id
from steplens.store import Selection, Store
from tests.support import ROOT
from tests.support.server import Server

ROUNDS = 3
FEW, MANY = 1_000, 100_000
SCREENS = {"Runs": "", "A filter": "?score=wrong&sort=-cost", "Report": "report?all=1"}


def generate(where, count):
    """The sample eval's runs, over and over, with other ids and tasks."""
    with Store(where) as store:
        originals = list(map(store.adding.entry_maker(), steplens.load_all(ROOT / "sample_runs" / "evals")))
        for start in range(0, count, FEW):
            store.adding.add_entries([_copy(originals, number) for number in range(start, start + FEW)])


def _copy(originals, number):
    turn, place = divmod(number, len(originals))
    entry = originals[place]
    [row] = entry.rows["figures"]
    rows = {**entry.rows, "figures": [{**row, "task": f"{row['task']} {turn}"}]}
    return entry._replace(id=repeat_id(entry.id, turn), rows=rows)


def measure(folder):
    seconds = {}
    with browser.browser() as chrome:
        for count in (FEW, MANY):
            generate(where := folder / f"store-{count}", count)
            with Server(where, folder / "server.log") as server, Store(where) as store:
                for screen, address in SCREENS.items():
                    times = [_open(chrome, store, f"{server.url}/{address}") for _ in range(1 + ROUNDS)]
                    seconds[screen, count] = median(times[1:])
    return [
        (
            f"{screen}, with {MANY:,} runs",
            f"{seconds[screen, MANY]:.1f} s: {seconds[screen, MANY] / seconds[screen, FEW]:.1f}× that with {FEW:,}",
        )
        for screen in SCREENS
    ]


def _open(chrome, store, url):
    """From the link until the screen is drawn. The store is changed first, so that the server has no answer ready."""
    store.labels.set(store.query.sample(Selection(), 1), {"time": time.time()})
    with browser.fresh_page(chrome) as page:
        start = time.perf_counter()
        page.goto(url, wait_until="commit")
        browser.wait_for_streamlit(page)
        return time.perf_counter() - start
