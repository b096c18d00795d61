"""Agents that act through plain text, such as mini-swe-agent: after the first, a user message is an observation."""

import re
from dataclasses import replace

from steplens.loaders.formats.shared.conversation import Entry
from steplens.loaders.formats.shared.loose import dig, first, word
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Error, Json, Step, ToolCall, Unknown
from steplens.model.describe import prose_line
from steplens.model.steps import CLOSING_MESSAGE
from steplens.prompts.items import TEXT_RESULT
from steplens.text import one_line

_COMMAND = re.compile(r"^```(?:bash|mswea_bash_command)[ \t]*\n", re.MULTILINE)
_PROBLEM = re.compile(r"Consider the following PR description:\s|Here's the issue text:\s+ISSUE:\s")
_STOP = "###STOP###"


def is_mini_swe(entries: list[Entry], wrapper: dict[str, Json]) -> bool:
    if "mini-swe" in (word(wrapper, "trajectory_format") or "") or dig(wrapper, "info.mini_version"):
        return True
    return any(entry.text.startswith("<returncode>") or dig(entry.raw, "extra.response") for entry in entries)


def reread(entries: list[Entry], *, mini_swe: bool) -> list[Entry]:
    """Make results of the user messages that are observations."""
    found: list[Entry] = []
    asked, closing = False, _closing_entry(entries)
    for entry in entries:
        last = found[-1] if found else Entry("system")
        if found and (entry is closing or (entry.kind == "note" and entry.name == "exit")):
            found.append(replace(entry, kind="aside", seen=""))
        elif dig(entry.raw, "extra.interrupt_type") == "FormatError":
            # The reply that broke the format was paid for, but is kept out of the history.
            found.append(Entry("reply", facts={"usage": read_usage(dig(entry.raw, "extra.response.usage"))}))
            found.append(replace(entry, kind="result", error=Error("FormatError", entry.text)))
        elif entry.kind == "task" and last.kind == "reply" and asked and (mini_swe or _is_observation(entry)):
            found.append(replace(entry, kind="result"))
        else:
            found.append(_with_command(entry) if mini_swe and entry.kind == "reply" else entry)
        asked |= entry.kind == "task"
    return found


def _closing_entry(entries: list[Entry]) -> Entry | None:
    """The message with which a simulated user ended the conversation. No model saw it."""
    is_closing = len(entries) > 1 and entries[-1].kind == "task" and _STOP in entries[-1].text
    return entries[-1] if is_closing else None


def closing_steps(entries: list[Entry]) -> list[Step]:
    """The user's closing message as a step, if there is one. It starts no turn."""
    closing = _closing_entry(entries)
    return [Unknown(name=CLOSING_MESSAGE, text=closing.text, adds=())] if closing else []


def _is_observation(entry: Entry) -> bool:
    return bool(TEXT_RESULT.match(entry.text)) or dig(entry.raw, "message_type") == "observation"


def _with_command(reply: Entry) -> Entry:
    opening = None if reply.calls else _COMMAND.search(reply.text)
    if opening is None:
        return reply
    command = reply.text[opening.end() :].partition("\n```")[0]
    return replace(reply, calls=(ToolCall("bash", {"command": command}),), seen_calls="")


def problem(entries: list[Entry]) -> str | None:
    """The issue's own text, where the task is mini-swe-agent's or SWE-agent's template around one."""
    task = next((entry.text for entry in entries if entry.kind == "task"), "")
    match = _PROBLEM.search(task[:200])
    return prose_line(task[match.end() :]) if match else None


def ending(history: list[Json], wrapper: dict[str, Json]) -> tuple[str | None, str | None, tuple[str, ...]]:
    """What the exit status of mini-swe-agent or SWE-agent means: (answer, failure, warnings)."""
    facts = {"info": wrapper.get("info"), "last": history[-1] if history else None}
    status = word(facts, "info.exit_status", "last.extra.exit_status")
    if status is None:
        return None, None, ()
    if status.lower().startswith("submitted"):
        submission = first(facts, "info.submission", "last.extra.submission")
        return submission if isinstance(submission, str) else "", None, ()
    exception = word(facts, "last.extra.exception_str", "info.exception_str")
    if exception or status.endswith(("Error", "Exception")):
        return None, f"{status}: {exception}" if exception and status not in exception else exception or status, ()
    return None, None, (f"The agent stopped with the status {one_line(status, 60)}.",)
