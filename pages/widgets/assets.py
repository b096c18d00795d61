"""Registers the small browser components whose JS and CSS lie beside this file."""

from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st


@cache
def component(name: str) -> Any:
    """The component made of `NAME.js` and, if there is one, `NAME.css`."""
    script, style = (Path(__file__).with_name(f"{name}.{suffix}") for suffix in ("js", "css"))
    css = style.read_text("utf-8") if style.exists() else None
    return st.components.v2.component(f"steplens_{name}", js=script.read_text("utf-8"), css=css)
