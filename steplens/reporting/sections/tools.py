"""Each tool's calls and failures, and what sending its output cost."""

from collections.abc import Sequence

from steplens.elements import Node, el, table
from steplens.model import Json
from steplens.reporting import wording
from steplens.reporting.report import Report
from steplens.reporting.tools import ToolTotal
from steplens.reporting.view import ReportView, heading, step_line
from steplens.sets.rows import ToolRow
from steplens.text import count, plural

_TOOLS = 12
_FIGURES = ["Calls", "Failures", "Output tokens", "Sent in all", "Cost of sending"]


def draw(view: ReportView) -> list[Node]:
    tools = view.report.tools
    if not tools:
        return []
    return [
        heading("Tools", "an output is sent again at every later step"),
        tool_table(view, tools[:_TOOLS]),
        view.more(len(tools) - _TOOLS, show="tools"),
    ]


def tool_table(view: ReportView, tools: Sequence[ToolTotal]) -> Node:
    return table([el("span", "Tool"), *_FIGURES], [_row(view, tool) for tool in tools], right=_FIGURES, css="stacks")


def _row(view: ReportView, tool: ToolTotal) -> list[Node]:
    which = {"uses": tool.name, "in": tool.tool}
    name = el("span", el("span", tool.name, css="mono"), el("small", f" in {tool.tool}") if tool.program else None)
    failures: Node = wording.tool_failures(tool)
    if tool.failures:
        failures = view.list_link(failures, **which, show="failures")
    return [
        view.list_link(name, **which),
        view.list_link(count(tool.calls), **which),
        failures,
        *(count(tokens, estimated=tokens > 0) for tokens in (tool.tokens, tool.sent_tokens)),
        wording.tool_cost(tool),
    ]


def uses_of(report: Report, name: str, tool: str | None, *, failures: bool) -> list[tuple[str, ToolRow]]:
    """By id, the runs that used a tool or program, or where it failed, most first. `tool` is a program's shell."""
    uses = [(run_id, row) for run_id, row in report.source.tool_uses(name) if tool in (None, row.tool)]
    if failures:
        return sorted((use for use in uses if use[1].failures), key=lambda use: -use[1].failures)
    return sorted(uses, key=lambda use: -use[1].sent_tokens)


def use_line(run_id: str, title: str, row: ToolRow, *, failures: bool) -> Node:
    """Opens the run at the tool's first failure, or else at its costliest call."""
    facts = [plural(row.calls, "call")]
    if row.failures:
        facts.append(f"{row.failures:,} failed")
    facts.append(f"{count(row.sent_tokens, estimated=True)} tokens sent")
    return step_line(run_id, row.failed_step if failures else row.step, title, ", ".join(facts))


def as_json(report: Report) -> dict[str, Json]:
    return {"tools": [{"name": tool.name, **tool._asdict(), "program": tool.program or None} for tool in report.tools]}
