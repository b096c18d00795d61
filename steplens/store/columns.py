"""Reads many runs' figures and labels as `RunColumns`."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, Select, case, func, literal_column, select

from steplens.model.grading import Grade
from steplens.sets.columns import STATED_CODES, RunColumns
from steplens.store.database import Database
from steplens.store.selection import Selection
from steplens.store.tables import figures, labels

_RUN = figures.c


def read_columns(db: Database, conditions: Sequence[ColumnElement[bool]], grade: Grade | None) -> RunColumns:
    """The runs whose `figures` meet the conditions."""
    graded = Selection(grade=grade).graded()
    stated = case(STATED_CODES, value=graded["score_rule"], else_=0)
    rows = select(*_RUN["run_id", "task"], graded["score"], stated, _RUN.packed).where(*conditions)
    ids = func.aggregate_strings(labels.c.run_id, "\n")
    runs, by_label = db.columns(rows, grouped_rows(labels.c["key", "value"], [ids], conditions))
    return RunColumns(runs, zip(*by_label, strict=True))


def grouped_rows(
    keys: Iterable[Column[str]], sums: Iterable[ColumnElement[Any]], conditions: Sequence[ColumnElement[bool]]
) -> "Select[*tuple[Any, ...]]":
    """Sums over one table's rows of the runs whose `figures` meet the conditions."""
    first, *others = keys
    if not conditions:
        return select(first, *others, *sums).group_by(first, *others)
    key = first + literal_column("''")  # An index on the keys would spare a sort, but be followed through all runs.
    is_selected = first.table.c.run_id.in_(select(_RUN.run_id).where(*conditions))
    return select(key, *others, *sums).where(is_selected).group_by(key, *others)
