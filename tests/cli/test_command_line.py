import json
import subprocess
import sys

import pytest

import steplens
from steplens.cli import COMMANDS
from tests.support import FIXTURES

MIXED = FIXTURES / "1.26.0/code_mixed.full.json"


def test_summary_in_words(cli):
    lines = [" ".join(line.split()) for line in cli("summary", MIXED).stdout.splitlines()]
    assert "Outcome Hit max steps" in lines
    assert "Steps 2 turns, 9 actions, 4 plans, 3 errors" in lines
    assert "Tokens 36,598 in, 325 out" in lines


def test_unknown_tokens_are_not_zero(cli):
    file = FIXTURES / "1.26.0/code_no_usage.full.json"
    assert json.loads(cli("summary", file, "--json").stdout)[0]["input_tokens"] is None
    assert "Tokens   not recorded" in cli("summary", file).stdout
    assert "leaving out 1 call with no usage" in cli("summary", FIXTURES / "1.26.0/code_crash.full.json").stdout


def test_prompt_is_what_the_file_recorded(cli):
    recorded = json.loads(MIXED.read_text())[5]["model_input_messages"]
    expected = [{"role": message["role"], "text": message["content"][0]["text"]} for message in recorded]
    result = cli("prompt", MIXED, "--step", 6, "--json")
    assert json.loads(result.stdout) == expected
    assert result.stderr == ""


def test_a_rebuilt_prompt_is_marked(cli):
    assert "rebuilt from the steps" in cli("prompt", MIXED, "--step", 15).stderr


def test_run_text_cannot_drive_the_terminal(cli, tmp_path):
    steps = json.loads(MIXED.read_text())
    steps[0]["task"] = "\x1b]0;title\x07\x1b[2J [bold]task"
    (tmp_path / "run.json").write_text(json.dumps(steps))
    assert cli("summary", tmp_path / "run.json").stdout.startswith("␛]0;title␇␛[2J [bold]task")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["summary", "absent.json"], "absent.json"),
        (["summary", "~draft.json"], "~draft.json"),
        (["summary", "0123456789abcdef"], "0123456789abcdef"),
        (["summary", MIXED, "--run", 2], "holds 1 run, so there is no run 2"),
        (["prompt", MIXED, "--step", 0], "no step 0"),
        (["prompt", FIXTURES / "pairs", "--step", 2], "Pick one with --run N"),
        (["sumary"], "Did you mean `steplens summary`?"),
    ],
)
def test_bad_input_gets_one_message(cli, store_folder, arguments, message):
    result = cli(*arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert not store_folder.exists()


def test_the_recorded_run_is_one_row_when_it_is_also_asked_for(cli):
    rows = [line.split()[:1] for line in cli("prune", MIXED, "--policy", "recorded").stdout.splitlines()]
    assert rows.count(["recorded"]) == 1


def test_store_may_come_before_the_command(cli, tmp_path):
    [added] = json.loads(cli("--store", tmp_path / "other", "add", MIXED, "--json").stdout)
    [summary] = json.loads(cli("summary", added["id"], "--store", tmp_path / "other", "--json").stdout)
    assert summary["input_tokens"] == 36598


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert cli(command, "--help").stdout.startswith(f"Usage: steplens {command}")


def test_every_public_name_exists():
    assert all(callable(getattr(steplens, name)) for name in steplens.__all__)


def test_summary_imports_nothing_heavy():
    script = f"from steplens.cli import main; main(['summary', {str(MIXED)!r}])"
    imports = subprocess.run([sys.executable, "-X", "importtime", "-c", script], capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert "steplens.accounting.totals" in loaded
    assert not loaded & {"streamlit", "plotly", "pandas", "sqlalchemy", "genai_prices", "smolagents"}
    assert not loaded & {"steplens.loaders.formats.spans.runs", "steplens.model.grading.numbers"}
