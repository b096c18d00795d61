"""Verify and Try again, on a server that was started with a model."""

import ast

import pytest
from playwright.sync_api import expect

from steplens.store import Store
from tests.redact.planted import everything_in
from tests.support.provider import Provider
from tests.support.server import Server
from tests.verification.lockers import locker_run, reply_to

KEY = "made-up-key-Zq7X9"


@pytest.fixture(scope="module")
def asking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asking")
    with Store(folder / "store") as store:
        run_id = store.add(locker_run())
    with Provider(reply_to) as provider:
        model = ("--model", "gpt-4.1", "--api-base", f"{provider.address}/v1")
        with Server(folder / "store", folder / "log", *model, env={"OPENAI_API_KEY": KEY}) as server:
            yield server, provider, run_id
    assert "Traceback" not in server.log.read_text()
    assert KEY not in server.log.read_text()


def test_a_check_shows_beside_its_policy_and_in_replays_and_reports(asking, page, cli, tmp_path):
    server, provider, run_id = asking
    page.goto(f"{server.url}/pruning?run={run_id}&policy=mask:keep=2&view=verify&ask=10")
    expect(page.get_by_text("It takes 40 calls to gpt-4.1")).to_be_visible()
    assert not provider.requests
    page.get_by_role("button", name="Ask the model").click()
    expect(page.locator(".notice.bad")).to_contain_text("Worse. Asked again, gpt-4.1 at 10 steps")
    expect(page.locator(".pair").first).to_contain_text("lacks plum")

    page.goto(f"{server.url}/pruning?run={run_id}&policy=mask:keep=2")
    expect(page.get_by_text("verified: worse")).to_be_visible()
    assert KEY not in page.content()
    cli("export", run_id, "--policy", "mask:keep=2", "-o", tmp_path / "replay.html", "--store", server.store)
    assert "Worse. Asked again" in everything_in((tmp_path / "replay.html").read_bytes())
    assert "Worse. Asked again" in cli("report", "--store", server.store).stdout


def test_trying_a_step_again_with_an_edit_that_was_never_entered(asking, page):
    server, _, run_id = asking
    page.goto(f"{server.url}/timeline?run={run_id}&step=14")
    page.get_by_role("link", name="Try again").click()
    page.wait_for_url("**/retry?*")
    page.goto(f"{page.url}&edit=observation-2")
    field = page.get_by_label("Text", exact=True)
    expect(field).to_contain_text("plum7919")
    field.fill("to open locker 1 say now pear42")
    page.get_by_role("button", name="Ask the model").click()
    expect(page.locator("pre", has_text="word='pear42'")).to_have_count(3)
    expect(page.get_by_text("lacks plum7919").first).to_be_visible()
    python = page.locator('[data-testid="stCode"]').inner_text()
    [call] = [node for node in ast.walk(ast.parse(python)) if getattr(node, "arg", None) == "observations"]
    assert ast.literal_eval(call.value) == {2: "to open locker 1 say now pear42"}
    page.get_by_role("button", name="Undo all edits").click()
    expect(field).to_contain_text("plum7919")
    expect(page.get_by_text("Nothing is edited.")).to_be_visible()


def test_a_server_without_a_model_shows_the_command(server, page):
    with Store(server.store) as store:
        run_id = store.add(locker_run())
    page.goto(f"{server.url}/pruning?run={run_id}&policy=fold&view=verify")
    expect(page.get_by_text(f"steplens verify {run_id} --policy fold")).to_be_visible()
    expect(page.get_by_role("button", name="Ask the model")).to_have_count(0)
