"""What every screen about a run begins with: finding the run, and leaving for another screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn
from uuid import uuid4

import streamlit as st

from steplens.errors import InputError
from steplens.model import Run
from steplens.pages.shared import address, context
from steplens.pages.shared.assets import component

_OPENED = "opened-runs"


def open_run(parameter: str = "run") -> Run:
    """The run that the address names. The shell shows the `InputError` if there is none.

    All parts of a screen get the run as of one moment, even if it is still going.
    """
    run_ids = st.query_params.get_all(parameter)
    if not run_ids or not run_ids[0]:
        raise InputError("No run is open.")
    opened: dict[str, tuple[int, Run]] = st.session_state[_OPENED]
    if run_ids[0] not in opened:
        store = context.current().store
        opened[run_ids[0]] = store.runs.revision(run_ids[0]), store.get(run_ids[0])
    return opened[run_ids[0]][1]


def revisions() -> dict[str, int]:
    """Of the runs that this screen has opened, by id."""
    return {run_id: revision for run_id, (revision, _) in st.session_state[_OPENED].items()}


@contextmanager
def drawing() -> Iterator[None]:
    """Around the drawing of a screen. Its session keeps no run afterwards: each has much that was derived from it."""
    opened: dict[str, tuple[int, Run]] = {}
    st.session_state[_OPENED] = opened
    address.accept()
    try:
        yield
    finally:
        opened.clear()


def keep_fresh() -> None:
    """Have the screen drawn again whenever a run that it has opened changes."""
    if shown := revisions():
        component("shared/refresh")(data={"revisions": shown}, key="refresh", on_changed_change=lambda: None)


def go(to: str, *, replace: bool = False) -> NoReturn:
    """Open the screen at an address from `steplens.links`. With `replace`, Back skips the current screen."""
    component("shared/go")(data={"address": to, "replace": replace, "move": uuid4().hex})
    st.stop()
