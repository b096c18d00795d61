"""Everything that would lower the bill, ranked by dollars, each with the code that applies it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from textwrap import indent

from steplens.accounting.spend import percent
from steplens.accounting.wording import mostly_output
from steplens.model import Json
from steplens.pruning.export.targets import export_command
from steplens.pruning.reporting import wording
from steplens.pruning.reporting.cache_advice import cache_advice
from steplens.pruning.simulation.simulation import PolicyScore
from steplens.pruning.tuning.limits import expense
from steplens.pruning.tuning.search import Tuning
from steplens.text import count, dollars, plural

OUTRANKS = "What was measured outranks the simulation below."
NOT_ADDITIVE = "Each figure is for that change alone, so they don't add up."
_LEAST_SHARE = 0.005
"""Of the bill. A lever that saves less is left out."""
_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class Lever:
    name: str
    title: str
    cost_usd: float | None
    """The bill with this change alone. None without a price."""
    saving_usd: float | None
    """Against the bill as it was recorded."""
    input_tokens: int
    note: str
    how: str
    """The code or command that applies it."""
    policy: str | None = None
    recommended: bool = True
    """False for one that is past the limit of risk, or that saves nothing."""


def levers(tuning: Tuning) -> list[Lever]:
    """The cheapest bill first; without a price, the fewest tokens. None is a policy that a check found worse."""
    bill = tuning.bill
    found = [*_cache(tuning), *_pruning(tuning), *_beside_pruning(tuning), *_unused_tools(tuning)]
    worthwhile = (one for one in found if _share(one, tuning) >= _LEAST_SHARE or one.name == "context_editing")
    ranked = sorted(worthwhile, key=lambda one: one.input_tokens if bill.cost_usd is None else one.cost_usd or 0.0)
    return [lever for lever in ranked if lever.policy not in tuning.refuted]


def lead(tuning: Tuning) -> list[str]:
    """What has to be said before any policy: that output is the bill, or that the cache is worth more."""
    bill, sentences = tuning.bill, []
    if bill.split and (output := mostly_output(bill.split, estimated=bill.estimated)):
        shorter = "a lower reasoning effort" if bill.split.thinking else "asking for shorter replies"
        sentences.append(f"{output} Try {shorter} or a cheaper model, and compare the scores.")
    first = next((lever for lever in levers(tuning) if lever.recommended), None)
    if first and first.name == "cache":
        unless = ", unless it is on already" if bill.cache.assumed else ""
        sentences.append(
            f"{first.title} first{unless}: {change_of(first, tuning)} cost, which is more than pruning saves. "
            "Then tune again, since a policy that pays now can cost more with a working cache."
        )
    return sentences


def change_of(lever: Lever, tuning: Tuning) -> str:
    """Such as "−41%": of the cost, or without a price of the input tokens."""
    if lever.cost_usd is None or tuning.bill.cost_usd is None:
        return wording.change(lever.input_tokens, tuning.bill.input_tokens)
    return wording.change(lever.cost_usd, tuning.bill.cost_usd)


def saving_of(lever: Lever, tuning: Tuning) -> str:
    """Such as "saves ≈$1.20 (−41%)"."""
    if lever.saving_usd is None:
        saved: float = tuning.bill.input_tokens - lever.input_tokens
        amount = f"{count(abs(round(saved)), estimated=True)} tokens"
    else:
        saved, amount = lever.saving_usd, dollars(abs(lever.saving_usd), estimated=True)
    return f"{'saves' if saved >= 0 else 'adds'} {amount} ({change_of(lever, tuning)})"


def heading(tuning: Tuning) -> str:
    bill = tuning.bill
    if bill.cost_usd is None:
        return f"What would lower the {count(bill.input_tokens, estimated=tuning.unpruned.estimated)} input tokens"
    return f"What would lower the bill of {dollars(bill.cost_usd, estimated=bill.estimated)}"


def advice_lines(tuning: Tuning) -> list[str]:
    """The recommendation and the levers, as plain text."""
    answer, notes = wording.recommendation(tuning)
    lines = [*_measured(tuning), *lead(tuning), answer, *notes, *wording.details(tuning), ""]
    if ranked := levers(tuning):
        lines.append(f"{heading(tuning)}. {NOT_ADDITIVE}" if len(ranked) > 1 else f"{heading(tuning)}:")
        for number, lever in enumerate(ranked, 1):
            warning = "" if lever.recommended else ". Not recommended"
            lines += [f"{number}. {lever.title}: {saving_of(lever, tuning)}{warning}", f"   {lever.note}"]
            lines.append(indent(lever.how, "     "))
        lines.append("")
    return lines


def tuning_json(tuning: Tuning) -> dict[str, Json]:
    """The search's figures, with the levers and the recommendation in words."""
    answer, notes = wording.recommendation(tuning)
    split = tuning.bill.split
    return tuning.as_json() | {
        "verdict": " ".join([*_measured(tuning), *lead(tuning), f"{answer}.", *notes]),
        "bill": {"cost_usd": tuning.bill.cost_usd, "split": split and split._asdict()},
        "levers": list(map(asdict, levers(tuning))),
    }


def _measured(tuning: Tuning) -> list[str]:
    return [*tuning.evaluations, OUTRANKS] if tuning.evaluations else []


def _share(lever: Lever, tuning: Tuning) -> float:
    """Of the bill, what it saves."""
    if lever.saving_usd is None:
        return 1 - lever.input_tokens / max(tuning.bill.input_tokens, 1)
    return lever.saving_usd / tuning.bill.cost_usd if tuning.bill.cost_usd else 0.0


def _cache(tuning: Tuning) -> Iterator[Lever]:
    bill, saving = tuning.bill, tuning.bill.cache
    if bill.cost_usd is not None and saving.faults:
        title, note, how = cache_advice(saving, {run.target for run in tuning.runs})
        yield Lever("cache", title, bill.cost_usd - saving.dollars, saving.dollars, bill.input_tokens, note, how)


def _pruning(tuning: Tuning) -> Iterator[Lever]:
    if any(run.was_pruned for run in tuning.runs):
        note = "The agent's own edits make the provider read its prompts again, which costs more than they save."
        yield _of_policy(tuning, "no_pruning", "Stop the pruning that these runs had", tuning.unpruned, note)
    best, others = tuning.best, tuning.alternatives
    if best is None or best.policy == "none":
        return
    unmarked = others.get("unmarked")
    if unmarked and tuning.cached and expense(best) < (1 - _LEAST_SHARE) * expense(unmarked):
        note = "With the mark, a fold has the provider read only the last steps again, not the whole history."
        yield _of_policy(tuning, "cache_mark", "Fold older steps, with a cache mark after them", best, note)
        if best.policy not in tuning.refuted:
            note = "For a client that can't send the mark."
            yield _of_policy(tuning, "pruning", "Fold older steps, without the mark", unmarked, note)
    elif all(best.policy != other.policy for other in others.values()):
        yield _of_policy(tuning, "pruning", f"Prune with {best.policy}", best, "")


def _beside_pruning(tuning: Tuning) -> Iterator[Lever]:
    bill, others = tuning.bill, tuning.alternatives
    if (score := others.get("tool_output")) and (tool := bill.costliest_tool):
        spent = bill.outputs[tool]
        share = percent(spent.dollars, bill.cost_usd) if bill.cost_usd else percent(spent.tokens, bill.input_tokens)
        whole = "bill" if bill.cost_usd else "input"
        note = f"Its results are {share} of the {whole}. Long ones keep their relevant lines."
        yield _of_policy(tuning, "tool_output", f"Shorten what {tool} returns", score, note)
    if score := others.get("repeated_code"):
        note = "smolagents sends each action's code twice: in the reply, and again as a tool call."
        yield _of_policy(tuning, "repeated_code", "Drop the repeated code", score, note)
    if score := others.get("context_editing"):
        note = "Its server clears old tool results. This takes the worse case, that it clears anew in each request."
        yield _of_policy(tuning, "context_editing", "Use Claude's own context editing", score, note)


def _of_policy(tuning: Tuning, name: str, title: str, score: PolicyScore, note: str) -> Lever:
    paid, cost = tuning.bill.cost_usd, score.cost_usd
    saving = None if paid is None or cost is None else paid - cost
    targets = dict.fromkeys(run.target for run in tuning.runs)
    how = "\n".join(export_command(score.policy, target) for target in targets)
    risk = wording.risk(score)
    note = f"{note} {risk[0].upper()}{risk[1:]}.".lstrip()
    saves = score.input_tokens < tuning.bill.input_tokens if saving is None else saving > 0
    recommended = saves and tuning.limits.allow(score) and (tuning.verified or name != "context_editing")
    return Lever(
        name, title, None if paid is None else cost, saving, score.input_tokens, note, how, score.policy, recommended
    )


def _unused_tools(tuning: Tuning) -> Iterator[Lever]:
    bill, unused = tuning.bill, tuning.bill.unused_tools
    if not unused:
        return
    tokens = sum(bill.descriptions[tool].tokens for tool in unused)
    saving = sum(bill.descriptions[tool].dollars for tool in unused)
    named = ", ".join(unused[:_MOST_NAMED]) + (
        f" and {len(unused) - _MOST_NAMED:,} more" if unused[_MOST_NAMED:] else ""
    )
    runs = "this run" if len(tuning.runs) == 1 else "any run that had it"
    note = f"Described in the prompts, and never called in {runs}: {named}. Keep those that other tasks need."
    name = "tool.name" if tuning.runs[0].target == "smolagents" else 'tool.get("function", tool)["name"]'
    how = f"unused = {unused!r}\ntools = [tool for tool in tools if {name} not in unused]"
    cost, saved = (None, None) if bill.cost_usd is None else (bill.cost_usd - saving, saving)
    yield Lever(
        "unused_tools",
        f"Remove {plural(len(unused), 'unused tool')}",
        cost,
        saved,
        bill.input_tokens - tokens,
        note,
        how,
    )
