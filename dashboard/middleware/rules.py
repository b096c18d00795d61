"""Which roles may call which route. An editor may call all, and so a route that is not listed is for editors alone.

What a reader does on a page comes over the WebSocket. `pages.shared.context` gives that a store which can't be written.
"""

import re

from starlette.routing import compile_path

from steplens.pages.shared.context import READERS_LIMIT
from steplens.store.tokens import Role

_READ: set[Role] = {"reader", "editor"}
_SEND: set[Role] = {"recorder", "editor"}
_EDIT: set[Role] = {"editor"}

RULES: dict[tuple[str, str], set[Role]] = {
    ("GET", "/api/session"): _READ,
    ("GET", "/api/table/{name}"): _READ,
    ("POST", "/api/matching"): _READ,
    ("GET", "/api/record/{run}"): _READ,
    ("POST", "/api/record/{run}"): _SEND,
    ("POST", "/api/record/{run}/pulse"): _SEND,
    ("POST", "/api/record/{run}/{number:int}"): _SEND,
    ("POST", "/v1/traces"): _SEND,
    ("POST", "/api/upload"): _SEND,
    ("POST", "/api/upload/cancel"): _EDIT,
    ("GET", "/api/viewer/{run}/opening"): _READ,
    ("GET", "/api/viewer/{run}/parts/{name:path}"): _READ,
    ("GET", "/api/viewer/{run}/verdict"): _READ,
    ("GET", "/api/viewer/{run}/search"): _READ,
    ("GET", "/api/viewer/{run}/changes"): _READ,
    ("GET", "/api/viewer/{run}/revision"): _READ,
    ("GET", "/api/viewer/{run}/notes"): _READ,
    ("POST", "/api/viewer/{run}/notes"): _EDIT,
    ("DELETE", "/api/viewer/{run}/notes/{note}"): _EDIT,
    ("POST", "/api/viewer/{run}/review"): _EDIT,
    ("POST", "/api/share/preview"): _EDIT,
    ("POST", "/api/share/file"): _EDIT,
    ("POST", "/api/share/links"): _EDIT,
    ("GET", "/api/share/links"): _EDIT,  # The list holds the links themselves.
    ("DELETE", "/api/share/links/{token}"): _EDIT,
    ("POST", "/api/assistant/list_evals"): _READ,
    ("POST", "/api/assistant/report"): _READ,
    ("POST", "/api/assistant/list_runs"): _READ,
    ("POST", "/api/assistant/outline"): _READ,
    ("POST", "/api/assistant/read_steps"): _READ,
    ("POST", "/api/assistant/read_setup"): _READ,
    ("POST", "/api/assistant/search"): _READ,
    ("POST", "/api/assistant/compare"): _READ,
    ("POST", "/api/assistant/tune"): _READ,
    ("POST", "/api/assistant/add_note"): _EDIT,
}
OPEN = re.compile(r"/r/[^/]+|/api/store")
"""What anyone may GET."""
LIMITS: dict[Role, str] = {
    "reader": READERS_LIMIT,
    "recorder": "A recorder's token can only send runs and spans.",
}

_PATTERNS = [(method, compile_path(path)[0], roles) for (method, path), roles in RULES.items()]
_API = ("/api/", "/v1/")


def roles_for(method: str, path: str) -> set[Role]:
    """Outside the API, a GET is for a page, its files or its WebSocket."""
    method = "GET" if method == "HEAD" else method
    if method == "GET" and not path.startswith(_API):
        return _READ
    return next((roles for own, pattern, roles in _PATTERNS if own == method and pattern.fullmatch(path)), _EDIT)
