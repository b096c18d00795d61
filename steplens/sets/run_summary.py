"""Works out a run's summary."""

from dataclasses import fields

from steplens.accounting.cost import run_cost
from steplens.accounting.pricing import models_of
from steplens.accounting.totals import totals
from steplens.model import Action, Run, derived, describe
from steplens.model.patches import is_patch, patch_summary
from steplens.sets.labels import labels_of, task_of, whole_title
from steplens.sets.run_rows import call_rows, cause_rows, resent_rows, tool_rows
from steplens.sets.summary import ErrorGap, RunFacts, RunRows, RunSummary
from steplens.text import one_line

_FORMATS_WITH_ERRORS = ("smolagents", "OpenInference", "OpenTelemetry", "Inspect", "Claude Code", "Codex", "OpenHands")
"""How their names start. In any other format, a failure shows only if the text of a result gives it away."""


@derived
def facts_of(run: Run) -> RunFacts:
    total, score = totals(run), run.score
    return RunFacts(
        id=run.id or "",
        title=describe.title(run),
        outcome=run.outcome,
        status=describe.status(run),
        model=_short(run.model, 255),
        source=_short(run.source, 255),
        format=one_line(run.format),
        task=task_of(run),
        score=score.value if score else None,
        steps=len(run.steps),
        turns=total.turns,
        actions=total.actions,
        plans=total.plans,
        errors=total.errors,
        error_gap=_error_gap(run),
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        cached_tokens=total.cached_tokens,
        calls_without_usage=total.calls_without_usage,
        started=total.started,
        duration=total.duration,
        labels=labels_of(run),
        score_rule=_short(score.rule if score else None),
        answer=_short(_answer(run)),
        expected=_short(score.expected if score else None),
        parent=run.parent.id if run.parent else None,
        inherited=len(run.steps) - len(run.own_steps),
    )


def summary_of(run: Run) -> RunSummary:
    facts, cost, calls = facts_of(run), run_cost(run), call_rows(run)
    return RunSummary(
        **{field.name: getattr(facts, field.name) for field in fields(facts)},
        tool_calls=len(calls),
        failed_calls=sum(1 for call in calls if call.failed),
        cost_usd=cost.dollars,
        cost_estimated=cost.estimated,
        cost_with_cache=cost.with_cache,
        cost_without_cache=cost.without_cache,
        assumes_cache=cost.assumes_cache,
        models="\n".join(models_of(run)),
    )


def report_rows(run: Run) -> RunRows:
    calls = call_rows(run)
    tools = tool_rows(calls, resent_rows(run))
    return RunRows(summary_of(run), cause_rows(run, calls), tools, whole_title=whole_title(run))


def _answer(run: Run) -> str | None:
    """A patch on one line would show only its first file's name."""
    answer = run.turns[-1].answer if run.turns else None
    return patch_summary(answer) if answer and is_patch(answer) else answer


def _error_gap(run: Run) -> ErrorGap | None:
    if not run.actions:
        return "no_steps"
    if run.format and not run.format.startswith(_FORMATS_WITH_ERRORS):
        return "no_error_field"
    if run.unread and run.unread.tool_calls:
        return "no_results"
    if any(_lacks_result(action) for member in run.family() for action in member.actions):
        return "no_results"
    return None


def _lacks_result(action: Action) -> bool:
    if action.error is not None or action.crashed or action.answer is not None:
        return False
    if action.results:
        return len(action.results) < len(action.calls)
    return bool(action.calls or action.code) and action.observation is None


def _short(text: str | None, limit: int = 200) -> str | None:
    return None if text is None else one_line(text, limit)
