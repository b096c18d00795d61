"""How long a simulation and a search take on the ledger run: `python -m benchmarks.pruning`."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import steplens
from benchmarks import ledger
from steplens.cost import Pricing
from steplens.prices import prices_of
from steplens.pruning.simulation import simulation_of
from steplens.pruning.tuning import tune

PRICING = Pricing("gpt-4o", cache="prefix")


def seconds(work, runs):
    times = []
    for run in runs:
        start = time.perf_counter()
        work(run)
        times.append(time.perf_counter() - start)
    return median(times)


def fresh(run, copies=5):
    """Copies for which nothing has been worked out yet."""
    return (replace(run) for _ in range(copies))


def mask(run):
    return simulation_of(run, "mask", PRICING).score


def measure(folder: Path) -> list[tuple[str, str]]:
    prices_of(PRICING.model)
    run = steplens.load(ledger.write_full_dump(folder / "pruning.json", 200))
    first, later = seconds(mask, fresh(run)), seconds(mask, [run] * 9)
    tried = len(tune([run], PRICING).tried)
    search = seconds(lambda one: tune([one], PRICING), fresh(run, 3))
    growth = [seconds(mask, fresh(steplens.load(ledger.succinct_steps(size)), 3)) for size in (200, 2_000, 20_000)]
    return [
        ("One simulation with cost and references", f"{first * 1000:.0f} ms at first, then {later * 1000:.0f} ms"),
        ("`tune`", f"{search:.1f} s for {tried} policies"),
        ("A first `mask` at 200, 2,000 and 20,000 steps", ", ".join(f"{taken * 1000:,.0f} ms" for taken in growth)),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for what, result in measure(Path(scratch)):
            print(f"{what}: {result}")
