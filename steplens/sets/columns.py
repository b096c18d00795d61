"""Many runs as NumPy arrays, with a place in each for every run."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count, pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from steplens.model.grading import STATED_RULES
from steplens.sets.packed_row import FORMATS, packed_row
from steplens.sets.summary import RunSummary

Column = NDArray[Any]
Places = NDArray[np.intp]
"""Some runs, as their places in the columns."""

STATED_CODES = {rule: code for code, rule in enumerate(STATED_RULES, 1)}
"""What the column `stated` has for a score with this rule. For any other it has 0."""

_K = TypeVar("_K", bound=Hashable)
_PACKED = np.dtype([(name, f"<{code}") for name, code in FORMATS.items()])


class ColumnRow(NamedTuple):
    id: str
    task: str | None
    labels: str
    """As JSON."""
    score: float | None
    stated: int
    packed: bytes


def column_row(run: RunSummary, whole_title: str = "") -> ColumnRow:
    stated = STATED_CODES.get(run.score_rule or "", 0)
    return ColumnRow(run.id, run.task, json.dumps(run.labels), run.score, stated, packed_row(run, whole_title))


def transposed(rows: Sequence[Sequence[Any]], width: int) -> list[list[Any]]:
    """`zip` would make an iterator for every row."""
    values = list(chain.from_iterable(rows))
    return [values[field::width] for field in range(width)]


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

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        """Each row has the fields of `ColumnRow`."""
        ids, tasks, labels, scores, stated, packed = transposed(rows, len(ColumnRow._fields))
        unsorted = np.array(ids, str)
        order = np.argsort(unsorted)
        self.ids: Column = unsorted[order]
        self.all: Places = np.arange(len(ids))
        self.score: Column = np.array(scores, float)[order]
        self.stated: Column = np.array(stated, int)[order]
        self.has_task: Column = np.fromiter(map(bool, tasks), bool)[order]
        numbers, self.task_keys = numbered([task or run_id for task, run_id in zip(tasks, ids, strict=True)])
        self.task: Column = numbers[order]
        """A place in `task_keys`."""
        numbers, texts = numbered(labels)
        self._label_set = numbers[order]
        self._label_sets: list[dict[str, str]] = list(map(orjson.loads, texts))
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
        wanted = np.array(ids, str)
        if not len(self):
            return np.full(len(wanted), -1)
        places = np.searchsorted(self.ids, wanted).clip(max=len(self) - 1)
        return np.where(self.ids[places] == wanted, places, -1)

    def places(self, ids: Sequence[str]) -> Places:
        """Of those of the runs that are here, in order."""
        found = self.find(ids)
        return np.unique(found[found >= 0])

    def task_at(self, place: int) -> str | None:
        return self.task_keys[self.task[place]] if self.has_task[place] else None

    def score_at(self, place: int) -> float | None:
        score = float(self.score[place])
        return None if math.isnan(score) else score

    def labels_at(self, place: int) -> dict[str, str]:
        labels: dict[str, str] = self._label_sets[self._label_set[place]]
        return labels

    @cached_property
    def label_values(self) -> dict[str, set[str]]:
        """The values that each label has, in the order of the keys."""
        values: dict[str, set[str]] = {key: set() for key in sorted(set(chain.from_iterable(self._label_sets)))}
        for labels in self._label_sets:
            for key, value in labels.items():
                values[key].add(value)
        return values

    def label(self, key: str) -> tuple[Column, list[str | None]]:
        """Each run's value as a place in the list of values, which has None for the runs without the label."""
        if key not in self._labels:
            numbers, values = numbered([labels.get(key) for labels in self._label_sets])
            self._labels[key] = numbers[self._label_set], values
        return self._labels[key]

    def relabelled(self, without: set[str], given: Mapping[str, Mapping[str, str]]) -> Self:
        """With some labels taken off all runs, and others given by id."""
        changed = copy.copy(self)
        vars(changed).pop("label_values", None)
        changed._labels, changed._label_set = {}, self.all
        kept = [{key: value for key, value in own.items() if key not in without} for own in self._label_sets]
        runs = zip(self.ids.tolist(), self._label_set.tolist(), strict=True)
        changed._label_sets = [{**kept[own], **given[run_id]} if run_id in given else kept[own] for run_id, own in runs]
        return changed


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
