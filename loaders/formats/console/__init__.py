"""What smolagents prints to the console: saved, pasted, or kept in a notebook.

screen.py   the lines that were on the screen, and text that was wrapped to fit it
blocks.py   the boxes, rules and step lines among them
agents.py   which agent printed each
actions.py  the step that a step's blocks tell of
"""

import re

from steplens.errors import InputError
from steplens.loaders.formats.protocol import Hooks
from steplens.loaders.formats.shared.loose import dig, items, mapping
from steplens.model import Json, Run

# A step's rule or closing line that ends a real line, and so is not inside a JSON string.
_SIGN = re.compile(
    r"""Step \d{1,9}(?:: Duration \d|(?:\x1b\[0m)?+(?:\x1b\[[\d;]++m)?+ ━━)[^\n"'\\]{0,2000}+$""", re.MULTILINE
)


def _claims_text(start: str) -> bool:
    return _SIGN.search(start.replace("\xa0", " ").replace("\r", "\n")) is not None


def _read_text(text: str) -> list[Run]:
    # Every file is offered to this format, and few are in it.
    from steplens.loaders.formats.console.agents import runs_of
    from steplens.loaders.formats.console.blocks import blocks_of
    from steplens.loaders.formats.console.screen import Screen

    screen = Screen.of(text)
    if runs := runs_of(blocks_of(screen), screen):
        return runs
    raise InputError("It looks like smolagents' console output, but has no whole line that starts or ends a step.")


def claims(value: Json) -> bool:
    return isinstance(value, dict) and "nbformat" in value and _claims_text(_printed(value))


def read(value: Json, wrapper: dict[str, Json]) -> list[Run]:
    return _read_text(value if isinstance(value, str) else _printed(value))


def _printed(notebook: dict[str, Json]) -> str:
    """All that a notebook's cells printed. Rich's output is a display of its own for each print."""
    outputs = (output for cell in items(notebook.get("cells")) for output in items(dig(cell, "outputs")))
    texts = (dig(output, "text") or mapping(dig(output, "data")).get("text/plain") or "" for output in outputs)
    joined = ("".join(map(str, text)) if isinstance(text, list) else str(text) for text in texts)
    return "\n".join(text.removesuffix("\n") for text in joined)


HOOKS = Hooks(claims_text=_claims_text)
