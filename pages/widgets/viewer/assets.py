"""The viewer's script, joined from its files. There is no build step: they share one function's scope."""

from functools import cache
from importlib.resources import files

import orjson

from steplens.model import Json
from steplens.pages.widgets import palette

_SHARED = ("dom", "source", "search", "text", "header", "address", "strip", "list", "filters", "prompt", "notes")
_VIEWER = (*_SHARED, "detail", "keys", "live", "viewer")
_BUNDLES = {"dashboard": (*_VIEWER, "server", "dashboard"), "replay": (*_VIEWER, "charts", "replay")}


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def literal(value: Json) -> str:
    """JSON that is safe inside a script element."""
    return orjson.dumps(value).decode().replace("<", "\\u003c")


def _styles() -> str:
    colours = [f".kind-{name}{{--colour:{colour}}}" for name, colour in palette.KINDS.items()]
    colours += [f".part-{name}{{--colour:{colour}}}" for name, colour in palette.PARTS.items()]
    return "\n".join([_read("css/frame.css"), _read("css/list.css"), _read("css/detail.css"), *colours])


@cache
def script(bundle: str) -> str:
    """Defines `window.steplens`, once a page."""
    constants = {"STYLES": _styles(), "KIND_COLOURS": palette.KINDS, "SERIES_COLOURS": palette.SERIES}
    lines = [f"const {name} = {literal(value)};" for name, value in constants.items()]
    lines += [_read(f"js/{name}.js") for name in _BUNDLES[bundle]]
    return "\n".join(['window.steplens ??= (() => { "use strict";', *lines, "return EXPORTS; })();"])
