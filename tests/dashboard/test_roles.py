"""Every route, page action and MCP tool under each role. One that has no rule here fails."""

import ast
import re
import zlib
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from steplens import InputError, load
from steplens.assistant.tools import TOOLS
from steplens.dashboard.middleware.access import Access
from steplens.dashboard.middleware.auth import Auth
from steplens.dashboard.middleware.rules import OPEN, RULES, roles_for
from steplens.dashboard.receiver import Receiver
from steplens.dashboard.server import all_routes
from steplens.model import records
from steplens.pages.runs import actions
from steplens.pages.shared import context
from steplens.store import Store
from steplens.store.tokens import ROLES, Caller
from tests.support import FIXTURES

FILE = FIXTURES / "1.26.0" / "code_mixed.full.json"
NEW_ID = "00000000000000aa"
SENDING = {
    "/api/record/{run}",
    "/api/record/{run}/pulse",
    "/api/record/{run}/{number:int}",
    "/v1/traces",
    "/api/upload",
}
READING_POSTS = {"/api/matching"}
TOOL_ARGUMENTS = {
    "list_evals": {},
    "report": {},
    "list_runs": {},
    "outline": {"run": "RUN"},
    "read_steps": {"run": "RUN", "steps": "2"},
    "read_setup": {"run": "RUN"},
    "search": {"text": "ledger"},
    "compare": {"a": "RUN", "b": "RUN"},
    "tune": {"run": "RUN"},
    "add_note": {"run": "RUN", "step": 2, "text": "Look here"},
}
ACTIONS = {
    "rename": {"name": "Another name"},
    "label": {"key": "setup", "value": "b"},
    "score": {"score": "1"},
    "price": {"model": "", "price": "3,15"},
    "delete": {},
    "restore": {"deletion": "none"},
    "empty_trash": {"until": 0},
}
"""All that the Runs page can do. Each is an editor's."""


class Team:
    """The server's own routes behind its gate, in this process, with a token for each role."""

    def __init__(self):
        self.store = Store()
        self.run = self.store.add(load(FILE))
        self.store.tables.refresh()
        self.context = context.Context(self.store, "127.0.0.1", 8541, protected=True, model="a model")
        self.routes = all_routes(self.context, Receiver(self.store))
        self._app = Auth(Starlette(routes=self.routes), Access(), self.store)
        self.clients = {role: self.client(f"the {role}", role) for role in ROLES}

    def client(self, name, role):
        return TestClient(self._app, headers={"authorization": f"Bearer {self.store.tokens.add(name, role)}"})


@pytest.fixture
def team():
    made = Team()
    yield made
    made.store.close()


@pytest.fixture
def page_of(team, monkeypatch):
    """What a page is given when someone of that role looks at it."""
    monkeypatch.setattr(context, "_configured", [team.context])

    def look(role):
        monkeypatch.setattr(context, "_caller", lambda *_: Caller(role, f"the {role}"))
        return context.current()

    return look


def expected_roles(method, path):
    if OPEN.fullmatch(path):
        return set(ROLES)
    if method == "POST" and path in SENDING:
        return {"recorder", "editor"}
    if path in READING_POSTS or (method == "GET" and not path.startswith("/api/share/")):
        return {"reader", "editor"}
    return {"editor"}


def test_every_route_under_each_role(team):
    walked = {("GET", "/api/session"), *(("POST", f"/api/assistant/{tool}") for tool in TOOLS)}
    for route in team.routes:
        for method in route.methods - {"HEAD"} if route.path != "/api/assistant/{tool}" else ():
            if route.path.startswith(("/api/", "/v1/")) and not OPEN.fullmatch(route.path):
                walked.add((method, route.path))
            path = re.sub(r"\{.*?\}", "1", route.path.replace("{run}", NEW_ID))
            statuses = {role: client.request(method, path).status_code for role, client in team.clients.items()}
            let_in = {role for role, status in statuses.items() if status not in (401, 403)}
            assert let_in == expected_roles(method, route.path), (method, route.path)
    assert walked == set(RULES), "Each route and tool needs a line in RULES, and each line a route or tool."
    assert roles_for("GET", "/api/new") == roles_for("PUT", "/new") == {"editor"}


@pytest.mark.slow
def test_every_tool_under_each_role(team):
    assert set(TOOL_ARGUMENTS) == set(TOOLS)
    for tool, given in TOOL_ARGUMENTS.items():
        body = {"arguments": {key: team.run if own == "RUN" else own for key, own in given.items()}, "redact": True}
        for role, client in team.clients.items():
            before = team.store.db.changes()
            is_allowed = role == "editor" or (role == "reader" and tool != "add_note")
            assert client.post(f"/api/assistant/{tool}", json=body).status_code == (200 if is_allowed else 403), tool
            assert (team.store.db.changes() != before) == (is_allowed and tool == "add_note"), (tool, role)
    assert [note.author for note in team.store.notes.of(team.run)] == ["AI assistant of the editor"]


def test_every_page_action_under_each_role(team, page_of):
    assert set(re.findall(r'case \{"verb": "(\w+)"', Path(actions.__file__).read_text())) == set(ACTIONS)
    assert team.clients["recorder"].get("/").status_code == 403
    for verb, fields in ACTIONS.items():
        action, before = {"verb": verb, "ids": [team.run], **fields}, team.store.db.changes()
        with pytest.raises(InputError, match="A reader can't"):
            actions.act(page_of("reader").store, action, 0)
        assert team.store.db.changes() == before
        actions.act(page_of("editor").store, action, 0)
        assert team.store.db.changes() > before, verb
    assert (page_of("reader").model, page_of("editor").model) == (None, "a model")


def test_pages_get_their_store_and_model_only_from_the_context():
    """So whatever button a page gains, a reader's click meets a store that can't be written, and no model."""
    own = Path(context.__file__)
    for file in set(own.parents[1].rglob("*.py")) - {own}:
        calls = [node.func for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call)]
        names = {ast.unparse(call).rpartition(".")[2] for call in calls}
        assert not names & {"Store", "Database", "writable", "named_model"}, file


def test_a_recorder_goes_on_only_with_its_own_runs(team):
    own, other = team.clients["recorder"], team.client("another", "recorder")
    chunk = zlib.compress(records.dumps(list(records.encode(load(FILE)))))
    pulse = {"length": 1, "draft": "text"}
    assert own.post(f"/api/record/{NEW_ID}/1?running=1", content=chunk).status_code == 200
    assert own.post(f"/api/record/{NEW_ID}/pulse", json=pulse).status_code == 200
    for client, run_id in ((other, NEW_ID), (own, team.run)):
        before = team.store.runs.head(run_id)
        assert client.post(f"/api/record/{run_id}/pulse", json=pulse).status_code == 403
        for path in ("/1", f"/{before.length + 1}", ""):
            assert client.post(f"/api/record/{run_id}{path}", content=chunk).status_code == 403
        assert team.store.runs.head(run_id) == before
    team.store.tokens.revoke("the recorder")
    assert team.client("the recorder", "recorder").post(f"/api/record/{NEW_ID}/pulse", json=pulse).status_code == 200


def test_a_recorder_uploads_runs_but_no_scores(team):
    sheet = f"id,score\n{team.run},1\n"
    assert team.clients["recorder"].post("/api/upload?name=a.json", content=FILE.read_bytes()).status_code == 200
    assert team.clients["recorder"].post("/api/upload?name=s.csv", content=sheet).status_code == 403
    assert team.store.get(team.run).score is None
    assert team.clients["editor"].post("/api/upload?name=s.csv", content=sheet).json()["scored"] == 1


def test_notes_scores_and_links_carry_the_name(team):
    editor = team.clients["editor"]
    editor.post(f"/api/viewer/{team.run}/notes", json={"row": "2", "author": "someone else", "text": "Here"})
    assert [note.author for note in team.store.notes.of(team.run)] == ["the editor"]
    actions.act(team.store, {"verb": "score", "ids": [team.run], "score": "0"}, 0, "the editor")
    assert team.store.get(team.run).score.rule == "a person (the editor)"
    wanted = {"run": team.run, "redact": False, "patterns": [], "policies": [], "step": None, "query": "", "days": 1}
    ticket = editor.post("/api/share/preview", json=wanted).json()["ticket"]
    editor.post("/api/share/links", json={**wanted, "ticket": ticket})
    assert [link["author"] for link in editor.get("/api/share/links").json()] == ["the editor"]
