import re

from playwright.sync_api import expect

from tests.support.evals import trial, write_lines

PROMPT = "You are a careful clerk, and you answer in few words. " * 4
MONDAY_NOON = 1_772_452_800


def test_from_the_grid_to_a_run_through_the_grade_and_over_time(server, new_page, tmp_path):
    answers = {"a": ["7", "7"], "b": ["It holds 7 pears.", "8"], "c": ["8", "9"]}
    records = [
        trial(task, answer, true_answer="7", trial=number, start_time=MONDAY_NOON + 86_400 * number)
        for task, own in answers.items()
        for number, answer in enumerate(own)
    ]
    for record in records:
        record["messages"][0]["content"] = PROMPT + record["messages"][0]["content"]
    server.add(write_lines(tmp_path / "crates.jsonl", records))
    page = new_page(timezone_id="UTC")
    page.goto(f"{server.url}/report")
    expect(page.get_by_text("1 of 3 tasks is flaky")).to_be_visible()
    expect(page.get_by_text("1 answer is right only by stating")).to_be_visible()
    page.locator(".grid tr", has_text="…Count crate b").get_by_role("link", name="✓").click()
    expect(page.get_by_role("heading", name="…Count crate b")).to_be_visible()
    expect(page.get_by_text("It holds 7 pears.").first).to_be_visible()

    page.go_back()
    page.get_by_role("combobox", name=re.compile("An answer is right if it")).click()
    page.get_by_role("option", name="Equals the expected one").click()
    expect(page.get_by_role("heading", name="2 of 6 runs passed.")).to_be_visible()
    page.locator("tr", has_text="33.3%").get_by_role("link", name="2").click()
    expect(page.get_by_role("heading", name="Never pass: 2 tasks")).to_be_visible()

    page.get_by_role("link", name="Over time").click()
    expect(page.get_by_role("heading", name="passed 1 of 3 on 2026-03-02, and 1 of 3 on 2026-03-03")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    page.locator("tr", has_text="2026-03-02").get_by_role("link", name="1 of 3").click()
    expect(page.locator(".filters").get_by_role("status")).to_contain_text("1 of 6 runs")
