"""The report on stored runs that an address names."""

from dataclasses import replace
from urllib.parse import parse_qs

from steplens.errors import InputError
from steplens.model.grading import Grade
from steplens.reporting.report import Report, report
from steplens.reporting.source import ReportSource
from steplens.reporting.stored_evaluations import with_evaluations
from steplens.sets.answers import tallies
from steplens.store import Selection, Store
from steplens.store.report_source import stored_source


def stored_report(store: Store, chosen: Selection, by: str | None, baseline: str | None, offset: float = 0) -> Report:
    made = store.tables.remembered(
        ("report", chosen, by, baseline, offset),
        lambda: report_with_answers(store, stored_source(store, chosen), by, baseline, offset),
    )
    return with_checks(made, store, chosen.grade)


def report_with_answers(
    store: Store, source: ReportSource, by: str | None, baseline: str | None, offset: float = 0
) -> Report:
    answered = source.runs.ids.tolist() if store.annotations.has("answer") else []
    return report(source, by, baseline, offset, tallies(store.answers.of(answered)))


def with_checks(made: Report, store: Store, grade: Grade | None) -> Report:
    """With the results of `evaluate`, and one for each policy that was verified on any of the runs, the worse first."""
    made = with_evaluations(made, store, grade)
    run_ids = made.columns.ids.tolist() if store.annotations.has("check") else []
    checks = store.checks.of(run_ids)
    if not checks:
        return made
    from steplens.reporting.policy_results import evaluations_for, of_policy
    from steplens.verification.coverage import policy_checks

    evaluations = evaluations_for(store, made.summaries(run_ids)) if store.annotations.has("trial") else []
    policies = dict.fromkeys(check.policy for check in sorted(checks, key=lambda check: check.verdict != "worse"))
    results = []
    for own in filter(None, (policy_checks(checks, policy, run_ids) for policy in policies)):
        sentence = own.first.sentence
        if own.first.asked_runs is None:
            sentence += " Which runs were asked was not recorded."
        elif own.covered < made.runs:
            sentence += f" This says nothing of {made.runs - own.covered:,} of these {made.runs:,} runs."
        if measured := of_policy(evaluations, own.first.policy):
            sentence = f"{measured.sentence} The check at single steps, which weighs less: {sentence}"
        results.append((own.first.policy, sentence))
    return replace(made, checks=tuple(results))


def report_at(store: Store, query: str, offset: float) -> Report:
    """The reader is `offset` seconds behind UTC."""
    parameters = parse_qs(query.lstrip("?"), keep_blank_values=True)

    def refuse(name: str, given: str) -> None:
        raise InputError(f"The address has a value for {name} that is not valid.")

    by, baseline = (parameters[name][-1] if name in parameters else None for name in ("by", "baseline"))
    return stored_report(store, Selection.parse(parameters, refuse, offset), by, baseline, offset)
