"""Paints a link to the timeline before Streamlit has started, which takes it seconds on an empty cache.

The answer is Streamlit's own page with the viewer and the wanted step added. The viewer works at once, under a
still picture of the top bar, and moves into the Streamlit page when that is ready. A link to the Report uses
that time to read its runs.
"""

from importlib.resources import files

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from steplens.dashboard.api.responses import respond
from steplens.dashboard.api.viewer import opening
from steplens.dashboard.app import tabs
from steplens.dashboard.middleware.head_start import read_ahead
from steplens.dashboard.streamlit_internals import start_page
from steplens.errors import InputError
from steplens.store import Store
from steplens.templating import render
from steplens.viewer import assets

_BAR_STYLE = files("steplens.pages.shared").joinpath("bar.css").read_text("utf-8")


class FirstPaint:
    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app = app
        self._store = store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("method") == "GET" and scope["path"] == "/timeline":
            app = await run_in_threadpool(self._painted, Request(scope))
        elif scope.get("method") == "GET" and scope["path"] == "/report":
            await run_in_threadpool(read_ahead, Request(scope))
        await app(scope, receive, send)

    def _painted(self, request: Request) -> ASGIApp:
        run_id, step = (next(iter(request.query_params.getlist(name)), "") for name in ("run", "step"))
        try:
            first = opening(self._store, run_id, step)
        except InputError:
            return self._app  # The Streamlit page says what is wrong.
        added = render(
            "steplens.dashboard",
            "first_paint.html",
            tabs=tabs("timeline", run_id),
            bar_style=_BAR_STYLE,
            viewer=assets.script("dashboard"),
            arguments=assets.literal([run_id, first]),
        )
        return respond(request, start_page(added).encode(), "text/html")
