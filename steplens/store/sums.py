"""Counts and sums that are read from `totals`, and so take no longer for a million runs than for a few."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from steplens.sets.labels import by_key, selects_by_score
from steplens.sets.summary import MOST_GROUPS
from steplens.store.selection import BY_THE_CLOCK, STATUS, Selection
from steplens.store.tables import IS_RUNNING, totals
from steplens.store.totals import EVERY_RUN

_GROUP = totals.c
_IN_TOTALS = ("where", "outcome", "score", "model", "order")
_DIGITS = 9
"""Beyond these, a sum may hold a trace of figures that were taken out of it."""
_NEXT_KEY = select(func.min(_GROUP.key)).where(_GROUP.key > bindparam("after"))
_VALUES = (
    select(_GROUP.value, func.sum(_GROUP.runs).label("runs"))
    .where(_GROUP.key == bindparam("key"))
    .group_by(_GROUP.value)
    .order_by(_GROUP.value)
    .limit(MOST_GROUPS + 1)
)


@dataclass(frozen=True, slots=True)
class Facets:
    """How many of all the runs have each value."""

    outcomes: Counter[str]
    scores: Counter[str]
    models: Counter[str]
    labels: dict[str, Counter[str]]
    """Without the labels that have too many values to pick from."""


class Sums(NamedTuple):
    """Of the selected runs. A count is of the runs that its name describes."""

    runs: int
    scored: int
    right: int
    wrong: int
    priced: int
    estimated: int
    assuming_cache: int
    score: float
    cost_usd: float
    cost_without_cache: float
    newest: float | None
    """None of the runs was added later."""


def read_sums(connection: Connection, selection: Selection) -> Sums | None:
    """None if the totals don't tell the selection's runs from the others."""
    if (conditions := _conditions(selection)) is None:
        return None
    kinds = _GROUP.score_kind != "none", _GROUP.score_kind == "right", _GROUP.score_kind == "wrong"
    columns = [_GROUP.runs, *(case((kind, _GROUP.runs)) for kind in kinds)]
    columns += _GROUP["priced", "estimated", "assuming_cache", "score", "cost_usd", "cost_without_cache"]
    query = select(*(func.coalesce(func.sum(column), 0) for column in columns), func.max(_GROUP.newest))
    *sums, newest = connection.execute(query.where(*conditions)).one()
    return Sums._make([*(round(own, _DIGITS) for own in sums), newest])


def _conditions(selection: Selection) -> list[ColumnElement[bool]] | None:
    """The totals go by score, model, one label, and any outcome that doesn't depend on the clock."""
    others = (getattr(selection, field.name) for field in fields(selection) if field.name not in _IN_TOTALS)
    if any(others) or selection.outcome in BY_THE_CLOCK:
        return None
    given = {_GROUP.status: selection.outcome, _GROUP.score_kind: selection.score, _GROUP.model: selection.model}
    conditions = [column == value for column, value in given.items() if value]
    labels: list[ColumnElement[bool]] = []
    for key, values in by_key(selection.where).items():
        if selects_by_score(key, values):
            conditions.append(_GROUP.score_kind.in_(values))
        elif labels or "" in values:
            return None
        else:
            labels = [_GROUP.key == key, _GROUP.value.in_(values)]
    return conditions + (labels or [_GROUP.key == EVERY_RUN])


def read_facets(connection: Connection) -> Facets:
    lost = connection.execute(select(func.count()).where(IS_RUNNING, STATUS.in_(["lost"]))).scalar_one()
    outcomes = Counter(lost=lost, running=-lost)
    scores: Counter[str] = Counter()
    models: Counter[str] = Counter()
    groups = select(*_GROUP["status", "score_kind", "model", "runs"]).where(_GROUP.key == EVERY_RUN)
    for outcome, score, model, count in connection.execute(groups):
        outcomes[outcome] += count
        scores[score] += count
        models.update({model: count} if model else {})
    return Facets(+outcomes, scores, models, _label_counts(connection))


def _label_counts(connection: Connection) -> dict[str, Counter[str]]:
    """Key by key, so that only the first values are read of a label that differs in every run."""
    found: dict[str, Counter[str]] = {}
    key = EVERY_RUN
    while key := connection.scalar(_NEXT_KEY, {"after": key}):
        values = {row.value: row.runs for row in connection.execute(_VALUES, {"key": key})}
        if 0 < len(values) <= MOST_GROUPS:
            found[key] = Counter(values)
    return found
