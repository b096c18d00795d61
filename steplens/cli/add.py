"""`steplens add`."""

from collections.abc import Sequence

import click

from steplens.cli.common import (
    cluster_option,
    grade_option,
    json_option,
    label_option,
    notices,
    print_json,
    print_text,
    source_argument,
    store_option,
    workers_option,
)
from steplens.errors import InputError
from steplens.links import address
from steplens.model.grading import Grade
from steplens.model.ids import names_stored_run
from steplens.runset.adding import Intake
from steplens.runset.spool import TemporarySpool
from steplens.sets.labels import Where, checked_labels
from steplens.sets.titles import told_apart
from steplens.store import Store
from steplens.text import clean, plural
from steplens.workers import Workers, open_workers


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--eval", "name", metavar="NAME", help="The runs' eval. Default: the name of their folder or file.")
@label_option("--label", "Give the runs this label. Repeat it for more.")
@grade_option
@workers_option
@cluster_option
@json_option
@store_option
def add(
    files: tuple[str, ...],
    name: str | None,
    label: Where,
    grade: Grade | None,
    workers: int | None,
    cluster: str | None,
    as_json: bool,
    store: str | None,
) -> None:
    """Store runs, and print their links. Scores in a CSV or .xlsx file among them are read too.

    A file that can't be read is reported, and the others are still added. If it is interrupted, what it has read
    is stored: run it again to add the rest.
    """
    if name is not None and not name.strip():
        raise InputError("--eval is empty.")
    labels = dict(label) | (checked_labels({"eval": name}) if name else {})
    intake = add_files(files, store, labels, workers, cluster)
    if intake.added and grade:
        with Store(store) as opened:
            opened.tables.refresh()
            opened.scores.grade([run.id for run in intake.added], grade)
    if intake.added:
        _print_added(intake, store, as_json)
    if intake.scored:
        click.echo(f"Scored {plural(intake.scored, 'run')}.", err=True)
    if intake.faults:
        raise InputError("\nError: ".join(intake.faults))


def add_files(
    files: Sequence[str],
    where: str | None,
    labels: dict[str, str],
    count: int | None = None,
    cluster: str | None = None,
) -> Intake:
    """The store is not made before there is something for it."""
    with TemporarySpool() as spool, notices() as told, open_workers(count, cluster) as workers:
        intake = Intake(labels, told, spool)
        try:
            with Store(where, readonly=True) as known:
                intake.read([source_argument(file) for file in files if not names_stored_run(file)], known, workers)
        except KeyboardInterrupt:
            _write(intake, where, [])
            click.echo(f"Interrupted. The store keeps the {plural(len(intake.added), 'run')} added so far.", err=True)
            raise
        _write(intake, where, list(filter(names_stored_run, files)), workers)
    return intake


def _write(intake: Intake, where: str | None, run_ids: list[str], workers: Workers | None = None) -> None:
    if run_ids or not intake.is_empty:
        with Store(where) as store:
            intake.write(store, workers=workers)
            intake.label_stored(store, run_ids)


def _print_added(intake: Intake, where: str | None, as_json: bool) -> None:
    with Store(where, readonly=True) as store:
        root, hint = store.server.link(), store.server.start_hint()
        titles = {} if as_json else told_apart(store.query.tasks([run.id for run in intake.added]))
    added = [
        {"id": run.id, "url": root + address("timeline", run=run.id), "title": run.title, "eval": run.eval}
        for run in intake.added
    ]
    if as_json:
        print_json(added)
    else:
        print_text("\n".join(f"{entry['url']}  {titles.get(str(entry['id']), entry['title'])}" for entry in added))
        if evals := intake.evals:
            link = root + address("report", where=[f"eval={name}" for name in evals])
            click.echo(f"Report on {clean(', '.join(evals))}: {link}", err=True)
    if hint:
        click.echo(hint, err=True)
