"""Runs the benchmarks, and prints their figures as a Markdown table."""

import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

import click
import psutil

BENCHMARKS = (
    "viewing",
    "loading",
    "pruning",
    "recording",
    "receiving",
    "sets",
    "searching",
    "transcripts",
    "scale",
    "extremes",
    "soak",
)
"""Modules beside this one. Each has `measure(folder)`, which gives (what, result) rows."""


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--peer", is_flag=True, help="Install the peers under build/, and time them in the same run.")
def main(names: tuple[str, ...], peer: bool) -> None:
    """Measure steplens on the ledger run. With no name, run every benchmark."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("STEPLENS_TOKEN", None)
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, Python {platform.python_version()}\n")
    print("| What | Measured |\n|---|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="steplens-bench-") as folder:
            os.environ["STEPLENS_STORE"] = str(Path(folder, "store"))
            options = {"peer": peer} if name in ("viewing", "sets", "transcripts") else {}
            for what, result in import_module(f"benchmarks.{name}").measure(Path(folder), **options):
                print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
