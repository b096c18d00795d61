"""Commands that work on the store itself."""

from dataclasses import asdict
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import click

from steplens import text
from steplens.cli.common import (
    json_option,
    limit_option,
    open_tables,
    print_json,
    print_table,
    print_text,
    store_option,
    warn,
    where_option,
)
from steplens.errors import InputError
from steplens.model import describe
from steplens.sets.labels import Where
from steplens.sets.scores import score_word
from steplens.store import Selection, Store
from steplens.store.selection import NEWEST, ORDERS
from steplens.store.sums import Sums


@click.command("list")
@click.option("--search", default="", metavar="TEXT", help="Only runs that hold this text.")
@limit_option
@click.option(
    "--sort",
    type=click.Choice(ORDERS),
    default=NEWEST,
    metavar="KEY",
    help=f"Smallest first, or largest as -KEY: {', '.join(ORDERS[::2])}.",
)
@where_option
@json_option
@store_option
def list_runs(search: str, limit: int | None, sort: str, where: Where, as_json: bool, store: str | None) -> None:
    """List the stored runs, by default newest first."""
    with open_tables(store) as opened:
        chosen = Selection(search, where, order=sort)
        rows, sums = opened.query.rows(chosen, limit=limit), opened.query.sums(chosen)
        questions = opened.answers.questions()
        titled = [] if as_json else opened.query.titled(rows)
    if as_json:
        print_json([asdict(row) | {"model_labels": sorted(row.labels.keys() & questions.keys())} for row in rows])
    elif not rows:
        click.echo(
            "No run matches." if search or where else "The store is empty. `steplens add FILE` stores a run.", err=True
        )
    else:
        cells = [
            (
                row.id,
                f"{datetime.fromtimestamp(row.added or 0):%Y-%m-%d %H:%M}",
                describe.STATUS_WORDS[row.status],
                "" if row.score is None else score_word(row.score),
                text.count(row.steps),
                text.one_line(row.title, 60),
            )
            for row in titled
        ]
        print_table(["Id", "Added", "Status", "Score", "Steps", "Title"], cells, right=["Steps"])
    if rows:
        click.echo(_totals(len(rows), sums), err=True)


def _totals(shown: int, sums: Sums) -> str:
    """Of all the runs that match, also those past the limit."""
    runs = text.plural(sums.runs, "run")
    scores = {"right": sums.right, "wrong": sums.wrong, "with another score": sums.scored - sums.right - sums.wrong}
    scores["not scored"] = sums.runs - sums.scored
    counts = ", ".join(f"{number:,} {word}" for word, number in scores.items() if number)
    if shown < sums.runs:
        return f"{shown:,} of {runs}: {counts}. Raise --limit for more."
    return f"{runs}: {counts}."


@click.command()
@click.argument("wanted", metavar="TEXT")
@limit_option
@where_option
@json_option
@store_option
def search(wanted: str, limit: int | None, where: Where, as_json: bool, store: str | None) -> None:
    """Find the steps that hold a text, in all stored runs. It is taken literally, in any case."""
    if not wanted.strip():
        raise InputError("TEXT is empty.")
    with open_tables(store) as opened:
        hits = list(islice(opened.query.hits(wanted, Selection(where=where)), None if limit is None else limit + 1))
    if as_json:
        print_json([hit._asdict() for hit in hits[:limit]])
    elif hits:
        lines = (f"{hit.id}  {f'step {hit.step}' if hit.step else 'run':<9} {hit.excerpt}" for hit in hits[:limit])
        print_text("\n".join(lines))
    if limit is not None and len(hits) > limit:
        click.echo(f"These are the first {text.plural(limit, 'step')}. Raise --limit for more.", err=True)
        return
    runs = {opened.runs.split_id(hit.id)[0] for hit in hits}
    click.echo(f"Found in {text.plural(len(runs), 'run')}." if runs else "No run holds that text.", err=True)


@click.command()
@click.argument("file", type=click.File("rb"))
@where_option
@json_option
@store_option
def score(file: BinaryIO, where: Where, as_json: bool, store: str | None) -> None:
    """Read scores for stored runs from a CSV, Excel or JSON file.

    It needs a column `score`, and one that names the run: `id`, or `task` with any labels that tell its runs apart.
    """
    from steplens.runset.adding import score_stored
    from steplens.runset.sheets import MAX_SHEET_BYTES, Sheet, read_sheet

    name = Path(getattr(file, "name", "-")).name
    try:
        sheet = Sheet("", name, read_sheet(file.read(MAX_SHEET_BYTES + 1), or_json=True))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    problems: list[str] = []
    with open_tables(store) as opened:
        is_empty = not opened.query.count()
    scores = {}
    if not is_empty:
        with Store(store) as opened:
            scores = score_stored(opened, [sheet], Selection(where=where), problems.append)
    for problem in problems:
        warn(problem)
    if not scores:
        raise InputError(f"{name}: No row gave a stored run a score.")
    if as_json:
        print_json({"scored": [{"id": key, "score": own.value} for key, own in scores.items()], "left_out": problems})
    else:
        left_out = f", and left out {text.plural(len(problems), 'row')}" if problems else ""
        print_text(f"Scored {text.plural(len(scores), 'run')}{left_out}.")


@click.command("copy-store")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy_store(source: str, target: str) -> None:
    """Copy a store's runs, labels, scores, notes and share links into another.

    FROM and TO are folders or database URLs. Ids are kept, FROM is not changed, and it is safe to run this again.
    From a damaged store, all that is readable is copied, the rest is named, and the exit status is 2.
    """
    from steplens.store import transfer
    from steplens.store.source import SourceStore

    if not source or not target:  # As an unset shell variable leaves it. That must not mean the usual store.
        raise InputError(f"{'TO' if source else 'FROM'} is empty: give a folder or a database URL.")
    with SourceStore(source, readonly=True) as old, Store(target) as new:
        result = transfer.copy_store(old, new)
    already = ""
    if there := result.already_there:
        already = f"; {there:,} {'was' if there == 1 else 'were'} already there"
    print_text(f"Copied {text.plural(result.copied, 'run')} to {new.db.label}{already}.")
    if result.faults:
        raise InputError("\n".join([f"The store at {old.label} is damaged.", *result.faults]))
