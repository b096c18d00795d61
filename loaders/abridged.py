"""Steps cut down to `{usage, messages}`.

The messages are those that the step added, or all up to it. Joined, they are a chat.
"""

from itertools import pairwise

from steplens.loaders import chat
from steplens.loaders.loose import first, items, word
from steplens.model import Json, Run

_USAGE = ("usage", "token_usage")
_MOST_KEYS = 5


def claims(value: Json) -> bool:
    """Whole runs can have the same two keys, but no run goes on from the one before it."""
    if not isinstance(value, list) or not all(map(_is_record, value)):
        return False
    lists = [record["messages"] for record in value if record["messages"]]
    if len(lists) < 2 or not any(first(record, *_USAGE) for record in value):
        return False
    return _grows(lists) or (any(_is_reply(later[0]) for later in lists[1:]) and not _is_reply(lists[0][0]))


def _is_record(value: Json) -> bool:
    if not isinstance(value, dict) or len(value) > _MOST_KEYS or "messages" not in value:
        return False
    messages = value["messages"]
    return not messages or (isinstance(messages, list) and all(word(message, "role") for message in messages))


def _grows(lists: list[list[Json]]) -> bool:
    return all(len(a) < len(b) and a == b[: len(a)] for a, b in pairwise(lists))


def _is_reply(message: Json) -> bool:
    return (word(message, "role") or "").lower().endswith(("assistant", "call"))


def read(value: Json, wrapper: dict[str, Json]) -> list[Run]:
    lists = [record["messages"] for record in value if record["messages"]]
    grows = _grows(lists)
    history = list(lists[-1]) if grows else [message for messages in lists for message in messages]
    first_call = next(items(record["messages"]) for record in value if first(record, *_USAGE))
    are_prompts = grows and not any(map(_is_reply, first_call))
    if are_prompts:
        history.append({"role": "assistant", "content": ""})
    start = 0
    for record in value:
        size = len(items(record["messages"]))
        end = max(size, start) if grows else start + size
        places = range(end, len(history)) if are_prompts and size else range(start, end)
        reply = next((place for place in places if _is_reply(history[place])), None)
        if reply is not None:
            history[reply] = history[reply] | {"usage": first(record, *_USAGE)}
        start = end
    return chat.read(history, wrapper)
