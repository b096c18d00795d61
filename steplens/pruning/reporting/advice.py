"""What to do about one run, at first sight."""

from collections.abc import Hashable
from dataclasses import replace

from steplens.accounting.cost import Pricing
from steplens.model import Run, derived
from steplens.pruning.reporting import wording
from steplens.pruning.simulation.simulation import Simulation
from steplens.pruning.tuning.candidates import fold_for
from steplens.pruning.tuning.limits import Limits, choose, expense
from steplens.pruning.tuning.search import Progress, Tuning, tune

_MOST_SEARCHED = 300
_FIRST_STEPS = 1000
_REMEMBERED = 6


@derived
def _searches(run: Run) -> dict[Hashable, Tuning]:
    return {}


def tuned(run: Run, pricing: Pricing, limits: Limits, progress: Progress | None = None) -> Tuning:
    """`tune`, with its last few results kept for as long as the run lives."""
    known = _searches(run)
    key = pricing.with_stored(run), limits
    if (tuning := known.get(key)) is None:
        tuning = known[key] = tune([run], pricing, limits.max_context, progress, limits.max_risk)
        for old in list(known)[:-_REMEMBERED]:
            known.pop(old, None)
    return tuning


def is_quick_to_tune(run: Run) -> bool:
    return len(run.actions) <= _MOST_SEARCHED


@derived
def beginning(run: Run) -> Run:
    """As much of a run as can be simulated in a moment."""
    if len(run.steps) <= 2 * _FIRST_STEPS:
        return run
    return replace(run, steps=run.steps[:_FIRST_STEPS], memory=None, usage=None)


def quick_search(run: Run, pricing: Pricing) -> Tuning | None:
    """None for a run that is still growing, or too long to search without being asked."""
    return None if run.state == "running" or not is_quick_to_tune(run) else tuned(run, pricing, Limits())


def first_policy(run: Run, pricing: Pricing) -> str:
    """The recommended policy, or else `fold` with the settings for the run's cache."""
    tuning = quick_search(run, pricing)
    if tuning and tuning.best and tuning.best.policy != "none":
        return tuning.best.policy
    return fold_for(run, pricing)


def advice(first: Simulation, recorded: Simulation) -> tuple[bool, str]:
    """Whether to use the `first_policy`, and one sentence that says so."""
    tuning, cached = quick_search(first.run, first.pricing), recorded.cost.cache.mode != "none"
    baseline = tuning.unpruned if tuning else recorded.score
    best = tuning.best if tuning else choose([baseline, first.score], Limits(unpruned=baseline))
    if expense(recorded.score) < min(expense(baseline), expense(first.score)):
        return False, "Keep the pruning that this run had: it costs less than the recommended policy would."
    if best and best.policy == first.policy:
        against = " against no pruning" if baseline.input_tokens != recorded.score.input_tokens else ""
        return True, f"{wording.use(best)}{against}: {wording.describe_change(best, baseline, cached=cached)}."
    if tuning:
        return False, "Don't prune this run: no policy saves anything within the limit of risk."
    words = wording.describe_change(first.score, baseline, cached=cached)
    return False, f"Let Tune search before you prune, since {first.policy} gives {words}."
