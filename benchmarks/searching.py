"""`search` in 50 real runs and in 100 times as many.

The larger store has copies of most of the runs. The rare texts come from the few that are not copied, so both
stores give the same answer, while every run that the index fails to rule out is there a hundred times over.
"""

import random
import re
import tarfile
import time
from statistics import median

import steplens
from benchmarks.loading import medians, process
from benchmarks.transcripts import EVAL
from steplens.store import Store
from tests.support.server import STEPLENS

RUNS, NOT_COPIED, TIMES = 50, 5, 100
TEXTS = 21
ROUNDS = 5
RARE = {"word": r"\b\w{6,30}\b", "phrase of three words": r"\b[a-z]+ [a-z]+ [a-z]+\b"}
OTHER = {"a common text": "No module named", "a text too short for the index": "qzj"}


def measure(folder):
    if not EVAL.exists():
        return []
    with tarfile.open(EVAL) as archive:
        archive.extractall(folder / "eval", filter="data")
    chance = random.Random(0)
    runs = [steplens.load(file) for file in chance.sample(sorted((folder / "eval").rglob("*.traj.json")), RUNS)]
    with Store(folder / "small") as small, Store(folder / "large") as large:
        fill(small, runs, RUNS)
        fill(large, runs, RUNS * TIMES)
        return list(compared(small, large, runs[:NOT_COPIED], chance))


def fill(store, runs, count):
    entries = list(map(store.adding.entry_maker(), runs))
    copied = entries[NOT_COPIED:]
    entries += [copied[number % len(copied)]._replace(id=f"{number:016x}") for number in range(count - len(runs))]
    for start in range(0, count, 100):
        store.adding.add_entries(entries[start : start + 100])


def compared(small, large, rare_runs, chance):
    stores, sizes = (small, large), f"in {RUNS} and {RUNS * TIMES:,} runs"
    for kind, pattern in RARE.items():
        timed = {
            text: [_query_seconds(store, text) for store in stores] for text in _rare(small, rare_runs, pattern, chance)
        }
        ranked = sorted(timed, key=lambda text: timed[text][1])
        for rank, text in ((f"median of {TEXTS}", ranked[TEXTS // 2]), ("slowest", ranked[-1])):
            assert list(small.query.hits(text)) == list(large.query.hits(text)) != []
            yield f"`search` for a rare {kind} ({rank}), {sizes}", _both(stores, text, timed[text])
    for kind, text in OTHER.items():
        holders = len({hit.id for hit in large.query.hits(text)})
        alone = [_query_seconds(store, text, rounds=1) for store in stores]
        yield f"`search` for {kind}, {sizes}, of which {holders:,} hold it", _both(stores, text, alone, rounds=3)


def _rare(store, runs, pattern, chance):
    """Texts of these runs that no other run holds."""
    said = "\n".join(f"{action.output or ''}\n{action.observation or ''}" for run in runs for action in run.actions)
    texts, found = sorted(set(re.findall(pattern, said))), []
    for text in chance.sample(texts, len(texts)):
        if len({hit.id for hit in store.query.hits(text)}) == 1:
            found.append(text)
        if len(found) == TEXTS:
            return found
    raise AssertionError(f"Only {len(found)} texts are rare")


def _query_seconds(store, text, rounds=ROUNDS):
    def once():
        began = time.perf_counter()
        list(store.query.hits(text))
        return time.perf_counter() - began

    return median(once() for _ in range(rounds))


def _both(stores, text, alone, rounds=ROUNDS):
    commands = [(STEPLENS, "search", "--store", store.db.where, "--", text) for store in stores]
    few, many = medians([[process(*command)[0] for command in commands] for _ in range(rounds)])
    query = f"{alone[0] * 1000:.1f} and {alone[1] * 1000:,.1f} ms: {alone[1] / alone[0]:.1f}×"
    return f"{few:.2f} and {many:.2f} s: {many / few:.2f}×. The query alone, {query}"
