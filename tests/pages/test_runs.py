import csv
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from steplens import load
from steplens.model import Action, Error, Run, Score, Task, Usage
from steplens.model.builder import RunBuilder
from steplens.store import Selection, Store
from tests.support import FIXTURES

BASIC = FIXTURES / "1.26.0/code_basic.full.json"
HOSTILE = "![x](http://example.invalid/a.png) <img src=//example.invalid/b.png> **bold**"
NEW_YEAR = datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()


def numbered(n):
    """Every tenth has an error and no answer, and every hundredth no usage. They start a day apart."""
    builder = RunBuilder()
    builder.add(Task(text=f"Count crate {n:04}", start=NEW_YEAR + n * 86_400))
    usage = Usage(1000 + n, 10, cost_usd=n / 1000) if n % 100 else None
    ending = {"answer": f"Holds pear-{n:04}"} if n % 10 else {"error": Error("KeyError", "No such shelf")}
    builder.add(Action(model="big" if n % 2 else "small", usage=usage, **ending))
    return builder.build()


def chat(task):
    return [{"role": "user", "content": task}, {"role": "assistant", "content": "Done"}]


def file(name, content):
    return {"name": name, "mimeType": "application/json", "buffer": content.encode()}


@pytest.fixture
def store(server):
    store = Store(server.store)
    store.runs.delete(*store.query.ids())
    return store


def titles(page):
    return page.locator("td.title a")


def test_a_sample_opens_and_back_returns_to_the_list(server, store, page):
    page.goto(server.url)
    expect(page.get_by_text("steplens.save(agent")).to_be_visible()
    page.get_by_role("link", name="A loop that hits").click()
    page.wait_for_url("**/timeline?run=*")
    expect(page.locator(".steplens-viewer")).to_be_visible()
    page.go_back()
    expect(titles(page)).to_have_text([re.compile("A loop that hits")])


def test_one_file_opens_at_once_and_so_does_pasted_text(server, store, page):
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files(BASIC)
    page.wait_for_url("**/timeline?run=*")
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("button", name="Paste text").click()
    page.get_by_label("The run as text").fill("Not a run")
    page.get_by_role("button", name="Open").click()
    page.get_by_role("button", name="Edit the text").click()
    expect(page.get_by_label("The run as text")).to_have_value("Not a run")
    page.get_by_label("The run as text").fill(json.dumps(chat("Typed in")))
    page.get_by_role("button", name="Open").click()
    page.wait_for_url("**/timeline?run=*")
    page.get_by_role("link", name="Runs").click()
    expect(titles(page)).to_have_count(2)
    page.evaluate("text => navigator.clipboard.writeText(text)", json.dumps(chat("By keyboard")))
    page.keyboard.press("Control+V")
    page.wait_for_url("**/timeline?run=*")
    assert [row.title for row in store.query.rows()][:2] == ["By keyboard", "Typed in"]


def test_a_bad_file_is_named_and_the_others_give_a_list_to_pick_from(server, store, page):
    many = "\n".join(json.dumps({"messages": chat(task)}) for task in ("First", HOSTILE, "Third"))
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files(
        [file("<b>bad.json", '{"a": 1}'), file("many.jsonl", many), file("one.json", json.dumps(chat("Alone")))]
    )
    expect(page.get_by_text("4 runs stored, 1 file not opened")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("<b>bad.json: It holds no run")
    page.get_by_role("link", name="List only these").click()
    expect(titles(page)).to_have_text(["First", "x <img src=//example.invalid/b.png> bold", "Third"])
    titles(page).nth(2).click()
    page.wait_for_url(f"**/timeline?run={store.query.ids(Selection('Third'))[0]}*")


def test_a_dropped_eval_leads_to_its_report_and_shows_nothing_that_it_lacks(server, store, page):
    page.goto(f"{server.url}/report?sample=eval")
    page.wait_for_url("**/report?where=*")
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.get_by_text("Scripted samples")).to_be_visible()

    many = "\n".join(json.dumps({"messages": chat(f"Task {n}")}) for n in range(3))
    page.locator("input[type=file]").set_input_files([file("night.jsonl", many)])
    page.get_by_role("link", name="List only these").click()
    expect(titles(page)).to_have_count(3)
    expect(page.get_by_text("Scripted samples")).to_have_count(0)
    expect(page.get_by_role("columnheader", name=re.compile("Cost|Tokens"))).to_have_count(0)
    expect(page.locator("figure h3")).to_have_text(["Steps"])
    page.get_by_role("link", name="See their report").click()
    page.wait_for_url("**/report?where=eval%3Dnight.jsonl")


def test_a_report_that_is_chosen_with_its_runs_scores_them(server, store, page):
    runs = [file(f"{task}.json", json.dumps({"instance_id": task, "messages": chat(task)})) for task in "ab"]
    report = file("report.json", json.dumps({"resolved_ids": ["a"], "unresolved_ids": ["b"]}))
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files([*runs, report])
    expect(page.get_by_text("2 runs stored")).to_be_visible()
    assert {run.task_id: run.score.value for run in map(store.get, store.query.ids(Selection()))} == {"a": 1, "b": 0}


def test_an_upload_shows_progress_and_can_be_cancelled(server, store, page):
    page.route(re.compile(r"api/upload\?"), lambda route: None)
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files(BASIC)
    expect(page.get_by_role("progressbar", name="Upload")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_have_text(f"{BASIC.name}: Cancelled. Nothing of it was stored.")
    assert store.query.count() == 0


def test_a_cancel_after_sending_stores_nothing(server, store, page):
    many = "\n".join(json.dumps({"messages": chat(f"Task {n}")}) for n in range(1500))
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files([file("many.jsonl", many)])
    page.locator("progress:not([value])").wait_for()
    with page.expect_response(re.compile(r"api/upload\?")) as answer:
        page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("many.jsonl: Cancelled. Nothing of it was stored.")
    assert (answer.value.status, store.query.count()) == (400, 0)


def test_the_report_of_a_zip_tells_duplicates_lists_its_runs_and_follows_renames(server, store, page, tmp_path):
    known, _ = store.adding.add_all([load(json.dumps(chat("Known")).encode()), numbered(1)])
    with ZipFile(tmp_path / "runs.zip", "w") as archive:
        for task in ("Known", "New"):
            archive.writestr(f"{task}.json", json.dumps(chat(task)))
    page.goto(server.url)
    page.locator("input[type=file]").set_input_files(tmp_path / "runs.zip")
    expect(page.get_by_text("1 run stored, 1 run already stored")).to_be_visible()
    page.get_by_role("link", name="List only these").click()
    expect(titles(page)).to_have_text(["Known", "New"])
    page.get_by_label("Select Known").check()
    store.runs.rename(known, "Renamed")
    expect(titles(page)).to_have_text(["Renamed", "New"])
    page.get_by_role("button", name="Delete selected").click()
    expect(page.get_by_role("dialog")).to_contain_text("Renamed")


def test_a_dropped_folder_with_a_file_for_each_step_is_one_run(server, store, page, tmp_path):
    folder = tmp_path / "steps" / ("é" * 80)
    folder.mkdir(parents=True)
    for number, step in enumerate(json.loads(BASIC.read_text())):
        (folder / f"step_{number}.json").write_text(json.dumps(step))
    page.goto(server.url)
    expect(page.get_by_text("Drop run files here")).to_be_visible()
    session = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(folder.parent)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 150, "data": dragged})
    page.wait_for_url("**/timeline?run=*")
    assert [row.steps for row in store.query.rows()] == [4]


def test_rename_and_delete_and_runs_that_arrive_meanwhile(server, store, page):
    first, _ = store.adding.add_all([numbered(1), numbered(2)])
    page.goto(server.url)
    row = page.get_by_role("row", name="crate 0001")
    row.hover()
    row.get_by_role("button", name="Rename").click()
    page.get_by_role("textbox", name="Name").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_text(["Count crate 0002", HOSTILE])
    assert store.get(first).name == HOSTILE

    page.get_by_label("Select Count crate 0002").check()
    for choice in ("Cancel", "Delete"):
        assert store.query.count() == 2
        page.get_by_role("button", name="Delete selected").click()
        page.get_by_role("dialog").get_by_role("button", name=choice).click()
    expect(titles(page)).to_have_text([HOSTILE])
    store.add(replace(numbered(3), name="From elsewhere"))
    expect(titles(page)).to_have_text(["From elsewhere", HOSTILE])


def test_a_thousand_runs(server, store, new_page):
    ids = store.adding.add_all(map(numbered, range(1, 1001)))
    page = new_page(timezone_id="UTC")
    page.goto(server.url)
    status = page.locator(".filters").get_by_role("status")
    expect(status).to_contain_text("1,000 runs")
    expect(titles(page)).to_have_count(50)

    page.get_by_role("link", name="Tokens", exact=True).last.click()
    expect(titles(page).first).to_have_text("Count crate 0999")
    page.get_by_label("Select Count crate 0999").check()
    page.get_by_role("link", name="Next").click()
    expect(titles(page).first).to_have_text("Count crate 0949")

    page.get_by_label("Outcome").select_option("unfinished")
    expect(status).to_contain_text("100 of 1,000 runs")
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("Cost to").fill("0.05")
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_text([f"Count crate 00{n}0" for n in (5, 4, 3, 2, 1)])
    page.go_back()
    expect(status).to_contain_text("100 of 1,000 runs")
    page.get_by_label("Outcome").select_option("")
    expect(status).to_have_text(re.compile("^1,000 runs"))

    page.get_by_label("Search runs").press_sequentially("PEAR-0777")
    expect(titles(page)).to_have_text(["Count crate 0777"])
    page.get_by_label("Select Count crate 0777").check()
    expect(page.get_by_role("link", name="Tune")).to_have_attribute(
        "href", f"./pruning?run={ids[998]}&run={ids[776]}&view=tune"
    )
    page.locator(".chosen").get_by_role("link", name="Compare").click()
    page.wait_for_url(f"**/compare?run={ids[998]}&with={ids[776]}")

    page.goto(f"{server.url}/?model=small&errors=1..&date=2026-01-21..2026-01-31&sort=date&steps=many")
    expect(titles(page)).to_have_text(["Count crate 0020", "Count crate 0030"])
    expect(page.get_by_text("steps=many, which is not valid")).to_be_visible()
    page.locator("figure", has_text="Cost").get_by_role("link").last.click()
    expect(titles(page)).to_have_text(["Count crate 0030"])


def test_an_eval_is_searched_scored_labelled_priced_downloaded_and_deleted(server, store, page):
    def trial(n):
        task = Task(text=f"You are a careful clerk, and here is your job for today. Count crate {n:02}")
        look = Action(usage=Usage(1_000_000, 0), observation=f"{'x' * 2000} {'Shelf missing' if n < 55 else 'Fine'}")
        score = Score(float(n == 59), "a rule", "=7") if n > 57 else None
        steps = [task, look, Action(answer="=9", usage=Usage(1_000_000, 0))]
        return Run(steps=steps, labels={"setup": HOSTILE if n % 2 else "plain"}, score=score)

    def fill_in(button, fields, submit):
        page.locator(".chosen").get_by_role("button", name=button).click()
        for label, value in fields.items():
            page.get_by_role("dialog").get_by_label(label).fill(value)
        page.get_by_role("dialog").get_by_role("button", name=submit).click()

    ids = store.adding.add_all(map(trial, range(60)))
    page.goto(server.url)
    expect(titles(page).first).to_have_text("…Count crate 59")
    for number, words in enumerate(["Right", "Wrong", "–"]):
        expect(page.locator("td.score").nth(number)).to_have_text(words)
    expect(page.locator("td.answer").nth(1)).to_have_text("=9Expected: =7")
    expect(page.locator("td.labels").first).to_have_text(HOSTILE)

    page.get_by_label("Search runs").fill("shelf MISSING")
    expect(titles(page).first).to_have_attribute("href", f"./timeline?run={ids[54]}&step=2&q=shelf+MISSING")
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Select all 55").click()
    fill_in("Label", {"Key": "fault", "Value": "shelf"}, "Label")
    expect(page.get_by_text("Labelled 55 runs")).to_be_visible()
    fill_in("Score", {}, "Wrong")
    expect(page.get_by_text("Scored 55 runs")).to_be_visible()
    fill_in("Price", {"Or in dollars": "two"}, "Price")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not a price list")
    page.get_by_role("dialog").get_by_label("Or in dollars").fill("2,0")
    page.keyboard.press("Enter")
    expect(page.locator(".filters").get_by_role("status")).to_contain_text("$220.00")
    assert store.query.count(Selection(where=[("fault", "shelf")], score="wrong")) == 55

    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Runs as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert {(row["answer"], row["fault"]) for row in rows} == {("'=9", "shelf")}
    assert {row["run"] for row in rows} == set(ids[:55])

    page.keyboard.press("Escape")
    late = store.add(replace(trial(1), metadata={"came": "late"}))
    expect(page.locator(".chosen")).to_contain_text("56 selected")
    page.get_by_label("Label", exact=True).select_option("fault=shelf")
    expect(page.locator(".chosen")).to_be_hidden()
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Select all 55").click()
    fill_in("Delete selected", {}, "Delete")
    expect(page.get_by_text("No run matches")).to_be_visible()
    assert set(store.query.ids()) == {*ids[55:], late}
