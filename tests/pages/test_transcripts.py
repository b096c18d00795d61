"""The empty Runs page offers the coding transcripts in a made-up home folder."""

import getpass
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from steplens.store import Store
from tests.support import ROOT
from tests.support.server import Server

CASES = ROOT / "tests/loaders/cases"
MOVED = (
    "XDG_DATA_HOME",
    "QWEN_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "PI_CODING_AGENT_DIR",
    "CLINE_DIR",
    "XDG_CONFIG_HOME",
)


@pytest.fixture
def home(tmp_path):
    for case, place in {
        "pi_session.jsonl": ".pi/agent/sessions/--pantry--/2026_s1.jsonl",
        "claude_compacted.jsonl": ".claude/projects/pantry/a-b-c-d-1.jsonl",
        "claude_sidechain.jsonl": ".claude/projects/pantry/a-b-c-d-2.jsonl",
    }.items():
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CASES / case, tmp_path / place)
    return {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), **dict.fromkeys(MOVED, "")}


def test_transcripts_are_read_only_on_a_click(home, tmp_path, page):
    with Server(tmp_path / "store", tmp_path / "log", env=home) as server:
        page.goto(server.url)
        offers = page.locator(".found .sample")
        expect(offers).to_contain_text(["Claude Code2 sessions", "pi1 session"])
        assert Store(server.store).query.ids() == []
        page.get_by_role("button", name="Read them all").dblclick()
        expect(page.get_by_text("3 runs stored")).to_be_visible(timeout=60_000)
        expect(page.get_by_text("Claude Code holds 2 runs")).to_have_count(1)
        expect(offers).to_have_count(0)


def test_a_team_server_neither_offers_nor_reads_them(home, tmp_path, page):
    with Server(tmp_path / "store", tmp_path / "log", "--trusted-header", "X-User", env=home) as server:
        page.set_extra_http_headers({"X-User": "ada"})
        page.goto(server.url)
        expect(page.get_by_text("Or open a sample")).to_be_visible()
        expect(page.get_by_text("Found on this computer")).to_have_count(0)
        answer = page.evaluate("fetch('api/upload?transcripts=pi', {method: 'POST'}).then((reply) => reply.json())")
        assert "never reads transcripts" in answer["error"]
        assert Store(server.store).query.ids() == []


@pytest.mark.slow
@pytest.mark.skipif(getpass.getuser() != "root" or not shutil.which("curl"), reason="It runs curl as another account.")
def test_another_account_of_the_computer_cannot_have_them_read(home, tmp_path):
    with Server(tmp_path / "store", tmp_path / "log", env=home) as server:
        request = ["curl", "-s", "--noproxy", "*", "-X", "POST", f"{server.url}/api/upload?transcripts=pi"]
        refusal = subprocess.run(request, user="nobody", capture_output=True, text=True, check=True).stdout
        assert "the account that started steplens" in refusal
        assert Store(server.store).query.ids() == []
        subprocess.run(request, capture_output=True, check=True)
        assert len(Store(server.store).query.ids()) == 1
