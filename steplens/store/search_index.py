"""The database's own index of the runs' terms: FTS5 in SQLite, and GIN in PostgreSQL, which needs no extension.

It names the runs that may hold a text. Whether they do is checked in `texts`.
"""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Column,
    Connection,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    column,
    literal,
    or_,
    select,
    table,
)

from steplens.store.schema import runs
from steplens.store.terms import ANY_TEXT, packed, unpacked

LAYOUT = "search index 2"
"""Raise it with any change to the tables here, or to the form of `texts.body`."""

_ARRAY = ARRAY(Integer)
_MOST_TERMS = 64
"""No more of a long text's terms are looked up."""
_PAGES_AT_ONCE = 500
_BUFFER_BYTES = 16 * 1024**2
"""What FTS5 gathers before it writes a segment. One long run fills its default of 1 MB."""

metadata = MetaData()
run_terms = Table(
    "run_terms",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("run_id", Text, ForeignKey(runs.c.id, ondelete="CASCADE"), nullable=False, unique=True),
    # FTS5 keeps no copy of them, but must be told them again to forget them.
    Column("terms", LargeBinary().with_variant(_ARRAY, "postgresql"), nullable=False),
    sqlite_autoincrement=True,
)
_fts = table("search_index", column("rowid"), column("terms"), column("search_index"), column("rank"))
"""FTS5 takes commands and queries in the column that has the table's name."""


def create(connection: Connection) -> None:
    """Make it anew, and empty."""
    metadata.drop_all(connection)
    metadata.create_all(connection)
    if _is_sqlite(connection):
        options = "content='', detail=none, columnsize=0, tokenize=ascii"
        connection.exec_driver_sql("DROP TABLE IF EXISTS search_index")
        connection.exec_driver_sql(f"CREATE VIRTUAL TABLE search_index USING fts5(terms, {options})")
        connection.execute(_fts.insert(), {"search_index": "hashsize", "rank": _BUFFER_BYTES})
    else:
        connection.exec_driver_sql("CREATE INDEX search_index ON run_terms USING gin (terms)")


def write(connection: Connection, terms: dict[str, bytes]) -> None:
    """Give these runs, which the caller has locked, these terms. A run that has them already is left alone."""
    is_sqlite = _is_sqlite(connection)
    stored = connection.execute(select(run_terms).where(run_terms.c.run_id.in_(terms))).all()
    same = {row.run_id for row in stored if terms[row.run_id] == (row.terms if is_sqlite else packed(row.terms))}
    remove(connection, [row.run_id for row in stored if row.run_id not in same])
    new = {run_id: own for run_id, own in terms.items() if run_id not in same}
    if not new:
        return
    if is_sqlite:
        connection.execute(run_terms.insert(), [{"run_id": run_id, "terms": own} for run_id, own in new.items()])
        numbers = select(*run_terms.c["number", "run_id"]).where(run_terms.c.run_id.in_(new)).order_by("number")
        rows = [{"rowid": number, "terms": _words(new[run_id])} for number, run_id in connection.execute(numbers)]
        connection.execute(_fts.insert(), rows)
    else:
        insert = run_terms.insert().values(terms=cast(bindparam("array", type_=Text), _ARRAY))
        connection.execute(insert, [{"run_id": run_id, "array": _array(unpacked(own))} for run_id, own in new.items()])


def remove(connection: Connection, run_ids: list[str]) -> None:
    """Call it before the runs are deleted."""
    for start in range(0, len(run_ids), 500):
        is_removed = run_terms.c.run_id.in_(run_ids[start : start + 500])
        if _is_sqlite(connection):
            old = connection.execute(select(run_terms).where(is_removed).order_by("number"))
            if rows := [{"search_index": "delete", "rowid": row.number, "terms": _words(row.terms)} for row in old]:
                connection.execute(_fts.insert(), rows)
        connection.execute(run_terms.delete().where(is_removed))


def compact(connection: Connection, *, is_start: bool) -> bool:
    """Do a part of rewriting the index without what was removed, which FTS5 only marks. Says if any may be left.

    PostgreSQL leaves that to its vacuum, as for any deleted row.
    """
    if not _is_sqlite(connection):
        return False
    before = connection.exec_driver_sql("SELECT total_changes()").scalar_one()
    pages = -_PAGES_AT_ONCE if is_start else _PAGES_AT_ONCE  # A negative number starts to merge all segments.
    connection.execute(_fts.insert(), {"search_index": "merge", "rank": pages})
    return bool(connection.exec_driver_sql("SELECT total_changes()").scalar_one() - before > 1)


def runs_with(connection: Connection, terms: bytes) -> Select[tuple[str]]:
    """A query on this connection for the runs that have all of these terms, and for those that are not indexed."""
    wanted = unpacked(terms)[:_MOST_TERMS]
    query = select(run_terms.c.run_id)
    if _is_sqlite(connection):
        match = _fts.c.search_index.match(f"({_words(packed(wanted))}) OR {_words(packed([ANY_TEXT]))}")
        return query.where(run_terms.c.number.in_(select(_fts.c.rowid).where(match)))
    # The planner takes a scan for cheap, as it leaves out the cost of reading large values.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    has = run_terms.c.terms.bool_op("@>")
    return query.where(or_(*(has(cast(literal(_array(own)), _ARRAY)) for own in (wanted, [ANY_TEXT]))))


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _words(terms: bytes) -> str:
    return terms.hex(" ", 2)


def _array(terms: list[int]) -> str:
    """As text, which the driver sends several times as fast as a list."""
    return f"{{{','.join(map(str, terms))}}}"
