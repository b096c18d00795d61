"""Results in plain words, the same on the page, in the terminal and in a replay file."""

from statistics import median

from steplens.pruning.simulation.simulation import PolicyScore, total
from steplens.pruning.specs.spec import parse
from steplens.pruning.tuning.candidates import ENOUGH_REFERENCES
from steplens.pruning.tuning.limits import expense
from steplens.pruning.tuning.search import Tuning
from steplens.text import count, dollars, plural

CAVEAT = (
    "A simulation is exact about prompts and close about tokens, but cannot tell how the agent would have behaved: "
    "in published experiments, masking changed the length of runs by −12% to +15%."
)
RECALL_CAVEAT = (
    "Each recall is charged an extra call and the text that it brings back. "
    "That assumes that the agent asks for what it lacks, and does not guess."
)
NO_PRICE = "With a prompt cache, fewer tokens can cost more. Set a price before you prune."
COLUMNS = ("Input tokens", "Peak context", "Cost", "Lost or unseen", "Recalls")


def change(new: float, old: float) -> str:
    """Such as "−41%"."""
    if not old or abs(new - old) <= 1e-12 * old:
        return "±0%" if not new or old else "more"
    points = abs(new / old - 1) * 100
    size = f"{min(points, 99) if 0 < new < old else points:,.0f}" if points >= 1 else f"{max(points, 0.1):.1f}"
    return f"{'+' if new > old else '−'}{size}%"


def percent(part: int, whole: int) -> str:
    return f"{max(100 * part / whole, 0.1):.1f}%"


def cells(score: PolicyScore) -> list[str]:
    """One for each of `COLUMNS`."""
    return [
        count(score.input_tokens, estimated=score.estimated),
        _peak(score),
        "no price" if score.cost_usd is None else dollars(score.cost_usd, estimated=score.cost_estimated),
        _harm_cell(score),
        f"{score.recalls:,} ({percent(score.recalls, score.actions)})" if score.recalls else "0",
    ]


def _harm_cell(score: PolicyScore) -> str:
    lost = f"{score.lost_references:,} of {score.references:,}"
    if score.unseen:
        return f"{lost} lost, {score.unseen:,} unseen" if score.lost_references else f"{score.unseen:,} unseen"
    return lost if score.references else "no evidence"


def _peak(score: PolicyScore) -> str:
    return count(score.peak_tokens, estimated=score.peak_estimated)


def costs_more(score: PolicyScore, baseline: PolicyScore) -> bool:
    return (score.cost_usd or 0) > (baseline.cost_usd or 0) * (1 + 1e-9)


def describe_change(score: PolicyScore, baseline: PolicyScore, *, cached: bool) -> str:
    """Such as "−41% tokens, but +12% cost with caching on; 2 values lost"."""
    if (score.input_tokens, score.cached_tokens) == (baseline.input_tokens, baseline.cached_tokens):
        words = "No change in tokens" if score.cost_usd is None else "No change in tokens or cost"
    else:
        words = f"{change(score.input_tokens, baseline.input_tokens)} tokens"
        if score.cost_usd is not None and baseline.cost_usd is not None:
            against = costs_more(score, baseline) != (score.input_tokens > baseline.input_tokens)
            words += f"{', but' if against else ' and'} {change(score.cost_usd, baseline.cost_usd)} cost"
            words += _on_caching(score, baseline, cached=cached)
    return f"{words}; {risk(score)}"


def _on_caching(score: PolicyScore, baseline: PolicyScore, *, cached: bool) -> str:
    """Where cache use is unknown and that matters, the change in cost the other way too."""
    with_cache, without = map(change, score.both_ways, baseline.both_ways)
    if with_cache == without:
        return " with caching on" if cached else ""
    if cached:
        return f" with caching on ({without} if the assumed cache was off)"
    return f" without caching ({with_cache} if there was a cache)"


def harm(score: PolicyScore) -> str:
    """Such as "2 values lost, 3 actions use a value that is never shown (1 passing run at risk)"."""
    parts = [f"{plural(score.lost_references, 'value')} lost"] if score.lost_references else []
    if score.unseen:
        verb = "uses" if score.unseen == 1 else "use"
        parts.append(f"{plural(score.unseen, 'action')} {verb} a value that is never shown")
    if score.passing_runs_at_risk:
        return f"{', '.join(parts)} ({plural(score.passing_runs_at_risk, 'passing run')} at risk)"
    return ", ".join(parts)


def risk(score: PolicyScore) -> str:
    """What the model would lack, in words."""
    if not score.dropped_thinking:
        return _missing_values(score)
    thinking = f"{count(score.dropped_thinking, estimated=True)} tokens of earlier thinking dropped"
    return f"{thinking}, which the model may pay to think again; {_missing_values(score)}"


def _missing_values(score: PolicyScore) -> str:
    recalls = f"a recall in {score.recalls:,} of {plural(score.actions, 'action')}"
    if score.harm:
        return f"{harm(score)}, and {recalls}" if score.recalls else harm(score)
    if score.recalls:
        return f"no value lost, {recalls}"
    return "no value lost" if score.references else "no evidence on what is lost"


def recommendation(tuning: Tuning) -> tuple[str, list[str]]:
    """The answer, and the sentences that go with it."""
    best, unpruned = tuning.best, tuning.unpruned
    notes = [] if unpruned.cost_usd is not None else ["There is no price, so policies are ranked by input tokens."]
    if best is None:
        return f"No safe policy fits {count(tuning.limits.max_context)} tokens", [_closest(tuning), *notes]
    if best.policy in tuning.failed_evaluation:
        return f"Don't use {best.policy}", ["It did worse or cost more when the tasks were run.", *notes]
    if best.policy in tuning.refuted:
        return f"Don't use {best.policy}", ["A model that was asked again did worse with it.", *notes]
    if best.policy == "none":
        return "Don't prune", [_why_not(tuning), *notes]
    if not tuning.verified:
        found = plural(unpruned.references, "reference")
        notes.append(f"Unverified: {found}, and judging takes {ENOUGH_REFERENCES}. Nothing that drops steps was tried.")
    if best.cost_usd is None:
        notes.insert(1, NO_PRICE)
    against = f"Against no pruning: {describe_change(best, unpruned, cached=tuning.cached)}."
    return use(best), [against, what_it_does(best.policy), *notes]


def what_it_does(policy: str) -> str:
    """Such as "images: Drop older images."."""
    return " ".join(dict.fromkeys(f"{rule.name}: {rule.description}" for rule in parse(policy).rules))


def use(best: PolicyScore) -> str:
    """Without a price, nothing shows that it lowers the bill."""
    return f"For the fewest tokens, use {best.policy}" if best.cost_usd is None else f"Use {best.policy}"


def _passed_over(tuning: Tuning) -> str | None:
    """Names the cheapest policy that has unseen values and no lost ones, since it can look safe."""
    if tuning.best is None or tuning.limits.max_risk is not None:
        return None
    hiding = (score for score in tuning.tried if score.unseen and not score.lost_references)
    cheapest = min(hiding, key=expense, default=None)
    if cheapest is None or expense(cheapest) >= expense(tuning.best):
        return None
    words = describe_change(cheapest, tuning.unpruned, cached=tuning.cached)
    return f"{cheapest.policy} would save more, but cuts what the agent needed: {words}."


def _why_not(tuning: Tuning) -> str:
    unpruned = tuning.unpruned
    saving = [score for score in tuning.tried if expense(score) < expense(unpruned) and tuning.limits.fit(score)]
    if not saving:
        return "No policy that was tried costs less."
    safest = min(saving, key=lambda score: (score.risky_actions, expense(score)))
    example = f"The safest is {safest.policy}: {describe_change(safest, unpruned, cached=tuning.cached)}."
    if tuning.limits.raises_bill(safest):
        return f"The runs don't say if prompts were cached, and what saves one way costs more the other. {example}"
    return f"The policies that save are past the limit of risk. {example}"


def _closest(tuning: Tuning) -> str:
    if fitting := list(filter(tuning.limits.fit, tuning.tried)):
        closest = min(fitting, key=lambda score: (score.risky_actions, expense(score)))
        return f"The closest is {closest.policy}: {risk(closest)}."
    smallest = min(tuning.tried, key=lambda score: score.peak_tokens)
    return f"The smallest peak is {_peak(smallest)}, with {smallest.policy}."


def details(tuning: Tuning) -> list[str]:
    """The spread over runs, the check on runs left out, and the limit of what pruning can save."""
    parts = (_as_recorded, _spread, held_out_summary, _passed_over, _hindsight)
    return list(filter(None, (part(tuning) for part in parts)))


def _as_recorded(tuning: Tuning) -> str | None:
    """No pruning is not what was paid for, if an agent pruned or compacted its own history."""
    if tuning.best is None or tuning.best.cost_usd is None or not any(run.was_pruned for run in tuning.runs):
        return None
    paid = sum(run.recorded_cost or 0.0 for run in tuning.runs)
    return f"Against the {dollars(paid)} that was paid with the earlier pruning: {change(tuning.best.cost_usd, paid)}."


def _spread(tuning: Tuning) -> str | None:
    changes = tuning.changes
    if len(changes) < 2 or tuning.best is None or tuning.best.policy == "none":
        return None
    lowest, middle, highest = (change(1 + share, 1) for share in (min(changes), median(changes), max(changes)))
    what = "input tokens" if tuning.unpruned.cost_usd is None else "cost"
    worse = f"{tuning.dearer_runs:,} of {plural(len(changes), 'run')} {'gets' if tuning.dearer_runs == 1 else 'get'}"
    worse += " more of them" if tuning.unpruned.cost_usd is None else " dearer"
    return f"By run, the change in {what} is from {lowest} to {highest}, with a median of {middle}; {worse}."


def _hindsight(tuning: Tuning) -> str | None:
    (tokens, cost), unpruned = tuning.hindsight, tuning.unpruned
    if not unpruned.input_tokens:
        return None
    words = f"{change(tokens, unpruned.input_tokens)} tokens"
    if cost is not None and unpruned.cost_usd is not None:
        words += f" and {change(cost, unpruned.cost_usd)} cost ({dollars(cost, estimated=True)})"
    limit = f"With hindsight, if each message stayed only until its last use: {words}."
    if tuning.best and expense(tuning.best) < (tokens if cost is None else cost) * (1 - 1e-9):
        return f"{limit} The policy does better, since it keeps only parts of messages."
    return limit


def held_out_summary(tuning: Tuning) -> str | None:
    """How the search's choices did on runs that it had not seen."""
    parts = [(part.chosen, part.unpruned) for part in tuning.held_out if part.chosen]
    if not parts:
        return None
    chosen, unpruned = (total(side) for side in zip(*parts, strict=True))
    words = f"On runs left out of the search: {describe_change(chosen, unpruned, cached=tuning.cached)}."
    if not tuning.limits.fit(chosen):
        words += f" Its peak of {_peak(chosen)} tokens is past the limit."
    if others := [score for score, _ in parts if tuning.best and score.policy != tuning.best.policy]:
        words += f" Without them it chose another policy {len(others)} of {plural(len(parts), 'time')}"
        words += ", and only that did the harm." if chosen.harm and total(others).harm == chosen.harm else "."
    return words
