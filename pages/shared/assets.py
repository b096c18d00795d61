"""Registers the small browser components of the screens. Each is named by its path under `pages/`."""

from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

from steplens.viewer.modules import inline_imports

_PAGES = Path(__file__).parents[1]


@cache
def component(name: str, *shared: str, css: str | None = None) -> Any:
    """The component made of the module `NAME.js` and, if there is one, `NAME.css`. `css` names a further style sheet.

    The `shared` scripts and styles are joined in front, in one scope. That is for the files that predate modules.
    The script gets its data in a list of one, since Streamlit would import pandas to look through a dict.
    """
    script = inline_imports(_joined("js", *shared, name))
    styles = _joined("css", css, *shared, name)
    mount = st.components.v2.component(f"steplens_{Path(name).name}", js=script, css=styles or None)
    return lambda data, **options: mount(data=[data], **options)


def _joined(suffix: str, *names: str | None) -> str:
    files = (_PAGES / f"{name}.{suffix}" for name in names if name)
    return "\n".join(file.read_text("utf-8") for file in files if file.exists())
