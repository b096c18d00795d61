"""The screens of a large store, against those of a small one."""

import shutil
import time
from contextlib import contextmanager
from statistics import median

from benchmarks import browser
from benchmarks.large_store import EVAL_RUNS, eval_name, generate
from steplens.store import Selection, Store
from tests.support.server import Server

ROUNDS = 3
FEW = 1_000
SCREENS = {
    100_000: {"The Report on all runs": ("report?all=1", "All {count:,} runs")},
    1_000_000: {
        "Runs": ("", "{count:,} runs"),
        "Runs: the wrong ones, dearest first": ("?score=wrong&sort=-cost", " of {count:,} runs"),
        "Runs: a label that over a third have": ("?where=set_up=baseline", " of {count:,} runs"),
        "One eval's Report": (f"report?where=eval={eval_name(1)}", f"{EVAL_RUNS} of {{count:,}} runs"),
        "Runs, with the distributions that a small store shows unasked": ("?distributions=1", "median"),
        "Runs, sorted by a column without an index": ("?sort=-steps", "{count:,} runs"),
    },
}
"""By the size of the large store: each screen's address, and a text that it must show."""


def measure(folder):
    rows = []
    with browser.browser() as chrome, _served(folder, FEW, chrome) as open_small:
        for count, screens in SCREENS.items():
            with _served(folder, count, chrome) as open_large:
                for name, screen in screens.items():
                    _, *rounds = [(open_small(*screen), open_large(*screen)) for _ in range(1 + ROUNDS)]
                    small, large = map(median, zip(*rounds, strict=True))
                    rows.append(
                        (f"{name}, with {count:,} runs", f"{large:.1f} s: {large / small:.1f}× that with {FEW:,}")
                    )
                size = sum(file.stat().st_size for file in (folder / str(count)).iterdir())
                rows.append((f"The store of {count:,} runs", f"{size / 1e9:.2f} GB"))
    return rows


@contextmanager
def _served(folder, count, chrome):
    """Gives a function that times a screen of a new store with so many runs."""
    generate(where := folder / str(count), count)
    with Server(where, folder / "server.log") as server, Store(where) as store:
        yield lambda address, text: _open(chrome, store, f"{server.url}/{address}", text.format(count=count))
    shutil.rmtree(where)


def _open(chrome, store, url, text):
    """From the link until the screen is drawn. The store is changed first, so that the server has no answer ready."""
    store.labels.set(store.query.sample(Selection(), 1), {"time": time.time()})
    with browser.fresh_page(chrome) as page:
        start = time.perf_counter()
        page.goto(url, wait_until="commit")
        browser.wait_for_streamlit(page)
        browser.wait_for_text(page, text)
        return time.perf_counter() - start
