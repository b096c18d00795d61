"""SWE-agent's .traj files. `history` is the conversation, and each item of `trajectory` has a copy of its start."""

from dataclasses import replace

from steplens.loaders.files.folders import File
from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.chat.shell import ending, problem
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, answered, steps_of
from steplens.loaders.formats.shared.loose import decoded, dig, first, items, mapping, word
from steplens.loaders.formats.shared.requests import read_request, with_request
from steplens.loaders.formats.shared.sessions import copied_context, with_prompts
from steplens.loaders.formats.shared.stated import check_totals
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Agent, Json, Run, ToolCall
from steplens.model.describe import without_markdown

_COPIES = ("query", "messages")


def claims(value: Json) -> bool:
    return any(
        {"action", "observation", "response"} <= mapping(step).keys() for step in items(dig(value, "trajectory"))[:1]
    )


def read(value: Json, wrapper: Fields, file: File | None = None) -> list[Run]:
    trajectory = list(map(mapping, value["trajectory"]))
    # A file that is cut off has no history, which is written after the trajectory.
    entries = _history(items(value.get("history")) or items(first(trajectory[-1], *_COPIES)))
    replies = [entry for entry in entries if entry.kind == "reply"]
    if 0 < len(replies) <= len(trajectory) and entries[-1].kind == "reply":
        entries += _result(trajectory[len(replies) - 1])
    for step in trajectory[len(replies) :]:
        replies.append(_reply(step))
        entries += [replies[-1], *_result(step)]
    prompts = {id(reply.raw): _query(step) for reply, step in zip(replies, trajectory, strict=False)}
    system, steps = steps_of(entries)
    answer, failure, warnings = ending([], value)
    if answer is not None:
        answered(steps, answer)
    config, stats = decoded(value.get("replay_config")), mapping(dig(value, "info.model_stats"))
    counts = {
        "input": stats.get("tokens_sent"),
        "output": stats.get("tokens_received"),
        "cost": stats.get("instance_cost") or None,
    }
    task_id = file.path.stem if file and file.path.suffix == ".traj" else None
    run = with_prompts(
        with_request(steps, read_request(dig(config, "agent.model"))),
        prompts,
        lambda message: entries_of([message]),
        system_prompt=system,
        agent=Agent(name="SWE-agent", model=word(config, "agent.model.name")),
        usage=read_usage(counts),
        task_id=word(config, "problem_statement.id") or task_id,
        failure=failure,
        format="SWE-agent trajectory",
        warnings=warnings + _attempts(value),
        metadata={
            key: item
            for key, item in value.items()
            if key not in ("trajectory", "history", "attempts", "replay_config")
        },
        name=without_markdown(word(config, "problem_statement.text", "problem_statement.problem_statement") or "")
        or problem(entries),
    )
    return [check_totals(run, calls=stats.get("api_calls"))]


def _history(history: list[Json]) -> list[Entry]:
    """After the task, a user message is an observation. A reply without tool calls has its command beside its text."""
    shown = [message for message in history if dig(message, "is_demo")]
    entries = entries_of(message for message in history if not dig(message, "is_demo"))
    has_replied = False
    for entry in entries:
        if entry.kind == "task" and has_replied:
            entry.kind = "result"
        elif entry.kind == "reply" and not entry.calls and (command := word(entry.raw, "action")):
            entry.calls, entry.seen_calls = (_call(command),), ""
        has_replied |= entry.kind == "reply"
    if shown:
        demonstration = replace(copied_context(entries_of(shown)), name="Demonstration")
        entries.insert(sum(entry.kind == "system" for entry in entries[:1]), demonstration)
    return entries


def _call(command: str) -> ToolCall:
    return ToolCall("bash", {"command": command.strip()})


def _reply(step: Fields) -> Entry:
    calls = (_call(command),) if (command := word(step, "action")) else ()
    raw = {key: item for key, item in step.items() if key not in _COPIES}
    return Entry("reply", word(step, "response") or "", calls=calls, seen_calls="", raw=raw)


def _result(step: Fields) -> list[Entry]:
    return [Entry("result", observation)] if (observation := word(step, "observation")) else []


def _query(step: Fields) -> list[Json]:
    """From release 1.1 on, the prompt as it was sent: history processors shorten old observations."""
    return [message for message in items(step.get("query")) if word(message, "role")]


def _attempts(value: Fields) -> tuple[str, ...]:
    if (count := len(items(value.get("attempts")))) < 2:
        return ()
    return (f"These steps are the one of {count} attempts that was chosen. The tokens and the cost are those of all.",)


HOOKS = Hooks(read_in_file=read)
