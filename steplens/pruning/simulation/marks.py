"""Where a policy's cache marks can go in a run's requests, as the exported policy would place them."""

from bisect import bisect_right

from steplens.model import Action, Run, derived
from steplens.prompts import prompts_of

_TAKE_NO_MARK = ("shell_call", "apply_patch_call")
"""The Responses API has no place for one in the outputs of these calls."""


@derived
def _places(run: Run) -> list[int]:
    """The keys in memory of the tasks and results that take a mark."""
    if any(map(_is_bedrock, run.actions)):
        return []
    prompts = prompts_of(run)
    closed = {
        action.position
        for action in run.actions
        if action.calls and all(call.name in _TAKE_NO_MARK for call in action.calls)
    }
    messages = (prompts.pool[index] for index in prompts.memory)
    return [
        key
        for key, message in enumerate(messages)
        if message.part in ("task", "observation", "error") and message.step not in closed
    ]


def _is_bedrock(action: Action) -> bool:
    """Whether it was made in the form of Bedrock's Converse, whose marks are blocks that no export writes."""
    reply = action.raw[0] if isinstance(action.raw, list) and action.raw else None
    blocks = reply.get("content") if isinstance(reply, dict) else None
    return isinstance(blocks, list) and any(isinstance(block, dict) and "toolUse" in block for block in blocks)


def placed_marks(run: Run, keys: tuple[float, ...]) -> list[int]:
    """Each mark moves back to the last message that takes one, and is left out if there is none."""
    places = _places(run)
    counts = (bisect_right(places, key) for key in keys)
    return [places[count - 1] for count in counts if count]


def results_take_marks(run: Run) -> bool:
    """False if the run has results, and none of them takes a mark."""
    prompts = prompts_of(run)
    parts = [prompts.pool[index].part for index in prompts.memory]
    return "observation" not in parts or any(parts[key] != "task" for key in _places(run))
