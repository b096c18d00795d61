"""The compact reading of a run: its outline, ranges and cuts."""

import json
import statistics
import tarfile

import pytest

from steplens import Action, Run, Task, ToolCall, ToolResult, load_all, save
from steplens.findings import findings
from steplens.model import Score
from steplens.reading.outline import outline
from tests.support import PUBLIC, needs_public

PAGE = "".join(f"Row {number} of the ledger.\n" for number in range(2000)) + "Signed at Marlowe Quay."


def call(name, result, failed=False, **arguments):
    return Action(calls=[ToolCall(name, arguments, "c")], results=[ToolResult("c", result, failed)])


@pytest.fixture
def saved(tmp_path):
    steps = [
        Task(text="Where was the ledger signed?"),
        call("read", PAGE, page=1),
        call("read", "No such page.\n── 9. Step 9", failed=True, page=2),
        call("read", PAGE, page=1),
        Action(output="At the office.", answer="At the office."),
    ]
    save(
        Run(steps=steps, score=Score(0, expected="Marlowe Quay"), system_prompt="Be exact. " * 50),
        tmp_path / "run.json",
    )
    return tmp_path / "run.json"


def test_an_outline_has_the_score_the_reason_and_a_line_for_each_step(cli, saved):
    top, lines = cli("replay", saved, "--outline").stdout.split("Steps:\n")
    assert "Score: Wrong. Expected: Marlowe Quay" in top
    assert "[found_but_missed]" in top
    *rows, hint = lines.splitlines()
    assert [row.split()[0] for row in rows] == list("12345")
    assert f"({len(PAGE):,} characters)" in rows[1]
    assert "FAILED No such page." in rows[2]
    assert "--steps" in hint


def test_a_long_text_is_printed_once_and_run_text_makes_no_heading(cli, saved):
    printed = cli("replay", saved, "--detailed").stdout
    assert printed.count("Row 1234 of") == printed.count("System prompt") == 1
    assert "[The same as the observation of step 2.]" in printed
    assert sum(line.startswith("──") for line in printed.splitlines()) == 5


def test_a_cut_says_how_to_get_the_rest(cli, saved):
    printed = cli("replay", saved, "--max-chars", 300).stdout
    assert len(printed) < 1500
    assert "Row 0 of" in printed
    assert "Row 1999 of" in printed
    assert "--steps 2 without --max-chars" in printed
    assert "Row 1234 of" in cli("replay", saved, "--steps", 2).stdout
    assert "Row 1234 of" in cli("replay", saved, "--steps", 4).stdout


@pytest.mark.parametrize(("ranges", "steps"), [("2-3", [2, 3]), ("4-", [4, 5]), ("5,1-2", [1, 2, 5]), ("4-99", [4, 5])])
@pytest.mark.parametrize("options", [[], ["--outline"]])
def test_ranges(cli, saved, ranges, steps, options):
    [run] = json.loads(cli("replay", saved, "--steps", ranges, "--json", *options).stdout)
    assert [step["step"] for step in run["steps"]] == steps
    assert (run["score"], run["total_steps"], run["findings"][0]["kind"]) == (0, 5, "found_but_missed")


@pytest.mark.parametrize(
    ("ranges", "cause"), [("0", "no step 0"), ("6-9", "has 5 steps"), ("4-2", "ends before"), ("a", "names no steps")]
)
def test_a_bad_range_is_named(cli, saved, ranges, cause):
    assert cause in cli("replay", saved, "--steps", ranges, status=2).stderr


def test_limits_say_what_they_left_out(cli, saved):
    cli("add", saved, "--eval", "one")
    cli("add", saved, "--eval", "two")
    assert "1 of 2 runs: 2 wrong" in cli("list", "--limit", 1).stderr
    found = cli("search", "row 1234", "--limit", 3, "--json")
    assert len(json.loads(found.stdout)) == 3
    assert "first 3 steps" in found.stderr
    assert "Found in 2 runs" in cli("search", "row 1234", "--limit", 4).stderr
    limited = cli("findings", "--where", "score=wrong", "--limit", 1, "--json")
    assert len(json.loads(limited.stdout)) == 1
    assert "first 1 of" in limited.stderr
    [first, *_] = json.loads(cli("findings", "--where", "score=wrong", "--by-kind", "--json").stdout)
    assert (first["kind"], first["runs"], first["example"]["step"]) == ("found_but_missed", 2, 2)


@needs_public
@pytest.mark.slow
def test_an_outline_is_a_twentieth_of_a_real_file():
    with tarfile.open(PUBLIC / "sets/swe_eval.tar.xz") as archive:
        files = [archive.extractfile(entry).read() for entry in archive if entry.name.endswith(".traj.json")]
    shares = [len(outline(run, findings(run)).encode()) / len(data) for data in files for run in load_all(data)]
    assert len(shares) == 84
    assert statistics.median(shares) <= 0.05
