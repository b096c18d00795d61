"""What the running server tells its pages."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from steplens.jobs import JobRunner
from steplens.store import Store
from steplens.store.tokens import Caller

CALLER_HEADER = "x-steplens-caller"
"""The server sets it on every request that it lets in, in place of any that came."""
READERS_LIMIT = "A reader can't change or share anything. That needs an editor's token."

_EDITOR = Caller("editor")


@dataclass(frozen=True)
class Context:
    store: Store
    host: str
    port: int
    public_url: str | None = None
    protected: bool = False
    """Whether visitors must sign in."""
    model: Any = field(default=None, repr=False)
    """The smolagents model that pages may ask. It holds a key, and comes only from the command line."""
    max_usd: float = 0
    """The most that one click may spend on it."""
    jobs: JobRunner = field(default_factory=JobRunner, repr=False)
    caller: Caller = _EDITOR

    @property
    def can_edit(self) -> bool:
        return self.caller.role == "editor"

    @property
    def is_personal(self) -> bool:
        """Whether the server and its store are for the user of this computer alone, rather than a team."""
        return not (self.protected or self.public_url or self.store.db.is_postgresql)


_LONGEST_WAIT = 3.0
_configured: list[Context] = []


def configure(context: Context) -> None:
    context.store.tables.longest_wait = _LONGEST_WAIT
    _configured[:] = [context]


def current() -> Context:
    """As the person who looks at the page may use it. A reader gets no model, and a store that can't be written."""
    has_browser = get_script_run_ctx(suppress_warning=True)
    return of_caller(st.context.headers.get(CALLER_HEADER) if has_browser else None)


def of_caller(header: str | None) -> Context:
    """As `current`, for a request with this `CALLER_HEADER`."""
    server = _configured[0]
    caller = _caller(server, header)
    server = replace(server, caller=caller, protected=server.protected or caller.name is not None)
    if server.can_edit:
        return server
    store, jobs = _for_readers(server.store)
    return replace(server, store=store, jobs=jobs, model=None)


def _caller(server: Context, header: str | None) -> Caller:
    """A page that still runs after its browser has left has no headers."""
    if header:
        return Caller(**json.loads(header))
    return Caller("reader") if server.protected or server.store.tokens.exist() else _EDITOR


@cache
def _for_readers(store: Store) -> tuple[Store, JobRunner]:
    """Readers have jobs of their own, so that they can't cancel an editor's."""
    readable = Store(store.db.where, readonly=True)
    readable.db.why_readonly = READERS_LIMIT
    readable.tables.longest_wait = _LONGEST_WAIT
    return readable, JobRunner()
