"""A small tree of elements whose strings only ever become text, on a page, in a file or in the terminal.

Its classes are in elements.css.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from steplens.links import address
from steplens.text import clean

Node = str | list[Any] | None
"""Text, the result of one of the functions here, or None for nothing."""
Tone = Literal["info", "good", "warn", "bad"]

STYLES = Path(__file__).with_suffix(".css")


def el(tag: str, *children: Node, css: str = "", title: str | None = None, colour: str | None = None) -> Node:
    """An element. `colour` sets the CSS variable `--colour`, which the classes `swatch` and `card` use."""
    attributes = {"class": css, "title": title and clean(title), "colour": colour}
    return [tag, {name: value for name, value in attributes.items() if value}, *cleaned(children)]


def cleaned(children: Iterable[Node]) -> list[Node]:
    """The nodes that are not None, with their text made safe to show."""
    return [clean(child) if isinstance(child, str) else child for child in children if child is not None]


def link(to: str, *children: Node, css: str = "") -> Node:
    """A link to another screen. `to` comes from `steplens.links.address`."""
    return ["a", {"href": to, "class": css}, *cleaned(children)]


def step_link(run_id: str | None, position: int, text: str | None = None) -> Node:
    return link(address("timeline", run=run_id, step=position), text or f"Step {position}")


def swatch(colour: str) -> Node:
    return el("span", css="swatch", colour=colour)


def table(
    headings: Sequence[Node], rows: Iterable[Sequence[Node]], *, right: Sequence[Node] = (), css: str = ""
) -> Node:
    """Columns whose heading is in `right` hold numbers.

    With the class `stacks`, a phone shows no columns, but each cell under its heading. A cell whose heading is
    an element, and that holds no number, gets a line of its own instead.
    """

    def name(heading: Node) -> str | None:
        if isinstance(heading, str):
            return heading
        return str(heading[2]) if heading and heading in right else None

    titles = [name(heading) if css == "stacks" else None for heading in headings]
    styles = ["number" if heading in right else "" for heading in headings]

    def row(tag: str, cells: Sequence[Node]) -> Node:
        columns = zip(cells, styles, titles, strict=True)
        return el("tr", *(el(tag, cell, css=style, title=title) for cell, style, title in columns))

    body = el("tbody", *(row("td", cells) for cells in rows))
    return el("div", el("table", el("thead", row("th", headings)), body), css=f"scroll {css}".strip())


def figures(*items: tuple[str, Node] | tuple[str, Node, Node]) -> Node:
    """A row of headline figures, each a name, a value and perhaps a remark."""
    tiles = (
        el("div", el("small", name), el("strong", value), *(el("small", remark) for remark in rest))
        for name, value, *rest in items
    )
    return el("div", *tiles, css="figures")
