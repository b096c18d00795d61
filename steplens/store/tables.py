"""The tables that are worked out from the runs, with a column for each field of their rows.

They need no migration: when a column changes, they are made anew and filled again.
"""

import hashlib
import json
from typing import Any, get_args, get_type_hints

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    literal_column,
    true,
)

from steplens.sets.rows import ClueRow, Rows
from steplens.sets.summary import RunSummary
from steplens.store import search_index
from steplens.store.indexes import partial_index, with_postgresql_options
from steplens.store.schema import runs
from steplens.store.text import TextRow

_TYPES: dict[object, Any] = {bool: Boolean, int: BigInteger, float: Double, bytes: LargeBinary}

metadata = MetaData()


def _table(name: str, row: type, *first: Column[Any], **options: Any) -> Table:
    run_id = Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True)
    hints = {field: hint for field, hint in get_type_hints(row).items() if field not in ("id", "added")}
    columns = (Column(field, _TYPES.get(plain_type(hint), Text)) for field, hint in hints.items())
    return Table(name, metadata, run_id, *first, *columns, **options)


def plain_type(hint: Any) -> Any:
    """`int` for `int | None`."""
    return get_args(hint)[0] if type(None) in get_args(hint) else hint


ROW_TYPES: dict[str, Any] = {name: get_args(hint)[0] for name, hint in get_type_hints(Rows).items()}

# `added` and `running` are copies, which spare a list the join.
figures = _table(
    "figures",
    RunSummary,
    Column("added", Double, index=True),
    Column("running", Boolean),
    Column("packed", LargeBinary),  # A `PackedRow`.
)
labels = Table(
    "labels",  # Each run's labels as they are shown. `figures.labels` is a copy to read them from.
    metadata,
    Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("ix_labels_value", "key", "value", "run_id"),
    sqlite_with_rowid=False,
)
texts = _table("texts", TextRow)
clues = _table("clues", ClueRow)
tuning_cache = Table(
    "tuning_cache",  # What `tune` has worked out. It is emptied with a run's other rows.
    metadata,
    Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    Column("key", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
)
details = {
    name: _table(name, row, Column("place", Integer, primary_key=True, autoincrement=False), sqlite_with_rowid=False)
    for name, row in ROW_TYPES.items()
}
Index("ix_causes_cause", details["causes"].c.cause)
_TOOL_SUMS = ("calls", "failures", "unchecked", "tokens", "sent_tokens", "cost_usd")
Index("ix_tools_sums", *details["tools"].c["tool", "program", *_TOOL_SUMS])  # The Report adds them up without sorting.
totals = Table(
    "totals",  # What `figures` adds up to, for all runs and for each label. `totals.py` keeps it so.
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("key", "value", "model", "status", "score_kind")),
    Column("is_large", Boolean, primary_key=True),  # Taking a huge figure out of a sum would spoil the small ones.
    *(Column(name, Integer, nullable=False) for name in ("runs", "priced", "estimated", "assuming_cache")),
    *(Column(name, Double, nullable=False) for name in ("score", "cost_usd", "cost_without_cache")),
    Column("newest", Double),  # None of the runs was added later.
    sqlite_with_rowid=False,
)

IS_RUNNING = figures.c.running == true()
HAS_CUT_TITLE = figures.c.title.like(literal_column("'%…'"))
"""SQLite uses a partial index only for a query that has its very condition."""

partial_index("ix_figures_running", IS_RUNNING, figures.c.running)
partial_index("ix_figures_parent", figures.c.parent.is_not(None), figures.c.parent)
partial_index("ix_figures_cut_title", HAS_CUT_TITLE, figures.c.title, figures.c.run_id)
Index("ix_figures_kind", *figures.c["status", "score", "model"])
Index("ix_figures_task", figures.c.task)
with_postgresql_options(
    Index("ix_figures_cost", *figures.c["cost_usd", "added", "score"]), ops={"cost_usd": "NULLS FIRST"}
)

_INDEXES = sorted(str(index.name) for table in metadata.tables.values() for index in table.indexes)
_COLUMNS = [f"{column} {column.type!r}" for table in metadata.tables.values() for column in table.c]
LAYOUT = hashlib.sha256(" ".join([*_COLUMNS, *_INDEXES, search_index.LAYOUT]).encode()).hexdigest()[:12]


def labels_text(given: dict[str, str]) -> str:
    """Labels as `figures.labels` holds them: a JSON object."""
    return json.dumps({key: value for key, value in given.items() if value})


def labels_in(text: str) -> dict[str, str]:
    found: dict[str, str] = json.loads(text)
    return found
