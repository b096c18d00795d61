"""Widgets whose value lives in the address, so that a link or Back reproduces the screen.

    st.toggle("Headings", **address.flag("headings"))

The address is the only truth: a change writes to it, and each run of the page sets the widget from it.
Streamlit's own binding would drop a bad value silently; here the page says that it did.

The browser sends its address and all its widgets' values with each change. If a second change follows before the
first is answered, those are out of date, and must not undo the first.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from steplens.pages.shared import markup
from steplens.text import one_line

_T = TypeVar("_T")
Binding = dict[str, Any]
"""Keyword arguments for a widget. Pass it no `value`, `index` or `default` of your own."""

_WRITES = "address-writes"
"""The addresses that writes have replaced since the reader last moved, and then the newest."""
_REPLACED = "address-replaced"
"""By key, a widget's value from before the address gave it another, and until when the browser may still send it."""
_DOUBTFUL = "address-doubtful"
"""Changes back to such a value. One counts only if nothing else came with it, for then the reader made it."""
_DRAWN = "address-drawn"
_IN_FLIGHT_SECONDS = 10


def _given() -> dict[str, Any]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def current() -> dict[str, Any]:
    """Every parameter, with the list of its values. In a callback this includes writes that the browser lacks."""
    writes = st.session_state.get(_WRITES, [])
    return dict(writes[-1]) if _given() in writes else _given()


def accept() -> None:
    """Call this before a screen is drawn. An address that no callback has just written is the reader's own move."""
    for change in st.session_state.pop(_DOUBTFUL, []):
        if _given() == st.session_state.get(_DRAWN):
            change()
    st.session_state[_DRAWN] = _given()
    if st.session_state.get(_WRITES, [])[-1:] != [_given()]:
        st.session_state[_WRITES] = []


def write(**values: str | int | float | Sequence[str] | None) -> None:
    """Change parameters as one step of the browser's history. None removes one."""
    merged: dict[str, Any] = current() | {name.removesuffix("_"): value for name, value in values.items()}
    lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in merged.items()}
    new = {name: [str(value) for value in each] for name, each in lists.items() if each and each != [None]}
    st.session_state[_WRITES] = [*st.session_state.get(_WRITES, [])[-20:], _given(), new]
    st.query_params.from_dict(new)


def read(name: str, default: _T, parse: Callable[[str], _T]) -> _T:
    """A parameter's value. One that `parse` refuses with a ValueError is reported, and gives the default."""
    if name not in st.query_params:
        return default
    try:
        return parse(st.query_params[name])
    except ValueError:
        say_ignored(name, st.query_params[name])
        return default


def say_ignored(name: str, given: str) -> None:
    words = f"The address has {name}={one_line(given, 60)}, which is not valid here and was ignored."
    markup.notice(words, tone="warn")


def control(key: str, value: _T, store: Callable[[_T], None]) -> Binding:
    """Bind a widget to a value worked out from the address; `store` writes a new one back."""
    replaced = st.session_state.setdefault(_REPLACED, {})
    if (shown := st.session_state.get(key, value)) != value:
        replaced[key] = shown, time.monotonic() + _IN_FLIGHT_SECONDS
    st.session_state[key] = value

    def on_change() -> None:
        new, (old, until) = st.session_state[key], replaced.get(key, (None, 0))
        if new == old and time.monotonic() < until:
            st.session_state.setdefault(_DOUBTFUL, []).append(partial(store, new))
        else:
            store(new)

    return {"key": key, "on_change": on_change}


def bind(name: str, default: _T, parse: Callable[[str], _T], spell: Callable[[_T], str] = str) -> Binding:
    def store(value: _T) -> None:
        write(**{name: None if value is None or value == default else spell(value)})

    return control(f"address-{name}", read(name, default, parse), store)


def flag(name: str) -> Binding:
    return bind(name, False, lambda given: bool(["0", "1"].index(given)), lambda value: str(int(value)))


def choice(name: str, options: Sequence[_T], default: _T | None) -> Binding:
    """For a selectbox, radio, pills or slider over `options`, each spelt as `str` gives it."""
    return bind(name, default, lambda given: options[[str(option) for option in options].index(given)])


def number(name: str, default: float | None, kind: type[float] = int, low: float = 0, high: float = 1e15) -> Binding:
    def parse(given: str) -> float | None:
        value = kind(given)
        if not (low <= value <= high and math.isfinite(value)):
            raise ValueError(given)
        return value

    return bind(name, default, parse)


def switch(label: str, names: Mapping[_T, str], binding: Binding) -> _T:
    """A row of buttons with these names, of which one is always chosen. Only screen readers get the label."""
    return st.segmented_control(
        label, list(names), format_func=names.__getitem__, required=True, label_visibility="collapsed", **binding
    )
