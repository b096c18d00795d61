"""Many runs as NumPy arrays, with a place in each for every run."""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from steplens.model.grading import STATED_RULES
from steplens.model.ids import TOP_ID
from steplens.sets.packed_row import FORMATS, packed_row
from steplens.sets.rows import transposed
from steplens.sets.summary import RunSummary

Column = NDArray[Any]
Places = NDArray[np.intp]
"""Some runs, as their places in the columns."""

STATED_CODES = {rule: code for code, rule in enumerate(STATED_RULES, 1)}
"""What the column `stated` has for a score with this rule. For any other it has 0."""

_K = TypeVar("_K", bound=Hashable)
_TOP_IDS = re.compile(f"{TOP_ID.pattern}(?:\n{TOP_ID.pattern})*+")
_PACKED = np.dtype([(name, f"<{code}") for name, code in FORMATS.items()])


class ColumnRow(NamedTuple):
    id: str
    task: str | None
    score: float | None
    stated: int
    packed: bytes


def columns_of(runs: Sequence[RunSummary], whole_titles: Mapping[str, str] | None = None) -> "RunColumns":
    rows = []
    for run in runs:
        packed = packed_row(run, whole_titles[run.id] if whole_titles else "")
        rows.append(ColumnRow(run.id, run.task, run.score, STATED_CODES.get(run.score_rule or "", 0), packed))
    return RunColumns(transposed(rows, len(ColumnRow._fields)), label_rows({run.id: run.labels for run in runs}))


def label_rows(labels: Mapping[str, Mapping[str, str]]) -> list[tuple[str, str, str]]:
    """From each run's labels, each key and value with the ids of the runs that have it, one a line."""
    ids = defaultdict(list)
    for run_id, own in labels.items():
        for label in own.items():
            ids[label].append(run_id)
    return [(key, value, "\n".join(own)) for (key, value), own in ids.items()]


def numbered(values: Iterable[_K]) -> tuple[Column, list[_K]]:
    """A number for each value, from 0, and the values that the numbers stand for."""
    numbers: defaultdict[_K, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, values), np.intp), list(numbers)


def combined(*columns: Column) -> Column:
    """A number for each combination of the columns' values."""
    numbers = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        values, own = np.unique(column, return_inverse=True)
        numbers = numbers * len(values) + own
    return numbers


class RunColumns:
    """The runs are in the order of their ids, however they came. An unknown figure is NaN."""

    def __init__(self, columns: Sequence[list[Any]], labels: Iterable[Sequence[str]]) -> None:
        """The columns are the fields of `ColumnRow`, and `labels` are as `label_rows` gives them."""
        ids, tasks, scores, stated, packed = columns
        keys = _keys("\n".join(ids))
        order = np.argsort(keys)
        self._keys = keys[order]
        self.ids: Column = np.array(ids, object)[order]
        self.all: Places = np.arange(len(ids))
        self.score: Column = np.array(scores, float)[order]
        self.stated: Column = np.array(stated, int)[order]
        self.has_task: Column = np.fromiter(map(bool, tasks), bool)[order]
        for place in order[~self.has_task].tolist():
            tasks[place] = ids[place]
        numbers, self.task_keys = numbered(tasks)
        self.task: Column = numbers[order]
        """A place in `task_keys`."""
        self.label_values = _by_key(labels)
        """By key, in order, the values that each label has. Each leads to the ids of its runs, one a line."""
        self._labels: dict[str, tuple[Column, list[str | None]]] = {}
        figures = np.frombuffer(b"".join(packed), _PACKED).take(order)
        self._figures = {name: figures[name].copy() for name in FORMATS}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Column:
        """A field of `PackedRow`."""
        return self._figures[name]

    def ids_at(self, places: Places | Sequence[int]) -> list[str]:
        ids: list[str] = self.ids[places].tolist()
        return ids

    def find(self, ids: Sequence[str]) -> Places:
        """The place of each id, or -1."""
        return self._find("\n".join(ids))

    def _find(self, ids: str) -> Places:
        known, wanted = self._keys, _keys(ids)
        if not len(known) or not len(wanted):
            return np.full(len(wanted), -1)
        if known.dtype.kind != wanted.dtype.kind:
            known, wanted = self.ids.astype(str), np.array(ids.split("\n"))
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return np.where(known[places] == wanted, places, -1)

    def places(self, ids: Sequence[str]) -> Places:
        """Of those of the runs that are here, in order."""
        found = self.find(ids)
        return np.unique(found[found >= 0])

    def task_at(self, place: int) -> str | None:
        return self.task_keys[self.task[place]] if self.has_task[place] else None

    def score_at(self, place: int) -> float | None:
        score = float(self.score[place])
        return None if math.isnan(score) else score

    def label(self, key: str) -> tuple[Column, list[str | None]]:
        """Each run's value as a place in the list of values, which ends with None if some runs lack the label."""
        if key not in self._labels:
            runs = self.label_values.get(key, {})
            sizes = [ids.count("\n") + 1 for ids in runs.values()]
            numbers = np.full(len(self), 0 if sizes == [len(self)] else len(runs))
            if runs and sizes != [len(self)]:
                numbers[self._find("\n".join(runs.values()))] = np.repeat(np.arange(len(runs)), sizes)
            self._labels[key] = numbers, [*runs, None] if sum(sizes) < len(self) else [*runs]
        return self._labels[key]

    def relabelled(self, without: set[str], given: Mapping[str, Mapping[str, str]]) -> Self:
        """With some labels taken off all runs, and some of those given anew by id."""
        changed = copy.copy(self)
        kept = {key: values for key, values in self.label_values.items() if key not in without}
        added = _by_key(label_rows({run_id: given[run_id] for run_id in self.ids_at(self.places(list(given)))}))
        changed.label_values, changed._labels = dict(sorted((kept | added).items())), {}
        return changed


def _keys(ids: str) -> Column:
    """What sorts as these ids do, which are one a line. Numbers sort and are found ten times as fast as text."""
    if _TOP_IDS.fullmatch(ids):
        return np.frombuffer(bytes.fromhex(ids), ">u8").astype(np.uint64)
    return np.array(ids.split("\n") if ids else [], str)


def _by_key(labels: Iterable[Sequence[str]]) -> dict[str, dict[str, str]]:
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, value, ids in labels:
        found[key][value] = ids
    return dict(sorted(found.items()))


class Buckets:
    """Some runs, divided by their value in a column. The buckets are in the order of the values."""

    def __init__(self, places: Places, column: Column) -> None:
        self.places: Places = places[np.argsort(column[places], kind="stable")]
        """Bucket after bucket."""
        values = column[self.places]
        is_first = np.ones(len(values), bool)
        is_first[1:] = values[1:] != values[:-1]
        self.starts = np.flatnonzero(is_first)
        self._bounds = np.append(self.starts, len(values))
        self.sizes: Column = np.diff(self._bounds)
        self.values: Column = values[self.starts]
        self.first: Places = self.places[self.starts]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, bucket: int) -> Places:
        return self.places[self._bounds[bucket] : self._bounds[bucket + 1]]

    def __iter__(self) -> Iterator[Places]:
        return (self.places[start:end] for start, end in pairwise(self._bounds.tolist()))

    def reduced(self, operation: np.ufunc, column: Column) -> Column:
        """One value for each bucket. With `np.add`, a column of booleans is counted."""
        return operation.reduceat(column[self.places], self.starts)

    def heads(self, most: int) -> Places:
        """The first runs of each bucket."""
        return self.places[np.arange(len(self.places)) - np.repeat(self.starts, self.sizes) < most]
