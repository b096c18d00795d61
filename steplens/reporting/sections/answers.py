"""What models answered about these runs, and how that goes with the score."""

from functools import partial

from steplens.elements import Node, el
from steplens.findings.reasons import UNEXPLAINED
from steplens.links import address
from steplens.model import Json
from steplens.questions.defining import RIGHT, WHY
from steplens.reporting.answers import answer_groups, answer_table, with_answer
from steplens.reporting.report import Report
from steplens.reporting.sections.failures import reason_groups
from steplens.reporting.view import ReportView, filters_of, heading
from steplens.sets.answers import Tally
from steplens.text import one_line, plural

_UNCLEAR = (UNEXPLAINED, "differs_from_passing")
"""The reasons that don't say what went wrong."""


def draw(view: ReportView) -> list[Node]:
    if not view.report.answers:
        return []
    nodes = [heading("A model's answers", "its quotes were checked against the runs, and its judgement was not")]
    for tally in view.report.answers:
        nodes += [
            el("h3", f"{one_line(tally.question.text, 300)} ({tally.question.name})"),
            el("p", tally.sentence(view.report.runs), *_links(view, tally)),
            *answer_table(tally, view.report.columns, partial(_runs_link, view, tally.question.name)),
        ]
    return nodes


def _runs_link(view: ReportView, name: str, label: str) -> Node:
    return view.runs_link(label, where=with_answer(filters_of(view.query), name, label)["where"])


def _links(view: ReportView, tally: Tally) -> list[Node]:
    if view.medium != "page":
        return []
    name, filters = tally.question.name, filters_of(view.query)
    links = [" ", view.link(address("ask", **filters, name=name), "Read and review them")]
    if view.report.by != name and name in view.report.labels:
        links += [" · ", view.link(address("report", **(filters or {"all": "1"}), by=name), "Group by them")]
    return links


def ask_links(view: ReportView) -> list[Node]:
    """To the Ask screen: for any question, and for the ready ones where the report lacks a reason or a score."""
    filters, total = filters_of(view.query), view.report.total
    links = [view.link(address("ask", **filters), "Ask a model")]
    unexplained = sum(len(group.runs) for group in reason_groups(view.report) if group.reason in _UNCLEAR)
    if unexplained:
        why = address("ask", **{**filters, "reason": _UNCLEAR, "question": WHY.text})
        links.append(view.link(why, f"Ask why {unexplained:,} failed"))
    if unscored := total.runs - total.scored:
        links.append(view.link(address("ask", **filters, question=RIGHT.text), f"Grade {unscored:,} unscored"))
    return links


def notices(view: ReportView) -> list[Node]:
    """Says at the top where the groups or the scores are a model's."""
    found = []
    for tally in view.report.answers:
        question = f"“{one_line(tally.question.text, 200)}”"
        if tally.question.name == view.report.by:
            found.append(f"These groups are a model's answers to {question} {tally.sentence(view.report.runs)}")
        grades = {(own.run_id, own.score_rule) for own in tally.answers if own.grade is not None and not own.review}
        runs = view.report.source.summaries([run_id for run_id, _ in grades])
        if graded := sum((run.id, run.score_rule) in grades for run in runs):
            found.append(f"The model {tally.models} gave {plural(graded, 'score')} here, unreviewed. {tally.agreement}")
    return [el("div", text, css="notice info") for text in found]


def as_json(report: Report) -> dict[str, Json]:
    return {
        "answers": [
            {
                "name": tally.question.name,
                "question": tally.question.text,
                "models": sorted({answer.model for answer in tally.answers}),
                "answered": len(tally.answers),
                "unsupported": sum(not answer.is_supported for answer in tally.answers),
                "agreement": {**tally.agreement._asdict(), "interval": tally.agreement.interval},
                "counts": [
                    {"answer": group.name, "runs": group.runs, "score": group.score, "interval": group.interval}
                    for group in answer_groups(tally, report.columns)
                ],
            }
            for tally in report.answers
        ]
    }
