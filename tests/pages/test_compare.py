import json
import re

import pytest
from playwright.sync_api import expect

import steplens
from steplens.model import Action, Run, Score, Task
from steplens.store import Store
from tests.compare.runs import booking
from tests.support import FIXTURES
from tests.support.agents import code, code_agent
from tests.support.runs import build

HOSTILE = "<img src='http://evil.invalid/a.png'> ![](http://evil.invalid/b.png)"


@pytest.fixture(scope="module")
def runs(server, tmp_path_factory):
    """The second has two extra steps, one of which fails, and then reads another page."""
    scripts = {
        "first": ["print(read_page(1, 2))", "print(read_page(2, 2))", "final_answer('12 crates')"],
        "second": [
            "print(read_page(1, 2))",
            "1 / 0",
            f'"{HOSTILE}"',
            "print(read_page(3, 2))",
            "final_answer('13 crates')",
        ],
    }
    ids = []
    for name, sources in scripts.items():
        agent = code_agent(map(code, sources))
        agent.run("Count the stock.")
        path = tmp_path_factory.mktemp("runs") / f"{name}.json"
        path.write_text(json.dumps(agent.memory.get_full_steps(), default=str))
        ids.append(server.add(path))
    return ids


def test_choosing_a_run_aligns_the_steps_and_names_the_divergence(page, server, runs):
    page.goto(f"{server.url}/compare?run={runs[0]}")
    page.get_by_role("combobox", name=re.compile("Compare this run")).click()
    page.get_by_role("option", name=re.compile("second.json")).click()
    expect(page).to_have_url(re.compile(f"with={runs[1]}"))
    divergence = page.locator(".st-key-divergence")
    expect(divergence.get_by_text("where B's step 3 runs “1 / 0”")).to_be_in_viewport()
    expect(page.locator(".st-key-totals tr", has_text="Steps")).to_have_text("Steps46+2")
    badges = ["Same", "Same", "Only in B", "Only in B", "Differs", "Differs"]
    expect(page.locator(".st-key-steps .badge")).to_have_text(badges)
    expect(page.locator(".st-key-steps details[open]")).to_contain_text("ZeroDivisionError")
    expect(page.locator(".st-key-steps summary").nth(1)).to_contain_text(HOSTILE)
    expect(page.locator(".st-key-curves .scatterlayer .trace")).to_have_count(4)

    page.get_by_role("button", name="Swap").click()
    expect(divergence.get_by_text("After 1 call in common, A's step 3 runs “1 / 0”")).to_be_visible()
    page.go_back()
    expect(divergence.get_by_text("where B's step 3 runs “1 / 0”")).to_be_visible()
    divergence.get_by_role("link", name="B's step 3").click()
    expect(page).to_have_url(re.compile(rf"/timeline\?run={runs[1]}&step=3$"))


def test_two_chats_open_on_their_calls_with_their_scores(page, server):
    left, right = (Store(server.store).add(run) for run in (booking("Hi", "4A", 1), booking("Hello", "5C", 0)))
    page.goto(f"{server.url}/compare?run={left}&with={right}")
    expect(page.locator(".st-key-divergence")).to_contain_text("both call book, but differ in seat.")
    expect(page.locator(".st-key-totals tr", has_text="Score")).to_have_text("ScoreRightWrong")
    expect(page.locator(".st-key-calls .badge")).to_have_text(["Same", "Differs"])
    expect(page.locator(".st-key-calls details[open] ins").first).to_have_text("5C")


def test_diffs_of_answers_and_code(page, server, runs):
    page.goto(f"{server.url}/compare?run={runs[0]}&with={runs[1]}&view=answers")
    expect(page.locator(".st-key-answers del")).to_have_text(["12"])
    expect(page.locator(".st-key-answers ins")).to_have_text(["13"])
    page.get_by_role("radio", name="Code").click()
    expect(page.locator(".st-key-code ins").first).to_contain_text("1 / 0")
    expect(page.locator(".st-key-code del", has_text="read_page(1")).to_have_count(0)


def test_a_pruned_run_beside_its_prediction(page, server):
    whole, pruned = (server.add(FIXTURES / "pairs" / f"single_turn.{form}.json") for form in ("unpruned", "pruned"))
    page.goto(f"{server.url}/compare?run={whole}&with={pruned}")
    page.get_by_role("link", name="prompts first differ at step 5").click()
    expect(page.get_by_text("step 2's observation is shortened")).to_be_visible()
    page.get_by_role("combobox", name=re.compile("prediction")).click()
    page.get_by_role("option", name=re.compile("large DataFrame dump")).click()
    expect(page.get_by_text("7 of 7 prompts came out the same")).to_be_visible()
    expect(page.get_by_text("The two prompts are the same")).to_be_visible()
    expect(page.locator(".st-key-totals tr", has_text="Input tokens")).to_contain_text("32,82925,598−22%≈25,")


def test_a_bad_policy_or_an_unknown_run_says_so(page, server, runs):
    page.goto(f"{server.url}/compare?run={runs[0]}&with={runs[1]}&policy=maks")
    expect(page.locator(".notice.bad")).to_contain_text("maks")
    expect(page.get_by_text("First difference")).to_be_visible()
    page.goto(f"{server.url}/compare?run={runs[0]}&with=0123456789abcdef")
    expect(page.locator(".notice.bad")).to_contain_text("0123456789abcdef")


def test_a_long_comparison_has_pages_that_back_turns_too(page, server):
    left, right = (build(*(Action(code=f"look({n})", observation=f"{word} {n}") for n in range(90))) for word in "ab")
    page.goto(f"{server.url}/compare?run={Store(server.store).add(left)}&with={Store(server.store).add(right)}")
    pager = page.get_by_role("navigation", name="Pages")
    pager.get_by_role("link", name="Next").click()
    expect(pager).to_contain_text("41–80 of 90")
    pager.get_by_label("Page, of 3").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator(".st-key-steps")).to_contain_text("look(89)")
    page.go_back()
    expect(pager).to_contain_text("41–80 of 90")


def test_a_retry_links_to_its_parent_and_back_and_compares_at_the_fork(page, server):
    reads = [code(f"print(read_page({number}, 2))") for number in range(5)]
    first, again = code_agent([*reads, OSError(HOSTILE)]), code_agent([code("final_answer('12 crates')")])
    with steplens.record(first, store=server.store) as parent, pytest.raises(Exception, match="evil"):
        first.run("Count the stock.")
    with steplens.record(again, store=server.store) as child:
        steplens.retry(again, parent.id, 7, observations={5: "The shelf is empty."})

    page.goto(f"{server.url}/timeline?run={parent.id}")
    page.locator(".lineage").get_by_role("link", name="from step 7 (answered)").click()
    expect(page).to_have_url(re.compile(f"run={child.id}&step=7"))
    expect(page.locator(".lineage")).to_contain_text("Steps 1–6 are inherited")
    expect(page.locator(".lineage")).to_contain_text(HOSTILE)
    page.locator(".lineage").get_by_role("link", name="Compare").click()
    expect(page.locator(".st-key-divergence")).to_contain_text(
        "B goes on from A at step 7, with the observation of step 5"
    )
    expect(page.locator(".st-key-steps .badge")).to_have_text(["Same", "Edited", "Same", "Differs"])
    expect(page.locator(".st-key-steps details[open]")).to_contain_text(["The shelf is empty.", "12 crates"])
    page.go_back()
    page.locator(".lineage").get_by_role("link", name=f"run {parent.id[:6]}").click()
    expect(page).to_have_url(re.compile(f"run={parent.id}&step=6"))
    expect(page.locator(".lineage")).to_contain_text("Tried again")


def test_a_crash_counts_as_an_error(page, server, tmp_path):
    ids = []
    for name, failure in {"whole": None, "crashed": "APIError: It is down."}.items():
        steplens.save(build(Action(output="Counting."), failure=failure), tmp_path / f"{name}.json")
        ids.append(server.add(tmp_path / f"{name}.json"))
    page.goto(f"{server.url}/compare?run={ids[0]}&with={ids[1]}")
    expect(page.locator(".st-key-totals tr", has_text="Errors")).to_have_text("Errors01+1")


def test_a_failed_run_is_offered_the_passing_run_of_its_task_first(page, server):
    def trial(task, score, number):
        steps = [Task(text=task), Action(answer=f"Answer {number}")]
        return Store(server.store).add(Run(steps=steps, score=Score(score), labels={"trial": str(number)}))

    passed = trial("Weigh the pears", 1, 1)
    failed = trial("Weigh the pears", 0, 2)
    trial("Weigh the pears", 0, 3)
    trial("Weigh the plums", 1, 4)
    page.goto(f"{server.url}/compare?run={failed}")
    expect(page.locator("tbody tr")).to_have_text(
        [re.compile("Same task.*Right.*trial=1"), re.compile("Same task.*Wrong.*trial=3")]
    )
    page.get_by_role("link", name="Weigh the pears").first.click()
    expect(page).to_have_url(re.compile(f"with={passed}"))
    expect(page.get_by_role("cell", name="Outcome")).to_be_visible()
    expect(page.get_by_role("combobox", name=re.compile("prediction"))).to_have_count(0)
