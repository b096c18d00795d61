"""OpenHands: lists and folders of its events, old or from the SDK, its CLI's output, and an eval's output.jsonl."""

from dataclasses import replace
from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.openhands import delegates, old_events, sdk_events
from steplens.loaders.formats.openhands.delegates import AgentEvents
from steplens.loaders.formats.openhands.metrics import metrics_in, whole_usage, with_totals_checked, with_usage
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of
from steplens.loaders.formats.shared.loose import dig, first, items, mapping, word
from steplens.loaders.formats.shared.requests import read_request, tools_of, with_request
from steplens.loaders.formats.shared.sessions import attach, gathered, mark_kept, records_of
from steplens.model import Action, Agent, Json, Run, Step
from steplens.model.describe import without_markdown
from steplens.text import plural

_SAMPLE = 10
_FORMAT = "OpenHands events"


def _is_event(value: Json) -> bool:
    return old_events.is_event(value) or sdk_events.is_event(value)


def _events(history: Json) -> list[Fields]:
    """The first evals wrote pairs of an action and its observation."""
    return [mapping(event) for item in items(history) for event in items(item) or [item]]


def claims(value: Json) -> bool:
    if not isinstance(value, dict):
        return any(map(_is_event, _events(items(value)[:_SAMPLE])))
    is_record = {"instance_id", "test_result", "history"} <= value.keys()
    return is_record and (not value["history"] or claims(items(value["history"])))


def read(value: Json, wrapper: Fields, file: File | None = None) -> list[Run]:
    record = value if isinstance(value, dict) else wrapper
    events = _events(value["history"] if value is record else value)
    run = _run(events, record, file)
    if value is record:
        run = replace(run, metadata={key: item for key, item in record.items() if key != "history"})
    return [run]


def _run(events: list[Fields], record: Fields, file: File | None) -> Run:
    state, top = _state(file) if file else {}, delegates.by_agent(events)
    entries_by_agent = {id(agent): _entries(agent.events) for agent in _family(top)}
    entries = entries_by_agent[id(top)]
    places = {id(event): place for place, event in enumerate(events)}
    everyones = [entry for own in entries_by_agent.values() for entry in own]
    metrics = metrics_in(record, state, events)
    is_acp = any(event.get("kind") == "ACPToolCallEvent" for event in events) or dig(state, "agent.kind") == "ACPAgent"
    children = [_sub_agent(files) for files in delegates.folders_of(file)] if file else []
    theirs = {word(event, "llm_response_id") for child in children for event in _records(child)}
    if top.delegates:
        everyones.sort(key=lambda entry: places.get(id(entry.raw), len(places)))
    spare = [] if is_acp else with_usage(everyones, metrics, elsewhere=theirs)
    system, steps = _steps(top, entries_by_agent)
    for child in children:
        attach(steps, child, time=next((step.start for step in child.steps if step.start), None))
    if spare:  # These calls count in the run's tokens, but are not its actions.
        attach(steps, assemble((Action(adds=(), **facts) for facts in spare), agent=Agent(name="Other model calls")))
    llm = first(record, "metadata.llm_config", "metadata.llm") or dig(state, "agent.llm")
    tools = next(filter(None, (first(event, "tools", "args.tools") for event in events[:_SAMPLE])), None)
    last = next(
        (entry for entry in reversed(entries) if entry.kind in ("task", "reply") or entry.name == "Error"), None
    )
    run = assemble(
        with_request(steps, read_request(llm, [tool for tool in items(tools) if "function" in mapping(tool)])),
        system_prompt=system,
        agent=Agent(
            name=word(record, "metadata.agent_class") or "OpenHands",
            model=word(state, "agent.acp_model") or word(llm, "model"),
            tools=tools_of(tools),
        ),
        usage=whole_usage(metrics) if is_acp else None,
        failure=word(record, "error") or (last.text if last and last.name == "Error" else None),
        format=_FORMAT,
        warnings=_left_out(events),
        name=without_markdown(word(record, "instance.problem_statement", "instance.Question") or "")
        or (None if steps else word(record, "instruction")),
    )
    return with_totals_checked(run, metrics, events)


def _family(agent: AgentEvents) -> list[AgentEvents]:
    return [agent, *(member for delegate in agent.delegates for member in _family(delegate))]


def _entries(events: list[Fields]) -> list[Entry]:
    entries: list[Entry] = []
    for event in sdk_events.without_updates(events):
        (old_events if old_events.is_event(event) else sdk_events).add(entries, event)
    return entries


def _steps(agent: AgentEvents, entries: dict[int, list[Entry]]) -> tuple[str | None, list[Step]]:
    """An agent's system prompt and steps. `entries` are keyed by the agent's identity."""
    system, steps = steps_of(gathered(entries[id(agent)]))
    mark_kept(steps, lambda event: (old_events if old_events.is_event(event) else sdk_events).kept_by(event))
    for delegate in agent.delegates:
        own_system, own_steps = _steps(delegate, entries)
        if own_steps:
            child = assemble(own_steps, system_prompt=own_system, agent=Agent(name=delegate.name), format=_FORMAT)
            attach(steps, child, call_id=delegate.call_id)
    return system, steps


def _sub_agent(files: list[File]) -> Run:
    run = _run([mapping(value) for file in files for value in file.values()], {}, files[0])
    return replace(run, agent=replace(run.agent, name=None))


def _records(run: Run) -> list[Json]:
    return [event for member in run.family() for step in member.steps for event in records_of(step)]


def _left_out(events: list[Fields]) -> tuple[str, ...]:
    if not (count := sum(map(old_events.has_unknown_source, events))):
        return ()
    return (f"Left out {plural(count, 'action')} from neither the agent, the user nor the environment.",)


def _state(file: File) -> Fields:
    """The SDK keeps a conversation's settings and usage beside its folder of events."""
    found = file.glob("../base_state.json") if file.path.match("events/event-*.json") else []
    return next((mapping(value) for other in found for value in other.values()), {})


def _is_side_file(file: File, opened: PurePosixPath) -> bool:
    """A session also has its events in pages."""
    is_page = file.path.parent.name == "event_cache" and opened != file.path.parent and bool(file.glob("../events"))
    return is_page or delegates.is_delegates(file, opened)


HOOKS = Hooks(read_in_file=read, is_step=_is_event, is_side_file=_is_side_file)
