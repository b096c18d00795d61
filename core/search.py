"""Search over all of a run's text, sub-agents included.

A query is literal and ignores case. In double quotes it is a whole value instead: `"101"` keeps its case, and
matches neither 1010 nor 101.5. A replay has no server, so the viewer's `search.js` follows the same rules.
"""

import re
from typing import NamedTuple

from steplens.model import Run
from steplens.outline import rows, sections
from steplens.text import clean

_BEFORE, _AFTER = 24, 100


class Hit(NamedTuple):
    row: str
    matches: int
    part: str
    """Where in the row the first match is."""
    excerpt: str
    """The first match, with some of its line."""


def _literal(query: str) -> tuple[str, bool]:
    whole = len(query) > 2 and query[0] == query[-1] == '"'
    return (query[1:-1] if whole else query), whole


def _pattern(literal: str, whole: bool) -> re.Pattern[str]:
    if not whole:
        return re.compile(re.escape(literal), re.IGNORECASE)
    before = r"(?<!\w)(?<!\d\.(?=\d))" if re.match(r"\w", literal, re.ASCII) else ""
    after = r"(?!\w)(?!(?<=\d)\.\d)" if re.match(r"\w", literal[-1], re.ASCII) else ""
    return re.compile(before + re.escape(literal) + after, re.ASCII)


def search(run: Run, query: str) -> list[Hit]:
    """The rows that hold `query`, in reading order."""
    if not query:
        return []
    literal, whole = _literal(query)
    pattern, folded = _pattern(literal, whole), literal.casefold()
    hits = []
    for row in rows(run):
        likely = [(section.part, clean(section.text)) for section in sections(row) if folded in section.text.casefold()]
        found = [(part, text, match) for part, text in likely if (match := pattern.search(text))]
        if found:
            part, text, match = found[0]
            matches = sum(len(pattern.findall(text)) for _, text, _ in found)
            hits.append(Hit(row.id, matches, part, _excerpt(text, match.start(), match.end())))
    return hits


def _excerpt(text: str, start: int, end: int) -> str:
    line = text.rfind("\n", 0, start) + 1
    first = max(line, start - _BEFORE)
    return "…" * (first > line) + text[first : end + _AFTER].split("\n", 1)[0].lstrip()
