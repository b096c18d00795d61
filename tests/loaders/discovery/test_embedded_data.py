"""Data beside a run is passed over, and a run that is saved as a field's text is not."""

import json
from pathlib import Path

import pytest

from steplens import load, load_all
from steplens.loaders.formats import chat

CHAT = [{"role": "user", "content": "How many crates?"}, {"role": "assistant", "content": "3"}]
CASES = sorted(path for path in (Path(__file__).parents[1] / "cases").glob("*.json") if path.name != "expected.json")


@pytest.mark.parametrize("saved", [list, json.dumps], ids=["rows", "text"])
def test_the_rows_of_a_table_are_not_each_offered_to_the_formats(saved, monkeypatch):
    offered, claims = [], chat.claims
    monkeypatch.setattr(chat, "claims", lambda value: offered.append(value) or claims(value))
    table = saved([{"shelf": number, "goods": f"crate {number}"} for number in range(1, 150)])
    assert load({"messages": CHAT, "stock": table}).turns[0].answer == "3"
    assert len(offered) < 10


def test_a_row_with_a_run_is_found_after_rows_without():
    rows = [{"shelf": 1, "log": "lost"}] * 20 + [{"shelf": 1, "log": json.dumps(CHAT)}]
    assert [turn.answer for run in load_all(rows) for turn in run.turns] == ["3"]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_every_case_is_found_as_the_text_of_a_field(path):
    text = path.read_text(encoding="utf-8")
    assert [len(run.steps) for run in load_all({"saved": text})] == [len(run.steps) for run in load_all(path)]


@pytest.mark.parametrize(
    "run", [[{"from": "human", "value": "Crates?"}, {"from": "gpt", "value": "3"}], {"prompt": "?", "completion": "3"}]
)
def test_rarer_chats_are_found_as_the_text_of_a_field(run):
    assert load({"saved": json.dumps(run)}).turns[0].answer == "3"
