"""Many runs: a real eval added, searched and tuned, and memory at ten times its size."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.loading import medians, process
from tests.support import PUBLIC, ROOT
from tests.support.server import STEPLENS

EVAL = PUBLIC / "sets" / "swe_eval.tar.xz"
SCOUT = "inspect-scout==0.7.1"
WANTED = "ModuleNotFoundError"
ROUNDS = 3


def measure(folder, peer=False):
    rows = []
    if EVAL.exists():
        with tarfile.open(EVAL) as archive:
            archive.extractall(folder / "eval", filter="data")
        rows += _add_and_search(folder, peer) + _tune(folder) + _memory(folder)
    return rows


def _add_and_search(folder, peer):
    runs, scout = folder / "eval", _install_scout() if peer else None
    rounds = []
    for number in range(ROUNDS):
        ours, theirs = folder / f"ours-{number}", folder / f"scout-{number}"
        commands = [(STEPLENS, "add", runs, "--store", ours), (STEPLENS, "search", WANTED, "--store", ours)]
        if scout:
            commands += [(*scout, "import", runs, theirs), (*scout, "grep", theirs, WANTED)]
        rounds.append([process(*command)[0] for command in commands])
    add, search, *scouts = medians(rounds)
    adding = f"{add:.1f} s"
    searching = f"{search:.2f} s"
    if scouts:
        adding += f": {add / scouts[0]:.2f}× Scout's import"
        searching += f": {search / scouts[1]:.3f}× Scout's grep scan"
    return [("`add` of the SWE-bench eval", adding), ("`search` in it", searching)]


def _tune(folder):
    runs, store = folder / "eval", folder / "tuned"
    on_files = process(STEPLENS, "tune", runs)[0]
    process(STEPLENS, "add", runs, "--label", "set=eval", "--store", store)
    first, again = (process(STEPLENS, "tune", "--where", "set=eval", "--store", store)[0] for _ in range(2))
    return [
        ("`tune` on it", f"{on_files:.1f} s"),
        ("`tune` on it in the store, and again", f"{first:.1f} s, then {again:.1f} s"),
    ]


def _install_scout():
    environment = ROOT / "build" / "scout"
    if not (environment / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin" / "pip", "install", "-q", SCOUT], check=True)
    return environment / "bin" / "python", "-P", Path(__file__).with_name("peer") / "scout.py"


def _memory(folder):
    once, tenfold = folder / "eval", folder / "tenfold"
    for file in once.rglob("*.traj.json"):
        run = json.loads(file.read_bytes())
        for trial in range(10):
            copy = tenfold / str(trial) / file.relative_to(once)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(json.dumps({**run, "trial": trial}))
    ratios = []
    for command in ("add", "summary", "findings", "report", "prune --policy fold", "tune"):
        words = (STEPLENS, *command.split())
        small, large = (process(*words, runs, "--store", f"{runs}-store")[1] for runs in (once, tenfold))
        ratios.append(f"`{words[1]}` {large:.0f} MB ({large / small:.2f}×)")
    return [("Peak memory of the largest process at 10× the runs", ", ".join(ratios))]
