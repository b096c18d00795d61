"""Each group against the baseline, with the tasks that it won and lost."""

from collections.abc import Sequence

from steplens.elements import Node, el, table
from steplens.links import address
from steplens.model import Json
from steplens.reporting import wording
from steplens.reporting.groups import Pair, TaskPair
from steplens.reporting.report import Report
from steplens.reporting.view import ReportView, heading
from steplens.text import count

_FIGURES = ["Difference (95% interval)", "Tasks", "Wins", "Losses", "Cost"]
_TONES = {"better": "good", "worse": "bad", "unclear": ""}
_TASKS_ON_PAGE = 25
"""For each group."""
_TASKS_IN_FILE = 40
"""For all groups together. Each takes a search of its run for secrets."""


def draw(view: ReportView) -> list[Node]:
    report = view.report
    pairs = [pair for pair in report.pairs if pair.tasks or not report.period]
    if not pairs or report.baseline is None:
        return []
    rows = [_row(view, pair) for pair in pairs]
    return [
        heading(f"Against {wording.named(report, report.baseline)}", "task by task; a sign test on wins and losses"),
        table([el("span", report.by or ""), "Verdict", *_FIGURES], rows, right=_FIGURES, css="stacks"),
    ]


def _row(view: ReportView, pair: Pair) -> list[Node]:
    tone = "warn" if pair.void else _TONES[pair.verdict]
    verdict = el("span", wording.verdict(pair), css=f"nowrap {tone}")
    counts = [count(number) if pair.tasks else "–" for number in (pair.tasks, pair.wins, pair.losses)]
    cost = "–" if pair.void else wording.cost_change(pair)  # Runs that a fault cut short cost little.
    return [_name(view, pair), verdict, wording.difference(pair, view.report), *counts, cost]


def _name(view: ReportView, pair: Pair) -> Node:
    """The group's name, which opens to the tasks that differ."""
    if not pair.differing or view.medium == "terminal":
        return pair.group
    most = _TASKS_ON_PAGE if view.medium == "page" else _TASKS_IN_FILE // len(view.report.pairs)
    lines = task_lines(view, pair.differing[:most])
    more = view.more(len(pair.differing) - most, pair=pair.group)
    return el("details", el("summary", pair.group), el("div", *lines, more, css="stack"))


def task_lines(view: ReportView, tasks: Sequence[TaskPair]) -> list[Node]:
    titles = view.report.titles.of(task.run_id for task in tasks)
    return [_task_line(view, task, titles[task.run_id]) for task in tasks]


def _task_line(view: ReportView, task: TaskPair, title: str) -> Node:
    view.quote(task.run_id)
    won = task.score > task.baseline_score
    badge = el("span", "Win" if won else "Loss", css=f"badge {'good' if won else 'bad'}")
    opens = view.link(address("compare", run=task.baseline_run_id, with_=task.run_id), title)
    return el("div", badge, el("span", opens, css="wrap"), css="line")


def as_json(report: Report) -> dict[str, Json]:
    return {"pairs": [{key: value for key, value in vars(pair).items() if key != "differing"} for pair in report.pairs]}
