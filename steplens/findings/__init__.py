"""What went wrong in a run and what ate its tokens, worked out without a model.

A check is a function from a run to its findings of one kind, the worst first. A false alarm costs more than a
missed one, so each check stays silent where the source records too little to be sure.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

from steplens.findings import bookkeeping, bulk, callbacks, conduct, tools
from steplens.findings.finding import KINDS, Finding
from steplens.model import Run, derived
from steplens.text import one_line

__all__ = ["KINDS", "Finding", "findings"]

PER_KIND = 3

_CHECKS: tuple[Callable[[Run], Iterable[Finding]], ...] = (
    conduct.crash,
    tools.broken_tool,
    conduct.output_limit,
    conduct.max_steps,
    conduct.repeated_error,
    conduct.repeated_action,
    conduct.truncated_output,
    bulk.large_observation,
    bulk.full_window,
    bulk.resent_images,
    callbacks.cache_broken,
    callbacks.missed_turns,
    bookkeeping.implausible_usage,
    bookkeeping.missing_subagent,
)


@derived
def findings(run: Run) -> tuple[Finding, ...]:
    """Most important first: the worst of every kind comes before the second worst of any."""
    own = (finding for check in _CHECKS for finding in islice(check(run), PER_KIND))
    by_kind = sorted(chain(own, _of_sub_agents(run)), key=lambda finding: KINDS.index(finding.kind))
    groups = (islice(group, PER_KIND) for _, group in groupby(by_kind, key=lambda finding: finding.kind))
    ranked = [entry for group in groups for entry in enumerate(group)]
    return tuple(finding for _, finding in sorted(ranked, key=lambda entry: entry[0]))


def _of_sub_agents(run: Run) -> Iterator[Finding]:
    """Each is put at the step that called the sub-agent. Its policy would be for that agent, so it is left out."""
    for action in run.actions:
        for child in action.children:
            who = f"sub-agent {one_line(child.agent.name, 40)}" if child.agent.name else "a sub-agent"
            for finding in findings(child):
                message = f"In {who}, called at step {action.position}: {finding.message}"
                yield replace(finding, steps=(action.position,), message=message, policy=None)
