"""Keeps the table `totals` equal to what `figures` adds up to, in the transaction that changes `figures`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from operator import add
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Row, bindparam, case, exists, select

from steplens.store.tables import figures, labels, labels_in, totals

EVERY_RUN = ""
"""The key under which all runs are counted, as if it were a label."""
SUMMED = ("runs", "priced", "estimated", "assuming_cache", "score", "cost_usd", "cost_without_cache")

_AT_ONCE = 500
_LARGE = 1e5
_RUN = figures.c
_FIGURES = select(
    *_RUN["labels", "model", "status", "running", "added", "score"],
    *_RUN["cost_usd", "cost_estimated", "assumes_cache", "cost_without_cache"],
).where(_RUN.run_id.in_(bindparam("ids", expanding=True)))
_DROP_EMPTY = totals.delete().where(totals.c.runs == 0, *(key == bindparam(key.name) for key in totals.primary_key))
_IS_IN_EVAL = exists().where(
    labels.c.run_id == _RUN.run_id, labels.c.key == "eval", labels.c.value == bindparam("name")
)
_NEWEST_LEFT = select(_RUN.added).where(_RUN.added <= totals.c.newest, _IS_IN_EVAL).order_by(_RUN.added.desc()).limit(1)
_LOWER_NEWEST = (
    totals.update()
    .where(totals.c.key == "eval", totals.c.value == bindparam("name"))
    .values(newest=_NEWEST_LEFT.scalar_subquery())
)


class _Group(NamedTuple):
    """The primary key of `totals`."""

    key: str
    value: str
    model: str
    status: str
    score_kind: str
    is_large: bool


class _Tally:
    """What some runs add up to, by group."""

    def __init__(self) -> None:
        self.sums: defaultdict[_Group, tuple[float, ...]] = defaultdict(lambda: (0,) * len(SUMMED))
        self.newest: dict[_Group, float] = {}

    def count(self, connection: Connection, run_ids: Sequence[str]) -> None:
        for start in range(0, len(run_ids), _AT_ONCE):
            for run in connection.execute(_FIGURES, {"ids": run_ids[start : start + _AT_ONCE]}).all():
                own = _summed(run)
                status = "running" if run.running else run.status
                kind = (run.model or "", status, _score_kind(run.score), max(map(abs, own)) > _LARGE)
                for key, value in ((EVERY_RUN, ""), *labels_in(run.labels).items()):
                    group = _Group(key, value, *kind)
                    self.sums[group] = tuple(map(add, self.sums[group], own))
                    self.newest[group] = max(self.newest.get(group, -math.inf), run.added)


_pending: WeakKeyDictionary[Connection, tuple[_Tally, _Tally]] = WeakKeyDictionary()
"""Each open transaction's changed runs, as they were and as they are."""


@contextmanager
def changing(connection: Connection, run_ids: Sequence[str]) -> Iterator[None]:
    """Put this around whatever adds, changes or deletes these runs' rows in `figures`. The runs must be locked."""
    before, after = _pending.setdefault(connection, (_Tally(), _Tally()))
    unique = list(set(run_ids))
    before.count(connection, unique)
    yield
    after.count(connection, unique)


def write_pending(connection: Connection) -> None:
    """Change the totals. Writers share their rows, so each does this last, when it has the lock on `changes`."""
    if connection not in _pending:
        return
    before, after = _pending.pop(connection)
    rows: list[dict[str, Any]] = []
    for group in sorted(before.newest.keys() | after.newest.keys()):
        old, new = before.sums[group], after.sums[group]
        if old != new or before.newest.get(group) != after.newest.get(group):
            sums = {name: now - was for name, now, was in zip(SUMMED, new, old, strict=True)}
            rows.append({**group._asdict(), **sums, "newest": after.newest.get(group, 0)})
    if not rows:
        return
    insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(totals)
    change = {name: totals.c[name] + insert.excluded[name] for name in SUMMED}
    change["newest"] = case((insert.excluded.newest > totals.c.newest, insert.excluded.newest), else_=totals.c.newest)
    connection.execute(insert.on_conflict_do_update(index_elements=_Group._fields, set_=change), rows)
    if shrunk := [row for row in rows if row["runs"] <= 0]:
        connection.execute(_DROP_EMPTY, shrunk)
    if evals := {row["value"] for row in shrunk if row["key"] == "eval"}:
        connection.execute(_LOWER_NEWEST, [{"name": name} for name in evals])


def _summed(run: Row[Any]) -> tuple[float, ...]:
    """In the order of `SUMMED`."""
    uncached = run.cost_without_cache if run.assumes_cache else run.cost_usd
    counts = 1, run.cost_usd is not None, run.cost_estimated, run.assumes_cache
    return *map(int, counts), run.score or 0, run.cost_usd or 0, uncached or 0


def _score_kind(score: float | None) -> str:
    return "none" if score is None else {1.0: "right", 0.0: "wrong"}.get(score, "other")
