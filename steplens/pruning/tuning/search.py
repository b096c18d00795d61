"""Searches policies and their settings for the cheapest whose risk is within the limits.

Every candidate is tried on a sample of the runs, and only those that can still win are tried on the others.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median
from typing import TypeVar

from steplens.accounting.cost import AS_RUN, Pricing
from steplens.errors import InputError
from steplens.model import Json, Run
from steplens.pruning.simulation.results import (
    Evidence,
    Hindsight,
    LoadedRuns,
    MappableRuns,
    RunResult,
    SimulatedRun,
    assess,
)
from steplens.pruning.simulation.simulation import PolicyScore, total
from steplens.pruning.tuning.bill import Bill, bill_of, total_bill
from steplens.pruning.tuning.cache import TuningCache
from steplens.pruning.tuning.candidates import (
    ENOUGH_REFERENCES,
    TUTORIAL,
    CandidateFacts,
    Candidates,
    Ladder,
    alternatives,
    losing,
    survey,
    uncut,
)
from steplens.pruning.tuning.limits import Limits, by_expense, choose, expense, frontier
from steplens.workers import Failed

_T = TypeVar("_T")
_SAMPLE_RUNS = 6
_SAMPLE_ACTIONS = 400
_FIRST_FOLDS = 4
_GROUPS = 5
_NEAR_MISS = 1.5
"""A `fold` whose risk on the sample is within this multiple of the limit may yet meet the limit on all runs."""
_WORTH_IT = 0.97
"""A variation or an added policy is kept only if it costs at most this share of the best without it."""

Progress = Callable[[float], object]
"""Called with the share of the work that is done."""


@dataclass(frozen=True)
class HeldOut:
    """What a search over the other runs chose, and how that did on these."""

    runs: tuple[int, ...]
    """1-based places among the runs."""
    chosen: PolicyScore | None
    unpruned: PolicyScore


@dataclass(frozen=True)
class Tuning:
    best: PolicyScore | None
    """None if nothing that fits the context limit is within the limit of risk."""
    unpruned: PolicyScore
    tried: tuple[PolicyScore, ...]
    """Those that were tried on every run."""
    limits: Limits
    evidence: Evidence
    """Of the best, or else of no pruning."""
    changes: tuple[float, ...]
    """The best's change in cost on each run that has any, where -0.3 is a saving of 30%."""
    bill: Bill
    alternatives: dict[str, PolicyScore] = field(default_factory=dict)
    """By name, the policies that are set beside the best as levers of their own."""
    held_out: tuple[HeldOut, ...] = ()
    refuted: frozenset[str] = frozenset()
    """The policies that a check with a model found worse, and those of `failed_evaluation`."""
    failed_evaluation: frozenset[str] = frozenset()
    """The policies that did worse or cost more when the tasks were run."""
    evaluations: tuple[str, ...] = ()
    """What `evaluate` measured, in words, for each policy that it ran."""
    left_out: tuple[str, ...] = ()
    """A sentence for each run that could not be simulated."""

    @property
    def runs(self) -> Sequence[SimulatedRun]:
        return self.evidence.runs

    @property
    def recommended(self) -> str | None:
        """The best, if it prunes and no check speaks against it."""
        policy = self.best.policy if self.best else "none"
        return None if policy == "none" or policy in self.refuted else policy

    @property
    def cached(self) -> bool:
        return any(run.cached for run in self.runs)

    @property
    def verified(self) -> bool:
        return self.unpruned.references >= ENOUGH_REFERENCES

    @property
    def dearer_runs(self) -> int:
        return sum(change > 1e-9 for change in self.changes)

    @property
    def hindsight(self) -> Hindsight:
        cost = None if self.unpruned.cost_usd is None else sum(run.hindsight.cost_usd or 0.0 for run in self.runs)
        return Hindsight(sum(run.hindsight.input_tokens for run in self.runs), cost)

    @property
    def frontier(self) -> list[PolicyScore]:
        return frontier(self.tried, self.limits)

    @property
    def shortlist(self) -> list[PolicyScore]:
        """No pruning, the best, the cheapest `fold` within the limits, then the frontier from its safest end."""
        fold = choose((score for score in self.tried if score.policy.startswith("fold")), self.limits)
        return list(dict.fromkeys([self.unpruned, *filter(None, [self.best, fold]), *reversed(self.frontier)]))

    def as_json(self) -> dict[str, Json]:
        held_out = [
            {"runs": part.runs, "chosen": part.chosen and part.chosen.as_json(), "unpruned": part.unpruned.as_json()}
            for part in self.held_out
        ]
        changes = self.changes or (0.0,)
        details = {
            "verified": self.verified,
            "change_by_run": {"lowest": min(changes), "median": median(changes), "highest": max(changes)},
            "dearer_runs": self.dearer_runs,
        }
        best = self.best and self.best.as_json() | details | self.evidence.as_json()
        return {
            "best": None if self.best and self.best.policy in self.refuted else best,
            "refuted": sorted(self.refuted),
            "evaluations": list(self.evaluations),
            "frontier": [score.as_json() for score in self.frontier],
            "unpruned": self.unpruned.as_json(),
            "hindsight": self.hindsight._asdict(),
            "held_out": held_out,
        }


def tune(
    runs: Sequence[Run] | MappableRuns,
    pricing: Pricing = AS_RUN,
    max_context: int | None = None,
    progress: Progress | None = None,
    max_risk: float | None = None,
    caches: Sequence[TuningCache] | None = None,
) -> Tuning:
    """The recommendation rests on all the runs. To check it, the search is repeated with some left out in turn.

    `caches`, one for each run, are what earlier searches found with this pricing. This one adds to them.
    """
    source = LoadedRuns(runs) if isinstance(runs, Sequence) else runs
    usable = dict(enumerate(caches or (TuningCache() for _ in range(len(source)))))
    left_out: list[str] = []
    while usable:
        try:
            search = _Search(source, usable, pricing, Limits(max_context, max_risk), progress)
            return replace(search.result(), left_out=tuple(left_out))
        except _BadRuns as bad:
            left_out += bad.reasons.values()
            usable = {place: own for place, own in usable.items() if place not in bad.reasons}
    raise InputError(f"No run could be simulated. {left_out[0]}")


class _BadRuns(Exception):
    """The search starts again without them, from what it has worked out."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons


def _changes(scores: Sequence[PolicyScore], unpruned: Sequence[PolicyScore]) -> tuple[float, ...]:
    """In dollars, or in tokens unless every run has a price."""
    priced = all(score.cost_usd is not None for score in unpruned)
    amounts = ([expense(score) if priced else score.input_tokens for score in side] for side in (scores, unpruned))
    return tuple(new / old - 1 for new, old in zip(*amounts, strict=True) if old)


def _assess(run: Run, specs: Sequence[str], pricing: Pricing, *, list_losses: bool) -> tuple[RunResult, Bill | None]:
    """The bill comes with `none`, which every run is given once. A pass of its own would read every run again."""
    return assess(run, specs, pricing, list_losses=list_losses), bill_of(run, pricing) if "none" in specs else None


class _Search:
    """Whichever runs a search is over, the policies that it tries depend on those runs alone."""

    def __init__(
        self,
        runs: MappableRuns,
        usable: dict[int, TuningCache],
        pricing: Pricing,
        limits: Limits,
        progress: Progress | None,
    ) -> None:
        self._runs, self._pricing, self._limits, self._progress = runs, pricing, limits, progress
        self._given_at, self._known = list(usable), list(usable.values())
        self._done = 0
        self._sample: dict[int, CandidateFacts] = {}
        self._everywhere = range(len(self._known))

    def result(self) -> Tuning:
        self._draw_sample()
        tried = self.over(self._everywhere)
        limits = self.limits_for(tried)
        best = choose(tried, limits)
        outcomes = [own.outcomes[best.policy if best else "none"] for own in self._known]
        unpruned = [own.outcomes["none"].score for own in self._known]
        changes = _changes([outcome.score for outcome in outcomes], unpruned)
        evidence = Evidence([own.about for own in self._known if own.about], outcomes)
        bill = total_bill([own.bill for own in self._known if own.bill])
        others = {name: self._boldest(ladder, limits) for name, ladder in alternatives(bill, best, tried[0]).items()}
        return Tuning(best, tried[0], tuple(tried), limits, evidence, changes, bill, others, tuple(self.held_out()))

    def _boldest(self, ladder: Ladder, limits: Limits) -> PolicyScore:
        """The first within the limit of risk on all runs, or else the most careful."""
        risk_only = replace(limits, max_context=None, unpruned=None)
        for policy in ladder[:-1]:
            if all(risk_only.allow(self.scores([policy], at)[0]) for at in (list(self._sample), self._everywhere)):
                return self.scores([policy], self._everywhere)[0]
        return self.scores(ladder[-1:], self._everywhere)[0]

    def _each(
        self, work: Callable[[Run], _T], places: Sequence[int], simulations: int
    ) -> Iterator[tuple[TuningCache, _T]]:
        """One pass over some runs."""
        failed = {}
        given = [self._given_at[place] for place in places]
        for place, result in zip(places, self._runs.map(work, given), strict=True):
            if isinstance(result, Failed):
                failed[self._given_at[place]] = result.reason
            else:
                yield self._known[place], result
            self._report(simulations)
        if failed:
            raise _BadRuns(failed)

    def _draw_sample(self) -> None:
        """Runs from all over the list, until there are enough actions among them."""
        stride = max(len(self._known) // _SAMPLE_RUNS, 1)
        for offset in range(stride):
            places = range(offset, len(self._known), stride)
            new = [place for place in places if self._known[place].survey is None]
            for own, found in self._each(partial(survey, pricing=self._pricing), new, 0):
                own.survey = found
            self._sample |= {place: known for place in places if (known := self._known[place].survey)}
            if sum(one.actions for one in self._sample.values()) >= _SAMPLE_ACTIONS:
                break

    def scores(self, policies: Iterable[str], places: Sequence[int]) -> list[PolicyScore]:
        """Each policy's total over these runs. What is not known yet is worked out in one pass over them."""
        wanted = list(dict.fromkeys(policies))
        waiting: dict[tuple[str, ...], list[int]] = {}
        for place in places:
            if specs := tuple(policy for policy in wanted if policy not in self._known[place].outcomes):
                waiting.setdefault(specs, []).append(place)
        for specs, group in waiting.items():
            work = partial(_assess, specs=specs, pricing=self._pricing, list_losses=self._limits.max_risk is not None)
            for own, (result, bill) in self._each(work, group, len(specs)):
                own.about, own.bill = result.about, bill or own.bill
                own.outcomes.update(zip(specs, result.outcomes, strict=True))
        return [total(self._known[place].outcomes[policy].score for place in places) for policy in wanted]

    def _report(self, simulations: int) -> None:
        self._done += simulations
        if self._progress and simulations:
            self._progress(min(self._done / (50 * len(self._sample) + 12 * len(self._known)), 0.99))

    def limits_for(self, tried: Sequence[PolicyScore]) -> Limits:
        return replace(self._limits, unpruned=tried[0])

    def _best(self, tried: Sequence[PolicyScore]) -> PolicyScore | None:
        return choose(tried, self.limits_for(tried))

    def over(self, places: Sequence[int]) -> list[PolicyScore]:
        """The policies that were tried on all of these runs, with `none` first."""
        sample = [place for place in places if place in self._sample]
        candidates = Candidates([self._sample[place] for place in sample], self._limits.max_context)
        ladders = self._hopeful(candidates.ladders(), sample)
        screened = self._screen(candidates, ladders, sample)
        tried = screened if len(sample) == len(places) else self.scores(self._finalists(screened), places)
        best, expected = self._best(tried), self._best(screened)
        allowed = {score.policy for score in tried if self.limits_for(tried).allow(score)}
        folds = candidates.folds()
        more = folds if expected is None or expected.policy not in allowed else []
        if best is None or best.policy == "none":
            # Before it says that nothing saves, it tries everything that is not known to lose a value.
            more = [*folds, *candidates.variations(folds[0]), *(policy for ladder in ladders for policy in ladder)]
            more += candidates.last_resorts() if best is None else []
        return self.scores([*(score.policy for score in tried), *more], places) if more else tried

    def _hopeful(self, ladders: tuple[Ladder, ...], places: Sequence[int]) -> list[Ladder]:
        """Without the policies that lose a value on these runs, unless losses are allowed.

        The run with the longest reach goes first, since it rules out the most.
        """
        if self._limits.max_risk is not None:
            return list(ladders)
        farthest = max(places, key=lambda place: self._sample[place].reaches[-1:])
        for group in ([farthest], [place for place in places if place != farthest]):
            policies = {policy for ladder in ladders for policy in ladder}
            new = [place for place in group if not policies <= self._known[place].loses.keys()]
            for own, found in self._each(partial(losing, ladders=ladders), new, 10):
                own.loses.update({policy: policy in found for policy in policies})
            hopeless = {policy for policy in policies for place in group if self._known[place].loses[policy]}
            ladders = tuple(tuple(policy for policy in ladder if policy not in hopeless) for ladder in ladders)
        return list(ladders)

    def _screen(self, candidates: Candidates, ladders: list[Ladder], places: Sequence[int]) -> list[PolicyScore]:
        """`none` comes first, and then `fold`, so that they win a tie."""
        rungs = 1 if self._limits.max_risk is None else None
        irreversible = [policy for ladder in ladders for policy in ladder[:rungs]]
        first = ["none", *candidates.folds()[:_FIRST_FOLDS], *irreversible, *candidates.cuts(), TUTORIAL]
        tried = self.scores(first, places)
        if not any(self.limits_for(tried).allow(score) for score in tried if score.policy.startswith("fold")):
            tried = self.scores([*first, *candidates.folds()], places)

        def improve(policies: Iterable[str]) -> None:
            best = self._best(tried)
            bar = expense(best) * (1 if best.policy == "none" else _WORTH_IT) if best else float("inf")
            tried.extend(score for score in self.scores(policies, places) if expense(score) < bar)

        leaders = [self._leader(tried, names) for names in (("fold",), ("mask", "digest"))]
        improve(policy for leader in filter(None, leaders) for policy in candidates.variations(leader.policy))
        if self._best(tried) is None:
            improve(candidates.last_resorts())
        for extra in candidates.extras():
            if best := self._best(tried):
                improve([extra if best.policy == "none" else f"{best.policy}+{extra}"])
        return list(dict.fromkeys(tried))

    def _leader(self, scores: Sequence[PolicyScore], names: tuple[str, ...]) -> PolicyScore | None:
        """The best of some policies, or else the one that comes nearest to the limits."""
        own = [score for score in scores if score.policy.startswith(names)]
        nearest = min(own, key=lambda s: (s.harm, s.recalls, expense(s)), default=None)
        return choose(own, self.limits_for(scores)) or nearest

    def _finalists(self, screened: list[PolicyScore]) -> list[str]:
        """The sample's best, its best `fold`, a bolder one that only just fails, and the next on its frontier.

        Every `cap` and `focus` within the limits goes on too, since a few runs outside the sample can make it pay.
        So does that `fold` without its cut on arrival, since a few such runs can rule the cut out.
        """
        limits = self.limits_for(screened)
        allowed = sorted(filter(limits.allow, screened), key=by_expense)
        caps = [score for score in allowed if score.policy.startswith(("cap", "focus")) and "+" not in score.policy]
        folds = [score for score in screened if score.policy.startswith("fold")]
        near_miss = choose(folds, replace(limits, max_risk=limits.percent * _NEAR_MISS))
        leader = self._leader(screened, ("fold",))
        chosen = [*allowed[:1], leader, near_miss, *frontier(screened, limits)[-2:], *caps]
        policies = [score.policy for score in chosen if score]
        fallback = [uncut(leader.policy)] if leader else []
        return list(dict.fromkeys(["none", *policies, *fallback]))

    def held_out(self) -> Iterable[HeldOut]:
        """Runs in the sample have had a say in the finalists, so they are left out only if they are all there is."""
        everything = self._everywhere
        others = [place for place in everything if place not in self._sample] or list(everything)
        groups = min(len(others), _GROUPS) if len(everything) > 1 else 0
        for left_out in (others[group::groups] for group in range(groups)):
            best = self._best(self.over(sorted(set(everything) - set(left_out))))
            scores = self.scores(["none", best.policy] if best else ["none"], left_out)
            yield HeldOut(tuple(place + 1 for place in left_out), best and scores[-1], scores[0])
