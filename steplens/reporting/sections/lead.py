"""The answer in plain sentences, and warnings of what distorts it."""

from steplens.elements import Node, el, step_link
from steplens.findings.reasons import UNEXPLAINED
from steplens.model import Json
from steplens.reporting import wording
from steplens.reporting.causes import Cause
from steplens.reporting.report import Report
from steplens.reporting.sections import answers, failures
from steplens.reporting.view import ReportView


def draw(view: ReportView) -> list[Node]:
    for cause in wording.named_causes(view.report):
        view.quote(cause.example.run_id)
    first, *rest = wording.sentences(view.report)
    why = failures.sentence(view)
    if any(kind != UNEXPLAINED for kind, _ in view.report.source.by_reason):
        opening = [el("h2", *why), el("h2", first)]
    else:
        opening = [el("h2", first), el("p", *why) if why else None]
    lead = el("div", *opening, *(el("p", sentence) for sentence in rest))
    warnings = [_warning(view, cause, text) for cause, text in wording.warnings(view.report)]
    return [*answers.notices(view), lead, *warnings]


def _warning(view: ReportView, cause: Cause, text: str) -> Node:
    if view.medium == "terminal":
        return el("p", f"Warning: {text}")
    example = step_link(cause.example.run_id, cause.example.step or 1, "See one") if view.medium == "page" else None
    return el("div", f"{text} ", example, css="notice bad")


def as_json(report: Report) -> dict[str, Json]:
    return {"runs": report.runs, "by": report.by, "baseline": report.baseline}
