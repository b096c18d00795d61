"""The table of formats: a module of this folder and one row here for each."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePosixPath
from typing import NamedTuple, cast

from steplens.errors import InputError
from steplens.loaders.files.folders import File
from steplens.loaders.formats.protocol import Format, Hooks
from steplens.model import Json

ENTRY_POINTS = "steplens.loaders"


class _Row(NamedTuple):
    module: str
    title: str | None
    """What a refusal calls it, unless another row's title covers it."""
    signs: tuple[str, ...]
    """Words of which its files have at least one near their start."""
    is_text: bool = False
    """It has the hook `claims_text`."""


# In the order in which they are offered a value: the most general format is last.
_BEFORE_PLUGINS = (
    _Row("steps", "smolagents steps", ("step", "Step", "task", "observation")),
    _Row("saved", None, ("record",)),
)
_AFTER_PLUGINS = (
    _Row("qwen_code", "Qwen Code transcripts", ("parentUuid",)),
    _Row("claude_code", "Claude Code transcripts", ("sessionId", "session_id", "parentUuid")),
    _Row("pi", "pi sessions", ("cwd", "cacheRead")),
    _Row("opencode", "opencode sessions", ("sessionID",)),
    _Row("gemini_cli", "Gemini CLI sessions", ("projectHash",)),
    _Row("cline", "Cline tasks", ("role",)),
    _Row("tau2", "tau2-bench results", ("agent_info", "termination_reason")),
    _Row("pydantic_ai", "pydantic-ai messages", ("part_kind", "parts")),
    _Row("openai_agents", "OpenAI Agents SDK runs", ("trace.span", "schemaVersion")),
    _Row("litellm_logs", "LiteLLM logs", ("call_type",)),
    _Row("group_chat", "AutoGen group chats", ("source", "role")),
    _Row("codex", "Codex rollouts", ("payload", "record_type")),
    _Row("inspect_ai", "Inspect logs", ("eval", "epoch")),
    _Row("openhands", "OpenHands events", ("source", "instance_id")),
    _Row("swe_agent", "SWE-agent trajectories", ("trajectory",)),
    _Row("vercel_devtools", "Vercel AI SDK devtools files", ("step_number",)),
    _Row("atif", "ATIF", ("step",)),
    _Row("langsmith", "LangSmith runs", ("run_type",)),
    _Row("spans", "OpenTelemetry spans", ("span", "Span", "observations", "run_type")),
    _Row("console", "smolagents console output", ("Step",), is_text=True),
    _Row("tinygent", "tinygent memories", ("chat", "content")),
    _Row("abridged", None, ("role", "content")),
    _Row("chat", "chat messages", ("role", "content")),
)
_ROWS = (*_BEFORE_PLUGINS, *_AFTER_PLUGINS)

TITLES = [row.title for row in (*_BEFORE_PLUGINS, *reversed(_AFTER_PLUGINS)) if row.title]
SIGNS = {sign for row in _ROWS for sign in row.signs}
_NO_HOOKS = Hooks()


def in_order() -> Iterator[Format]:
    """Every format, third parties' too, in the order in which they are offered a value."""
    yield from (_module(row.module) for row in _BEFORE_PLUGINS)
    yield from plugins()
    yield from (_module(row.module) for row in _AFTER_PLUGINS)


def of_text(start: str) -> Format | None:
    """The format that claims a text by its start, if it is one that is not JSON."""
    candidates = (_module(row.module) for row in _ROWS if row.is_text)
    return next((format_ for format_ in candidates if hooks_of(format_).claims_text(start)), None)


@cache
def all_hooks() -> list[Hooks]:
    """The hooks of the built-in formats that have any."""
    found = (hooks_of(_module(row.module)) for row in _ROWS)
    return [hooks for hooks in found if hooks is not _NO_HOOKS]


def hooks_of(format_: Format | None) -> Hooks:
    """A third party's loader may use the name `HOOKS` for something else."""
    hooks = getattr(format_, "HOOKS", None)
    return hooks if isinstance(hooks, Hooks) else _NO_HOOKS


def is_side_file(file: File, opened: PurePosixPath) -> bool:
    """Whether a file in the opened folder is bookkeeping, or is read along with another one."""
    return any(hooks.is_side_file(file, opened) for hooks in all_hooks())


def is_step(value: Json) -> bool:
    """Whether an object may be one step of a run, in any format."""
    return any(hooks.is_step(value) for hooks in all_hooks())


@cache
def _module(name: str) -> Format:
    """A format is imported when it is first offered something."""
    return cast(Format, import_module(f"{__name__}.{name}"))


@cache
def plugins() -> list[Format]:
    from importlib.metadata import entry_points

    found = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            found.append(entry.load())
        except Exception as error:
            raise InputError(f"The installed loader “{entry.name}” can't be imported: {error!r}.") from error
    return found
