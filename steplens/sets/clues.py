"""All that is kept of a run to say why it failed, as a row. It doesn't depend on the score or on other runs."""

import hashlib
import json
from dataclasses import asdict
from typing import NamedTuple

import orjson

from steplens.compare.calls import CallKey, call_keys
from steplens.findings.finding import Finding, RelatedStep
from steplens.findings.reasons import answers, clues, coding
from steplens.findings.reasons.expected_calls import compared_tools
from steplens.model import Json, Run
from steplens.model.expected import expected_of
from steplens.sets.rows import ClueRow
from steplens.text import one_line

_MOST_CALLS = 200
"""Runs are compared by this many of their first calls."""


class ToolComparison(NamedTuple):
    is_expected: bool
    departures: list[str]
    """The arguments that differ from the expected ones, and "" if a call is missing or extra."""


class Work(NamedTuple):
    """What a run did, to compare it with another."""

    calls: list[CallKey]
    last_step: int
    files: dict[str, str]
    """A hash of the change to each file of its patch."""
    edit_step: int | None
    states_expected: bool


def clue_row(run: Run) -> ClueRow:
    found = clues(run)
    tools = {
        tool: ToolComparison(is_expected, sorted({clue.argument or "" for clue in found if clue.tool == tool}))
        for tool, is_expected in compared_tools(run).items()
    }
    has_expected_calls = expected_of(run).calls is not None and bool(run.actions)
    return ClueRow(
        json.dumps(tools, sort_keys=True) if has_expected_calls else "",
        json.dumps(_work(run)) if run.actions else "",
        json.dumps([{name: value for name, value in asdict(clue).items() if name != "step"} for clue in found]),
    )


def _work(run: Run) -> Work:
    files = {
        one_line(path): hashlib.sha256(lines.encode(errors="replace")).hexdigest()[:10]
        for path, lines in coding.patch_files(coding.patch_of(run) or "").items()
    }
    edit = coding.last_edit(run) if files else None
    calls = [key for key in call_keys(run) if key.tool != "final_answer"][:_MOST_CALLS]
    return Work(calls, run.actions[-1].position, files, edit[0] if edit else None, answers.states_expected(run))


def outline(row: ClueRow) -> str:
    """All of a run's clues that bears on the kind and the tool of its reason, and on what its eval learns from it."""
    found = [(clue["kind"], clue["tool"], clue["argument"], clue["steps"]) for clue in json.loads(row.findings)]
    return repr([row.tools, *((*clue, steps[-1:] if clue[0] == "extra_call" else None) for *clue, steps in found)])


def tools_in(row: ClueRow) -> dict[str, ToolComparison]:
    return {tool: ToolComparison(*fields) for tool, fields in json.loads(row.tools).items()}


def work_in(row: ClueRow) -> Work:
    calls, *rest = orjson.loads(row.work)
    return Work([CallKey(*call) for call in calls], *rest)


def clues_in(row: ClueRow) -> list[Finding]:
    return list(map(_finding, json.loads(row.findings)))


def _finding(fields: dict[str, Json]) -> Finding:
    fields["steps"] = tuple(fields["steps"])
    fields["related"] = tuple(RelatedStep(**step) for step in fields["related"])
    return Finding(**fields)
