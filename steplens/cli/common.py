"""Options, input and output that the subcommands share."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from steplens.errors import InputError
from steplens.model import Json, Run
from steplens.model.grading import GRADES, Grade
from steplens.model.ids import names_stored_run
from steplens.sets.labels import Where, parse_label
from steplens.text import clean, plural
from steplens.workers import Workers, open_workers

if TYPE_CHECKING:
    from rich.live import Live

    from steplens.runset.collection import Done, RunSet
    from steplens.runset.reading import Notices
    from steplens.store import Store

_PROGRESS_AFTER, _PROGRESS_EVERY = 0.5, 0.1
_T = TypeVar("_T")
_Command = TypeVar("_Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
store_option = click.option(
    "--store",
    metavar="WHERE",
    envvar="STEPLENS_STORE",
    show_envvar=True,
    help="A folder or a database URL. Default: your data folder.",
)


def run_options(command: _Command) -> _Command:
    """`--run` (as `pick`) and `--store`, for a command that reads runs."""
    pick = click.option("--run", "pick", type=int, metavar="N", help="Take the Nth run of a file that holds several.")
    return pick(store_option(command))


def label_option(name: str, help_: str) -> Callable[[_Command], _Command]:
    def parse(_context: object, _option: object, given: tuple[str, ...]) -> Where:
        return list(map(parse_label, given))

    return click.option(name, metavar="KEY=VALUE", multiple=True, callback=parse, help=help_)


where_option = label_option(
    "--where", "Only runs with this label, or score=right|wrong|none; with no RUN, from the store. Repeat it for more."
)
grade_option = click.option(
    "--grade",
    type=click.Choice(GRADES),
    help="What is right: an answer that states the expected one (the default), or only one that equals it.",
)
limit_option = click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Only the first N.")
workers_option = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="How many processes. Default: one for each core."
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="A Dask scheduler whose workers do the work, such as tcp://HOST:8786."
)


@contextmanager
def run_set(
    sources: Sequence[str],
    pick: int | None,
    store: str | None,
    where: Where = (),
    grade: Grade | None = None,
    *,
    explains: bool = False,
) -> Iterator["RunSet"]:
    """The runs that RUN arguments and `--where` name. Warnings and progress go to stderr."""
    from steplens.runset.collection import RunSet

    check_given(sources, where)
    with notices() as told:
        yield RunSet(list(map(source_argument, sources)), where, store, pick, told, grade, explains)


def source_argument(given: str) -> Any:
    if given == "-":
        return sys.stdin.buffer
    return given if names_stored_run(given) else Path(given)


def read_runs(sources: Sequence[str], pick: int | None, store: str | None, where: Where = ()) -> list[Run]:
    """`RunSet.runs` for a command's arguments: at least one."""
    with run_set(sources, pick, store, where) as runs:
        return at_least_one(runs.runs(), where)


def work_on(
    work: Callable[[Run], _T],
    sources: Sequence[str],
    pick: int | None,
    store: str | None,
    where: Where,
    workers: Workers,
    grade: Grade | None = None,
) -> "list[Done[_T]]":
    """`RunSet.map` for a command's arguments: at least one result."""
    with run_set(sources, pick, store, where, grade) as runs:
        return at_least_one(runs.map(work, workers), where)


def read_run(source: str, pick: int | None, store: str | None) -> Run:
    return only_run(source, read_runs([source], pick, store))


def only_run(source: str, runs: Sequence[_T]) -> _T:
    if len(runs) > 1:
        raise InputError(f"{source} holds {len(runs)} runs. Pick one with --run N; `steplens summary` lists them.")
    return runs[0]


def price_applier(store: str | None) -> Callable[[Run], Run]:
    from steplens.runset import collection
    from steplens.runset.reading import Notices

    return collection.price_applier(store, Notices(warn))


def question_names(store: str | None) -> set[str]:
    """The keys of the labels that hold a model's answers."""
    from steplens.store import Store

    with Store(store, readonly=True) as opened:
        return set(opened.answers.questions())


def check_given(sources: Sequence[str], where: Where) -> None:
    if not sources and not where:
        raise click.UsageError("Give a RUN, or select stored runs with --where KEY=VALUE.")


def at_least_one(found: list[_T], where: Where) -> list[_T]:
    if not found:
        raise no_match(where)
    return found


def no_match(where: Where) -> InputError:
    return InputError(f"No run has {', '.join(map('='.join, where))}." if where else "No run could be read.")


def open_tables(store: str | None, workers: Workers | None = None) -> "Store":
    """The store for reading, with its tables up to date."""
    from steplens.store import open_tables

    with nullcontext(workers) if workers else open_workers() as workers, progress() as show:
        opened = open_tables(store, workers, show)
    if note := opened.spans.missing_note():
        warn(f"{note} `steplens serve` reads them.")
    return opened


@contextmanager
def notices() -> Iterator["Notices"]:
    from steplens.runset.reading import Notices

    with progress() as show:
        yield Notices(warn, show)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Shows how far a job is, on a terminal only, once it has taken a moment. It starts no thread, so it may fork."""
    due = time.monotonic() + _PROGRESS_AFTER
    with ExitStack() as stack:

        @cache
        def live() -> "Live":
            from rich.console import Console
            from rich.live import Live

            return stack.enter_context(
                Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            )

        def show(words: str) -> None:
            nonlocal due
            if time.monotonic() > due and sys.stderr.isatty():
                from rich.text import Text

                due = time.monotonic() + _PROGRESS_EVERY
                live().update(Text(clean(words)), refresh=True)

        yield show


def confirm_sending() -> None:
    """Ask before calls to a model are made. Raises `InputError` for anything but a yes."""
    click.echo("Send them? [y/N] ", err=True, nl=False)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent. Answer y, or give --yes.")


def warn(message: str) -> None:
    click.echo(f"Warning: {clean(message)}", err=True)


def say_if_limited(limit: int | None, total: int, noun: str) -> None:
    if limit is not None and limit < total:
        click.echo(f"These are the first {limit:,} of {plural(total, noun)}. Raise --limit for more.", err=True)


def print_text(text: str) -> None:
    click.echo(clean(text))


def print_json(value: Json) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, right: Sequence[str] = ()) -> None:
    """Columns named in `right` hold numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(clean(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 240).print(table)
