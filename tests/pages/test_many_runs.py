"""The Runs page of a store with too many runs to read them all unasked."""

import pytest
from playwright.sync_api import expect

from benchmarks.large_store import eval_name, generate
from steplens.store import Selection, Store
from tests.support.server import Server


@pytest.mark.slow
def test_counts_come_at_once_and_distributions_when_asked_for(tmp_path, page):
    generate(where := tmp_path / "store", 50_250)
    with Store(where) as store:
        wrong = store.query.count(Selection(score="wrong", except_ids=["none"]))  # Counted run by run.
    with Server(where, tmp_path / "server.log") as server:
        page.goto(f"{server.url}/?score=wrong")
        expect(page.get_by_text(f"{wrong:,} of 50,250 runs")).to_be_visible()
        expect(page.locator("td.labels").first).to_contain_text(eval_name(200))
        expect(page.locator("aside figure")).to_have_count(0)
        page.get_by_role("link", name="Show distributions").click()
        expect(page.locator("aside figure")).to_have_count(3)
        page.goto(f"{server.url}/?where=eval={eval_name(7)}")
        expect(page.get_by_text("250 of 50,250 runs")).to_be_visible()
        expect(page.locator("aside figure")).to_have_count(3)
