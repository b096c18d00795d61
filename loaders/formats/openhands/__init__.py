"""OpenHands: lists and folders of its events, old or from the SDK, its CLI's output, and an eval's output.jsonl."""

from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.openhands import old_events, sdk_events
from steplens.loaders.formats.openhands.metrics import metrics_in, with_usage
from steplens.loaders.formats.protocol import Fields, Hooks
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of
from steplens.loaders.formats.shared.loose import dig, first, items, mapping, word
from steplens.loaders.formats.shared.requests import read_request, tools_of, with_request
from steplens.loaders.formats.shared.sessions import attach, gathered, mark_kept
from steplens.loaders.formats.shared.stated import check_totals
from steplens.model import Action, Agent, Json, Run
from steplens.text import plural

_SAMPLE = 10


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
    state = _state(file) if file else {}
    entries: list[Entry] = []
    for event in events:
        (old_events if old_events.is_event(event) else sdk_events).add(entries, event)
    metrics = metrics_in(record, state, events)
    spare = with_usage(entries, metrics)
    system, steps = steps_of(gathered(entries))
    mark_kept(steps, lambda event: (old_events if old_events.is_event(event) else sdk_events).kept_by(event))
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
            name=word(record, "metadata.agent_class") or "OpenHands", model=word(llm, "model"), tools=tools_of(tools)
        ),
        failure=word(record, "error") or (last.text if last and last.name == "Error" else None),
        format="OpenHands events",
        warnings=_left_out(events),
        metadata={key: item for key, item in record.items() if key != "history"} if value is record else {},
        name=word(record, "instance.problem_statement", "instance.Question")
        or (None if steps else word(record, "instruction")),
    )
    stated = dig(metrics[0], "accumulated_token_usage") if len(metrics) == 1 else None
    return [
        check_totals(run, input_tokens=dig(stated, "prompt_tokens"), output_tokens=dig(stated, "completion_tokens"))
    ]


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
    return file.path.parent.name == "event_cache" and opened != file.path.parent and bool(file.glob("../events"))


HOOKS = Hooks(read_in_file=read, is_step=_is_event, is_side_file=_is_side_file)
