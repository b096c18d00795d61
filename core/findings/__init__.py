"""What went wrong in a run and what ate its tokens, worked out without a model.

A check is a function from a run to its findings of one kind, the worst first. A false alarm costs more than a
missed one, so each check stays silent where the source records too little to be sure.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from steplens.findings import conduct
from steplens.findings.finding import KINDS, Finding
from steplens.model import Run, derived

__all__ = ["KINDS", "Finding", "findings"]

PER_KIND = 3

_CHECKS: tuple[Callable[[Run], Iterable[Finding]], ...] = (
    conduct.crash,
    conduct.max_steps,
    conduct.repeated_error,
    conduct.repeated_action,
    conduct.truncated_output,
)


@derived
def findings(run: Run) -> tuple[Finding, ...]:
    """Most important first: the worst of every kind comes before the second worst of any."""
    ranked = [
        (rank, KINDS.index(finding.kind), finding)
        for check in _CHECKS
        for rank, finding in enumerate(islice(check(run), PER_KIND))
    ]
    return tuple(finding for *_, finding in sorted(ranked, key=lambda entry: entry[:2]))
