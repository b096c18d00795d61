import json
import re

import orjson
import pytest

from steplens import InputError, load, load_all
from steplens.accounting.cost import Pricing
from steplens.accounting.prices import Prices
from steplens.loaders.files.embedded import blocks
from steplens.model import Action, Agent, Error, Task, ToolCall, ToolResult, Usage
from steplens.prompts import prompts_of
from steplens.viewer import details, parts
from steplens.viewer.outline import rows
from steplens.viewer.replay_page import replay_html
from steplens.viewer.sharing import contents
from tests.support import FIXTURES, PUBLIC, needs_public
from tests.support.runs import build
from tests.viewer.runs import HOSTILE, hostile, long, stock, varied


def check_parts(run):
    everything = {name: json.loads(data) for name, data in blocks(replay_html(run)).items()}
    wanted = ["outline", "verdict"]
    wanted += [f"{kind}/{index // parts.CHUNK}" for index in range(len(rows(run))) for kind in ("rows", "raw")]
    for row in rows(run):
        if row.kind == "run":
            wanted += [f"calls/{row.id}"]
            wanted += [f"messages/{row.id}/{index // parts.CHUNK}" for index in range(len(prompts_of(row.run).pool))]
    wanted = list(dict.fromkeys(wanted))
    for name in wanted:
        served = orjson.dumps(parts.part(run, name))
        assert everything[name] == json.loads(served)
        wanted += re.findall(rf'"(?:whole|part)":"({re.escape(name)}/\d+)"', served.decode())
    shown = [
        item["id"]
        for name, chunk in everything.items()
        if name.startswith("rows/") and name.count("/") == 1
        for item in chunk
    ]
    assert shown == [row[0] for row in everything["outline"]["rows"]]


def test_the_server_and_a_replay_hold_the_same_parts():
    for run in (varied(), stock(), long(40), build(), *map(load, FIXTURES.glob("1.26.0/*.full.json"))):
        check_parts(run)


@needs_public
def test_public_runs_have_all_their_parts():
    for path in PUBLIC.glob("*.json*"):
        for run in load_all(path)[:2] if path.name != "expected.json" else ():
            check_parts(run)


@pytest.mark.parametrize(
    "name", ["", "rows", "rows/-1", "rows/x", "rows/0/99", "calls/9.9", "messages/9/0", "rows/" + "9" * 5000]
)
def test_an_unknown_part_is_refused(name):
    with pytest.raises(InputError, match="no part"):
        parts.part(varied(), name)


def test_a_first_paint_details_one_chunk_however_long_the_run(monkeypatch):
    detailed = []
    monkeypatch.setattr(details, "detail", lambda row, _: detailed.append(row.id))
    parts.first_parts(long(2000), "1990")
    assert len(detailed) == parts.CHUNK
    assert "1990" in detailed


def test_long_text_and_pixels_stay_out_of_their_row():
    chunk = parts.part(varied(), "rows/0")
    observation = next(item for item in chunk if item["id"] == "6")["sections"][-1]
    assert len(observation["text"]) <= details.SHORT
    assert parts.part(varied(), observation["whole"]).endswith("hay\na needle at last")
    kept, lost = chunk[2]["sections"][0]["images"]
    assert parts.part(varied(), kept["part"]).startswith("data:image/png;base64,")
    assert lost == {"width": 64, "height": 48, "part": None}


def test_code_is_coloured_in_the_units_that_javascript_counts():
    assert details.python_spans('"😀" if 1')[-2:] == [(5, 7, "keyword"), (8, 9, "number")]


def test_unknown_figures_are_not_zero_and_partial_ones_are_marked():
    unknown = build(Task(text="t"), Action(output="o"))
    header = parts.part(unknown, "outline")["header"]
    assert (header["tokens"][0], header["time"], header["model"]) == ("tokens unknown", "time unknown", "model unknown")
    assert parts.part(unknown, "verdict")["cost"][0] == "cost unknown"
    partial = build(
        Task(text="t"), Action(output="o", usage=Usage(900, 10)), Action(output="p"), agent=Agent(model="gpt-4o")
    )
    assert parts.part(partial, "outline")["header"]["tokens"][0] == "≥ 900 in · 10 out"
    assert parts.part(partial, "verdict")["cost"][0].startswith("≈$")


def test_the_header_does_not_say_no_errors_beside_failed_calls():
    step = Action(calls=(ToolCall("bash", {"command": "false"}),), results=(ToolResult(None, "", failed=True),))
    assert parts.part(build(step), "outline")["header"]["failures"] == [None, ("1 failed call", "1")]


def test_the_header_owns_up_to_errors_in_sub_agents():
    run = build(Action(children=(build(Action(error=Error("E", "m"))),)))
    header = parts.part(run, "outline")["header"]
    assert header["failures"] == [("0 errors, 1 in sub-agents", "1.1.1")]


def test_a_replay_opens_again_as_the_same_run():
    for run in (varied(), stock()):
        assert load(replay_html(run)) == run


def test_a_cut_replay_says_so():
    with pytest.raises(InputError, match="cut off"):
        load(replay_html(stock())[:-200])


def test_run_text_never_meets_the_html_parser():
    page = replay_html(hostile(), step=HOSTILE)
    assert b"<img" not in page
    assert json.loads(blocks(page)["code"])["text"] == HOSTILE


def test_a_replay_grows_in_step_with_the_run():
    small, large = (sum(map(len, blocks(replay_html(long(actions))).values())) for actions in (100, 1000))
    assert large < 11 * small


def test_a_replays_header_has_the_price_that_it_was_shared_with():
    run = build(Action(usage=Usage(2_000_000, 100_000)))
    page = contents(run, {}, []).html(None, Pricing(prices=Prices(3, 15)))
    assert json.loads(blocks(page)["verdict"])["cost"][0] == "$7.50"
