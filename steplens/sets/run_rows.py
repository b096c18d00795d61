"""Works out a run's rows: its steps, its tool calls, and for each tool and each cause of failure a sum.

A sub-agent's calls and failures are put at the step that called it. The calls and failures of inherited steps
are the parent's, so a sum over runs counts each once.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from steplens.accounting.cost import run_cost
from steplens.accounting.estimate import estimate
from steplens.accounting.spend import message_dollars, spend_of
from steplens.accounting.totals import crashed_outside_steps, known_sum
from steplens.findings import findings
from steplens.findings.calls import tool_uses
from steplens.findings.causes import is_misuse, is_outage, root_message, shared_wording
from steplens.model import Action, Run, Usage, derived
from steplens.model.tool_use import INTERPRETER
from steplens.sets.rows import CallRow, CauseRow, FindingRow, Rows, StepRow, ToolRow, grouped
from steplens.text import one_line


class _Failure(NamedTuple):
    message: str
    step: int | None
    tool: str | None = None
    fatal: bool = False


def rows_of(run: Run) -> Rows:
    calls = call_rows(run)
    tools = tool_rows(calls, resent_rows(run))
    found = [FindingRow(finding.step, finding.kind, finding.message) for finding in findings(run)]
    return Rows(step_rows(run), calls, tools, cause_rows(run, calls), found)


def step_rows(run: Run) -> list[StepRow]:
    costs = {call.step: call.dollars for call in run_cost(run).calls}
    rows = []
    for step in run.steps:
        usage = Usage() if step.usage is None or run.is_inherited(step) else step.usage
        error = root_message(step.error.message) if isinstance(step, Action) and step.error else None
        tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens
        duration = None if run.is_inherited(step) else step.duration
        rows.append(StepRow(step.position, step.kind, step.model, *tokens, costs.get(step.position), duration, error))
    return rows


@derived
def call_rows(run: Run) -> list[CallRow]:
    rows = [row for row in _agents_calls(run) if not run.is_inherited(run.step(row.step))]
    for action in run.actions:
        for child in () if run.is_inherited(action) else action.children:
            name = one_line(child.agent.name or "sub-agent")
            rows += (row._replace(step=action.position, agent=row.agent or name) for row in call_rows(child))
    return sorted(rows, key=lambda row: row.step)


def resent_rows(run: Run) -> list[CallRow]:
    """The inherited calls whose results the run sent again, and so paid for."""
    calls = _agents_calls(run) if run.parent else ()
    return [row for row in calls if row.sent_tokens and run.is_inherited(run.step(row.step))]


def _agents_calls(run: Run) -> Iterator[CallRow]:
    """Without those of sub-agents. What a step's results took is shared among its calls by the length of each."""
    uses = grouped(tool_uses(run), lambda use: use.step)
    if not uses:
        return
    dollars = message_dollars(run)
    sizes: Counter[tuple[int, str]] = Counter()
    sent: Counter[int] = Counter()
    paid: defaultdict[int, float] = defaultdict(float)
    for charge in spend_of(run).charges:
        step, part = charge.message.step, charge.message.part
        if part in ("observation", "error"):
            sizes[step, part] += charge.size
            sent[step] += charge.tokens
            paid[step] += dollars[charge.place] if dollars else 0.0
    for step, own in uses.items():
        size = sizes[step, "observation"] + sizes[step, "error"] or _unsent_size(run, step)
        length = sum(use.length for use in own)
        for use in own:
            share = use.length / length
            figures = round(size * share), round(sent[step] * share), None if dollars is None else paid[step] * share
            yield CallRow(step, None, one_line(use.tool), use.program, use.failed, use.cause, *figures)


def _unsent_size(run: Run, position: int) -> int:
    action = run.step(position)
    return estimate(action.observation or "") if isinstance(action, Action) else 0


def tool_rows(calls: list[CallRow], resent: Sequence[CallRow] = ()) -> list[ToolRow]:
    """`resent` are the run's `resent_rows`, which add only to what was sent and its cost."""
    made = _by_tool(calls)
    return [
        ToolRow(
            tool=tool,
            program=program,
            calls=len(own := made.get((tool, program), [])),
            failures=sum(1 for call in own if call.failed),
            tokens=sum(call.tokens for call in own),
            sent_tokens=sum(call.sent_tokens for call in sent),
            cost_usd=known_sum(call.cost_usd for call in sent),
            step=max(sent, key=lambda call: call.sent_tokens).step,
            failed_step=next((call.step for call in own if call.failed), None),
            unchecked=sum(call.failed is None for call in own),
        )
        for (tool, program), sent in _by_tool([*resent, *calls]).items()
    ]


def _by_tool(calls: list[CallRow]) -> dict[tuple[str, str], list[CallRow]]:
    return grouped(calls, lambda call: (call.tool, call.program or ""))


def cause_rows(run: Run, calls: list[CallRow]) -> list[CauseRow]:
    by_wording = grouped(_failures(run, calls), lambda failure: shared_wording(failure.message))
    working = {call.tool for call in calls if call.failed is False} | {INTERPRETER}
    working |= {one_line(use.tool) for use in tool_uses(run) if use.failed is False}  # Inherited calls show it too.
    rows = []
    for shared, failures in by_wording.items():
        first = failures[0]
        key = hashlib.sha256(shared.encode(errors="replace")).hexdigest()[:12]
        fatal = any(failure.fatal for failure in failures)
        is_broken = first.tool is not None and first.tool not in working and not is_misuse(first.message)
        outside = is_outage(first.message) or is_broken or (fatal and run.outcome == "crashed")
        steps = len({failure.step for failure in failures})
        rows.append(CauseRow(key, first.message, first.step, steps, first.tool, fatal, outside))
    return rows


def _failures(run: Run, calls: list[CallRow]) -> Iterator[_Failure]:
    """Failed calls, then errors that no call accounts for, also of sub-agents, then what ended the run."""
    yield from (_Failure(call.cause, call.step, call.tool) for call in calls if call.cause)
    explained = {call.step for call in calls if call.failed and call.agent is None}
    for action in (step for step in run.own_steps if isinstance(step, Action)):
        if action.hit_max_steps:
            yield _Failure("Reached max steps", action.position, fatal=True)
        elif action.error and (action.crashed or action.position not in explained):
            message = root_message(action.error.message) or one_line(action.error.type)
            yield _Failure(message, action.position, fatal=action.crashed)
        elif action.crashed and run.fatal_error is None:
            yield _Failure("Crashed", action.position, fatal=True)
        for child in action.children:
            below = (failure for failure in _failures(child, call_rows(child)) if failure.tool is None)
            yield from (_Failure(failure.message, action.position) for failure in below)
    if run.fatal_error is not None or crashed_outside_steps(run):
        yield _Failure(root_message(run.fatal_error or "") or "Crashed", len(run.steps) or None, fatal=True)
