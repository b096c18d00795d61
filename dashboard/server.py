"""The web server: our routes and middleware around one Streamlit app, on a socket that is already bound.

Guard (Host, Origin, prefix) -> Auth -> Assets -> FirstPaint -> our routes -> Streamlit
"""

import gc
import socket
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import streamlit
import uvicorn
from starlette.middleware import Middleware
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from steplens.dashboard import allocators, app, streamlit_internals
from steplens.dashboard.api import assistant, ingest, shares, tables, traces, uploads, viewer
from steplens.dashboard.middleware.access import Access
from steplens.dashboard.middleware.assets import Assets
from steplens.dashboard.middleware.auth import Auth
from steplens.dashboard.middleware.first_paint import FirstPaint
from steplens.dashboard.middleware.guard import Guard
from steplens.dashboard.receiver import Receiver
from steplens.pages.runs.screen import sample_cards
from steplens.pages.shared.context import Context, configure
from steplens.store import Store, StoreError

_ICON = Path(__file__).with_name("static") / "icon.svg"
_SPOOL_SECONDS = 2
_HEAVY_MODULES = ("genai_prices", "pandas", "pyarrow", "plotly.graph_objects", "plotly.io")


def run(store: Store, access: Access, listener: socket.socket, model: object = None, max_usd: float = 0) -> None:
    """Serve until the process is told to stop."""
    allocators.use_one_heap()
    port = listener.getsockname()[1]
    context = Context(store, access.host, port, access.public_url, access.protected, model, max_usd)
    configure(context)
    receiver = Receiver(store)
    settings = uvicorn.Config(
        _application(context, access, receiver),
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,  # `Auth` must see who really connected.
        ws_per_message_deflate=False,
        ws_max_size=32 * 1024**2,
        timeout_graceful_shutdown=2,
    )
    threading.Thread(target=_maintain, args=[store], name="steplens-upkeep", daemon=True).start()
    threading.Thread(target=receiver.follow, name="steplens-receiver", daemon=True).start()
    threading.Thread(target=sample_cards, name="steplens-samples", daemon=True).start()  # While the browser loads.
    uvicorn.Server(settings).run([listener])


def _maintain(store: Store) -> None:
    """Take in the spool, and drop what has been in the trash for too long.

    A recorder that found the store locked or full may have ended before it could deliver its steps.
    """
    while True:
        time.sleep(_SPOOL_SECONDS)
        from steplens.recorder.spool import take_in

        take_in(store)
        with suppress(StoreError):
            store.trash.drop_expired()


def all_routes(context: Context, receiver: Receiver) -> list[Route]:
    store = context.store
    identity = {"store": store.server.identity}
    return [
        Route("/api/store", lambda _: JSONResponse(identity)),
        Route(streamlit_internals.ICON, lambda _: FileResponse(_ICON)),
        *(route for module in (tables, ingest, viewer, shares, assistant) for route in module.routes(store)),
        *uploads.routes(store, is_personal=context.is_personal),
        *traces.routes(receiver),
    ]


def _application(context: Context, access: Access, receiver: Receiver) -> ASGIApp:
    streamlit_internals.configure()
    middleware = [Middleware(Assets), Middleware(FirstPaint, context.store)]
    pages = streamlit.App(_render, routes=all_routes(context, receiver), middleware=middleware)
    return Guard(Auth(pages, access, context.store), access)


_warming = threading.Lock()
_warm_up_started = threading.Lock()


def _render() -> None:
    with _warming:  # Plotly and Streamlit use whatever pandas is in `sys.modules`, even half imported.
        pass
    try:
        app.render()
    finally:
        if _warm_up_started.acquire(blocking=False):
            timer = threading.Timer(1, _warm_up)
            timer.daemon = True
            timer.start()


def _warm_up() -> None:
    """Import what later pages need while the user reads the first one."""
    for name in _HEAVY_MODULES:
        with _warming:
            import_module(name)
    gc.freeze()
