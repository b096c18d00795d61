"""Each use of a tool in a run: which tool or program, and how it ended."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from steplens.findings.causes import root_message
from steplens.model import Action, Run, ToolCall, ToolResult, derived
from steplens.model.commands import command_of, failed_line
from steplens.model.results import paired
from steplens.model.tool_use import INTERPRETER, tools_used

_QUOTED = re.compile(r"'[^']*+'|\"(?:[^\"\\]++|\\.)*+\"|#(?<!\S#).*")
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_PREAMBLE = frozenset(["cd", "export", "source", ".", "set", "pushd", "conda", "unset"])
_WRAPPERS = frozenset(["sudo", "timeout", "time", "env", "nohup", "exec", "xargs", "do", "then"])
_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:\n\2(?=\s|$)|\Z)", re.DOTALL)
_PROGRAM = re.compile(r"\.|[A-Za-z_][\w.+-]{0,40}")
_VERSIONED = re.compile(r"(python|pip)[\d.]+")
_SEARCHES = frozenset(["grep", "egrep", "rg", "which", "diff", "cmp", "test", "pgrep"])
"""Programs for which status 1 with no complaint is an answer."""


class ToolUse(NamedTuple):
    step: int
    tool: str
    program: str | None
    """What a shell tool ran."""
    failed: bool | None
    """None where the source has no result for the call."""
    cause: str | None
    """The root message of the failure. A search that found nothing has none."""
    length: int
    """Characters of the result, as a weight for sharing out the step's tokens."""


@derived
def tool_uses(run: Run) -> list[ToolUse]:
    """One agent's own. A step of code gives one for each tool that it names, or else one for the interpreter."""
    in_code = tools_used(run) if any(action.code for action in run.actions) else {}
    uses: list[ToolUse] = []
    for action in run.actions:
        pairs = paired(action)
        if action.code and all(call.name == INTERPRETER for call, _ in pairs):
            uses += _of_code(action, in_code[action.position], pairs[0][1] if pairs else None)
        else:
            uses += (_of_call(action, call, result) for call, result in pairs)
    return uses


def _of_call(action: Action, call: ToolCall, result: ToolResult | None) -> ToolUse:
    programs = programs_of(call)
    program = programs[0] if programs else None
    if result is None:
        return ToolUse(action.position, call.name, program, None, None, 1)
    cause = root_message(result.text) if result.failed else None
    if cause == "":
        is_search = not _SEARCHES.isdisjoint(programs)
        cause = None if is_search else f"{program or call.name} failed with no output"
    return ToolUse(action.position, call.name, program, result.failed, cause, len(result.text) + 1)


def _of_code(action: Action, tools: list[str], result: ToolResult | None) -> Iterator[ToolUse]:
    """A failure is the tool's if the failing line calls it. What came after that line never ran."""
    error = action.error.message if action.error and not action.hit_max_steps else None
    failure = error or (result.text if result and result.failed else None)
    if failure is None:
        yield from (ToolUse(action.position, tool, None, False, None, 1) for tool in tools or [INTERPRETER])
        return
    cause = root_message(failure) or None
    line = failed_line(failure)
    code = action.code or ""
    if line is None:
        culprit = tools[0] if error is None and len(tools) == 1 else INTERPRETER
    else:
        culprit = next((tool for tool in tools if f"{tool}(" in line and tool != "final_answer"), INTERPRETER)
        ran = code[: max(0, code.find(line))]
        earlier = [tool for tool in tools if tool != culprit and f"{tool}(" in ran]
        yield from (ToolUse(action.position, tool, None, False, None, 1) for tool in earlier)
    yield ToolUse(action.position, culprit, None, True, cause, 1)


def programs_of(call: ToolCall) -> list[str]:
    """The programs that a shell tool's command runs, without `cd` and the like. Empty for any other tool."""
    if (command := command_of(call)) is None:
        return []
    parts = _SEPARATOR.split(_QUOTED.sub(" ", _HEREDOC.sub(r"\3", command)[:4000]))
    programs = [program for part in parts if (program := _program(part.split()))]
    work = [program for program in programs if program not in _PREAMBLE]
    writes_first = "<<" in command and len(work) > 1 and work[0] == "cat"
    return work[1:] if writes_first else work or programs


def _program(words: list[str]) -> str | None:
    for word in words:
        name = word.strip("(){}").rpartition("/")[2]
        if name not in _WRAPPERS and "=" not in word and _PROGRAM.fullmatch(name):
            return versioned[1] if (versioned := _VERSIONED.fullmatch(name)) else name
    return None
