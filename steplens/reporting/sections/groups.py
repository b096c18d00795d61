"""Each group's score, cost and size."""

from dataclasses import asdict

from steplens.elements import Node, el, table
from steplens.model import Json
from steplens.reporting import wording
from steplens.reporting.groups import Group
from steplens.reporting.report import Report
from steplens.reporting.view import ReportView
from steplens.text import UNKNOWN, count, seconds

_FIGURES = ["Runs", "Score", "95% interval", "Cost", "Per success", "Input tokens a run", "Steps a run"]


def draw(view: ReportView) -> list[Node]:
    report = view.report
    figures, rows = _FIGURES, [_row(view, group) for group in report.groups]
    if report.period and report.total.timed:
        figures = [*_FIGURES, "Time a run"]
        for row, group in zip(rows, report.groups, strict=True):
            row.append(view.runs_link(seconds(group.seconds_per_run), group.name, sort="-time"))
    return [table([el("span", report.by or ""), *figures], rows, right=figures, css="stacks")]


def _row(view: ReportView, group: Group) -> list[Node]:
    name, letter = group.name, view.report.letters.get(group.name)
    remark = el("small", " baseline") if name == view.report.shown_baseline else None
    steps = UNKNOWN if group.steps_per_run is None else f"{group.steps_per_run:,.1f}"
    return [
        el("span", letter and el("strong", f"{letter} "), view.runs_link(name, name), remark),
        view.runs_link(count(group.runs), name),
        _score(view, group),
        wording.interval(group),
        view.runs_link(wording.cost(group), name, sort="-cost"),
        wording.cost_per_success(group),
        view.runs_link(wording.tokens_per_run(group), name, sort="-tokens"),
        view.runs_link(steps, name, sort="-steps"),
    ]


def _score(view: ReportView, group: Group) -> Node:
    """Leads to the runs that passed, or if none did, to those that failed."""
    if group.passed is None:
        return view.runs_link(wording.score(group), group.name)
    return view.runs_link(wording.score(group), group.name, score="right" if group.passed else "wrong")


def as_json(report: Report) -> dict[str, Json]:
    return {"groups": [asdict(group) | {"seconds_per_run": group.seconds_per_run} for group in report.groups]}
