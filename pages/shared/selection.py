"""The runs that the address selects, for every screen that takes the Runs screen's filters."""

import streamlit as st

from steplens.pages.shared import address, markup
from steplens.store import Selection, Store

TUNED_RUNS = 300
"""The most runs that a link to `tune` names. So many ids fit into an address that a proxy accepts."""


def current() -> Selection:
    return Selection.parse(address.current(), address.say_ignored, utc_offset())


def utc_offset() -> int:
    """How many seconds the reader is behind UTC."""
    return 60 * (st.context.timezone_offset or 0)


def note_if_behind(store: Store) -> bool:
    """Say so while tables are being filled, as after an upgrade, or traces wait to be read. Returns whether it did."""
    stamp = store.tables.catch_up()
    if stamp.waiting:
        done = f"{stamp.runs - stamp.waiting:,} of {stamp.runs:,} runs are done"
        markup.notice(f"The store's tables are being updated: {done}. The others may be missing or outdated here.")
    if note := store.spans.missing_note():
        markup.notice(f"{note} They appear as the server gets to them.")
    return bool(stamp.waiting or note)
