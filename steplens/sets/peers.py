"""What the runs of an eval show about each other: which tools are harmless, and how a run differs from one that passed.

Files and the store both come here with the whole of each eval, so no filter changes a run's reasons.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from steplens.compare.calls import CallDifference, first_difference
from steplens.findings.finding import Finding
from steplens.findings.reasons import NO_PEERS, Peers, has_passed, reasons
from steplens.findings.reasons.peers import PassingDifference
from steplens.model.tool_use import INTERPRETER
from steplens.sets.clues import Work, clues_in, tools_in, work_in
from steplens.sets.rows import ClueRow, grouped
from steplens.text import listed, plural

_HARMLESS_SHARE = 0.25
"""If this share of passing runs depart from what is expected of a tool or argument, the score doesn't hang on it."""
MOST_TRIALS = 20
"""A failed run is compared with at most this many passing ones."""


class EvalRun(NamedTuple):
    id: str
    labels: Mapping[str, str]
    task: str | None
    score: float | None
    clues: ClueRow

    @property
    def eval(self) -> str:
        """The runs that are in no eval count as one."""
        return self.labels.get("eval", "")


class Explanation(NamedTuple):
    peers: Peers = NO_PEERS
    reasons: Sequence[Finding] = ()
    """The likeliest first."""


class ComparedRuns(NamedTuple):
    """Runs of one eval that have expected calls, and depart from them in the same way."""

    clues: ClueRow
    have_passed: bool
    runs: int = 1


class _PassingTrial:
    def __init__(self, run: EvalRun) -> None:
        self.run = run

    @cached_property
    def work(self) -> Work:
        return work_in(self.run.clues)


def explain_all(runs: Sequence[EvalRun]) -> dict[str, Explanation]:
    """The runs of whole evals, by id."""
    compared = grouped({run.id: run for run in runs if run.clues.tools}.values(), lambda run: run.eval)
    learnt = {
        name: learn_tools([ComparedRuns(run.clues, has_passed(run.score)) for run in own])
        for name, own in compared.items()
    }
    return explain(runs, runs, learnt)


def explain(
    wanted: Iterable[EvalRun], runs: Iterable[EvalRun], learnt: Mapping[str, Peers], *, briefly: bool = False
) -> dict[str, Explanation]:
    """Each of `wanted`, by id. `runs` include those that passed their tasks, and `learnt` is by eval.

    `briefly` compares a run with a passing one only if it has no other reason.
    """
    passing = _PassingTrials(runs)
    explained = {}
    for run in wanted:
        found = clues_in(run.clues)
        peers = learnt.get(run.eval, NO_PEERS) if run.clues.tools else NO_PEERS
        why = reasons(found, run.score, peers)
        if not (briefly and why) and (difference := passing.difference(run, peers)):
            peers = replace(peers, difference=difference)
            why = reasons(found, run.score, peers)
        explained[run.id] = Explanation(peers, why)
    return explained


class _PassingTrials:
    def __init__(self, runs: Iterable[EvalRun]) -> None:
        passing = {run.id: run for run in runs if has_passed(run.score) and run.task and run.clues.work}
        self._passing = grouped((passing[run_id] for run_id in sorted(passing)), lambda run: (run.eval, run.task))
        self._trials: dict[tuple[str, str | None], list[_PassingTrial]] = {}

    def difference(self, run: EvalRun, learnt: Peers) -> PassingDifference | None:
        task = run.eval, run.task
        if run.score is None or has_passed(run.score) or not run.clues.work or task not in self._passing:
            return None
        if task not in self._trials:
            passing = self._passing[task][:MOST_TRIALS]
            self._trials[task] = list(map(_PassingTrial, passing))
        harmless = {tool for tool, argument in learnt.harmless if not argument}
        return _difference(run, self._trials[task], harmless)


def learn_tools(runs: Sequence[ComparedRuns]) -> Peers:
    compared: Counter[str] = Counter()
    expecting: Counter[str] = Counter()
    departing: Counter[tuple[str, str]] = Counter()
    expected = set()
    for clues, have_passed, number in runs:
        for tool, (is_expected, departures) in tools_in(clues).items():
            if is_expected:
                expected.add(tool)
            if have_passed:
                compared[tool] += number
                expecting[tool] += number if is_expected else 0
                for argument in departures:
                    departing[tool, argument] += number
    harmless = [
        (tool, argument)
        for (tool, argument), number in departing.items()
        if number >= _HARMLESS_SHARE * (expecting if argument else compared)[tool]
    ]
    return Peers(
        passing=sum(own.runs for own in runs if own.have_passed),
        harmless=tuple(sorted(harmless)),
        exact=tuple(sorted(tool for tool in compared if (tool, "") not in harmless)),
        expected=tuple(sorted(expected)),
    )


def _difference(run: EvalRun, trials: Sequence[_PassingTrial], harmless: Collection[str]) -> PassingDifference | None:
    """From the passing run that shares the most labels, and of those the most calls."""
    work = work_in(run.clues)
    if work.states_expected:
        return None

    def shared_calls(trial: _PassingTrial) -> int:
        found = first_difference(work.calls, trial.work.calls, harmless)
        return found.shared if found else len(work.calls) + 1

    by_labels = grouped(trials, lambda trial: len(run.labels.items() & trial.run.labels.items()))
    nearest = by_labels[max(by_labels)]
    other = max(nearest, key=shared_calls) if len(nearest) > 1 else nearest[0]
    if work.files and other.work.files:
        return _patch_difference(work, other)
    found = first_difference(work.calls, other.work.calls, harmless)
    if found is None or not work.calls or _goes_without_saying(found):
        return None
    return _call_difference(found, work, other.run.id, bool(harmless))


def _goes_without_saying(found: CallDifference) -> bool:
    """Two runs hardly ever start with the very same code."""
    return not found.shared and all(side and side.tool == INTERPRETER for side in (found.left, found.right))


def _patch_difference(work: Work, other: _PassingTrial) -> PassingDifference | None:
    """Two coding agents part at their first look around, so what they changed says more than their calls."""
    ours, theirs = work.files, other.work.files
    if lacking := [path for path in theirs if path not in ours]:
        message = f"A passing run of this task changed {listed(lacking, most=3)}, and this run did not"
    elif changed := [path for path in theirs if ours[path] != theirs[path]]:
        message = f"A passing run of this task changed {listed(changed, most=3)} in another way"
    elif added := [path for path in ours if path not in theirs]:
        message = f"This run also changed {listed(added, most=3)}, which a passing run of its task did not"
    else:
        return None
    evidence = f"This patch changes {listed(list(ours))}. That of run {other.run.id} changes {listed(list(theirs))}."
    return PassingDifference(message, evidence, work.edit_step or work.last_step, other.run.id)


def _call_difference(found: CallDifference, work: Work, other_id: str, skips_tools: bool) -> PassingDifference:
    ours, theirs = found.left, found.right
    nothing = "no further call but of harmless tools" if skips_tools else "no further call"
    did = f"calls {ours.tool}" if ours else f"makes {nothing}"
    if theirs is None:
        they_did = f"made {nothing}"
    elif ours and ours.tool == theirs.tool:
        they_did = "called it differently"
    else:
        they_did = f"called {theirs.tool}"
    step = ours.step if ours else work.last_step
    same = (
        f"have {plural(found.shared, 'call')} in common before this" if found.shared else "differ from their first call"
    )
    evidence = f"This run and run {other_id} {same}"
    evidence += ", leaving aside harmless tools." if skips_tools else "."
    evidence += f" That run's next call is at its step {theirs.step}." if theirs else ""
    message = f"At step {step} this run {did}, where a passing run of its task {they_did}"
    return PassingDifference(message, evidence, step, other_id)
