"""The policies that `tune` tries, from a few facts about the runs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from steplens.accounting.cost import Pricing, write_to_read_ratio
from steplens.accounting.pricing import resolve_pricing
from steplens.accounting.tokens import tokens_of
from steplens.model import Run
from steplens.prompts import prompts_of
from steplens.pruning.policies.context_editing import ContextEditing
from steplens.pruning.policies.fold import Fold
from steplens.pruning.references.needs import count_read_values, needs_of, references_of
from steplens.pruning.simulation.marks import results_take_marks
from steplens.pruning.simulation.simulation import PolicyScore, simulation_of
from steplens.pruning.specs.spec import PolicyRule, parse
from steplens.pruning.tuning.bill import Bill

ENOUGH_REFERENCES = 5
TUTORIAL = "mask:keep=2"
"""What the smolagents tutorial does."""

_KEEPS = (2, 3, 5, 8, 12, 20, 40)
_EVERY = (3, 5, 10, 20, 50)
_CAPS = (20000, 10000, 4000)

Ladder = tuple[str, ...]
"""One policy with ever more careful settings."""


@dataclass(frozen=True, slots=True)
class CandidateFacts:
    """The facts about one run that decide which policies are worth trying."""

    actions: int
    references: int
    reaches: tuple[int, ...]
    """The three longest distances from a read to its use, in actions."""
    peak: int
    fold: str
    """`fold` with the settings for the run's cache."""
    cached: bool
    extras: tuple[str, ...]
    """Policies that remove something that the run has."""


def survey(run: Run, pricing: Pricing) -> CandidateFacts:
    order = {action.position: place for place, action in enumerate(run.actions)}
    references, messages = references_of(run), prompts_of(run).pool
    reaches = {order[found.used_at] - order.get(found.read_at, -1) for found in references}
    extras = {
        "no_echo": any(action.code for action in run.actions),
        "images:keep=2": any(message.images for message in messages),
        "strip_thinking:keep=2": any(message.part == "output" and "</think>" in message.text for message in messages),
        "drop_errors:keep=2": any(message.part == "error" for message in messages),
    }
    return CandidateFacts(
        actions=len(run.actions),
        references=count_read_values(run),
        reaches=tuple(sorted(reaches)[-3:]),
        peak=tokens_of(run).peak,
        fold=fold_for(run, pricing),
        cached=pricing.may_cache(run),
        extras=tuple(policy for policy, applies in extras.items() if applies),
    )


def fold_for(run: Run, pricing: Pricing) -> str:
    """`fold` with its cache settings filled in."""
    resolved = resolve_pricing(run, pricing)
    mode, ratio = resolved.possible_cache.mode, write_to_read_ratio(run, pricing)
    if mode != "none" and (resolved.quote is None or not resolved.quote.prices.read_rate):
        ratio = Fold.ratio
    policy = f"fold:ratio={max(round(min(ratio, 1000)), 1)}"
    if mode != "breakpoint":
        return policy
    return f"{policy},cache={'marked' if results_take_marks(run) else 'breakpoint'}"


def uncut(policy: str) -> str:
    """The same `fold` without a cut on arrival, so that the model sees every value once."""
    rule = _rule(policy)
    given = {name: value for name, value in rule.given if name != "max_chars"}
    return str(PolicyRule(rule.name).with_values(given))


class Candidates:
    def __init__(self, surveys: Sequence[CandidateFacts], max_context: int | None) -> None:
        self._surveys, self._max_context = surveys, max_context
        self._longest = max(one.actions for one in surveys)
        self.verified = sum(one.references for one in surveys) >= ENOUGH_REFERENCES
        """Without evidence, only policies that can be undone or that shorten observations are tried."""

    def ladders(self) -> tuple[Ladder, ...]:
        """The policies that can't be undone."""
        bolder = [self._windows(), *self._budgets()] if self.verified else []
        return tuple(filter(None, [tuple(reversed(self.caps())), *self._shorteners(), *bolder]))

    def folds(self) -> list[str]:
        """From the boldest to the most careful."""
        tokens = Counter[str]()
        for one in self._surveys:
            tokens[one.fold] += one.peak * one.actions
        rule = _rule(tokens.most_common(1)[0][0])
        keeps = [keep for keep in _KEEPS if keep < self._longest or keep == _KEEPS[0]]
        settings = [(keep, {"values": 4000} if generous else {}) for keep in keeps for generous in (False, True)]
        return [str(rule.with_values({"keep": keep, **more})) for keep, more in settings]

    def caps(self) -> list[str]:
        return [f"cap:max_chars={size}" for size in _cut_sizes(verified=self.verified)]

    def cuts(self) -> list[str]:
        """What shortens an observation as it arrives. `focus` comes first, since the agent can undo it."""
        return [*(cap.replace("cap", "focus") for cap in self.caps()), *self.caps()]

    def last_resorts(self) -> list[str]:
        """For a context limit that nothing else meets. They cut deep into the newest observation."""
        fold = _rule(self.folds()[0])
        policies = [str(fold.with_values({"ratio": 1, "max_chars": size})) for size in (20000, 4000, 1000)]
        caps = [f"cap:max_chars={size}{rest}" for size in (16000, 4000, 1000) for rest in ("", "+mask:keep=2")]
        return policies + caps if self.verified else policies

    def variations(self, policy: str) -> list[str]:
        """The policy with other thresholds, or with a cut of huge observations before it."""
        spec = parse(policy)
        rule = next(spec.rules)
        if spec.is_combined or rule.name not in ("fold", "mask", "digest"):
            return []
        if rule.name == "fold":
            cuts = [str(rule.with_values({"max_chars": size})) for size in _cut_sizes(verified=self.verified)]
            return [*cuts, str(rule.with_values({"ratio": 1}))]
        policies = [str(rule.with_values({"min_chars": size})) for size in (200, 3000, 10000)]
        if rule.name == "digest":
            policies.append(str(rule.with_values({"head": 5, "tail": 5})))
        return [*policies, *(f"{cap}+{policy}" for cap in self.caps())]

    def extras(self) -> list[str]:
        """Policies worth adding to the best."""
        return list(dict.fromkeys(extra for one in self._surveys for extra in one.extras)) if self.verified else []

    def _keeps(self) -> list[int]:
        """The usual ones, and those that just span the longest reaches."""
        reaches = sorted({reach for one in self._surveys for reach in one.reaches})[-3:]
        return sorted(keep for keep in {*_KEEPS, *reaches} if 2 <= keep < self._longest - 1)

    def _shorteners(self) -> list[Ladder]:
        """Acting less often pays only with a cache."""
        cached = any(one.cached for one in self._surveys)
        rhythms = [f",every={every}" for every in _EVERY if cached and every < self._longest]
        return [
            tuple(f"{name}:keep={keep}{rhythm}" for keep in self._keeps())
            for name in ("mask", "digest")
            for rhythm in ("", *rhythms)
        ]

    def _windows(self) -> Ladder:
        return tuple(f"window:keep={keep}" for keep in self._keeps())

    def _budgets(self) -> list[Ladder]:
        peak = max(one.peak for one in self._surveys)
        peak = min(peak, self._max_context or peak)
        triggers = sorted({int(float(f"{peak * part:.2g}")) for part in (0.25, 0.5, 0.75)})
        return [tuple(f"budget:trigger={t},keep={keep},min_saving={t // 4}" for keep in (3, 10)) for t in triggers]


def alternatives(bill: Bill, best: PolicyScore | None, unpruned: PolicyScore) -> dict[str, Ladder]:
    """By name, the policies that each deal with one part of the bill, and the best without its cache mark."""
    found: dict[str, Ladder] = {}
    if best and "cache=marked" in best.policy:
        found["unmarked"] = (best.policy.replace("cache=marked", "cache=breakpoint"),)
    if tool := bill.costliest_tool:
        only = f",tool={tool}" if len(bill.outputs) > 1 else ""
        sizes = _cut_sizes(verified=unpruned.references >= ENOUGH_REFERENCES)
        found["tool_output"] = tuple(f"focus:max_chars={size}{only}" for size in reversed(sizes))
    if bill.repeats_code:
        found["repeated_code"] = ("no_echo",)
    if bill.can_edit_context:
        trigger = min(ContextEditing.trigger, int(float(f"{unpruned.peak_tokens / 2:.2g}")))
        found["context_editing"] = (f"context_editing:trigger={trigger}",)
    return found


def losing(run: Run, ladders: Sequence[Ladder]) -> set[str]:
    """The policies that lose a value on this run. If one does, so do those before it on its ladder."""

    def is_safe(policy: str) -> bool:
        return not simulation_of(run, policy).lost

    found: set[str] = set()
    for ladder in ladders if needs_of(run).at else ():
        if ladder and not is_safe(ladder[0]):
            found.update(ladder[: bisect_left(ladder, True, lo=1, key=is_safe)])
    return found


def _cut_sizes(*, verified: bool) -> tuple[int, ...]:
    """Without evidence of what a cut on arrival would hide, only the mildest."""
    return _CAPS if verified else _CAPS[:1]


def _rule(policy: str) -> PolicyRule:
    return next(parse(policy).rules)
