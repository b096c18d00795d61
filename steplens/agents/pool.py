"""Finds live messages in a run's pool.

smolagents builds every prompt anew from all of memory. It is compared with the last one, and only the messages past
their common start are converted, so a late step costs little more than an early one.
"""

from typing import Any

from steplens.agents.convert import rendered, to_message
from steplens.agents.values import ImageCache
from steplens.model import Kind
from steplens.model.builder import RunBuilder
from steplens.model.edits import common_prefix


class LiveMessages:
    def __init__(self, builder: RunBuilder, cache: ImageCache) -> None:
        self._builder, self._images = builder, cache
        self._last: dict[Kind, tuple[list[object], list[int]]] = {}
        """The keys and indices of the last prompt of each kind of step."""

    def prompt(self, messages: list[Any], kind: Kind) -> list[int]:
        last_keys, last = self._last.get(kind, ([], []))
        keys = list(map(self._key, messages))
        same = common_prefix(last_keys, keys)
        indices = last[:same] + [self._index(message) for message in messages[same:]]
        self._last[kind] = keys, indices
        return indices

    def step(self, live: Any) -> list[int]:
        """What a live step puts into a prompt, as it is now."""
        return [self._index(message) for message in rendered(live)]

    def _key(self, message: Any) -> object:
        """Equal for equal messages. A message of one text, as nearly all are, needs no converting for that."""
        try:
            (part,) = message.content
            if type(part["text"]) is str:
                return message.role, part["text"]
        except Exception:  # Several parts or a picture, or a user's model or agent has put another shape there.
            pass
        return to_message(message, self._images)

    def _index(self, message: Any) -> int:
        return self._builder.intern(to_message(message, self._images))
