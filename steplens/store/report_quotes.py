"""Takes the text of deleted runs out of the shared reports that quote them.

A shared report is kept as the page that its author approved. Making it anew could show text that nobody has
looked at, so a deleted run's quotes are cut from the page instead.
"""

import fnmatch
import glob
import html
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, select, update

from steplens.sets.rows import ClueRow
from steplens.store.database import Database
from steplens.store.schema import annotations, report_runs, shares
from steplens.store.tables import clues, details, figures, texts

IN_PLACE_OF_QUOTE = "(from a deleted run)"
_NOTICE = (
    '<div class="markup"><div class="notice">'
    "Runs have been deleted since this report was made. It no longer quotes them, but its figures count them."
    "</div></div>"
)

_QUOTABLE = (
    *figures.c["title", "task", "answer", "expected"],
    texts.c.task,
    annotations.c.text,
    *(details[k].c.message for k in ("causes", "findings")),
)
_TEXT_NODE = re.compile("(?<=>)[^<>]+(?=<)")
_LEFT_OUT = re.compile(r"\[[A-Z_]+_\d+\]|…")
"""Where a quote was redacted or cut."""
_WORD = re.compile(r"[^\W\d]{2}")


def quotes_by_run(db: Database, connection: Connection, run_ids: Sequence[str], page: str) -> dict[str, list[str]]:
    """The passages of the page that quote each of these runs, as the page spells them."""
    from steplens.sets.clues import clues_in

    owners: defaultdict[str, list[str]] = defaultdict(list)
    for column in _QUOTABLE:
        run_id = column.table.c.run_id
        for owner, text in connection.execute(select(run_id, column).where(db.among(run_id, run_ids), column != "")):
            owners[" ".join(text.split()) if column is texts.c.task else text.strip()].append(owner)
    of_runs = select(*clues.c["run_id", "findings"]).where(db.among(clues.c.run_id, run_ids))
    for owner, findings in connection.execute(of_runs):
        for clue in clues_in(ClueRow(findings=findings)):
            owners[clue.message.strip()].append(owner)
    found: dict[str, list[str]] = {run_id: [] for run_id in run_ids}
    for passage in sorted(set(_passages(page))):
        pieces = _LEFT_OUT.split(html.unescape(passage).strip())
        if not any(map(_WORD.search, pieces)):  # A figure of the report may equal a run's answer.
            continue
        quoted = pieces if len(pieces) == 1 else fnmatch.filter(owners, "*".join(map(glob.escape, pieces)))
        for owner in {owner for text in quoted for owner in owners.get(text, ())}:
            found[owner].append(passage)
    return found


def cut_quotes(db: Database, connection: Connection, run_ids: Sequence[str]) -> None:
    """Cut what only these runs said from every shared report. Call it just before they are deleted."""
    deleted = set(run_ids)
    affected = select(report_runs.c.token).where(db.among(report_runs.c.run_id, run_ids))
    locking = update(shares).where(shares.c.token.in_(affected)).values(created=shares.c.created)
    for token, snapshot in connection.execute(locking.returning(shares.c.token, shares.c.snapshot)).all():
        page = zlib.decompress(snapshot).decode()
        rows = connection.execute(select(report_runs).filter_by(token=token)).all()
        quotes = quotes_by_run(db, connection, [row.run_id for row in rows if row.quotes is None], page)
        quotes |= {row.run_id: json.loads(row.quotes) for row in rows if row.quotes is not None}
        kept = {quote for run_id, own in quotes.items() if run_id not in deleted for quote in own}
        gone = {quote for own in quotes.values() for quote in own} - kept
        for quote in sorted(gone, key=len, reverse=True):
            page = page.replace(f">{quote}<", f">{IN_PLACE_OF_QUOTE}<").replace(f"“{quote}”", IN_PLACE_OF_QUOTE)
        knows_its_runs = all(row.quotes is not None for row in rows)
        if _NOTICE not in page and (gone or knows_its_runs):
            page = page.replace("<body>", f"<body>{_NOTICE}", 1)
        connection.execute(update(shares).filter_by(token=token).values(snapshot=zlib.compress(page.encode())))


def _passages(page: str) -> Iterator[str]:
    """What may be a quote: the whole text of an element, or a part of it in quotation marks."""
    for text in _TEXT_NODE.findall(page):
        yield text
        for opening in re.finditer("“", text):
            rest = text[opening.end() :]
            yield from (rest[: closing.start()] for closing in re.finditer("”", rest))
