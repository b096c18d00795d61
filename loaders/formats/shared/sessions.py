"""What the logs of agent tools have in common: replies in pieces, added context, compactions and sub-agents."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from steplens.loaders.formats.shared.conversation import Entry, messages_of, with_gaps_named
from steplens.loaders.formats.shared.loose import items
from steplens.loaders.formats.shared.usage import amount
from steplens.model import Action, Json, Run, Step, Summary, Unread, Usage
from steplens.model.builder import RunBuilder
from steplens.text import plural


def gathered(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with all pieces of a reply and then its calls' results where its first piece was."""
    blocks: list[list[Entry]] = []
    by_reply: dict[str | None, list[Entry]] = {}
    by_call: dict[str | None, list[Entry]] = {}
    for entry in entries:
        block = None
        if entry.kind == "reply" and entry.reply_id is not None:
            block = by_reply.get(entry.reply_id)
            entry.joins = block is not None
        elif entry.kind == "result" and entry.call_id is not None:
            block = by_call.get(entry.call_id)
        if block is None:
            block = by_reply[entry.reply_id] = []
            blocks.append(block)
        block.append(entry)
        by_call.update((call.id, block) for call in entry.calls)
    return [entry for block in blocks for entry in sorted(block, key=lambda entry: entry.kind != "reply")]


def add_context(entries: list[Entry], entry: Entry) -> None:
    """Append text that the tool put into the prompt: as part of a step that is under way, else as a step."""
    if entries and entries[-1].kind in ("task", "result", "aside"):
        entries.append(replace(entry, kind="aside", time=None))
    else:
        entries.append(replace(entry, kind="note", name="Context"))


def copied_context(entries: Sequence[Entry]) -> Entry:
    """One step for history that the model saw here, but that another run made and paid for."""
    compactions = [place for place, entry in enumerate(entries) if entry.facts.get("replaces")]
    entries = entries[max(compactions, default=0) :]
    adds = tuple(message for entry in entries for message in entry.facts.get("adds") or messages_of(entry))
    text = "\n\n".join(entry.text for entry in entries if entry.text)
    return Entry("note", text, name="Copied context", facts={"adds": adds})


def side_call(purpose: str, usage: Usage, model: str | None) -> Entry:
    """What was spent outside the conversation, such as by a tool or to keep the cache warm."""
    return Entry("note", purpose, seen="", name="Other model call", facts={"usage": usage, "model": model})


def records_of(step: Step) -> list[Json]:
    """The lines or events that a step was made of."""
    return items(step.raw) or ([] if step.raw is None else [step.raw])


def mark_kept(steps: list[Step], kept_by: Callable[[Json], Callable[[Json], bool]]) -> None:
    """Set `keeps` in place. `kept_by` takes a compaction's record, and says of an earlier record whether it stays."""
    held: list[int] = []
    for place, step in enumerate(steps):
        if isinstance(step, Summary) and step.replaces and step.raw:
            stays = kept_by(records_of(step)[0])
            held = [earlier for earlier in held if any(map(stays, records_of(steps[earlier])))]
            steps[place] = replace(step, keeps=tuple(earlier + 1 for earlier in held))
        else:
            held.append(place)


def attach(steps: list[Step], child: Run, *, call_id: str | None = None, time: float | None = None) -> None:
    """Put a sub-agent, in place, under the action that made this call, or was under way at this time, or is last."""
    actions = [(place, step) for place, step in enumerate(steps) if isinstance(step, Action)]
    if not actions:
        steps.append(Action(adds=(), children=(child,)))
        return
    callers = [found for found in actions if call_id and any(call.id == call_id for call in found[1].calls)]
    begun = [found for found in actions if time is None or (found[1].start or 0) <= time]
    place, action = (callers or begun or actions[:1])[-1]
    steps[place] = replace(action, children=(*action.children, child))


def exited_badly(code: Json) -> bool:
    """Whether a return code is above 0. OpenHands writes -1 for a command that is still running."""
    return bool(amount(code))


def unread_agents(steps: list[Step], missing_agents: int) -> Unread | None:
    """For `Run.unread`: the sub-agents that it lacks, with those that its sub-agents lack."""
    children = [child for step in steps if isinstance(step, Action) for child in step.children]
    count = max(missing_agents, 0) + sum(child.unread.agents for child in children if child.unread)
    return Unread(agents=count) if count else None


def what_is_left_out(steps: list[Step], *, missing_agents: int, unread_lines: int) -> tuple[str, ...]:
    """Warnings for a run. They include its sub-agents', since its totals do."""
    warnings = []
    if missing_agents > 0:
        agents = plural(missing_agents, "sub-agent")
        warnings.append(f"The totals leave out {agents}, whose steps are neither in this file nor beside it.")
    if unread_lines:
        lines = plural(unread_lines, "line")
        warnings.append(f"Left out {lines} of the conversation with an unknown type or no readable message.")
    children = [child for step in steps if isinstance(step, Action) for child in step.children]
    theirs = Counter((child.agent.name, warning) for child in children for warning in child.warnings)
    for (name, warning), count in theirs.items():
        who = "Sub-agent" if count == 1 else f"Each of {plural(count, 'sub-agent')}"
        warnings.append(f"{who} {name}: {warning}" if name else f"{who}: {warning}")
    return tuple(warnings)


def with_prompts(
    steps: list[Step], prompts: dict[int, list[Json]], read: Callable[[Json], list[Entry]], **facts: Any
) -> Run:
    """The run of steps with recorded prompts, which are keyed by the identity of a step's first record."""
    builder = RunBuilder()
    known: dict[int, list[int]] = {}

    def places(written: Json) -> list[int]:
        if id(written) not in known:
            messages = (message for entry in read(written) for message in messages_of(entry))
            known[id(written)] = [builder.intern(replace(message, part="other")) for message in messages]
        return known[id(written)]

    for step in steps:
        prompt = next((prompts.get(id(record), []) for record in records_of(step)), [])
        builder.add(step, [place for written in prompt for place in places(written)] or None)
    return with_gaps_named(builder.build(**facts))
