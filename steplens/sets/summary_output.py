"""A run's summary as `steplens summary` prints it."""

from steplens.accounting.cost import run_cost
from steplens.accounting.wording import cost_basis
from steplens.model import Json, Run, describe
from steplens.sets.run_summary import summary_of
from steplens.sets.scores import score_text
from steplens.sets.summary import RunFacts
from steplens.text import count, dollars, one_line, plural, seconds

_KEYS = (
    *("title", "status", "model", "turns", "actions", "plans", "errors", "error_gap", "tool_calls", "failed_calls"),
    *("input_tokens", "output_tokens", "cached_tokens", "calls_without_usage", "cost_usd", "cost_estimated"),
    *("task", "score"),
)


def summary_json(run: Run) -> dict[str, Json]:
    """The summary's figures, with the texts that it cuts short in full."""
    summary, split = summary_of(run), run_cost(run).split
    return {
        **{key: getattr(summary, key) for key in _KEYS},
        "model": run.model,
        "cost_with_cache_usd": summary.cost_with_cache,
        "cost_without_cache_usd": summary.cost_without_cache,
        "cost_stated_usd": run.stated.cost_usd if run.stated else None,
        "cost_split": split._asdict() if split else None,
        "cost_basis": cost_basis(run),
        "final_answers": [turn.answer for turn in run.turns],
        "score_rule": run.score.rule if run.score else None,
        "expected": run.score.expected if run.score else None,
    }


def summary_text(run: Run) -> str:
    summary = summary_of(run)
    status = describe.STATUS_WORDS[summary.status]
    rows = [("Outcome", f"{status}: {one_line(run.fatal_error)}" if run.fatal_error else status)]
    rows += [("Answer", one_line(turn.answer, 200)) for turn in run.turns if turn.answer is not None]
    if run.score:
        rows.append(("Score", score_text(run.score)))
    counts = [plural(summary.turns, "turn"), plural(summary.actions, "action"), plural(summary.plans, "plan")]
    counts.append(errors_text(summary))
    if summary.failed_calls > summary.errors:
        counts.append(plural(summary.failed_calls, "failed call"))
    if run.unread and (run.unread.tool_calls or run.unread.messages):
        counts.append("without the calls and messages that could not be read")
    rows += [
        ("Model", one_line(summary.model or "not recorded")),
        ("Steps", ", ".join(counts)),
        ("Tokens", _tokens_text(summary, has_unread=bool(run.unread and run.unread.usages))),
        ("Cost", f"{dollars(summary.cost_usd, estimated=summary.cost_estimated)}. {cost_basis(run)}"),
        ("Time", "not recorded" if summary.duration is None else seconds(summary.duration)),
        ("Format", summary.format),
    ]
    return "\n".join([summary.title, *(f"  {name:<8} {value}" for name, value in rows)])


def errors_unknown(facts: RunFacts) -> bool:
    """Whether the source has no steps, and so can't show that there were no errors."""
    return facts.error_gap == "no_steps" and facts.has_ended and not facts.errors


def errors_text(facts: RunFacts) -> str:
    """Such as "2 errors". It is "0 errors" only where one would have shown."""
    if errors_unknown(facts):
        return "errors unknown"
    if not facts.errors and facts.error_gap in ("no_results", "no_error_field"):
        return "no errors recorded"
    return plural(facts.errors, "error")


def _tokens_text(facts: RunFacts, *, has_unread: bool) -> str:
    if facts.input_tokens is None and facts.output_tokens is None:
        return "in the file, but not readable" if has_unread else "not recorded"
    words = f"{count(facts.input_tokens)} in, {count(facts.output_tokens)} out"
    if facts.cached_tokens is not None:
        words += f", {count(facts.cached_tokens)} read from cache"
    if has_unread:
        words += ", leaving out counts that could not be read"
    elif facts.calls_without_usage:
        words += f", leaving out {plural(facts.calls_without_usage, 'call')} with no usage"
    return words
