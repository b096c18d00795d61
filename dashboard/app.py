"""The shell around every screen: routing, the top bar, the run's header, and errors."""

import logging
from functools import partial
from importlib import import_module
from pathlib import Path

import streamlit as st

from steplens.dashboard import streamlit_internals
from steplens.errors import InputError
from steplens.links import address
from steplens.pages.shared import frame, markup
from steplens.pages.shared.assets import component

_STYLE = Path(__file__).with_name("static") / "app.css"

_OF_MANY = ("runs", "report")
_OF_ONE = ("timeline", "tokens", "code", "pruning", "compare", "agent")
SCREENS = (*_OF_MANY, *_OF_ONE, "retry", "ask")
"""Folders of `steplens.pages`, imported when first shown. The last two have no tab: other screens lead there."""


def render() -> None:
    pages = [
        st.Page(partial(_screen, name), title=name.capitalize(), url_path=name, default=name == "runs")
        for name in SCREENS
    ]
    page = st.navigation(pages, position="hidden")
    st.set_page_config(page_title=f"{page.title} · steplens", layout="wide")
    st.html(_STYLE)
    with streamlit_internals.forgetting_old_widgets(), frame.drawing():
        page.run()


def _screen(name: str) -> None:
    run_id = next(iter(st.query_params.get_all("run")), None) if name not in _OF_MANY else None
    bar = st.container(key="bar", horizontal=True, vertical_alignment="center", wrap=False)
    with bar:
        component("shared/bar")(data=tabs(name, run_id), key="tabs")
    try:
        is_set = name == "pruning" and len(set(st.query_params.get_all("run"))) > 1
        if name == "report":
            _frame_report(bar)
        elif name not in ("runs", "ask") and not is_set:
            _frame_run(name, bar)
        import_module(f"steplens.pages.{name}.screen").render()
    except InputError as error:
        markup.notice(f"{error} ", markup.link("", "Go to Runs"), tone="bad" if run_id else "info")
    except Exception as error:
        logging.getLogger("steplens").exception("The %s screen failed", name)
        fault = f"steplens could not draw this screen ({type(error).__name__}). The server's output has the details."
        markup.notice(fault, tone="bad")
    if name != "timeline":  # The viewer keeps up by itself.
        frame.keep_fresh()


def tabs(current: str, run_id: str | None) -> list[dict[str, object]]:
    """The top bar's tabs. Those about one run have no address until a run is open."""
    addresses = {"runs": "", "report": "report"}
    if run_id:
        addresses |= {screen: address(screen, run=run_id) for screen in _OF_ONE}
    names = (*_OF_MANY, *_OF_ONE)
    return [{"title": name.capitalize(), "address": addresses.get(name), "current": name == current} for name in names]


def _frame_report(bar: "st.delta_generator.DeltaGenerator") -> None:
    from steplens.pages.shared.share import share_button

    with bar:
        share_button(None, "report")


def _frame_run(screen: str, bar: "st.delta_generator.DeltaGenerator") -> None:
    from steplens.pages.shared.share import share_button
    from steplens.pages.shared.viewer import show_header

    run = frame.open_run()
    with bar:
        share_button(run, screen)
    if screen != "timeline":
        show_header(run)
