"""Every button of every screen under each role. One that has no rule here fails. A recorder can open no screen."""

import ast
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import steplens
from steplens import pages
from steplens.dashboard.app import SCREENS
from steplens.links import address
from steplens.store import Store
from tests.questions.crates import CHOICES, QUESTION, crate_run, truthful
from tests.support.provider import Provider
from tests.support.server import Server
from tests.verification.lockers import locker_run

FOR_ALL = {
    "Add policy",
    "Cancel",
    "Combine with…",
    "Download CSV",
    "Download notebook",
    "Download script",
    "Download *",
    "Go on",
    "Remove",
    "Remove policy",
    "Swap",
    "Try it on a few runs",  # It only says that a question is missing.
    "Undo all edits",
    "Undo these changes",
}
FOR_EDITORS = {
    "Ask about all *",
    "Ask about the other *",
    "Ask the model",
    "Back to the run's own",
    "Delete",
    "Delete them, and try it on *",
    "Forget it for this model",
    "Group into themes",
    "Keep for this run",
    "Try it on *",
    "Use for every run of this model",
}
NOT_REACHED = {"Forget it for this model", "Group into themes"}
"""They need a state that the walk doesn't set up, and stand among buttons that it does reach."""
SCRIPT_EVENTS = {"act", "changed", "restore", "reviewed", "stored"}
"""What the pages' scripts send. Only `act` writes, and tests/dashboard/test_roles.py walks its verbs."""
BUTTONS = '[data-testid="stButton"] button:visible:enabled'


def calls_in_pages():
    for file in Path(pages.__file__).parent.rglob("*.py"):
        yield from (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))


def label_of(call):
    label = call.args[0]
    parts = label.values if isinstance(label, ast.JoinedStr) else [label]
    return "".join(part.value if isinstance(part, ast.Constant) else "*" for part in parts)


def rule_of(label):
    if label in FOR_ALL | FOR_EDITORS:
        return label
    return next(rule for rule in FOR_ALL | FOR_EDITORS if rule.endswith("*") and label.startswith(rule[:-1]))


def test_every_button_and_event_has_a_rule():
    calls = list(calls_in_pages())
    buttons = [call for call in calls if re.search(r"\.(\w+_)?button$", ast.unparse(call.func))]
    assert set(map(label_of, buttons)) == FOR_ALL | FOR_EDITORS
    events = [re.fullmatch(r"on_(\w+)_change", keyword.arg or "") for call in calls for keyword in call.keywords]
    assert {event[1] for event in events if event} == SCRIPT_EVENTS


@pytest.fixture
def team(tmp_path):
    """A server with a model, and the places where its screens offer buttons: (screen, query, popover)."""
    with Store(tmp_path / "store") as store, Provider(truthful) as provider:
        crates = store.adding.add_all([crate_run(number) for number in range(8)])
        run = store.add(locker_run())
        steplens.ask(QUESTION, crates[:2], model=provider.openai("gpt-4.1"), name="opened", choices=CHOICES)
        places = [
            *((screen, {"run": run}, None) for screen in ("timeline", "code", "agent")),
            ("runs", {}, None),
            ("report", {"all": 1}, None),
            ("tokens", {"run": run, "model": "gpt-4.1", "price": "3,15"}, "$3 in"),
            ("pruning", {"run": run, "policy": "fold", "view": "verify"}, None),
            ("compare", {"run": run, "with_": crates[0]}, None),
            ("retry", {"run": run, "step": 5}, None),
            ("ask", {"question": "Did it count?"}, None),
            ("ask", {"question": "Did it count?", "name": "opened", "edit": 1}, None),
            ("ask", {"name": "opened"}, "Delete the answers"),
        ]
        model = ("--model", "gpt-4.1", "--api-base", f"{provider.address}/v1")
        tokens = {role: store.tokens.add(role, role) for role in ("reader", "editor")}
        with Server(tmp_path / "store", tmp_path / "log", *model) as server:
            yield server, store, provider, tokens, places
    assert "Traceback" not in server.log.read_text()


def drawn(page):
    page.locator("[data-test-script-state=notRunning] .st-key-bar").wait_for()
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)


def offered(page, screen, query, popover):
    """Opens the place, and gives its buttons' labels."""
    page.goto(page.url.split("?")[0].rpartition("/")[0] + "/" + address(screen.replace("runs", ""), **query))
    drawn(page)
    if popover and (opener := page.get_by_role("button", name=popover)).count():
        opener.click()
        page.get_by_test_id("stPopoverBody").locator(BUTTONS).first.wait_for()
    return [text.strip().rpartition("\n")[2] for text in page.locator(BUTTONS).all_inner_texts()]


def test_every_screen_under_each_role(team, new_page):
    server, store, provider, tokens, places = team
    assert {screen for screen, _, _ in places} == set(SCREENS)
    reader, editor = new_page(), new_page()
    for page, token in ((reader, tokens["reader"]), (editor, tokens["editor"])):
        page.goto(server.url)
        page.get_by_label("Access token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        drawn(page)

    editors_rules = {rule_of(label) for place in places for label in offered(editor, *place)}
    assert FOR_EDITORS - editors_rules == NOT_REACHED

    before = store.db.changes(), len(provider.requests)
    for place in places:
        for label in offered(reader, *place):
            assert rule_of(label) in FOR_ALL, place
            offered(reader, *place)
            reader.locator(BUTTONS).filter(has_text=label).first.click()
            drawn(reader)
            expect(reader.get_by_text("could not draw")).to_have_count(0)
        expect(reader.get_by_role("button", name="Share", exact=True)).to_have_count(0)
    assert (store.db.changes(), len(provider.requests)) == before
