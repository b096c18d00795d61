"""Where a run's input tokens went: by call, by source and by message.

A message is paid for at every call that holds it. Running sums are read as it enters and leaves the prompt, so
the work follows what changed between calls, not their length.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from steplens.accounting.cost import AS_RUN, Pricing, run_cost
from steplens.accounting.pricing import resolve_pricing
from steplens.accounting.tokens import picture_tokens, sends_tools, share, tokens_of
from steplens.accounting.totals import usages
from steplens.model import Action, Message, Run, derived
from steplens.prompts import View
from steplens.prompts.calls import changes
from steplens.text import ESTIMATED, UNKNOWN

Source = Literal[
    "unrecorded",
    "tools",
    "system",
    "task",
    "plan",
    "summary",
    "thinking",
    "output",
    "code",
    "call",
    "other",
    "observation",
    "error",
    "image",
]
"""As a message's part, but a template counts as "system", and "code" is the tool call that repeats an action's code.
What a prompt held beyond its messages is "tools" where the run has their schemas and its system prompt."""
SOURCE_NAMES: dict[Source, str] = {
    "unrecorded": "Not recorded",
    "tools": "Tool schemas",
    "system": "System prompt",
    "task": "Tasks",
    "plan": "Plans",
    "summary": "Summaries",
    "thinking": "Thinking sent again",
    "output": "Outputs",
    "code": "Repeated code",
    "call": "Tool calls",
    "other": "Other messages",
    "observation": "Observations",
    "error": "Errors",
    "image": "Images",
}
_SOURCES = tuple(SOURCE_NAMES)


class FamilyTokens(NamedTuple):
    """Sums with sub-agents, and with estimates for the calls that have no usage."""

    calls: int
    input: int
    output: int
    estimated: bool
    output_estimated: bool


class Charge(NamedTuple):
    """One message, over the whole run. Its size is always an estimate: providers count only whole prompts."""

    place: int
    """In the pool of the run's prompts."""
    message: Message
    size: int
    sends: int
    tokens: int


class Reuse(NamedTuple):
    """One call's input, in three parts."""

    new: int
    resent: int
    """Sent by an earlier call too, and paid for in full again."""
    cached: int


@dataclass(frozen=True)
class Spend:
    """One agent's calls, in the order of `Tokens.calls`."""

    run: Run = field(repr=False, compare=False)
    first_sent: list[list[int]]
    """For each call, the messages that no earlier call held."""
    new: list[int]
    """For each call, the tokens of those messages, and whatever the part that is not recorded grew by."""
    charges: tuple[Charge, ...]
    """Costliest first."""

    @cached_property
    def sources(self) -> dict[Source, list[int]]:
        """For each source that occurs, its tokens in each call. A call's add up to its input, or to 0 if not billed."""
        by_source = zip(_SOURCES, zip(*_by_source(self.run), strict=True), strict=False)
        return {source: list(amounts) for source, amounts in by_source if any(amounts)}


def family_tokens(runs: Iterable[Run]) -> FamilyTokens:
    members = [member for run in runs for member in run.own_family()]
    counted = list(map(tokens_of, members))
    output = sum(tokens.output for tokens in counted)
    return FamilyTokens(
        calls=sum(
            not member.is_inherited(member.step(call.step)) for member in members for call in tokens_of(member).calls
        ),
        input=sum(tokens.input for tokens in counted),
        output=output,
        estimated=any(tokens.estimated for tokens in counted),
        output_estimated=output != sum(usage.output_tokens or 0 for member in members for usage in usages(member)),
    )


def knows_cache(run: Run, pricing: Pricing) -> bool:
    """Whether cached tokens are recorded or modelled. If not, their 0 means unknown."""
    cost, chosen = run_cost(run, pricing), resolve_pricing(run, pricing).chosen
    return cost.cache_recorded or cost.cache.mode != "none" or chosen.cache is not None or cost.cached_tokens > 0


def percent(part: float, whole: float, *, estimated: bool = True) -> str:
    """Never 0% or 100% by rounding."""
    if not whole:
        return UNKNOWN
    if 0 < part / whole < 0.01 or 0.99 < part / whole < 1:
        return "under 1%" if part / whole < 0.01 else "over 99%"
    return f"{ESTIMATED if estimated else ''}{part / whole:,.0%}"


def source_of(run: Run, message: Message) -> Source:
    if message.part == "call" and message.step:
        step = run.step(message.step)
        return "code" if isinstance(step, Action) and step.code is not None else "call"
    return "system" if message.part == "template" else message.part


@derived
def spend_of(run: Run) -> Spend:
    tokens = tokens_of(run)
    sends = _accrue(run, [call.billed for call in tokens.calls])
    spent = _accrue(run, [call.billed * call.factor for call in tokens.calls])
    charges = (
        Charge(
            place, message, round(size * spent[place] / sends[place]), round(sends[place]), round(size * spent[place])
        )
        for place, (message, size) in enumerate(zip(tokens.prompts.pool, tokens.sizes, strict=True))
        if sends[place]
    )
    first_sent = list(_first_sent(run))
    return Spend(
        run,
        first_sent,
        list(_new_tokens(run, first_sent)),
        tuple(sorted(charges, key=lambda charge: -charge.tokens)),
    )


def _by_source(run: Run) -> Iterator[list[int]]:
    tokens = tokens_of(run)
    pool = tokens.prompts.pool
    columns = [_SOURCES.index(source_of(run, message)) for message in pool]
    pictures = picture_tokens(run)
    images = _SOURCES.index("image")
    has_schemas = sends_tools(run) and bool(run.agent.tools or any(a.request and a.request.tools for a in run.actions))
    held: defaultdict[View, list[int]] = defaultdict(lambda: [0] * len(_SOURCES))
    for (call, left, entered), counted in zip(changes(tokens.prompts), tokens.calls, strict=True):
        sizes = held[call.view]
        for sign, places in ((1, entered), (-1, left)):
            for place in places:
                sizes[columns[place]] += sign * (tokens.sizes[place] - pictures[place])
                sizes[images] += sign * pictures[place]
        scaled = sizes if counted.factor == 1 else share(counted.input - counted.not_recorded, sizes)
        rest = [0, counted.not_recorded] if has_schemas and call.before else [counted.not_recorded, 0]
        yield [*rest, *scaled[2:]] if counted.billed else [0] * len(_SOURCES)


def _first_sent(run: Run) -> Iterator[list[int]]:
    seen: set[int] = set()
    for _, _, entered in changes(tokens_of(run).prompts):
        yield [place for place in dict.fromkeys(entered) if place not in seen]
        seen.update(entered)


def _new_tokens(run: Run, first_sent: list[list[int]]) -> Iterator[int]:
    tokens = tokens_of(run)
    unrecorded = 0
    for call, places in zip(tokens.calls, first_sent, strict=True):
        fresh = round(call.factor * sum(tokens.sizes[place] for place in places))
        yield call.billed * (fresh + max(0, call.not_recorded - unrecorded))
        unrecorded = max(unrecorded, call.not_recorded)


def _accrue(run: Run, amounts: Sequence[float]) -> list[float]:
    """For each message, the sum of `amounts` over the calls that held it."""
    prompts = tokens_of(run).prompts
    accrued = [0.0] * len(prompts.pool)
    running: defaultdict[View, float] = defaultdict(float)
    held: defaultdict[View, Counter[int]] = defaultdict(Counter)
    for (call, left, entered), amount in zip(changes(prompts), amounts, strict=True):
        for sign, places in ((1, entered), (-1, left)):
            for place in places:
                accrued[place] -= sign * running[call.view]
                held[call.view][place] += sign
        running[call.view] += amount
    for view, counts in held.items():
        for place, copies in counts.items():
            accrued[place] += copies * running[view]
    return accrued


def reuse(run: Run, pricing: Pricing = AS_RUN) -> list[Reuse]:
    """New text that the provider had cached, from another run or its own answer, counts as cached."""
    parts = []
    for call, cost, new in zip(tokens_of(run).calls, run_cost(run, pricing).calls, spend_of(run).new, strict=True):
        uncached = call.billed * call.input - cost.cached
        parts.append(Reuse(min(new, uncached), max(0, uncached - new), cost.cached))
    return parts


def message_dollars(run: Run, pricing: Pricing = AS_RUN) -> list[float] | None:
    """What each message of the pool cost in all, or None without a price for every call.

    New text pays the uncached rate. The rest of a call's input bill is spread evenly over what it sends again.
    """
    tokens = tokens_of(run)
    resend_rates = []
    surcharges: dict[int, float] = {}
    calls = zip(tokens.calls, run_cost(run, pricing).calls, reuse(run, pricing), spend_of(run).first_sent, strict=True)
    for call, cost, (new, resent, cached), places in calls:
        if cost.split is None:
            return None
        uncached = (cost.split.uncached + cost.split.cache_writes) / (new + resent) if new + resent else 0.0
        later = (cost.split.input - new * uncached) / (resent + cached) if resent + cached else uncached
        resend_rates.append(later * call.factor)
        size = call.factor * sum(tokens.sizes[place] for place in places)
        surcharge = (uncached - later) * call.factor * min(1, new / size) if size else 0.0
        surcharges |= dict.fromkeys(places, surcharge)
    accrued = _accrue(run, resend_rates)
    return [size * (accrued[place] + surcharges.get(place, 0.0)) for place, size in enumerate(tokens.sizes)]
