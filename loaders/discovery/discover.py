"""Finds the runs in a JSON value by its structure, whatever they are wrapped in."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, pairwise

from steplens.errors import MAX_DEPTH, InputError
from steplens.loaders import formats
from steplens.loaders.discovery import chat_copies, step_logs
from steplens.loaders.discovery.cuts import prompt_keys, whole_part
from steplens.loaders.discovery.empty_runs import are_in_a_row, lacks_steps
from steplens.loaders.discovery.found import Found, Key
from steplens.loaders.discovery.halves import with_halves_joined
from steplens.loaders.files.cursor import MAX_ITEMS, CutDict, CutList, CutText, is_cut, too_deep
from steplens.loaders.files.document import read_document, starts_value
from steplens.loaders.formats import chat, steps
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.loose import mapping
from steplens.model import Json
from steplens.model.describe import as_text

_MAX_COMPARED = 8
"""How many members of one container are compared with the others."""
_MAX_MISSES = 200
_MAX_ROW_MISSES = 2
_OTHER_SIGNS = ("from", "completion", "question", "traj", "tool", "call", "plan", "output", "Model")
"""For the rarer forms of chats and steps, whose files need not have any of their format's signs."""
_SHORT_RECORD = 500
_LARGE_FIELD = 20_000


def discover(value: Json, depth: int = 0) -> list[Found]:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, str):
        inner = _decoded(value) if _may_hold_run(value) else value
        return [] if inner is value else discover(inner, depth + 1)
    if not value or not isinstance(value, list | dict):
        return []
    if isinstance(value, dict):
        return _in_dict(value, depth)
    if found := _claimed(whole_part(value)):
        return found
    if isinstance(value[0], str) and (decoded := _decoded_items(value)) is not value:
        return discover(decoded, depth + 1)
    return _in_items(value, depth)


def _may_hold_run(text: str) -> bool:
    """A field's text is often a tool's data, which is not worth parsing. Only a plugin's words are unknown."""
    if not starts_value(text):
        return False
    return any(sign in text for sign in (*formats.SIGNS, *_OTHER_SIGNS)) or bool(formats.plugins())


def _claimed(value: Json) -> list[Found]:
    """The runs in a value by the first format that takes it."""
    if not value:
        return []
    if isinstance(value, list) and (log := step_logs.split_runs(value)):
        return [Found(steps, records, wrapper) for records, wrapper in log]
    for format_ in formats.in_order():
        if format_.claims(value):
            return [Found(format_, value)]
    return []


def _in_dict(value: Fields, depth: int) -> list[Found]:
    """An object is a step, a run, steps under keys, or else a wrapper of runs."""
    if rows := step_logs.as_steps(value):
        return [] if is_cut(value) else _claimed(rows)
    if found := _claimed(whole_part(value)):
        return found
    if not is_cut(value):
        value = step_logs.with_steps_decoded(value)
    return _in_keyed_steps(value) or _in_wrapper(value, depth)


def _in_keyed_steps(value: Fields) -> list[Found]:
    """The run whose steps or messages are each filed under a key."""
    members = {key: item for key, item in value.items() if not isinstance(item, CutDict)}
    message_keys = [key for key, item in members.items() if key.isdigit() and "role" in mapping(item)]
    for keys in (step_logs.step_keys(members), message_keys):
        if len(keys) > 1 or any(map(str.isdigit, keys)):
            found = _claimed(step_logs.in_order({key: value[key] for key in keys}))
            return _with_other_fields(found, value, set(keys))
    return []


def _in_wrapper(value: Fields, depth: int) -> list[Found]:
    prompts = prompt_keys(value) if is_cut(value) else ()
    by_key = _in_members(((key, item) for key, item in value.items() if key not in prompts), depth)
    by_key = with_halves_joined(_without_copies(by_key), value)
    found = _joined(by_key) or _in_order(value.items(), by_key, value)
    if len({one.path[0] for one in found}) > 1:
        for one in found:
            one.label = " / ".join(filter(None, (str(one.path[0]), one.label)))
    return _with_other_fields(found, value, by_key)


def _in_items(value: list[Json], depth: int) -> list[Found]:
    by_key = _in_members(enumerate(value), depth)
    by_key |= {key: [] for key in _snapshots(by_key)}
    return _joined(by_key) or _in_order(enumerate(value), by_key, value)


def _joined(by_key: dict[Key, list[Found]]) -> list[Found]:
    """The runs that are left if a container's members hold copies of one another; else nothing.

    Such a container is a log, not a row of runs, so its members without steps are no runs.
    """
    if len(by_key) < 2:
        return []
    chats = [one for one in chain.from_iterable(by_key.values()) if one.format is chat]
    copies = set(chat_copies.join_copies(chats))
    if not copies:
        return []
    kept = [(key, one) for key, found in by_key.items() for one in found if one.format and one not in copies]
    return [replace(one, path=(key, *one.path), label=None) for key, one in kept]


def _in_order(members: Iterable[tuple[Key, Json]], by_key: dict[Key, list[Found]], container: Json) -> list[Found]:
    """The runs that were found in a container's members, and between them those members that are runs without steps."""
    if not by_key:
        return []
    examples = [(key, container[key], found) for key, found in list(by_key.items())[:_MAX_COMPARED]]
    runs = []
    for key, item in members:
        if key not in by_key and any(_is_empty_run(key, item, *one, several=len(by_key) > 1) for one in examples):
            by_key[key] = [Found(None, None, item or {})]
        for found in by_key.get(key, ()):
            found.path = (key, *found.path)
            runs.append(found)
    return runs


def _in_members(members: Iterable[tuple[Key, Json]], depth: int) -> dict[Key, list[Found]]:
    """Once many short records with the same keys have held no run, the rest of their kind are passed over.

    A few are enough if they are rows of a table, which has plain cells and so no place for a run but the row itself.
    """
    by_key = {}
    misses: dict[tuple[str, ...], int] = {}
    rows: Counter[tuple[tuple[str, ...], tuple[type | None, ...]]] = Counter()
    for key, item in members:
        kind = tuple(item) if isinstance(item, dict) else ()
        if not isinstance(item, dict | list | str):
            continue
        if misses.get(kind, 0) > _MAX_MISSES and len(str(item)) < _SHORT_RECORD:
            continue
        cells = _cell_types(item) if kind and misses.get(kind, 0) > 0 else None
        if cells is not None:
            rows[kind, cells] += 1
            if rows[kind, cells] > _MAX_ROW_MISSES:
                continue
        if found := discover(item, depth + 1):
            by_key[key], misses[kind] = found, -MAX_ITEMS
        elif kind:
            misses[kind] = misses.get(kind, 0) + 1
    return by_key


def _cell_types(record: Json) -> tuple[type | None, ...] | None:
    """The type of each value that is not empty. None if any is a list or an object, or the text of one."""
    types = []
    for cell in record.values():
        if isinstance(cell, dict | list) or (isinstance(cell, str) and starts_value(cell)):
            return None
        types.append(type(cell) if cell else None)
    return tuple(types)


def _is_empty_run(key: Key, item: Json, other_key: Key, other: Json, found: list[Found], *, several: bool) -> bool:
    """Whether a member without steps stands in the same row as another, where runs were found."""
    if is_cut(item):
        return False
    in_a_row = are_in_a_row(key, other_key)
    if item == []:
        return (in_a_row or several) and isinstance(other, list)
    return lacks_steps(item, other, found[0].path if len(found) == 1 else (), in_a_row=in_a_row)


def _snapshots(by_key: dict[Key, list[Found]]) -> Iterator[Key]:
    """A callback may write all of memory after each step. Of three or more in a row, only the last is the run."""
    rows = [(key, found[0]) for key, found in by_key.items() if len(found) == 1]
    for grows, pairs in groupby(pairwise(rows), key=lambda pair: _goes_on(pair[0][1], pair[1][1])):
        if grows and len(earlier := [key for (key, _), _ in pairs]) > 1:
            yield from earlier


def _goes_on(one: Found, other: Found) -> bool:
    return one.format is steps and one.is_start_of(other)


def _without_copies(by_key: dict[Key, list[Found]]) -> dict[Key, list[Found]]:
    """A wrapper may hold its run twice, in two formats or in a fuller and a poorer form."""
    if len(by_key) > _MAX_COMPARED:
        return by_key
    by_key = chat_copies.without_repeats(by_key)
    singles = [found[0] for found in by_key.values() if len(found) == 1]
    return {key: found for key, found in by_key.items() if not all(_is_copy(one, key, singles) for one in found)}


def _is_copy(found: Found, key: Key, others: list[Found]) -> bool:
    if not isinstance(found.value, list):
        return False
    innermost_key = found.path[-1] if found.path else key
    others = [other for other in others if other is not found]
    if found.format is steps:
        return any(step_logs.is_copy(found, other) for other in others)
    return found.format is chat and any(chat_copies.is_copy(found, innermost_key, other) for other in others)


def _with_other_fields(found: list[Found], value: Fields, run_keys: Container[Key]) -> list[Found]:
    """The runs with the object's other fields. Several runs share those, and only the first gets the large ones."""
    if not found:
        return []
    fields = {key: item for key, item in value.items() if key not in run_keys and not is_cut(item)}
    if len(found) == 1:
        found[0].wrapper = merged(fields, found[0].wrapper)
        return found
    small = {key: item for key, item in fields.items() if len(as_text(item)) < _LARGE_FIELD}
    for one in found:
        one.shared = merged(fields if one is found[0] else small, one.shared)
    return found


def merged(outer: Fields, inner: Fields) -> Fields:
    clashes = {f"outer {key}": item for key, item in outer.items() if key in inner and inner[key] != item}
    return outer | inner | clashes


def _decoded(text: str) -> Json:
    """The value that a string is the JSON or the repr of; else that same string."""
    if not starts_value(text):
        return text
    try:
        document = read_document(iter([text]), steps.claims)
    except InputError:
        if len(text) > _LARGE_FIELD:
            raise
        return text
    if not document.values or (not isinstance(text, CutText) and (document.broken or document.bad_lines)):
        return text
    return document.values[0] if len(document.values) == 1 else lines(document.values)


def _decoded_items(texts: list[Json]) -> list[Json]:
    values = [_decoded(item) if isinstance(item, str) else item for item in texts]
    return texts if all(new is old for new, old in zip(values, texts, strict=True)) else type(texts)(values)


def lines(values: list[Json]) -> list[Json]:
    """Several values as one list."""
    return CutList(values) if is_cut(values[-1]) else values
