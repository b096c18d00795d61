"""How reliably each group passes its tasks, and the grid of tasks by group and trial."""

from collections.abc import Sequence

from steplens.elements import Node, el, link, table
from steplens.links import address
from steplens.model import Json
from steplens.reporting.groups import Group
from steplens.reporting.report import Report
from steplens.reporting.tasks import TaskKind, TaskRun, TaskTrials
from steplens.reporting.view import ReportView, heading
from steplens.sets.scores import score_word
from steplens.text import count, one_line, plural

KIND_WORDS: dict[TaskKind, str] = {"always": "Always pass", "mixed": "Flaky", "never": "Never pass"}
_ROWS = {"page": 8, "terminal": 8, "file": 20}
_TRIALS = 20
"""In one cell."""
_TRIALS_IN_ROW = 30
"""In all of its cells, so that the task's name has room."""
_COLUMNS = 16
"""More groups than this share one column."""
_FIRST_KS = 4
_MARKS = {1.0: ("✓", "good"), 0.0: ("✗", "bad"), None: ("–", "")}


def draw(view: ReportView) -> list[Node]:
    report = view.report
    if not report.total.scored or len(report.tasks) == report.runs:
        return []
    shown = report.tasks[: _ROWS[view.medium]]
    return [
        heading("Tasks", _remark(report)),
        _reliability(view),
        task_grid(view, shown),
        view.more(len(report.tasks) - len(shown), show="tasks"),
    ]


def _remark(report: Report) -> str:
    if report.total.passed is None:
        return "each run's score, the hardest tasks first"
    kinds = report.by_task.kinds()
    return f"{kinds['mixed']:,} with mixed results, then {kinds['never']:,} never and {kinds['always']:,} always passed"


def _reliability(view: ReportView) -> Node:
    """Only for repeated trials of one set-up: runs that differ in their set-up show no flakiness."""
    groups = [group for group in view.report.groups if len(group.pass_k or ()) > 1]
    if not groups or view.report.mixed_set_ups:
        return None
    most = max(len(group.pass_k or ()) for group in groups)
    ks = sorted({*range(1, min(most, _FIRST_KS) + 1), most})
    figures: list[Node] = [*KIND_WORDS.values()]
    figures += (
        el("span", f"pass^{k}", title=f"The chance that a task passes in all of {plural(k, 'trial')}") for k in ks
    )
    rows = [[group.name, *_kind_counts(view, group), *(_pass_k(group, k) for k in ks)] for group in groups]
    return table([view.report.by or "", *figures], rows, right=figures)


def _kind_counts(view: ReportView, group: Group) -> list[Node]:
    kinds = view.report.members[group.name].kinds()
    return [
        view.list_link(count(kinds[kind]), show="tasks", kind=kind, in_=group.name) if kinds[kind] else "0"
        for kind in KIND_WORDS
    ]


def _pass_k(group: Group, k: int) -> Node:
    if not group.pass_k or k > len(group.pass_k):
        return "–"
    tasks = group.pass_k_tasks[k - 1]
    fewer = el("small", f" of {plural(tasks, 'task')}") if tasks < group.pass_k_tasks[0] else None
    return el("span", f"{group.pass_k[k - 1]:.1%}", fewer)


def task_grid(view: ReportView, tasks: Sequence[TaskTrials]) -> Node:
    names = [group.name for group in view.report.groups]
    titles = view.report.titles.of(task.first_id for task in tasks)
    named = [(task, _name(view, task, titles[task.first_id])) for task in tasks]
    if not 1 < len(names) <= _COLUMNS:
        return table(["Runs", "Task"], [[_cell(view, task.runs, _TRIALS), own] for task, own in named], css="grid")
    headings = [el("span", view.report.letters.get(name) or one_line(name, 12), title=name) for name in names]
    most = min(_TRIALS, _TRIALS_IN_ROW // len(names))
    rows = [[*(_cell(view, task.trials.get(name, ()), most) for name in names), own] for task, own in named]
    return table([*headings, "Task"], rows, css="grid")


def _name(view: ReportView, task: TaskTrials, title: str) -> Node:
    """The source's id for it, if it has one, and its title. A file quotes no more of a run than it needs."""
    has_id = task.name is not None and len(task.name) <= 60 and not task.name.startswith(title[:20])
    if view.medium == "terminal":
        return one_line(f"{task.name}: {title}" if has_id else title, 90)
    if view.medium == "file" and has_id:
        return task.name
    view.quote(task.first_id)
    clipped = el("span", title, css="clip", title=title)
    name = el("span", el("strong", task.name) if has_id else None, clipped, css="line")
    return view.runs_link(name, task=task.name) if task.name else name


def _cell(view: ReportView, runs: Sequence[TaskRun], most: int) -> Node:
    """A count takes the room of a mark, so it never stands for just one."""
    marks = [_mark(view, run) for run in runs[: most + 1 if len(runs) == most + 1 else most]]
    if len(runs) > len(marks):
        marks.append(el("small", f" +{len(runs) - len(marks):,}"))
    return el("span", *marks, css="marks")


def _mark(view: ReportView, run: TaskRun) -> Node:
    sign, tone = _MARKS.get(run.score) or (f"{run.score:.3g} ", "")
    mark = el("span", sign, css=f"trial {tone}", title=score_word(run.score))
    return link(address("timeline", run=run.id), mark) if view.medium == "page" else mark


def as_json(report: Report) -> dict[str, Json]:
    tasks = list(report.tasks)
    titles = report.titles.of(task.first_id for task in tasks)
    return {"tasks": [_json(task, titles[task.first_id], group) for task in tasks for group in task.trials]}


def _json(task: TaskTrials, title: str, group: str) -> dict[str, Json]:
    runs = list(task.trials[group])
    scores = [run.score for run in runs if run.score is not None]
    return {
        "task": task.key,
        "title": title,
        "group": group,
        "runs": len(runs),
        "scored": len(scores),
        "passed": scores.count(1) if scores else None,
        "ids": [run.id for run in runs],
    }
