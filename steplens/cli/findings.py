"""`steplens findings`: what went wrong and what ate the tokens, for a person or for a CI job."""

import sys
from collections import Counter
from collections.abc import Mapping

import click

from steplens.cli.common import (
    at_least_one,
    json_option,
    limit_option,
    print_json,
    print_text,
    run_options,
    run_set,
    say_if_limited,
    where_option,
    workers_option,
)
from steplens.errors import InputError
from steplens.findings import KINDS, Finding
from steplens.model import Json
from steplens.reading.outline import finding_text
from steplens.runset.collection import Done
from steplens.runset.results import RunFindings, all_findings, findings_by_kind, findings_json, run_findings
from steplens.sets.labels import Where
from steplens.text import one_line, plural
from steplens.workers import open_workers


@click.command(epilog=f"Kinds: {', '.join(KINDS)}.")
@click.argument("sources", metavar="[RUN]...", nargs=-1)
@click.option(
    "--fail-on",
    metavar="KIND",
    multiple=True,
    help="Exit with status 1 on a finding of this kind, or of `any`. Repeat it, or separate kinds with commas.",
)
@click.option("--by-kind", is_flag=True, help="Only how many runs have each kind, with an example.")
@limit_option
@json_option
@where_option
@workers_option
@run_options
def findings(
    sources: tuple[str, ...],
    fail_on: tuple[str, ...],
    by_kind: bool,
    limit: int | None,
    as_json: bool,
    where: Where,
    workers: int | None,
    pick: int | None,
    store: str | None,
) -> None:
    """List why a run failed, what went wrong and what ate the tokens, most important first."""
    failing = _kinds(fail_on)
    with open_workers(workers) as opened, run_set(sources, pick, store, where, explains=True) as given:
        runs = dict(enumerate(at_least_one(given.map(run_findings, opened), where), pick or 1))
    if by_kind:
        _print_kinds(findings_by_kind(runs.values())[:limit], len(runs), as_json)
    elif as_json:
        entries = findings_json(runs)
        print_json(entries[:limit])
        say_if_limited(limit, len(entries), "finding")
    else:
        _print_runs(runs, limit)
    found = {finding.kind for run in runs.values() for finding in all_findings(run)}
    if fired := [kind for kind in KINDS if kind in failing and kind in found]:
        click.echo(f"Failed on: {', '.join(fired)}", err=True)
        sys.exit(1)
    skipped = Counter(kind for run in runs.values() for kind in run.result.unchecked)
    if counts := [f"{kind} in {plural(skipped[kind], 'run')}" for kind in KINDS if kind in failing and skipped[kind]]:
        click.echo(f"Could not be checked: {', '.join(counts)}", err=True)


def _kinds(given: tuple[str, ...]) -> set[str]:
    kinds = {kind.strip() for value in given for kind in value.split(",")}
    if unknown := sorted(kinds - {*KINDS, "any"}):
        raise InputError(f"--fail-on has no kind {one_line(unknown[0])!r}. Give `any`, or one of: {', '.join(KINDS)}.")
    return set(KINDS) if "any" in kinds else kinds


def _print_kinds(kinds: list[dict[str, Json]], runs: int, as_json: bool) -> None:
    if as_json:
        print_json(kinds)
        return
    for kind in kinds:
        example = kind["example"]
        print_text(f"{kind['kind']}: {kind['runs']:,} of {plural(runs, 'run')}, {kind['failed_runs']:,} of them failed")
        print_text(f"  {example['id']}: {example['message']}")
    if not kinds:
        print_text(f"Nothing was found in {plural(runs, 'run')}. Without --by-kind, each says what was not checked.")


def _print_runs(runs: Mapping[int, Done[RunFindings]], limit: int | None) -> None:
    blocks: list[str] = []
    shown = 0
    for number, run in runs.items():
        if shown == limit:
            break
        own = all_findings(run)[: None if limit is None else limit - shown]
        shown += len(own)
        heading = f"Run {number}: {run.result.title}\n" if len(runs) > 1 else ""
        blocks.append(heading + ("\n\n".join(map(_in_words, own)) or run.result.if_none))
    print_text("\n\n".join(blocks))
    say_if_limited(limit, sum(len(all_findings(run)) for run in runs.values()), "finding")


def _in_words(finding: Finding) -> str:
    lines = [finding_text(finding), f"  Remedy: {finding.remedy}"]
    if finding.policy:
        lines.append(f"  Policy: {finding.policy}")
    return "\n".join(lines)
