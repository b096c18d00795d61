"""`steplens tune`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from steplens.accounting.cost import Pricing
from steplens.cli.common import (
    at_least_one,
    check_given,
    no_match,
    open_tables,
    print_json,
    print_text,
    run_set,
    warn,
)
from steplens.cli.policies import (
    chosen_pricing,
    print_caveats,
    print_evidence,
    print_if_pruned,
    print_scores,
    simulation_options,
    warn_of_gaps,
)
from steplens.files import may_have_store
from steplens.model.ids import names_stored_run
from steplens.pruning.export.targets import export_command
from steplens.pruning.reporting import levers
from steplens.pruning.tuning import search
from steplens.pruning.tuning.limits import Limits
from steplens.runset.spool import SpooledRuns, TemporarySpool
from steplens.sets.labels import Where
from steplens.text import plural
from steplens.workers import Workers, open_workers


class _Percent(click.ParamType):  # type: ignore[type-arg]
    name = "percentage"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        share: float = click.FLOAT(str(value).removesuffix("%"), param, ctx)
        if not 0 <= share <= 100:
            self.fail(f"{value} is not a percentage from 0 to 100.", param, ctx)
        return share


@click.command()
@click.argument("sources", metavar="[RUN]...", nargs=-1)
@click.option("--max-context", type=click.IntRange(min=1), metavar="N", help="The most tokens that a prompt may have.")
@click.option(
    "--max-risk",
    type=_Percent(),
    metavar="PERCENT",
    help="The share of actions that may need a recall, or use a lost or unseen value. Default: 5, recalls only.",
)
@simulation_options
def tune(
    sources: tuple[str, ...],
    max_context: int | None,
    max_risk: float | None,
    pick: int | None,
    store: str | None,
    where: Where,
    workers: int | None,
    cluster: str | None,
    as_json: bool,
    **price_options: Any,
) -> None:
    """Find the cheapest pruning policy that shows every needed value, loses none, and seldom needs a recall."""
    check_given(sources, where)
    pricing, limits = chosen_pricing(store, **price_options), Limits(max_context, max_risk)
    with open_workers(workers, cluster) as team:
        if pick is None and all(map(names_stored_run, sources)) and not (sources and where):
            result = _tune_stored(sources, store, where, pricing, limits, team)
        else:
            result = _tune_files(sources, pick, store, where, pricing, limits, team)
    for sentence in result.left_out:
        warn(sentence)
    warn_of_gaps(result.runs, result.unpruned)
    if as_json:
        print_json(levers.tuning_json(result))
        return
    print_if_pruned(result.runs)
    print_text("\n".join(levers.advice_lines(result)))
    print_scores(result.shortlist)
    if result.recommended:
        if any(outcome.missing for outcome in result.evidence.outcomes):
            print_text(f"\nWhat {result.recommended} leaves out of a prompt that needed it:")
            print_evidence(result.evidence)
        print_text("")
        for target in dict.fromkeys(run.target for run in result.runs):
            print_text(f"To apply it: {export_command(result.recommended, target)}")
    print_caveats(result.runs, result.shortlist)


def _tune_stored(
    given: Sequence[str], store: str | None, where: Where, pricing: Pricing, limits: Limits, workers: Workers
) -> search.Tuning:
    from steplens.reporting.policy_results import with_results
    from steplens.store import Selection, Store
    from steplens.store.tuning import tune_stored

    with Store(store, readonly=True) if given else open_tables(store, workers) as opened:
        for run_id in given:
            opened.get(run_id)
        if not (ids := given or opened.query.ids(Selection(where=where, order="added"))):
            raise no_match(where)
        with _progress(len(ids)) as progress:
            return with_results(opened, tune_stored(opened, ids, pricing, limits, workers, progress))


def _tune_files(
    sources: Sequence[str],
    pick: int | None,
    store: str | None,
    where: Where,
    pricing: Pricing,
    limits: Limits,
    workers: Workers,
) -> search.Tuning:
    with TemporarySpool() as spool:
        with run_set(sources, pick, store, where) as given:
            found = at_least_one(given.spooled(spool, Workers(workers.local)), where)
        runs = SpooledRuns([run.result for run in found], workers)
        with _progress(len(runs)) as progress:
            result = search.tune(runs, pricing, limits.max_context, progress, limits.max_risk)
    return _with_stored_checks(result, store) if may_have_store(store) else result


def _with_stored_checks(result: search.Tuning, store: str | None) -> search.Tuning:
    """`verify` keeps its results in the store, also for runs that it was given as files."""
    from steplens.reporting.policy_results import with_results
    from steplens.store import Store, StoreError

    try:
        with Store(store, readonly=True) as opened:
            return with_results(opened, result)
    except StoreError as error:
        warn(f"{error} The results of verify and evaluate that are kept there are left out.")
        return result


@contextmanager
def _progress(runs: int) -> Iterator[search.Progress]:
    """A bar on a terminal, and else only its label."""
    label = f"Trying policies on {plural(runs, 'run')}"
    with click.progressbar(length=100, label=label, file=sys.stderr, show_eta=False) as bar:
        yield lambda share: bar.update(max(0, int(share * 100) - bar.pos))
        bar.update(100 - bar.pos)
