"""The result of a check, as Python, as JSON and in words."""

from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Self

from steplens.model import Json
from steplens.text import dollars, one_line, plural
from steplens.verification.verdict import Shares, Verdict

KIND_WORDS = {"at_risk": "Steps that lose or must recall a value", "other": "Other steps whose prompt changes"}


@dataclass(frozen=True)
class Answer:
    text: str = ""
    difference: str | None = None
    """How it differs from the recorded action."""
    recalls: int = 0
    error: str | None = None
    """Why the call failed."""

    @property
    def agrees(self) -> bool:
        return self.error is None and self.difference is None

    @property
    def remark(self) -> str:
        if self.error:
            return f"the call failed: {self.error}"
        return (self.difference or "agrees") + (f", after {plural(self.recalls, 'recall')}" if self.recalls else "")


@dataclass(frozen=True)
class StepResult:
    id: str
    step: int
    kind: str
    recorded: str
    whole: tuple[Answer, ...]
    pruned: tuple[Answer, ...]

    @property
    def shares(self) -> Shares | None:
        """A failed call is left out, and so is a step with no reply on one side."""
        whole, pruned = ([reply.agrees for reply in side if not reply.error] for side in (self.whole, self.pruned))
        return Shares(fmean(whole), fmean(pruned)) if whole and pruned else None


@dataclass(frozen=True)
class KindResult:
    steps: int
    of: int
    whole: float | None
    pruned: float | None


@dataclass(frozen=True, kw_only=True)
class Check:
    """`whole` and `pruned` are the shares of replies that agree with the recorded action, weighted by kind of step."""

    policy: str
    model: str
    runs: int
    steps: int
    whole: float | None
    pruned: float | None
    interval: tuple[float, float] | None
    """Of `pruned - whole`, at 95%."""
    verdict: Verdict
    reason: str
    cost_usd: float | None
    """Of the calls that were made this time."""
    cost_estimated: bool
    calls: int
    failed_calls: int
    recalls: int
    kinds: dict[str, KindResult]
    notes: tuple[str, ...]
    differing: tuple[StepResult, ...] = field(repr=False)

    def as_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Json) -> Self:
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(value)

    @property
    def sentence(self) -> str:
        asked = f"{one_line(self.model, 80)} at {plural(self.steps, 'step')} of {plural(self.runs, 'run')}"
        if self.whole is None or self.pruned is None or self.interval is None:
            return f"Unclear. {self.reason}"
        change, low, high = (_points(share) for share in (self.pruned - self.whole, *self.interval))
        return (
            f"{self.verdict.capitalize()}. Asked again, {asked} agreed with the record in {self.whole:.0%} of replies "
            f"on the whole prompt and {self.pruned:.0%} on the pruned one: {change} points ({low} to {high}). "
            f"{self.reason}"
        )

    @property
    def spending(self) -> str:
        return f"{plural(self.calls, 'new call')}, which cost {dollars(self.cost_usd, estimated=self.cost_estimated)}."


def _points(share: float) -> str:
    return f"{round(share * 100):+}".replace("-", "−")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"
