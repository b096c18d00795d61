"""Two texts side by side, with what differs marked. Long stretches are folded or clipped, and say so."""

import re
from difflib import SequenceMatcher

from steplens.edits import common_prefix
from steplens.pages.widgets.markup import Node, el
from steplens.text import plural

_CLIP = 2_500
_CONTEXT = 300
_BLOCKS = 400
_LINES = 1_500
_PIECES = re.compile(r"\w+|\s+|.", re.DOTALL)

_Block = tuple[str, str]


def side_by_side(old: str | None, new: str | None) -> Node:
    """None is a side that has no such text."""
    if old is None or new is None or old == new:
        return el("div", _whole(old), _whole(new), css="columns")
    left: list[Node] = []
    right: list[Node] = []
    blocks = _blocks(old, new)
    for before, after in blocks[:_BLOCKS]:
        ours, theirs = (_folded(before),) * 2 if before == after else _marked(before, after)
        left += ours
        right += theirs
    rest = _omitted(plural(sum(a != b for a, b in blocks[_BLOCKS:]), "more change")) if blocks[_BLOCKS + 1 :] else None
    return el("div", el("pre", *left, rest), el("pre", *right, rest), css="columns")


def _whole(text: str | None) -> Node:
    return el("small", "Not there") if text is None else el("pre", *_clipped("span", text))


def _blocks(old: str, new: str) -> list[_Block]:
    """Runs of whole lines that are in turn equal and different. Very long middles count as one change."""
    ours, theirs = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head = common_prefix(ours, theirs)
    tail = common_prefix(ours[head:][::-1], theirs[head:][::-1])
    a, b = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
    middle = [(a, b)]
    if max(len(a), len(b)) <= _LINES:
        middle = [(a[i:j], b[k:m]) for _, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes()]
    lines = [(ours[:head],) * 2, *middle, (ours[len(ours) - tail :],) * 2]
    return [("".join(before), "".join(after)) for before, after in lines if before or after]


def _marked(before: str, after: str) -> tuple[list[Node], list[Node]]:
    """Word by word where the two are alike enough for that to help."""
    if before and after and max(len(before), len(after)) <= _CLIP:
        a, b = _PIECES.findall(before), _PIECES.findall(after)
        matcher = SequenceMatcher(None, a, b)
        if matcher.ratio() > 0.5:
            pieces = [(tag == "equal", "".join(a[i:j]), "".join(b[k:m])) for tag, i, j, k, m in matcher.get_opcodes()]
            return (
                [text if same else el("del", text) for same, text, _ in pieces if text],
                [text if same else el("ins", text) for same, _, text in pieces if text],
            )
    same = before[: common_prefix(before, after)] if len(before) > _CLIP < len(after) else ""
    lead = _folded(same)
    return [*lead, *_clipped("del", before[len(same) :])], [*lead, *_clipped("ins", after[len(same) :])]


def _clipped(tag: str, text: str) -> list[Node]:
    rest = len(text) - _CLIP
    return [el(tag, text[:_CLIP]) if text else None, _omitted(plural(rest, "more character")) if rest > 0 else None]


def _folded(text: str) -> list[Node]:
    hidden = len(text) - 2 * _CONTEXT
    if hidden < _CONTEXT:
        return [text]
    return [text[:_CONTEXT], _omitted(f"{plural(hidden, 'character')} the same"), text[-_CONTEXT:]]


def _omitted(words: str) -> Node:
    return el("span", f"\n⋯ {words} ⋯\n", css="muted")
