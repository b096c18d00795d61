"""How the failed runs divide by reason, each run once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from steplens.elements import Node, el, step_link, table
from steplens.findings.finding import Finding
from steplens.findings.reasons import REASON_WORDS, UNEXPLAINED
from steplens.model import Json
from steplens.reporting.report import Report
from steplens.reporting.view import ReportView, heading, step_line
from steplens.sets.columns import Places
from steplens.sets.rows import grouped
from steplens.text import count, one_line, plural

_NAMED = 3
"""Reasons that the first sentence names."""
_SHOWN_RUNS = 8
_LAST = ("differs_from_passing", UNEXPLAINED)
"""These say least, so they come last however many runs they have."""


class ReasonGroup(NamedTuple):
    reason: str
    runs: Places
    """Those whose reason concerns the commonest tool come first."""


def reason_groups(report: Report) -> list[ReasonGroup]:
    """The largest first."""
    by_reason = report.source.by_reason
    by_size = sorted(by_reason, key=lambda reason: (reason[0], -len(by_reason[reason]), reason[1]))
    groups = [
        ReasonGroup(kind, np.concatenate([by_reason[reason] for reason in reasons]))
        for kind, reasons in grouped(by_size, lambda reason: reason[0]).items()
    ]
    return sorted(groups, key=lambda group: _LAST.index(group.reason) if group.reason in _LAST else -len(group.runs))


def sentence(view: ReportView) -> list[Node]:
    """The parts of one sentence, in which each figure leads to its runs. Empty if no run failed."""
    groups = reason_groups(view.report)
    if not groups:
        return []
    failed = sum(len(group.runs) for group in groups)
    strong = [group for group in groups if group.reason not in _LAST]
    named = strong if len(strong) <= _NAMED + 1 else strong[:_NAMED]
    parts = [_figure(view, group) for group in named]
    if others := sum(len(group.runs) for group in strong[len(named) :]):
        reasons = [group.reason for group in strong[len(named) :]]
        parts.append(view.runs_link(f"{others:,} had other reasons", reason=reasons))
    parts += (_figure(view, group) for group in groups if group.reason in _LAST)
    joined: list[Node] = []
    for place, part in enumerate(parts):
        joined += [part] if not place else [" and " if place == len(parts) - 1 else ", ", part]
    end = "." if groups[-1].reason in _LAST or failed == 1 else "; none is unexplained."
    return ["Of ", view.runs_link(plural(failed, "failed run"), score="wrong"), ", ", *joined, end]


def _figure(view: ReportView, group: ReasonGroup) -> Node:
    words = REASON_WORDS[group.reason]
    if group.reason == UNEXPLAINED:
        words = "is unexplained" if len(group.runs) == 1 else "are unexplained"
    return view.runs_link(f"{len(group.runs):,} {words}", reason=group.reason)


def draw(view: ReportView) -> list[Node]:
    report, groups = view.report, reason_groups(view.report)
    if all(group.reason == UNEXPLAINED for group in groups):
        return []
    figures: list[Node] = [
        "Runs",
        *(el("span", f"In {letter}", title=name) for name, letter in report.letters.items()),
    ]
    shown = {group.reason: report.columns.ids_at(group.runs[:_SHOWN_RUNS]) for group in groups}
    explained = [run_id for reason, ids in shown.items() if reason != UNEXPLAINED for run_id in ids]
    reasons, titles = report.source.reasons(explained), report.titles.of(explained)
    rows = []
    for group in groups:
        row = [el("span", REASON_WORDS[group.reason].capitalize(), css="nowrap"), _runs(view, group, len(group.runs))]
        by_set_up = np.bincount(report.group[group.runs], minlength=len(report.groups)).tolist()
        row += (_runs(view, group, by_set_up[place], name) for place, name in enumerate(report.letters))
        rows.append([*row, _example(view, group, reasons, titles)])
    return [
        heading("Failures", "each failed run once, by its first reason"),
        table([el("span", "Reason"), *figures, el("span", "Example")], rows, right=figures, css="stacks"),
    ]


def _runs(view: ReportView, group: ReasonGroup, runs: int, set_up: str | None = None) -> Node:
    return view.runs_link(count(runs), set_up, reason=group.reason) if runs else el("span", "0", css="muted")


def _example(view: ReportView, group: ReasonGroup, reasons: Mapping[str, Finding], titles: Mapping[str, str]) -> Node:
    """On the page it opens the step, and more runs unfold below it."""
    run_id, *others = view.report.columns.ids_at(group.runs[:_SHOWN_RUNS])
    reason = reasons.get(run_id)
    if reason is None:
        return el("span", step_link(run_id, 1, "Open one") if view.medium == "page" else None)
    if view.medium == "terminal":
        return f"{run_id}: {one_line(reason.message, 140)}"
    if view.medium == "file":
        view.quote(run_id)
        return el("span", reason.message if reason.other_run is None else None)  # That would quote a second run.
    opens = step_link(run_id, reason.step or 1, reason.message)
    if len(group.runs) == 1:
        return opens
    lines = [_reason_line(other, reasons.get(other), titles[other]) for other in others]
    if len(group.runs) > _SHOWN_RUNS:
        lines.append(view.runs_link(f"All {len(group.runs):,} runs", reason=group.reason))
    more = el("details", el("summary", f"{len(group.runs) - 1:,} more"), el("div", *lines, css="stack"), css="fold")
    return el("div", opens, more)


def _reason_line(run_id: str, reason: Finding | None, title: str) -> Node:
    step, message = (reason.step, reason.message) if reason else (None, "")
    return step_line(run_id, step, message, one_line(title, 40))


def as_json(report: Report) -> dict[str, Json]:
    groups = reason_groups(report)
    examples = report.columns.ids_at([group.runs[0] for group in groups]) if groups else []
    reasons = report.source.reasons(examples)
    return {
        "failures": [_json(group, run_id, reasons.get(run_id)) for group, run_id in zip(groups, examples, strict=True)]
    }


def _json(group: ReasonGroup, run_id: str, reason: Finding | None) -> dict[str, Json]:
    example = {"id": run_id, "step": reason and reason.step, "message": reason and reason.message}
    return {"reason": group.reason, "runs": len(group.runs), "example": example}
