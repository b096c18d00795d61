"""What `result.to_state().to_json()` gives, and `RunState.toJSON()` in JavaScript."""

from collections.abc import Iterator
from dataclasses import replace

from steplens.loaders.formats.chat.content import result_of
from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of
from steplens.loaders.formats.shared.loose import decoded, first, items, mapping, word
from steplens.loaders.formats.shared.sessions import attach, gathered
from steplens.loaders.formats.shared.stated import check_totals
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Agent, Json, Run, Usage

_MAX_NESTED = 50


def is_state(value: Json) -> bool:
    return "$schemaVersion" in mapping(value) and first(value, "model_responses", "modelResponses") is not None


def run_of(state: Json, depth: int = 0) -> Run:
    given = first(state, "original_input", "originalInput")
    entries = [Entry("task", given)] if isinstance(given, str) else entries_of(map(_item, items(given)))
    generated = items(first(state, "session_items") or first(state, "generated_items", "generatedItems"))
    made = [(_item(first(one, "raw_item", "rawItem")), word(one, "agent.name")) for one in generated]
    speakers = {word(item, "call_id", "id"): name for item, name in made}
    for response in items(first(state, "model_responses", "modelResponses")):
        output = list(map(_item, items(first(response, "output"))))
        found = entries_of([{"object": "response", "output": output}]) if output else [Entry("reply")]
        speaker = next(filter(None, (speakers.get(word(item, "call_id", "id")) for item in output)), None)
        found[0].joins, found[0].raw = False, response
        found[0].facts |= {"usage": _usage(first(response, "usage")), "speaker": speaker}
        entries += found
    entries += (replace(result_of(item), raw=item) for item, _ in made if _is_result(item))
    for place, entry in enumerate(entries):  # The pieces of a reply must stay together.
        entry.reply_id = entries[place - 1].reply_id if entry.joins and entry.raw is None else str(place)
    system, steps = steps_of(gathered(entries))
    for call_id, nested in _waiting_agents(state) if depth < _MAX_NESTED else ():
        child = run_of(nested, depth + 1)
        attach(
            steps,
            replace(child, agent=Agent(name=word(nested, "current_agent.name", "currentAgent.name"))),
            call_id=call_id,
        )
    # A sub-agent shares the count of the run that called it.
    stated = (None if depth else _usage(first(state, "context.usage"))) or Usage()
    run = assemble(steps, system_prompt=system, format="OpenAI Agents SDK state")
    return check_totals(run, input_tokens=stated.input_tokens, output_tokens=stated.output_tokens)


def _waiting_agents(state: Json) -> Iterator[tuple[str | None, Json]]:
    """The state of each agent that runs as a tool and waits for an approval, with its call. One that ended has none."""
    calls = items(first(state, "last_processed_response.functions"))
    found = [(word(call, "tool_call.call_id"), first(call, "agent_run_state")) for call in calls]
    found += [
        (key.rpartition(":")[2], decoded(text)) for key, text in mapping(first(state, "pendingAgentToolRuns")).items()
    ]
    return ((call_id, nested) for call_id, nested in found if is_state(nested))


def _item(written: Json) -> dict[str, Json]:
    """An item under the API's own names, which the JavaScript SDK changes."""
    item = mapping(written)
    if item.get("type") == "function_call_result":
        item = item | {"type": "function_call_output", "output": first(item, "output.text", "output")}
    return item | {"call_id": item["callId"]} if "callId" in item else item


def _is_result(item: dict[str, Json]) -> bool:
    return (word(item, "type") or "").endswith("_call_output")


def _usage(counts: Json) -> Usage | None:
    """Each group of details is a list of one."""
    names = {"inputTokensDetails": "input_tokens_details", "outputTokensDetails": "output_tokens_details"}
    fields = {names.get(name, name): next(iter(items(item)), item) for name, item in mapping(counts).items()}
    return read_usage(fields)
