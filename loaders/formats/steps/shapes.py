"""Tells smolagents steps from other JSON. Dumps carry no type tag or version, so the keys decide."""

import math
from typing import Literal

from steplens.loaders.files.cursor import PROMPT_KEY
from steplens.model import Json

Shape = Literal["task", "plan", "action", "summary", "system", "answer", "unknown"]

PROMPT_KEYS = ("model_input_messages", "agent_memory")

TAG_KEYS = ("_step_type", "step_type", "__class__", "_type", "__type__", "type", "class", "kind")
_ACTION_KEYS = frozenset(
    {
        *PROMPT_KEYS,
        *("model_output", "model_output_message", "llm_output", "code_action"),
        *("observations", "observations_images", "action_output", "is_final_answer"),
    }
)
_NUMBERED_KEYS = _ACTION_KEYS | {"tool_calls", "token_usage", "timing"}
_ABRIDGED_KEYS = frozenset({"observation", "tool_name", "code"})
"""What people's own callbacks write beside the step's number."""
_TELLING_KEYS = _NUMBERED_KEYS | {"task", "plan", "step", "step_number"}
"""A task, a plan or an action has one of these, unless its class is named."""
_TAGS: dict[str, Shape] = {
    "task": "task",
    "planning": "plan",
    "plan": "plan",
    "action": "action",
    "systemprompt": "system",
    "finalanswer": "answer",
}


def tag_of(value: dict[str, Json]) -> str | None:
    """The class name that the saver added, if any."""
    for key in TAG_KEYS:
        if isinstance(tag := value.get(key), str) and 0 < len(tag) < 200:
            return tag.removesuffix("'>").rpartition(".")[2]
    return None


def shape_of(value: Json) -> Shape:
    if not isinstance(value, dict) or "role" in value:
        return "unknown"
    tag = tag_of(value) or ""
    tagged = _TAGS.get(tag.lower().replace("_", "").removesuffix("step"))
    if tag.endswith("Step") and tagged is None and not _is_action(value):
        return "summary" if isinstance(value.get("summary"), str) else "unknown"
    if tagged == "action" and (tag.endswith("Step") or not _NUMBERED_KEYS.isdisjoint(value)):
        return "action"
    if tag.endswith("Step") and tagged in ("task", "plan"):
        return tagged
    if isinstance(value.get("plan"), str) and (tagged == "plan" or is_blank(value.get("model_output"))):
        return "plan"
    if isinstance(value.get("task"), str) and _has_empty_columns(value):
        return "task"
    if _is_action(value):
        return "action"
    if isinstance(value.get("task"), str) and (tagged == "task" or "task_images" in value or _is_flat(value)):
        return "task"
    return _minor_shape(value, tagged)


def is_blank(value: Json) -> bool:
    """pandas fills a missing cell with NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _has_empty_columns(value: dict[str, Json]) -> bool:
    """In a table, each step has the keys of every kind."""
    cells = [value[key] for key in _NUMBERED_KEYS | {"step_number"} if key in value]
    return bool(cells) and all(map(is_blank, cells))


def _is_action(value: dict[str, Json]) -> bool:
    if "step_number" in value:
        return not (_NUMBERED_KEYS.isdisjoint(value) and _ABRIDGED_KEYS.isdisjoint(value))
    if type(value.get("step")) is int:
        is_abridged = len(_ABRIDGED_KEYS.intersection(value)) > 1
        return is_abridged or "tool_calls" in value or bool(_ACTION_KEYS.intersection(value) - {"agent_memory"})
    return len(_ACTION_KEYS.intersection(value)) > 1


def may_be_envelope(value: Json) -> bool:
    return isinstance(value, dict) and _ACTION_KEYS.isdisjoint(value)


def is_envelope(value: Json) -> bool:
    """Whether this is a log's record around one step. It may repeat the step's number and class."""
    if not may_be_envelope(value):
        return False
    return sum(isinstance(item, dict) and not key.isdigit() and is_certain(item) for key, item in value.items()) == 1


def _is_flat(value: dict[str, Json]) -> bool:
    """A wrapper often has a `task` too, but then it has steps beside it."""
    return not any(isinstance(item, list | dict) for item in value.values())


def _minor_shape(value: dict[str, Json], tagged: Shape | None) -> Shape:
    keys = set(value).difference(TAG_KEYS)
    if keys == {"system_prompt"} or (tagged == "system" and "system_prompt" in keys):
        return "system"
    if keys in ({"output"}, {"final_answer"}) or tagged == "answer":
        return "answer"
    return "summary" if isinstance(value.get("summary"), str) and _is_flat(value) else "unknown"


def is_certain(value: Json) -> bool:
    """Whether this can only be a smolagents step. Plenty of other JSON has a `task` or a `plan`."""
    if not isinstance(value, dict) or (_TELLING_KEYS.isdisjoint(value) and not (tag_of(value) or "").endswith("Step")):
        return False
    shape = shape_of(value)
    if shape == "task":
        return "task_images" in value or tag_of(value) == "TaskStep"
    if shape == "plan":
        return tag_of(value) == "PlanningStep" or any(key.startswith(("model_", "facts")) for key in value)
    return shape == "action"


def has_steps(values: list[Json]) -> bool:
    return any(map(is_certain, values[:200]))


def holds_steps(value: Json) -> bool:
    """Whether this is a wrapper, even if its own fields look like a step's."""
    if not isinstance(value, dict) or "step_number" in value:
        return False
    return any(isinstance(item, list) and key != PROMPT_KEY and has_steps(item[:3]) for key, item in value.items())


def is_step(value: Json) -> bool:
    """Whether this may be a step of any kind, among others that certainly are."""
    is_tagged = isinstance(value, dict) and (tag_of(value) or "").endswith("Step")
    return (is_tagged or shape_of(value) != "unknown" or is_envelope(value)) and not holds_steps(value)
