"""Accounts for what a file holds beyond the chat messages that were read from it. It may be in a format of its own.

Every token count, tool call and message in the file must be one that a run has. What is not goes into `Run.unread`
of the runs that it stands with, and a file whose runs would be mere pieces of it is refused.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

from steplens.accounting.totals import totals, usages
from steplens.errors import InputError
from steplens.loaders.discovery.found import Found, Key
from steplens.loaders.formats import abridged, chat
from steplens.loaders.formats.chat.content import text_of
from steplens.loaders.formats.chat.dialects import entries_of, kind_of
from steplens.loaders.formats.shared.loose import decoded, first, items, mapping, word
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Action, Json, Run, Unread
from steplens.model.records import encoded
from steplens.text import listed, one_line, plural


def _named(pattern: str) -> Callable[[str], bool]:
    """A test of names, which a file repeats many times."""
    return lru_cache(1024)(lambda name: re.fullmatch(pattern, name[:100], re.IGNORECASE) is not None)


_is_usage = _named(".*(?:usage.*|tokens|token.?counts?)")
_is_input = _named(
    "(?!.*(?:max|limit|cach|per_|avg|mean|estimat))(?:.*(?:input|prompt).?token.*|(?:total_?)?tokens_?in(?:put)?)"
)
_is_call = _named("(?:tool|function).?(?:call|use|invocation)s?")
_is_result = _named(".*(?:result|call.?output|call.?response)|function.?response")
_CALL_IDS = ("toolCallId", "tool_call_id", "call_id", "callID", "toolUseId", "id")
_GIST = 80
_LEAST_SHARE = 0.25
_LEAST_UNREAD = 10_000

_Kind = Literal["token count", "tool call", "message"]
_Path = tuple[Key, ...]


class _Item(NamedTuple):
    """Something in the file that no run has."""

    kind: _Kind
    identity: str
    """What its copies have in common."""
    path: _Path


def with_unread_named(runs: list[Run], found: list[Found], values: list[Json]) -> list[Run]:
    """The runs, each with what was left unread around it. Raises InputError if they would misrepresent the file."""
    if not all(one.format in (None, chat, abridged) for one in found):
        return runs
    search = _Search(runs, found)
    by_place: dict[_Path, dict[tuple[_Kind, str], _Item]] = defaultdict(dict)
    for item in search.around(values[0] if len(values) == 1 else values, ()):
        by_place[search.owner(item.path)].setdefault((item.kind, item.identity), item)
    paths = [one.path for one in found] if len(found) == len(runs) else [()] * len(runs)
    if by_place:
        marked = [any(path[:end] in by_place for end in range(len(path) + 1)) for path in paths]
        _refuse_pieces(runs, marked, [item for own in by_place.values() for item in own.values()])
        marks = {place: _Mark.of(own.values()) for place, own in by_place.items()}
        runs = [_marked(run, path, marks) for run, path in zip(runs, paths, strict=True)]
    return [replace(runs[0], warnings=(*runs[0].warnings, *_share_warning(found, values))), *runs[1:]]


class _Search:
    """Walks a file for what the runs lack."""

    def __init__(self, runs: list[Run], found: list[Found]) -> None:
        self._runs = runs
        self._claimed = {one.path: one for one in found if one.format and isinstance(one.value, list)}
        self._places = {one.path[:end] for one in found for end in range(len(one.path) + 1)}

    def owner(self, path: _Path) -> _Path:
        """The innermost place around this one that holds a run."""
        return next(path[:end] for end in reversed(range(len(path) + 1)) if path[:end] in self._places)

    def around(self, value: Json, path: _Path, key: str = "", *, is_read: bool = False) -> Iterator[_Item]:
        """`key` is the last name in the path. `is_read` says that the value is among the messages of a run."""
        if not is_read:
            is_read = path in self._claimed
            value = self._claimed[path].value if is_read else decoded(value)
        members: Iterable[tuple[Key, Json]] = enumerate(items(value))
        if isinstance(value, dict):
            if sent := _input_count(value, key):
                if not self._has_usage(value, sent):
                    yield _Item("token count", f"{sent} {first(value, 'id', 'step')}", path)
                if _is_usage(key):
                    return
            kind = word(value, "type") or key
            if _is_call(kind) or _is_call(key):
                yield from self._call(value, path)
                return
            if not is_read:
                yield from self._message(value, path)
            if ("role" in value and kind_of(value) == "result") or (is_read and _is_result(kind)):
                return  # What a tool returned is no part of the record.
            members = value.items()
        for name, member in members:
            if member and isinstance(member, (list, dict) if is_read else (list, dict, str)):
                yield from self.around(member, (*path, name), name if isinstance(name, str) else key, is_read=is_read)

    def _has_usage(self, counts: dict[str, Json], sent: int) -> bool:
        if sent not in self._inputs and not ((usage := read_usage(counts)) and usage.input_tokens in self._inputs):
            return False
        return self._knows_cache or not any("cach" in key.lower() and _has_count(item) for key, item in counts.items())

    def _call(self, value: dict[str, Json], path: _Path) -> Iterator[_Item]:
        call = mapping(first(value, "toolInvocation", "toolCall", "tool_call", "tool_use")) or value
        name = word(call, "function.name", "name", "toolName", "tool_name", "tool")
        call_id = word(call, *_CALL_IDS)
        if name and (name, call_id) not in self._calls:
            yield _Item("tool call", call_id or repr(call), path)

    def _message(self, value: dict[str, Json], path: _Path) -> Iterator[_Item]:
        if value.get("role") in ("user", "assistant"):
            content = first(value, "content", "parts", "text")
            text = text_of(content).strip()[:_GIST]
            if text and text not in self._texts:
                yield _Item("message", text, path)
            elif value.keys().isdisjoint(("content", "parts", "text", "tool_calls")):
                yield _Item("message", repr(value), path)

    @cached_property
    def _inputs(self) -> set[int]:
        """The input of each call, with and without the cache's part, and the sums that a file may state."""
        known, of_all = set(), 0
        for run in self._runs:
            used = [usage for member in run.family() for usage in usages(member)]
            whole = [usage.input_tokens or 0 for usage in used]
            fresh = [(usage.input_tokens or 0) - (usage.cached_tokens or 0) for usage in used]
            known |= {*whole, *fresh, *accumulate(whole), sum(fresh), (run.stated and run.stated.input_tokens) or 0}
            of_all += totals(run).input_tokens or 0
        return known | {of_all}

    @cached_property
    def _knows_cache(self) -> bool:
        return any(usage.cached_tokens or usage.cache_write_tokens for run in self._runs for usage in usages(run))

    @cached_property
    def _calls(self) -> set[tuple[str, str | None]]:
        calls = [call for run in self._runs for action in run.actions for call in action.calls]
        return {(call.name, call_id) for call in calls for call_id in (call.id, None)}

    @cached_property
    def _texts(self) -> set[str]:
        texts = [message.text for run in self._runs for step in run.steps for message in step.adds or ()]
        for one in self._claimed.values():
            texts += (entry.text for messages in (one.value, *one.copies) for entry in entries_of(messages))
        return {text.strip()[:_GIST] for text in texts}


def _input_count(value: dict[str, Json], key: str) -> int | None:
    """The input tokens in an object under this key, however they are spelled."""
    short_names = ("input", "prompt") if _is_usage(key) else ()
    for name, count in value.items():
        if type(count) is int and count > 0 and (name in short_names or _is_input(name)):
            return count
    usage = read_usage(value) if short_names else None
    return usage.input_tokens if usage else None


def _has_count(value: Json) -> bool:
    counts = [count for name, count in value.items() if "miss" not in name] if isinstance(value, dict) else [value]
    return any(type(count) is int and count > 0 for count in counts)


def _refuse_pieces(runs: list[Run], marked: list[bool], unread: list[_Item]) -> None:
    """Refuse requests whose replies were not found, and a few messages out of many."""
    is_unanswered = not any(_ends_in_reply(run) for run in runs) and any(
        run.steps and not run.actions and not run.failure and is_marked
        for run, is_marked in zip(runs, marked, strict=True)
    )
    read = sum(len(step.adds or ()) for run in runs for step in run.steps)
    if is_unanswered or (read and sum(item.kind == "message" for item in unread) > read):
        what = "requests, but not their replies" if is_unanswered else "only some of its messages"
        raise InputError(
            f"It is in a format that steplens doesn't know. It found {what}, and can't place {_in_words(unread)}."
        )


def _ends_in_reply(run: Run) -> bool:
    return bool(run.steps) and isinstance(last := run.steps[-1], Action) and last.observation is None


class _Mark(NamedTuple):
    counts: tuple[int, ...]
    words: str

    @classmethod
    def of(cls, unread: Iterable[_Item]) -> "_Mark":
        kinds = [item.kind for item in unread]
        counts = kinds.count("token count"), kinds.count("tool call"), kinds.count("message")
        return cls(counts, _in_words(list(unread)))


def _marked(run: Run, path: _Path, marks: dict[_Path, _Mark]) -> Run:
    own = [marks[path[:end]] for end in range(len(path) + 1) if path[:end] in marks]
    if not own:
        return run
    warning = f"The figures leave out what steplens can't place in the file: {'; '.join(mark.words for mark in own)}."
    counts = map(sum, zip(*(mark.counts for mark in own), strict=True))
    return replace(run, unread=Unread(*counts), warnings=(*run.warnings, warning))


def _in_words(unread: list[_Item]) -> str:
    """Such as: 2 tool calls under “steps.output”."""
    parts = []
    for kind in dict.fromkeys(item.kind for item in unread):
        own = [item for item in unread if item.kind == kind]
        place = ".".join(key for key in own[0].path if isinstance(key, str))
        parts.append(plural(len(own), kind) + (f" under “{one_line(place, 80)}”" if place else ""))
    return listed(parts)


def _share_warning(found: list[Found], values: list[Json]) -> list[str]:
    whole = len(encoded(values))
    taken: list[Json] = [[one.value, one.copies] if one.format else one.wrapper for one in found]
    read = len(encoded(taken))
    if read < _LEAST_SHARE * whole and whole - read > _LEAST_UNREAD:
        return [f"Only its messages were read, which are {max(read / whole, 0.01):.0%} of the file."]
    return []
