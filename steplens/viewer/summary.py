"""What the viewer shows of a run as a whole: its header, its list of rows, its cost and its findings."""

from collections import Counter

from steplens import text
from steplens.accounting.cost import AS_RUN, Pricing, run_cost
from steplens.accounting.totals import crashed_outside_steps, has_error
from steplens.accounting.wording import cost_basis, cost_text
from steplens.findings import findings, nothing_found, reasons_of, unchecked_text, with_reasons
from steplens.findings.reasons import NO_PEERS, Peers
from steplens.model import Action, Json, Run, Task, Unknown, derived, describe
from steplens.model.tool_use import tools_used
from steplens.sets.run_summary import facts_of
from steplens.sets.summary import RunFacts
from steplens.sets.summary_output import errors_text
from steplens.viewer.outline import Row, failed_calls, is_reply, rows

_STEP_NAMES = {"system": "System prompt", "answer": "Final answer", "task": "Task"}
_MOST_FLAGS = 50
"""A finding about more steps than this flags only its first: a flag on every row would say nothing."""


def header(run: Run) -> Json:
    """The run's `RunFacts` in words. Figures are (text, explanation) pairs; what is unknown says so."""
    facts = facts_of(run)
    return {
        "title": facts.title,
        "status": facts.status,
        "outcome": describe.STATUS_WORDS[facts.status],
        "state": run.state,
        "answer": text.one_line(run.fatal_error or "") or describe.prose_line(_last_answer(run) or facts.answer or ""),
        "model": text.one_line(facts.model, 60) if facts.model else "model unknown",
        "steps": text.plural(facts.steps, "step"),
        "tokens": _tokens(facts, run),
        "time": "time unknown" if facts.duration is None else text.seconds(facts.duration),
        "failures": _failures(run),
        "score": _score(run),
        "warnings": [text.clean(warning) for warning in run.warnings],
    }


def _last_answer(run: Run) -> str | None:
    return run.turns[-1].answer if run.turns else None


def _score(run: Run) -> Json:
    if run.score is None:
        return None
    value, rule, expected = run.score.value, run.score.rule, run.score.expected
    grade = {1.0: "right", 0.0: "wrong"}.get(value, "scored")
    return {
        "grade": grade,
        "words": f"Score {value:g}" if grade == "scored" else grade.capitalize(),
        "expected": None if expected is None else text.one_line(expected, 500),
        "rule": text.one_line(rule),
    }


def _failures(run: Run) -> list[tuple[str, str | None] | None]:
    """The errors and, where they are not the same, the failed calls: each in words, with its first row.

    "No errors" is not said beside failed calls.
    """
    errors = [row for row in rows(run) if _is_error(row)]
    calls = [row for row in rows(run) for _ in range(failed_calls(row.step))]
    of_errors = _failure_figure(errors_text(facts_of(run)), errors)
    if Counter(row.id for row in calls) <= Counter(row.id for row in errors):
        return [of_errors]
    of_calls = _failure_figure(text.plural(sum(not row.prefix for row in calls), "failed call"), calls)
    return [of_errors if errors else None, of_calls]


def _failure_figure(words: str, found: list[Row]) -> tuple[str, str | None]:
    if below := sum(bool(row.prefix) for row in found):
        words += f", {below:,} in sub-agents"
    return words, found[0].id if found else None


def _is_error(row: Row) -> bool:
    """A crash is shown at its step, or on the Overview if no step shows it."""
    if row.id == "run":
        return crashed_outside_steps(row.run)
    return isinstance(row.step, Action) and has_error(row.step)


def _tokens(facts: RunFacts, run: Run) -> tuple[str, str]:
    unread = "The file has token counts that could not be read." if run.unread and run.unread.usages else None
    if facts.input_tokens is None and facts.output_tokens is None:
        return "tokens unknown", unread or "The source records no usage."
    figures = f"{text.count(facts.input_tokens)} in · {text.count(facts.output_tokens)} out"
    if facts.calls_without_usage:
        return (
            f"≥ {figures}",
            unread or f"Recorded tokens, without {text.plural(facts.calls_without_usage, 'call')} that had none.",
        )
    return figures, "Recorded tokens, with planning and any recorded sub-agents."


@derived
def listing(run: Run) -> Json:
    """Every row as [name, kind, gist, marks, input tokens, turn, tools]."""
    tools = {row.prefix: tools_used(row.run) for row in rows(run) if row.kind == "run"}
    return [
        (
            row.id,
            row.kind,
            _gist(row),
            _marks(row),
            row.step.usage.input_tokens if row.step and row.step.usage else None,
            row.turn,
            [text.one_line(name) for name in tools[row.prefix].get(row.step.position, ())] if row.step else (),
        )
        for row in rows(run)
    ]


def label(row: Row) -> str:
    if row.step is not None:
        return text.one_line(row.step.name) if isinstance(row.step, Unknown) else row.kind.capitalize()
    if row.kind == "run":
        return text.one_line(f"Sub-agent {row.run.agent.name or ''}") if row.prefix else "Overview"
    return _STEP_NAMES[row.kind]


def _gist(row: Row) -> str:
    if isinstance(row.step, Unknown) and not row.step.speaker:
        return text.one_line(": ".join(filter(None, (row.step.name, describe.gist(row.step)))))
    if row.step is not None:
        return describe.gist(row.step)
    if row.kind == "run" and row.prefix:
        outcome = describe.STATUS_WORDS[describe.status(row.run)].lower()
        return f"{label(row)} · {text.plural(len(row.run.steps), 'step')} · {outcome}"
    if row.kind == "task":
        return describe.prose_line(describe.own_task(row.text)) or "The task is not recorded"
    return describe.prose_line(row.text) if row.kind == "answer" else label(row)


def _marks(row: Row) -> list[str]:
    step = row.step
    marks = {
        "error": _is_error(row),
        "failed": failed_calls(step) and not _is_error(row),
        "reply": is_reply(step),
        "image": isinstance(step, Action | Task) and step.images,
        "pruned": isinstance(step, Action) and step.pruned_to is not None,
    }
    return [mark for mark, holds in marks.items() if holds]


def cost_and_findings(run: Run, pricing: Pricing = AS_RUN, peers: Peers = NO_PEERS) -> Json:
    """They take a while the first time, so the viewer asks for them after it has painted."""
    why = reasons_of(run, peers)
    has_failed = run.score is not None and run.score.value == 0
    return {
        "cost": _cost(run, pricing),
        "findings": [
            {
                "step": finding.step,
                "steps": finding.steps if len(finding.steps) <= _MOST_FLAGS else (),
                "message": text.clean(finding.message),
                "evidence": text.clean(finding.evidence),
                "remedy": text.clean(finding.remedy),
                "policy": finding.policy,
                "diff": finding.diff and text.clean(finding.diff),
                "related": [(other.step, text.clean(other.text)) for other in finding.related],
                "otherRun": finding.other_run,
                "isReason": has_failed and finding in why[:1],
            }
            for finding in with_reasons(findings(run), why)
        ],
        "isUnexplained": has_failed and not why,
        "nothingFound": (nothing_found(run), "\n".join(unchecked_text(run))),
    }


def _cost(run: Run, pricing: Pricing) -> tuple[str, str]:
    cost = run_cost(run, pricing)
    if cost.dollars is None:
        return "cost unknown", f"{cost_basis(run, pricing)} The Tokens page takes a price."
    return cost_text(cost), cost_basis(run, pricing)
