"""A run at a glance: how it ended, its score, its findings, and a line for each step."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from steplens.findings import Finding, nothing_found, unchecked_text
from steplens.model import Action, Json, Run, Step, Task, Unknown
from steplens.model.describe import gist, status, title
from steplens.reading.steps import INDENT, indented, run_heading
from steplens.sets.run_summary import summary_of
from steplens.sets.scores import score_text
from steplens.text import clean, dollars, one_line, plural

_TASK_CHARS, _ANSWER_CHARS, _RESULT_CHARS = 400, 300, 60


class OutlineRow(NamedTuple):
    step: int
    kind: str
    """Or for a step of no known kind, the source's name for it."""
    gist: str
    """What the step did or said."""
    result: str | None
    """The start of its error, or else of what came back."""
    result_chars: int
    failed: bool
    sub_agents: int


def outline(run: Run, found: Sequence[Finding], steps: Iterable[Step] | None = None) -> str:
    """`found` are the run's findings with its reasons. Only `steps` get a line, if they are given."""
    rows = map(outline_row, run.steps if steps is None else steps)
    return "\n".join([*header(run), "", *findings_lines(run, found), "", "Steps:", *map(_line, rows)])


def run_json(run: Run, found: Sequence[Finding]) -> dict[str, Json]:
    """What goes above the steps in JSON."""
    return {
        "title": title(run),
        "status": status(run),
        "score": run.score.value if run.score else None,
        "expected": run.score.expected if run.score else None,
        "crash": run.fatal_error,
        "total_steps": len(run.steps),
        "findings": list(map(asdict, found)),
    }


def header(run: Run) -> list[str]:
    lines = [run_heading(run)]
    summary = summary_of(run)
    if summary.cost_usd is not None:
        lines[0] += f" · {dollars(summary.cost_usd, estimated=summary.cost_estimated)}"
    task = next((turn.task for turn in run.turns if turn.task), None)
    if task and not (run.steps and gist(run.steps[0]) == task.strip()):
        lines.append(f"Task: {one_line(task, _TASK_CHARS)}")
    if run.turns and (answer := run.turns[-1].answer) is not None:
        lines.append(f"Answer: {one_line(answer, _ANSWER_CHARS)}")
    if run.fatal_error:
        lines.append(f"Crash: {one_line(run.fatal_error, _ANSWER_CHARS)}")
    lines.append(f"Score: {score_text(run.score) if run.score else 'none'}")
    return lines + [f"Warning: {one_line(warning, 400)}" for warning in run.warnings]


def findings_lines(run: Run, found: Sequence[Finding]) -> list[str]:
    if not found:
        return [f"{nothing_found(run)}.", *unchecked_text(run)]
    return ["Findings:", *(indented(clean(finding_text(finding)), "  ") for finding in found)]


def finding_text(finding: Finding) -> str:
    """Its kind, message and evidence."""
    lines = [f"[{finding.kind}] {finding.message}"]
    if finding.diff:
        lines.append(indented(finding.diff, INDENT))
    related = (f"{other.text} at step {other.step}." for other in finding.related)
    lines.append(f"  Evidence: {' '.join([finding.evidence, *related])}")
    return "\n".join(lines)


def outline_row(step: Step) -> OutlineRow:
    if not isinstance(step, Action):
        kind = one_line(step.name, 40) if isinstance(step, Unknown) else step.kind
        return OutlineRow(step.position, kind, gist(step), None, 0, False, 0)
    failure = step.error.message if step.error else next((own.text for own in step.results if own.failed), None)
    result = step.observation if failure is None else failure
    start = one_line(result, _RESULT_CHARS if failure is None else 2 * _RESULT_CHARS) if result else None
    failed = failure is not None or step.crashed
    return OutlineRow(step.position, step.kind, gist(step), start, len(result or ""), failed, len(step.children))


def _line(row: OutlineRow) -> str:
    kind = "" if row.kind == Action.kind else f"{'User' if row.kind == Task.kind else row.kind.capitalize()}: "
    line = f"{row.step} {kind}{row.gist}"
    if row.failed or row.result:
        line += f" → {'FAILED ' if row.failed else ''}{row.result or ''}".rstrip()
    if row.result and row.result.endswith("…"):
        line += f" ({row.result_chars:,} characters)"
    if row.sub_agents:
        line += f" [{plural(row.sub_agents, 'sub-agent')}]"
    return line
