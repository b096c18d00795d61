"""The OpenAI Agents SDK: a run's saved state, and the spans of its own tracing. `to_input_list()` is a chat."""

from steplens.loaders.formats.openai_agents import state, tracing
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.loose import items, unbatched
from steplens.model import Json, Run

_SAMPLE = 20


def claims(value: Json) -> bool:
    return state.is_state(value) or any(map(tracing.span_in, items(unbatched(value))[:_SAMPLE]))


def read(value: Json, wrapper: Fields) -> list[Run]:
    return [state.run_of(value)] if state.is_state(value) else tracing.runs_of(unbatched(value))
