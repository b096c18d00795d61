"""`steplens report`: which set-up is better, why runs fail and what they cost, for a person or for a CI job."""

import sys
from collections.abc import Callable, Sequence

import click

from steplens.cli.common import (
    at_least_one,
    cluster_option,
    grade_option,
    json_option,
    open_tables,
    print_json,
    print_table,
    print_text,
    run_set,
    store_option,
    where_option,
    workers_option,
)
from steplens.cli.output import refuse_source_as_output
from steplens.errors import InputError
from steplens.model import Run
from steplens.model.grading import Grade
from steplens.reporting import gates
from steplens.reporting.report import Report
from steplens.reporting.sections import report_json
from steplens.reporting.source import GivenSource, ReportSource
from steplens.reporting.stored import report_with_answers, with_checks
from steplens.reporting.terminal import text_blocks
from steplens.runset.results import rows_in_set
from steplens.runset.spool import TemporarySpool
from steplens.sets.labels import Where
from steplens.sets.run_summary import report_rows
from steplens.store import Selection, Store
from steplens.store.report_source import StoredSource
from steplens.text import one_line
from steplens.workers import Workers, open_workers


@click.command()
@click.argument("sources", metavar="[RUN]...", nargs=-1)
@click.option("--by", metavar="LABEL", help="A label, or day or week. Default: the label that tells set-ups apart.")
@click.option("--baseline", metavar="VALUE", help="The group that the others are compared with.")
@grade_option
@click.option("--fail-on", metavar="GATES", multiple=True, help="Exit with status 1 on these: score, cost:+10%.")
@click.option("-o", "--output", metavar="FILE.html", help="Also write the report as one redacted file.")
@click.option("--hide", "patterns", metavar="REGEX", multiple=True, help="Also hide text that matches, in the file.")
@click.option("--no-redact", is_flag=True, help="Leave secrets in the file.")
@json_option
@where_option
@workers_option
@cluster_option
@store_option
def report(
    sources: tuple[str, ...],
    by: str | None,
    baseline: str | None,
    grade: Grade | None,
    fail_on: tuple[str, ...],
    output: str | None,
    patterns: tuple[str, ...],
    no_redact: bool,
    as_json: bool,
    where: Where,
    workers: int | None,
    cluster: str | None,
    store: str | None,
) -> None:
    """Compare groups of runs, and rank the causes of their failures. With no RUN, the stored runs."""
    conditions = gates.parse(fail_on)
    if patterns and no_redact:
        raise InputError("--hide and --no-redact contradict each other: give one.")
    if output:
        refuse_source_as_output(output, sources)
    with open_workers(workers, cluster) as team:
        if sources:
            spool = click.get_current_context().with_resource(TemporarySpool()) if output else None
            source, get_run = _given(sources, where, grade, store, team, spool)
        else:
            stored = open_tables(store, team)
            source, get_run = StoredSource(stored, Selection(where=where, grade=grade)), stored.get
    with Store(store, readonly=True) as opened:
        made = with_checks(report_with_answers(opened, source, by, baseline), opened, grade)
    if output:
        from steplens.files import write_whole
        from steplens.reporting.file import report_file

        file = report_file(made, get_run)
        write_whole(output, [(file if no_redact else file.redacted(patterns)).html()])
    if as_json:
        print_json(report_json(made))
    else:
        _print(made)
    if failures := list(gates.failures(made, conditions)):
        click.echo("\n".join(f"Failed on {one_line(failure, 400)}" for failure in failures), err=True)
        sys.exit(1)


def _given(
    sources: Sequence[str],
    where: Where,
    grade: Grade | None,
    store: str | None,
    workers: Workers,
    spool: TemporarySpool | None,
) -> tuple[ReportSource, Callable[[str], Run]]:
    """The runs themselves can be had only if there is a spool for them."""
    with run_set(sources, None, store, where, grade, explains=True) as given:
        whole = {run.id: run for run in given.spooled(spool, Workers(workers.local))} if spool else {}
        found = (
            given.map_spooled(report_rows, list(whole.values()), workers) if spool else given.map(report_rows, workers)
        )
    runs = {run.id: run for run in at_least_one(found, where)}.values()
    return GivenSource(map(rows_in_set, runs)), lambda run_id: whole[run_id].result.run()


def _print(made: Report) -> None:
    for block in text_blocks(made):
        if isinstance(block, str):
            print_text(block)
        else:
            print_table(block.headings, block.rows, right=block.numbers)
