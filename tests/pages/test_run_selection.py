"""What is selected on the Runs page is what is counted, and what is acted on."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from steplens.store import Selection, Store
from tests.store.runs import small


@pytest.fixture
def store(server):
    store = Store(server.store)
    store.runs.delete(*store.query.ids())
    return store


def label(page, value):
    page.locator(".chosen").get_by_role("button", name="Label").click()
    page.get_by_role("dialog").get_by_label("Key").fill("picked")
    page.get_by_role("dialog").get_by_label("Value").fill(value)
    page.keyboard.press("Enter")


def test_a_phrase_lists_only_the_runs_that_hold_it(server, store, page):
    store.adding.add_all([small("An error of this type"), small("A Type Error in the crate"), small("Pears")])
    page.goto(f"{server.url}/?q=type+error")
    expect(page.locator("td.title a")).to_have_text(["A Type Error in the crate"])


def test_the_selection_follows_unticked_and_deleted_runs(server, store, page):
    ids = store.adding.add_all(small(f"Crate {n:03}") for n in range(150))
    page.goto(server.url)
    count = page.locator(".chosen b")
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Select all 150").click()
    page.get_by_label("Select Crate 149").uncheck()
    expect(count).to_have_text("149 selected")
    page.get_by_label("Select Crate 148").uncheck()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Select Crate 099")).to_be_checked()
    store.runs.delete(ids[149], ids[0])
    expect(count).to_have_text("147 selected")
    label(page, "most")
    expect(page.get_by_text("Labelled 147 runs")).to_be_visible()
    assert set(store.query.ids(Selection(where=[("picked", "most")]))) == set(ids[1:148])
    report = page.locator(".chosen").get_by_role("link", name="Report").get_attribute("href")
    assert store.query.count(Selection.of_query(report.partition("?")[2])) == 147

    page.get_by_role("button", name="Clear").click()
    for number in (90, 91, 92):
        page.get_by_label(f"Select Crate 0{number}").check()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Select Crate 010")).to_be_visible()
    store.runs.delete(ids[90])
    expect(count).to_have_text("2 selected")
    page.get_by_role("button", name="Delete selected").click()
    store.runs.delete(ids[91])
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted 1 run. 1 run had been deleted meanwhile.")).to_be_visible()


def test_tables_that_can_not_be_written_give_an_error_and_no_empty_list(server, store, page):
    store.adding.add_all([small("One"), small("Two")])
    with closing(sqlite3.connect(f"{server.store}/steplens.db")) as database:
        database.executescript(
            "CREATE TRIGGER full BEFORE INSERT ON figures BEGIN SELECT RAISE(ABORT, 'disk is full'); END;"
            "DELETE FROM figures; DELETE FROM totals;"
            "UPDATE runs SET tables_version = NULL; UPDATE changes SET total = total + 1"
        )
        try:
            database.execute("BEGIN IMMEDIATE")
            page.goto(f"{server.url}/report")
            expect(page.locator(".notice:visible")).to_have_text([re.compile("0 of 2 runs are done|locked")])
            database.rollback()
            for screen in ("report", ""):
                page.goto(f"{server.url}/{screen}")
                expect(page.locator(".notice", has_text="disk is full")).to_contain_text("update for 2 runs")
                expect(page.get_by_text("No run matches")).to_have_count(0)
        finally:
            database.rollback()
            database.execute("DROP TRIGGER full")
    expect(page.locator("td.title a")).to_have_text(["Two", "One"])
