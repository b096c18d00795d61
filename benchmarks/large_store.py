"""Makes a store of very many small runs quickly: one eval is added, and the database copies its rows."""

import json
import subprocess
import tempfile
from itertools import cycle, islice
from pathlib import Path

from sqlalchemy import Column, Integer, MetaData, Table, Text, func, literal, select, true

from steplens.sample_runs import EVAL_FILE
from steplens.store import Store, schema, tables
from steplens.store.search_index import run_terms
from steplens.store.terms import ANY_TEXT, packed
from steplens.store.totals import SUMMED
from tests.support.server import STEPLENS

EVAL_RUNS = 250
_APART = 0.001
"""Seconds from one eval to the next."""
_UNSAFE_BUT_QUICK = "journal_mode=OFF", "synchronous=OFF", "foreign_keys=OFF", "cache_size=-1000000"


def eval_name(number):
    return f"nightly-{number:05}"


def generate(where, count):
    """Evals of `EVAL_RUNS` runs, with the same tasks and set-ups. Each run came from a file of its own."""
    originals = json.loads(EVAL_FILE.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        (runs := Path(folder, "runs")).mkdir()
        for number, run in enumerate(islice(cycle(originals), EVAL_RUNS)):
            (runs / f"{number}.json").write_text(json.dumps({**run, "trial": number // len(originals)}))
        add = STEPLENS, "add", runs, "--eval", eval_name(0), "--store", where
        subprocess.run(add, check=True, capture_output=True)
    with Store(where) as store:
        store.tables.refresh()
        repeat_eval(store, count // EVAL_RUNS)


def repeat_eval(store, times):
    """The store holds one eval, named `eval_name(0)`. Afterwards it holds so many like it."""
    with store.db.reading() as connection:
        if not store.db.is_postgresql:
            for pragma in _UNSAFE_BUT_QUICK:
                connection.exec_driver_sql(f"PRAGMA {pragma}")
        copies = _temporary(connection, "copies", Column("number", Integer), Column("id", Text), Column("name", Text))
        rows = [{"number": number, "id": f"{number:08x}", "name": eval_name(number)} for number in range(1, times)]
        connection.execute(copies.insert(), rows)
        for table in (*schema.metadata.sorted_tables, *tables.metadata.tables.values()):
            if table is tables.totals:
                _copy(connection, table, copies, table.c.key == "eval")
                more = {name: table.c[name] * times for name in SUMMED} | {"newest": table.c.newest + times * _APART}
                connection.execute(table.update().where(table.c.key != "eval").values(more))
            elif table is schema.runs or "run_id" in table.primary_key.columns:
                _copy(connection, table, copies, true())
        _leave_unindexed(connection, store.db.is_postgresql)
        connection.execute(schema.changes.update().values(total=schema.changes.c.total + 1))
        if store.db.is_postgresql:
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would, a little later.
        connection.commit()
        connection.invalidate()


def _leave_unindexed(connection, is_postgresql):
    """Mark the copies as runs that a search has to read. Indexing their text would take minutes."""
    terms = literal([ANY_TEXT] if is_postgresql else packed([ANY_TEXT]), run_terms.c.terms.type)
    last = connection.scalar(select(func.max(run_terms.c.number)))
    copies = select(schema.runs.c.id, terms).where(schema.runs.c.id.not_in(select(run_terms.c.run_id)))
    connection.execute(run_terms.insert().from_select(["run_id", "terms"], copies))
    if not is_postgresql:
        enter = "INSERT INTO search_index (rowid, terms) SELECT number, hex(terms) FROM run_terms WHERE number > ?"
        connection.exec_driver_sql(enter, (last,))


def _temporary(connection, name, *columns):
    table = Table(name, MetaData(), *columns, prefixes=["TEMPORARY"])
    table.create(connection)
    return table


def _copy(connection, table, copies, which):
    first = _temporary(connection, f"first_{table.name}", *(Column(column.name, column.type) for column in table.c))
    connection.execute(first.insert().from_select(table.c.keys(), select(table).where(which)))

    def copied(column):
        if column.name == "run_id" or (table is schema.runs and column.name == "id"):
            return func.substr(column, 1, 8, type_=Text) + copies.c.id
        if column.name in ("added", "newest"):
            return column + copies.c.number * _APART
        if column.name == "repeat":
            return column + copies.c.number * EVAL_RUNS
        if column.name in ("eval", "labels", "value") and isinstance(column.type, Text):
            return func.replace(column, eval_name(0), copies.c.name)
        return column

    if connection.scalar(select(func.count()).select_from(first)):
        # An outer join fixes the order of the loops. Rows lie as they were added, unless the table sorts them by id.
        outer, inner = (copies, first) if table.dialect_options["sqlite"]["with_rowid"] else (first, copies)
        rows = select(*map(copied, first.c)).select_from(outer.outerjoin(inner, true()))
        connection.execute(table.insert().from_select(table.c.keys(), rows))
