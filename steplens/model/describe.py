"""Runs and steps in a few words, the same on every screen."""

import json
import re
from itertools import dropwhile

from steplens.model import Action, Json, Outcome, Plan, Run, State, Step, Summary, Task, ToolCall, Unknown, derived
from steplens.model.commands import command_of, failed_line, unparsed_line
from steplens.model.patches import is_patch, patch_summary
from steplens.text import one_line

STATUS_WORDS: dict[Outcome | State, str] = {
    "answered": "Answered",
    "max_steps": "Hit max steps",
    "crashed": "Crashed",
    "unfinished": "No answer",
    "running": "Running",
    "lost": "Lost",
    "snapshot": "Was running",
}

_CODE_OPENING = re.compile(r"(?:^Code:\s*)?(?:<code>|```(?:py|python|tool_code)?\s*$)", re.MULTILINE)
_PLAN_BODY = re.compile(r"plan of action[^\n]*:\s*```")
_SETUP = ("import ", "from ", "#")
_CALLS = re.compile(r"(?<![\w.])(?!print\b)[A-Za-z_][\w.]*\(")
_CHANGE_OF_FOLDER = re.compile(r"\Acd \S+ && ")
_GIST_SOURCE = 4000
_MARKDOWN = re.compile(
    r"""^[ \t]*+(?:\#{1,6}[ ]|```[\w+-]*+[ \t\r]*$)
    | (?<![\w*)/])\*\*(?P<bold>[^\s*/][^*\n]{0,200})(?<!\s)\*\*(?![\w*(/])
    | (?<!`)`(?P<code>[^`\n]{1,200})`(?!`)
    | !?\[(?P<link>[^\[\]\n]{1,200})\]\(https?://[^\s)]{1,500}\)""",
    re.MULTILINE | re.VERBOSE,
)


@derived
def title(run: Run) -> str:
    task = next((turn.task for turn in run.turns if turn.task), "")
    return one_line(run.name or "") or prose_line(own_task(task)) or one_line(run.source or "Untitled run")


def own_task(task: str) -> str:
    """The manager's own words, without the template that smolagents puts around a sub-agent's task."""
    if not task.startswith("You're a helpful agent named"):
        return task
    return task.partition("\n---\nTask:\n")[2].rpartition("\n---\n")[0] or task


def prose_line(text: str, limit: int = 120) -> str:
    """The start of a text on one line, without Markdown's marks. Of a patch, what it changes."""
    if is_patch(text):
        return one_line(patch_summary(text), limit)
    start = text.lstrip()[:_GIST_SOURCE]
    return one_line(without_markdown(start), limit) or one_line(start, limit)


def without_markdown(text: str) -> str:
    return _MARKDOWN.sub(_without_marks, text)


def _without_marks(match: re.Match[str]) -> str:
    return match["code"] or (match["bold"] or match["link"] or "").replace("`", "")


def status(run: Run) -> Outcome | State:
    """The outcome, unless the run is still going or its recorder vanished: a key of `STATUS_WORDS`."""
    return run.state if run.state in ("running", "lost", "snapshot") else run.outcome


def inheritance(run: Run) -> str | None:
    """What a retried or restored run has from its parent."""
    if (parent := run.parent) is None:
        return None
    said = []
    if parent.step:
        steps = "Step 1 is" if parent.step == 1 else f"Steps 1–{parent.step:,} are"
        said.append(f"{steps} inherited, and not counted in tokens, cost or time.")
    if parent.edited:
        said.append(f"Edited: the observation of step {', '.join(map(str, parent.edited))}.")
    if parent.failure:
        said.append(f"The parent crashed: {one_line(parent.failure, 300)}")
    return " ".join(said)


def label(run: Run, step: Step) -> str:
    """The step in the agent's own terms, such as "Turn 2 · Step 1". A bare "Step 3" always means a position."""
    turn = f"Turn {run.turn_of(step.position).number} · "
    if isinstance(step, Action) and step.number is not None:
        return one_line(f"{turn}Step {step.number}")
    name = step.name if isinstance(step, Unknown) else step.kind.capitalize()
    return one_line(turn + name if len(run.turns) > 1 else name)


def own_number(run: Run, step: Step) -> str:
    """The step's turn and the agent's own number for it, each only where it adds to the position."""
    words = [f"turn {run.turn_of(step.position).number}"] if len(run.turns) > 1 else []
    if isinstance(step, Action) and step.number not in (None, step.position):
        words.append(f"the agent counts it as {step.number}")
    return one_line(", ".join(words))


def full_label(run: Run, step: Step) -> str:
    """Its position, which findings and links go by, and then the agent's own number: "Step 5 (Turn 2 · Step 1)"."""
    numbered = isinstance(step, Action) and step.number is not None
    return f"Step {step.position} ({label(run, step)})" if numbered else f"Step {step.position}"


def as_text(value: Json, *, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def call_text(call: ToolCall) -> str:
    """A tool call as one would write it: `search(query='frost')`."""
    if isinstance(call.arguments, dict):
        arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
    else:
        arguments = "" if call.arguments is None else repr(call.arguments)
    return f"{call.name}({arguments})"


def thought(action: Action) -> str:
    """What the model wrote, less the code that is shown beside it."""
    text = action.output or ""
    if action.code is not None:
        text = _structured_thought(text) or _CODE_OPENING.split(text, maxsplit=1)[0]
    return text.strip().removeprefix("Thought:").strip()


def _structured_thought(output: str) -> str | None:
    if not output.lstrip().startswith("{"):
        return None
    try:
        return str(json.loads(output)["thought"])
    except (ValueError, KeyError, RecursionError):
        return None


def gist(step: Step) -> str:
    """What the step did, on one line, after the name of who did it if several took part."""
    return one_line(f"{step.speaker}: {_gist(step)}") if step.speaker else _gist(step)


def _gist(step: Step) -> str:
    """Of a step that failed, the line or the call that failed comes first."""
    if isinstance(step, Action):
        return one_line(_work_gist(step)) or prose_line(_words_of(step))
    if isinstance(step, Plan):
        return prose_line(_PLAN_BODY.split(step.text, maxsplit=1)[-1].strip().removesuffix("```"))
    if isinstance(step, Task):
        return prose_line(own_task(step.text))
    return prose_line(step.text) if isinstance(step, Summary | Unknown) else ""


def call_gist(call: ToolCall) -> str:
    """A call on one line, with nothing escaped. Of a shell or an interpreter, just what it ran."""
    if command := command_of(call):
        lines = [line.strip() for line in command[:_GIST_SOURCE].splitlines() if line.strip()]
        work = list(dropwhile(lambda line: line.startswith("#"), lines)) or lines
        return one_line(_CHANGE_OF_FOLDER.sub("", " ↵ ".join(work)))
    if not isinstance(call.arguments, dict):
        return one_line(f"{call.name}({'' if call.arguments is None else _unescaped(call.arguments)})")
    if list(call.arguments) == ["code"] and isinstance(code := call.arguments["code"], str) and code.strip():
        return code_gist(code)
    arguments = ", ".join(f"{name}={_unescaped(value)}" for name, value in call.arguments.items())
    return one_line(f"{call.name}({arguments})")


def code_gist(code: str) -> str:
    """From its first call on, without imports and comments."""
    lines = [line.strip() for line in code[:_GIST_SOURCE].splitlines() if line.strip()]
    work = [line for line in lines if not line.startswith(_SETUP)] or lines
    first = next((index for index, line in enumerate(work) if _CALLS.search(line)), 0)
    return one_line("; ".join(work[first:]))


def _unescaped(value: Json) -> str:
    if not isinstance(value, str):
        return repr(value)
    quote = '"' if "'" in value[:_GIST_SOURCE] else "'"
    return f"{quote}{value[:_GIST_SOURCE]}{quote}"


def _work_gist(action: Action) -> str:
    if action.hit_max_steps:
        return "Reached max steps"
    message = action.error.message if action.error else ""
    calls = action.calls or action.attempted
    if len(calls) <= 1 and (line := failed_line(message) or unparsed_line(message) or "").strip():
        return line
    if action.code:
        return code_gist(action.code)
    failed = {index for index, result in enumerate(action.results) if result.failed}
    is_paired = len(action.results) == len(calls)
    ordered = sorted(enumerate(calls), key=lambda pair: not (is_paired and pair[0] in failed))
    return "; ".join(call_gist(call) for _, call in ordered[:40])


def _words_of(action: Action) -> str:
    crash = "The agent crashed here" if action.crashed else None
    failure = action.error.message if action.error else crash
    return thought(action) or action.answer or failure or action.observation or "No output"


def action_text(action: Action) -> str:
    """What an action ran: its code, or else its tool calls. Arguments are sorted, as some files save them."""
    if action.code is not None:
        return action.code.strip()
    return "\n".join(call_text(_sorted(call)) for call in action.calls or action.attempted)


def _sorted(call: ToolCall) -> ToolCall:
    if not isinstance(call.arguments, dict):
        return call
    return ToolCall(call.name, dict(sorted(call.arguments.items(), key=lambda item: str(item[0]))))
