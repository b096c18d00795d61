"""All that steplens needs of Streamlit beyond its documented interface.

A new Streamlit could break any of it without an error, so requirements.txt caps Streamlit at the tested minor, and
tests/dashboard/test_streamlit_internals.py has a test for each item. The Python is below. These are elsewhere:

    static/app.css            test ids; `data-stale`, `data-variant` and `data-selected`; a keyed container's children
    the components' CSS       the theme's `--st-*` variables
    pages/shared/bar.js       Streamlit follows the address on "popstate" (go.js too); a chart's `.js-plotly-plot`
    pages/shared/typing.js    `data-test-script-state` (refresh.js too); the classes of fields, downloads and code
    pages/shared/component.js a component keeps its `parentElement` from one run of the page to the next
    pages/shared/connection.js `data-test-connection-state`; Streamlit pings `_stcore/health`, and shows its answer
    viewer/js/dashboard.js    the key in `localStorage` that holds the chosen theme
    api/routing.py            our routes come before Streamlit's, which answer every other path with the start page
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import streamlit
from streamlit import config
from streamlit.runtime.state import get_session_state

OPTIONS: dict[str, object] = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "secrets.files": [],
    "server.disconnectedSessionTTL": 30,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 1,
    "theme.base": str(Path(__file__).parent / "static" / "theme.toml"),
}
"""Some are hidden options. Streamlit only logs a name that it doesn't know."""

NO_GZIP = {"content-encoding": "identity"}
"""Streamlit's middleware compresses the answers of our routes too, unless they name an encoding."""

ICON = "/favicon.png"
"""What the start page asks for. Serving ours there spares `page_icon`, which imports numpy and Pillow."""

STATIC = Path(streamlit.__file__).with_name("static")
_ASSET = re.compile(r"/static/(js|css)/\w[\w.-]{0,200}\.\1", re.ASCII)


def configure() -> None:
    """Apply `OPTIONS` alone. What `.streamlit` folders and the environment say is for the user's own apps."""
    for name in list(os.environ):
        if name.startswith("STREAMLIT_"):
            del os.environ[name]
    config.get_config_files = lambda file_name: []
    config.get_config_options(force_reparse=True, options_from_flags=OPTIONS)


@contextmanager
def forgetting_old_widgets() -> Iterator[None]:
    """Around a whole run of the page. If it ends, drop the callbacks of the widgets that it has not drawn.

    Streamlit keeps those for as long as the session lasts, and with them each run as it was when they were made.
    """
    known = get_session_state()._state._new_widget_state.widget_metadata
    before = dict(known)
    yield
    for widget_id, metadata in before.items():
        if known.get(widget_id) is metadata:
            known.pop(widget_id, None)


def asset_file(path: str) -> Path | None:
    """The script or style sheet that Streamlit serves at this path. Its name holds a hash of its content."""
    file = STATIC / path.lstrip("/")
    return file if _ASSET.fullmatch(path) and file.is_file() else None


def start_page(added: str) -> str:
    """Streamlit's start page, with HTML added to its body. That HTML must start the script of type "held"."""
    page = _index().replace('<script type="module"', '<script type="held"')
    before, end, after = page.rpartition("</body>")
    return before + added + end + after


@cache
def _index() -> str:
    return (STATIC / "index.html").read_text("utf-8")


def without_origin(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Headers to pass on, once we have checked the Origin ourselves.

    Streamlit opens a WebSocket that has none. Given one that it doesn't know, such as a proxy's, it asks a service
    on the internet for this machine's address.
    """
    return [(name, value) for name, value in headers if name != b"origin"]
