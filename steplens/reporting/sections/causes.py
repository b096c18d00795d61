"""Errors and failed calls by their root message, and the groups that each struck."""

from collections.abc import Sequence

from steplens.elements import Node, el, table
from steplens.model import Json
from steplens.reporting import wording
from steplens.reporting.causes import Cause, Occurrence
from steplens.reporting.groups import Group
from steplens.reporting.report import Report
from steplens.reporting.view import ReportView, heading, step_line
from steplens.text import UNKNOWN, count, one_line, plural

_CAUSES = 10
_OCCURRENCES = 8
_FEW_DAYS = 3
"""An eval that merely runs past midnight needs no first days."""
_FAILING = "The share that failed of the runs with this cause, and of the other runs that have steps"


def draw(view: ReportView) -> list[Node]:
    causes = view.report.causes
    if not causes:
        return []
    order = "those that go with failing first" if view.report.total.passed is not None else "by runs affected"
    return [
        heading("Causes", f"errors and failed calls, {order}"),
        cause_table(view, causes[:_CAUSES]),
        view.more(len(causes) - _CAUSES, show="causes"),
    ]


def cause_table(view: ReportView, causes: Sequence[Cause]) -> Node:
    report, total = view.report, view.report.total
    lettered = [group for group in report.groups if group.name in report.letters]
    figures: list[Node] = ["Runs", "Steps"]
    figures += (el("span", f"In {report.letters[group.name]}", title=group.name) for group in lettered)
    if total.passed is not None:
        figures += ["Passed", "Failed", el("span", "Failing with, without", title=_FAILING)]
    has_days = len(report.days) >= (2 if report.period else _FEW_DAYS)
    if has_days:
        figures.append("First seen")
    has_spread = len(report.groups) > 1 and not lettered
    rows = []
    for cause in causes:
        row = [_message(view, cause), _runs(view, cause, len(cause.hits)), count(cause.steps)]
        row += (_in_group(view, cause, group) for group in lettered)
        if total.passed is not None:
            row += [_runs(view, cause, cause.passed, score="right"), _runs(view, cause, cause.failed, score="wrong")]
            row.append(_failing(cause))
        if has_days:
            row.append(str(report.first_day(cause) or UNKNOWN))
        if has_spread:
            row.append(el("small", wording.spread(cause, report)))
        if view.medium == "terminal":
            row.append(f"{cause.example.run_id} step {cause.example.step or 1}")
        rows.append(row)
    headings = [el("span", "Root message"), *figures]
    if has_spread:
        headings.append("Most in")
    if view.medium == "terminal":
        headings.append("Example")
    return table(headings, rows, right=figures, css="stacks")


def _failing(cause: Cause) -> Node:
    if cause.failing is None or cause.others_failing is None:
        return el("span", "–", css="muted")
    shares = f"{cause.failing:.0%} vs {cause.others_failing:.0%}"
    if cause.goes_with_failing:
        return el(
            "strong",
            f"▲ {shares}",
            css="bad",
            title="It goes with failing, which does not show that it is why they failed",
        )
    return el("span", shares, css="muted", title="This could be chance" if cause.failed else None)


def _in_group(view: ReportView, cause: Cause, group: Group) -> Node:
    struck = cause.by_group.get(group.name, 0)
    if not struck and not group.with_steps:
        return el("span", UNKNOWN, css="muted")
    return _runs(view, cause, struck, group.name)


def _runs(view: ReportView, cause: Cause, runs: int, group: str | None = None, **more: str) -> Node:
    return view.runs_link(count(runs), group, cause=cause.key, **more) if runs else el("span", "0", css="muted")


def _message(view: ReportView, cause: Cause) -> Node:
    """The root message, which on the page opens to the steps that have it."""
    view.quote(cause.example.run_id)
    if view.medium == "terminal":
        return one_line(cause.message, 100)
    notes = [cause.tool, f"ended {plural(cause.fatal, 'run')}" if cause.fatal else None]
    line = [el("span", cause.message, css="mono"), el("small", *(f" · {note}" for note in notes if note))]
    if view.medium == "file":
        return el("span", *line)
    steps = occurrence_lines(view.report, cause, cause.hits[:_OCCURRENCES])
    if len(cause.hits) > _OCCURRENCES:
        steps.append(view.list_link(f"All {len(cause.hits):,} runs", hits=cause.key))
    return el("details", el("summary", *line), el("div", *steps, css="stack"))


def occurrence_lines(report: Report, cause: Cause, hits: Sequence[Occurrence]) -> list[Node]:
    titles = report.titles.of(hit.run_id for hit in hits)
    return [_occurrence_line(cause, hit, titles[hit.run_id]) for hit in hits]


def _occurrence_line(cause: Cause, hit: Occurrence, title: str) -> Node:
    """Where the cause's message has placeholders, with this run's own."""
    line = step_line(hit.run_id, hit.step, title, hit.group)
    return line if hit.message == cause.message else el("div", line, el("small", one_line(hit.message), css="mono"))


def as_json(report: Report) -> dict[str, Json]:
    return {
        "causes": [_cause_json(report, cause) for cause in report.causes],
        "errors_unknown": report.error_coverage.unknown,
    }


def _cause_json(report: Report, cause: Cause) -> dict[str, Json]:
    first_day = report.first_day(cause)
    return {
        "message": cause.message,
        "runs": len(cause.hits),
        "steps": cause.steps,
        "tool": cause.tool,
        "groups": cause.by_group,
        "passed": cause.passed,
        "failed": cause.failed,
        "goes_with_failing": cause.goes_with_failing,
        "p_value": cause.p_value,
        "first_day": first_day and first_day.isoformat(),
        "outside": cause.outside,
        "example": {"id": cause.example.run_id, "step": cause.example.step, "message": cause.example.message},
    }
