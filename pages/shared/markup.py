"""Run text on a Streamlit page, as text.

Streamlit reads nearly every string as Markdown, which would rewrite run text and fetch the images that it names.
So pages describe a small tree of elements, and the browser builds it from text nodes. Classes are in markup.css.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from steplens.links import address
from steplens.text import clean

Node = str | list[Any] | None
"""Text, the result of one of the functions here, or None for nothing."""
Tone = Literal["info", "good", "warn", "bad"]


def el(tag: str, *children: Node, css: str = "", title: str | None = None, colour: str | None = None) -> Node:
    """An element. `colour` sets the CSS variable `--colour`, which the classes `swatch` and `card` use."""
    attributes = {"class": css, "title": title and clean(title), "colour": colour}
    return [tag, {name: value for name, value in attributes.items() if value}, *_children(children)]


def _children(children: Iterable[Node]) -> list[Node]:
    return [clean(child) if isinstance(child, str) else child for child in children if child is not None]


def link(to: str, *children: Node, css: str = "") -> Node:
    """A link to another screen. `to` comes from `steplens.links.address`."""
    return ["a", {"href": to, "class": css}, *_children(children)]


def step_link(run_id: str | None, position: int, text: str | None = None) -> Node:
    return link(address("timeline", run=run_id, step=position), text or f"Step {position}")


def swatch(colour: str) -> Node:
    return el("span", css="swatch", colour=colour)


def table(headings: Sequence[Node], rows: Iterable[Sequence[Node]], *, right: Sequence[Node] = ()) -> Node:
    """Columns whose heading is in `right` hold numbers."""
    styles = ["number" if heading in right else "" for heading in headings]

    def row(tag: str, cells: Sequence[Node]) -> Node:
        return el("tr", *(el(tag, cell, css=css) for cell, css in zip(cells, styles, strict=True)))

    body = el("tbody", *(row("td", cells) for cells in rows))
    return el("div", el("table", el("thead", row("th", headings)), body), css="scroll")


def figures(*items: tuple[str, Node] | tuple[str, Node, Node]) -> Node:
    """A row of headline figures, each a name, a value and perhaps a remark."""
    tiles = (
        el("div", el("small", name), el("strong", value), *(el("small", remark) for remark in rest))
        for name, value, *rest in items
    )
    return el("div", *tiles, css="figures")


def show(*nodes: Node, key: str | None = None) -> None:
    """Draw the nodes. Two calls on one page with equal nodes need different keys."""
    from steplens.pages.shared.assets import component  # Building nodes, as a report's file does, needs no Streamlit.

    component("shared/markup")(data=_children(nodes), key=key)


def notice(*children: Node, tone: Tone = "info") -> None:
    show(el("div", *children, css=f"notice {tone}"))


def heading(text: str, remark: str | None = None) -> None:
    """A section's title, with a quiet line beside it."""
    show(el("div", el("h2", text), el("span", remark, css="muted"), css="heading"))
