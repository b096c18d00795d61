import json
import re

from playwright.sync_api import expect

from steplens.model import Action, Run, Score, Task
from steplens.sample_runs import EVAL_FILE
from steplens.store import Store

QUOTA = "the monthly quota of 500 searches is used up"


def test_from_a_dropped_folder_to_a_cause_its_step_and_a_shared_report(server, page, new_page, tmp_path):
    for number, record in enumerate(json.loads(EVAL_FILE.read_text())):
        folder = tmp_path / "results" / record.pop("set_up")
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(record).replace("is used up", "is used up for ops@example.org")
        (folder / f"{number}.json").write_text(text)
    page.goto(server.url)
    expect(page.get_by_text("Drop run files here")).to_be_visible()
    session = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path / "results")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 150, "data": dragged})
    expect(page.get_by_text("78 runs").first).to_be_visible()
    page.get_by_role("link", name="Report", exact=True).first.click()
    expect(page.get_by_role("heading", name="reads_entries passed 25 of 26, baseline 10 of 26")).to_be_visible()
    expect(page.locator(".notice.bad")).to_contain_text("Comparisons with new_search are void")
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    report = page.url

    page.locator("summary", has_text=QUOTA).click()
    page.get_by_role("link", name="All 26 runs").click()
    page.get_by_role("link", name="Step 2", exact=True).first.click()
    expect(page.locator('.detail[data-step="2"]')).to_contain_text(QUOTA)

    page.goto(report)
    page.locator("summary", has_text="reads_entries").click()
    page.locator("details[open]").get_by_role("link").first.click()
    page.wait_for_url(re.compile(r"/compare\?run=\w+&with=\w+"))

    page.goto(f"{report}&baseline=reads_entries")
    expect(page.get_by_role("heading", name="Against reads_entries")).to_be_visible()
    page.get_by_role("button", name="Share", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("1 value will be hidden")
    page.get_by_role("button", name="Create link").click()
    expect(page.get_by_label("Share link")).to_be_visible()
    lead = new_page()
    lead.goto(page.get_by_label("Share link").input_value())
    expect(lead.get_by_role("heading", name="Against reads_entries")).to_be_visible()
    expect(lead.locator("body")).to_contain_text(f"{QUOTA} for [EMAIL_1]")
    assert "ops@example" not in lead.content()


def test_the_sample_opens_and_its_figures_lead_to_their_runs(server, page):
    page.goto(f"{server.url}/report?sample=eval")
    page.get_by_role("link", name="52", exact=True).nth(1).wait_for()
    report = page.url
    page.locator("tr", has_text="search_service").last.get_by_role("link", name="52").last.click()
    expect(page.get_by_role("heading", name="The first failure of search_service in each run")).to_be_visible()
    expect(page.get_by_role("link", name="Step 2", exact=True)).to_have_count(26)

    page.goto(f"{report}&by=nothing")
    expect(page.locator(".notice.warn")).to_contain_text("No run has the label 'nothing'")
    page.get_by_role("link", name="10 of 26").click()
    expect(page.get_by_text(re.compile(r"\b10 of \d+ runs"))).to_be_visible()


def scored(number, score, **labels):
    steps = [Task(text=f"Task {number}."), Action(answer=repr(labels))]
    return Run(steps=steps, score=Score(score, "given"), labels=labels)


def test_an_open_report_keeps_up_with_what_share_sends_and_a_figure_leads_to_its_runs(server, page):
    store = Store(server.store)
    for folder, passed in [("left", 2), ("right", 3), ("other", 4)]:
        store.adding.add_all([scored(number, float(number < passed), folder=folder) for number in range(4)])
    page.goto(f"{server.url}/report?where=folder%3Dleft&where=folder%3Dright&by=folder")
    expect(page.get_by_role("heading", name="right passed 3 of 4 and left 2 of 4.")).to_be_visible()

    store.add(scored(4, 0.0, folder="left"))
    expect(page.get_by_role("heading", name="right passed 3 of 4 and left 2 of 5.")).to_be_visible()
    page.get_by_role("button", name="Share", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("The report on 9 runs")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="2 of 5").click()
    expect(page.get_by_text(re.compile(r"\b2 of \d+ runs"))).to_be_visible()


def test_the_report_opens_on_the_newest_eval_and_another_can_be_chosen(server, page):
    store = Store(server.store)
    for name, passed in [("monday", 1), ("tuesday", 2)]:
        store.adding.add_all([scored(number, float(number < passed), eval=name) for number in range(3)])
    page.goto(f"{server.url}/report")
    expect(page.get_by_role("heading", name="2 of 3 runs passed.")).to_be_visible()
    assert page.url.endswith("where=eval%3Dtuesday")
    page.get_by_role("combobox", name="Eval").click()
    page.get_by_role("option", name="monday (3 runs)").click()
    expect(page.get_by_role("heading", name="1 of 3 runs passed.")).to_be_visible()

    page.get_by_role("link", name="Runs", exact=True).first.click()
    page.get_by_title("A report on the listed runs").click()
    expect(page.get_by_role("link", name=f"All {store.query.count()} runs")).to_be_visible()
