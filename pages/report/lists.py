"""The whole of a list that the report shortens."""

from collections.abc import Sequence
from typing import TypeVar

import streamlit as st

from steplens.elements import Node, el
from steplens.pages.shared import markup
from steplens.pages.shared.paging import paged
from steplens.reporting.sections.causes import cause_table, occurrence_lines
from steplens.reporting.sections.pairs import task_lines
from steplens.reporting.sections.tasks import KIND_WORDS, task_grid
from steplens.reporting.sections.tools import tool_table, use_line, uses_of
from steplens.reporting.view import ReportView
from steplens.text import one_line, plural

_T = TypeVar("_T")
_PAGE = 50


def show_list(view: ReportView) -> bool:
    """Draw the list that the address names. False if it names none."""
    report, asked = view.report, st.query_params
    cause = next((cause for cause in report.causes if cause.key == asked.get("hits")), None)
    pair = next((pair for pair in report.pairs if pair.group == asked.get("pair")), None)
    if cause:
        title = f"{plural(len(cause.hits), 'run')} with: {cause.message}"
        nodes = occurrence_lines(report, cause, _page(view, title, cause.hits))
    elif pair:
        title = f"Tasks on which {pair.group} and {pair.baseline} differ"
        nodes = task_lines(view, _page(view, title, pair.differing))
    elif name := asked.get("uses"):
        nodes = _uses(view, name, asked.get("in"), failures=asked.get("show") == "failures")
    elif asked.get("show") == "causes":
        nodes = [cause_table(view, _page(view, "Causes", report.causes))]
    elif asked.get("show") == "tasks":
        nodes = [_tasks(view, asked.get("kind"), asked.get("in"))]
    elif asked.get("show") == "tools":
        nodes = [tool_table(view, _page(view, "Tools", report.tools))]
    else:
        return False
    markup.show(*nodes, key="list")
    return True


def _page(view: ReportView, title: str, items: Sequence[_T]) -> Sequence[_T]:
    markup.show(view.list_link("‹ Back to the report"), el("h2", title), key="list-title")
    return paged(items, _PAGE, "page")


def _tasks(view: ReportView, kind: str | None, group: str | None) -> Node:
    tasks, title = view.report.tasks, "Tasks"
    if kind in KIND_WORDS and group is not None and group in view.report.members:
        tasks = view.report.tasks_of_kind(kind, group)
        title = f"{KIND_WORDS[kind]}: {plural(len(tasks), 'task')}" + (f" in {group}" if view.report.by else "")
    letters = ", ".join(f"{letter} is {name}" for name, letter in view.report.letters.items())
    return el("div", el("small", letters), task_grid(view, _page(view, title, tasks)))


def _uses(view: ReportView, name: str, tool: str | None, *, failures: bool) -> list[Node]:
    title = f"The {'first failure' if failures else 'costliest call'} of {one_line(name, 60)} in each run"
    shown = _page(view, title, uses_of(view.report, name, tool, failures=failures))
    titles = view.report.titles.of(run_id for run_id, _ in shown)
    return [use_line(run_id, titles[run_id], row, failures=failures) for run_id, row in shown]
