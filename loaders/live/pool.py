"""Finds each live prompt's messages in a run's pool.

smolagents builds every prompt anew from all of memory. Comparing it with the last one runs at C speed, and only
the messages past their common start are converted, so a late step costs little more than an early one.
"""

from typing import Any

from steplens.builder import RunBuilder
from steplens.edits import common_prefix
from steplens.loaders.live.convert import to_message
from steplens.loaders.live.values import Album


class PromptPool:
    def __init__(self, builder: RunBuilder, album: Album) -> None:
        self._builder, self._album = builder, album
        self._roles: list[Any] = []
        self._contents: list[Any] = []
        self._indices: list[int] = []

    def indices(self, prompt: list[Any]) -> list[int]:
        try:
            roles = [message.role for message in prompt]
            contents = [(len(m.content) == 1 and m.content[0].get("text")) or self._converted(m) for m in prompt]
            same = min(common_prefix(self._roles, roles), common_prefix(self._contents, contents))
        except Exception:  # A user's model or agent has put messages of another shape there.
            roles, contents = [], list(map(self._converted, prompt))
            same = common_prefix([self._builder.messages[index] for index in self._indices], contents)
        self._roles, self._contents = roles, contents
        self._indices = self._indices[:same] + [self._builder.intern(self._converted(m)) for m in prompt[same:]]
        return self._indices

    def _converted(self, message: Any) -> Any:
        return to_message(message, self._album)
