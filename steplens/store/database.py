"""Opening a store's database, and bringing its schema up to date. All that differs between databases is here."""

import json
import os
import re
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from json import JSONDecodeError
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from sqlalchemy import (
    ARRAY,
    URL,
    ColumnElement,
    Connection,
    Engine,
    Integer,
    QueuePool,
    Select,
    StaticPool,
    Table,
    Text,
    create_engine,
    event,
    func,
    inspect,
    literal,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from steplens.errors import InputError
from steplens.files import STORE_FILE, chosen_store
from steplens.model import Json
from steplens.sets.rows import transposed
from steplens.store import forks, schema, search_index, tables, totals
from steplens.store.text import DamagedText
from steplens.text import clean, one_line

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite


_COUNT_CHANGE = schema.changes.update().values(total=schema.changes.c.total + 1)
_LAYOUT = "tables"
_MIGRATION_LOCK = 0x73746570
_migrating = threading.Lock()  # Alembic keeps its state in module globals.


_DAMAGE_WORDS = re.compile("malformed|no such (table|column)|Could not decode")
_UNREADABLE = (zlib.error, DamagedText, UnicodeDecodeError, JSONDecodeError)
DAMAGE = (SQLAlchemyError, sqlite3.Error, zlib.error, MemoryError, TypeError, ValueError)
"""What reading a damaged store can raise. SQLite takes an absurd length for a lack of memory."""


class StoreError(InputError):
    """The store itself can't be used: it is locked, full, damaged, out of reach or too new."""

    def __init__(self, message: str, *, is_damage: bool = False) -> None:
        super().__init__(message)
        self.is_damage = is_damage
        """Trying again won't help."""


class Database:
    _ignores_damaged_schema = False

    def __init__(
        self, where: str | os.PathLike[str] | None = None, *, readonly: bool = False, timeout: float = 30
    ) -> None:
        """`where` is a folder or a database URL. A read-only store creates nothing, and is empty if it is absent.

        `timeout` is how many seconds to wait for a lock or a connection.
        """
        self.readonly = readonly
        self.why_readonly: str | None = None
        """What to tell whoever tries to write, in place of the usual sentence."""
        self.where = chosen_store(where)
        """What opens this store again. It may hold a password: show `label`."""
        location = _locate(self.where)
        self.label = label_of(self.where)
        with self.explained():
            if isinstance(location, URL):
                self._engine = _postgresql(location, readonly, timeout)
            elif readonly and not location.exists():
                self._engine = _empty()
            else:
                self._engine = _sqlite(location, readonly, timeout, lenient=self._ignores_damaged_schema)
            weakref.finalize(self, _dispose, self._engine)
            if not self.in_memory:
                forks.engines.add(self._engine)
            self._prepare()

    @property
    def is_postgresql(self) -> bool:
        return self._engine.name == "postgresql"

    @property
    def in_memory(self) -> bool:
        return isinstance(self._engine.pool, StaticPool)

    def close(self) -> None:
        _dispose(self._engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, *, counted: bool = True) -> Iterator[Connection]:
        """One transaction. It raises `changes`, unless what it writes is in no list or report, as a sign of life is."""
        self._check_writable()
        with self.explained(), self._engine.begin() as connection:
            yield connection
            if counted:  # Last, so that on PostgreSQL writers wait for each other only while they commit.
                connection.execute(_COUNT_CHANGE)
                totals.write_pending(connection)

    def columns(self, *queries: "Select[*tuple[Any, ...]]") -> list[list[list[Any]]]:
        """Each query's columns, all of one moment. For speed no row is kept or converted: a boolean may be 0 or 1."""
        with self.reading() as connection:
            if not self.in_memory:
                self.freeze(connection)
            try:
                results = map(connection.execute, queries)
                return [transposed(cast(Iterable[Any], own.cursor), len(own.keys())) for own in results]
            except connection.dialect.loaded_dbapi.Error as error:
                raise self._unusable(error) from error

    def changes(self) -> int:
        """A number that rises whenever any process changes the store. Reading it takes one row."""
        with self.reading() as connection:
            return int(connection.scalar(select(schema.changes.c.total)) or 0)

    @contextmanager
    def writable(self) -> Iterator["Database"]:
        """This database, for an upgrade or for filling its tables, which a reader may have to do.

        A SQLite file that can't be written is replaced by a copy in memory.
        """
        file = _locate(self.where)
        if self.readonly and not self.in_memory:
            if isinstance(file, URL) or (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
                with Database(self.where) as database:
                    yield database
                return
            original, self._engine = self._engine, _in_memory()
            with closing(original.raw_connection()) as source, closing(self._engine.raw_connection()) as target:
                source.backup(target.driver_connection)
            original.dispose()
        database = object.__new__(Database)
        vars(database).update(vars(self), readonly=False)
        yield database

    def among(self, column: ColumnElement[str], values: Sequence[str]) -> ColumnElement[bool]:
        """IN, for any number of values."""
        texts = list(map(clean, values))
        if self._engine.name == "sqlite":
            return column.in_(select(func.json_each(json.dumps(texts)).table_valued("value")))
        return column.in_(select(func.unnest(literal(texts, ARRAY(Text)))))

    def holds(self, column: ColumnElement[str], text: str) -> ColumnElement[bool]:
        """Whether the column has the text in it, in the same case."""
        position = func.instr if self._engine.name == "sqlite" else func.strpos
        return position(column, text, type_=Integer) > 0

    def starts_with(self, column: ColumnElement[str], hex_digits: str) -> ColumnElement[bool]:
        """SQLite uses an index only for a range. In PostgreSQL, what lies in a range depends on the locale."""
        if self.is_postgresql:
            return column.startswith(hex_digits)
        return column.between(hex_digits, f"{hex_digits}g")

    def freeze(self, connection: Connection) -> None:
        """Make a new connection see the database as it is now, whatever others write while it reads."""
        repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        connection.exec_driver_sql("BEGIN" if self._engine.name == "sqlite" else repeatable)

    def insert(self, table: Table) -> "postgresql.Insert | sqlite.Insert":
        """An INSERT that can say what to do on a conflict."""
        dialect = import_module(f"sqlalchemy.dialects.{self._engine.name}")
        return cast("postgresql.Insert | sqlite.Insert", dialect.insert(table))

    def _check_writable(self) -> None:
        if self.readonly:
            raise StoreError(self.why_readonly or f"The store at {self.label} is open for reading only.")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure of the database, or of reading what it holds, into a `StoreError`."""
        try:
            with forks.delaying_forks():
                yield
        except (SQLAlchemyError, sqlite3.Error, OSError, *_UNREADABLE) as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> StoreError:
        original = getattr(error, "orig", None) or error
        if isinstance(original, UnicodeDecodeError):  # SQLite's message quotes the damaged bytes.
            cause = one_line(original.object.decode(errors="replace"), 300)
        else:
            cause = one_line(str(original), 300).rstrip(".")
        message = f"The store at {self.label} can't be used: {cause}."
        is_damage = isinstance(original, (ValueError, *_UNREADABLE)) or bool(_DAMAGE_WORDS.search(cause))
        if is_damage and not self._ignores_damaged_schema:
            message += " It is damaged: `steplens copy-store` rescues what is readable into a new store."
        return StoreError(message, is_damage=is_damage)

    def _prepare(self) -> None:
        with self._engine.connect() as connection:
            found = self._revision(connection)
            if found is None and inspect(connection).has_table(schema.chunks.name) and not self.in_memory:
                self._check_still_unversioned(connection)
            if found == schema.REVISION and _layout(connection) == tables.LAYOUT:
                return
        if not self.readonly:
            self._migrate()
        elif found is None:
            self._engine.dispose()
            self._engine = _empty()
        else:
            with self.writable() as database:
                database._migrate()

    def _revision(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table(schema.VERSION_TABLE):
            return None
        found: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {schema.VERSION_TABLE}").scalar()
        if found is not None and not (found.isdecimal() and int(found) <= int(schema.REVISION)):
            raise StoreError(
                f"The store at {self.label} has schema {found}, from a newer steplens; this one reads up to "
                f"{schema.REVISION}. Upgrade steplens."
            )
        return found

    def _check_still_unversioned(self, connection: Connection) -> None:
        """Refuse to take a store that has lost its version for an empty one. Another process may just have made it."""
        if self._revision(connection) is None:
            raise self._unusable(ValueError("it doesn't say which schema it has"))

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        lock = (
            "BEGIN IMMEDIATE" if self._engine.name == "sqlite" else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        )
        with _migrating, self._engine.begin() as connection:
            connection.exec_driver_sql(lock)
            if self._revision(connection) != schema.REVISION:  # Another process may have come first.
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "steplens.store:migrations")
                command.upgrade(config, schema.REVISION)
            if _layout(connection) != tables.LAYOUT:
                tables.metadata.drop_all(connection)
                tables.metadata.create_all(connection)
                search_index.create(connection)
                connection.execute(schema.runs.update().values(tables_version=None))
                connection.execute(schema.settings.delete().filter_by(key=_LAYOUT))
                connection.execute(schema.settings.insert().values(key=_LAYOUT, value=json.dumps(tables.LAYOUT)))


def _layout(connection: Connection) -> Json:
    return json.loads(connection.scalar(select(schema.settings.c.value).filter_by(key=_LAYOUT)) or "null")


def _dispose(engine: Engine) -> None:
    with forks.delaying_forks():
        engine.dispose()


def label_of(where: str) -> str:
    """A result of `chosen_store`, without any password."""
    try:
        return _without_password(make_url(where)) if "://" in where else where
    except (ArgumentError, ValueError):
        return "a malformed URL"


def _locate(where: str) -> Path | URL:
    if "://" not in where:
        if os.path.isfile(where):  # noqa: PTH113 (`Path.is_file` raises where it may not look.)
            raise StoreError(f"{where} is a file. A store is a folder or a database URL.")
        return Path(where, STORE_FILE)
    try:
        url = make_url(where)
    except (ArgumentError, ValueError):
        raise StoreError("The store's URL is malformed. Write it as postgresql://USER:PASSWORD@HOST/NAME.") from None
    if url.get_backend_name() == "sqlite" and url.database:
        return Path(url.database).absolute()
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise StoreError(f"A store is a folder or a postgresql:// URL; {_without_password(url)} is neither.")
    return url


def _without_password(url: URL) -> str:
    return url.difference_update_query(["password", "sslpassword"]).render_as_string(hide_password=True)


def _sqlite(file: Path, readonly: bool, timeout: float, *, lenient: bool) -> Engine:
    if not readonly:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With mode=ro, SQLite would leave its two helper files behind. On read-only media it can't make them at all.
    frozen = readonly and not os.access(file.parent, os.W_OK) and not Path(f"{file}-wal").exists()
    uri = file.as_uri()
    is_on_network = not uri.startswith("file:///")
    if is_on_network:  # SQLite takes no host in a URI, but it takes Windows' //server/share as a path.
        uri = uri.replace("file://", "file:////", 1)
    uri += f"?{'immutable=1' if frozen else 'mode=rw' if readonly else 'mode=rwc'}"

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(uri, uri=True, timeout=timeout, check_same_thread=False)
        connection.execute(f"PRAGMA writable_schema={lenient}")
        connection.executescript(f"PRAGMA foreign_keys=ON; PRAGMA synchronous=NORMAL; PRAGMA query_only={readonly}")
        if is_on_network:  # Machines can't share the memory that a write-ahead log needs.
            connection.execute("PRAGMA synchronous=FULL")
        elif not readonly:
            _use_wal(connection, time.monotonic() + timeout)
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1)


def _use_wal(connection: sqlite3.Connection, deadline: float) -> None:
    """SQLite's own waiting for a lock doesn't cover this switch."""
    while True:
        try:
            connection.executescript("PRAGMA journal_mode=WAL; PRAGMA journal_size_limit=4000000")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgresql(url: URL, readonly: bool, timeout: float) -> Engine:
    """Nothing is kept in a session, neither a setting nor a prepared statement, so that PgBouncer can pool them."""
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": max(2, round(timeout)), "prepare_threshold": None},
            execution_options={"postgresql_readonly": True} if readonly else {},
            pool_pre_ping=True,
        )
    except ImportError:
        raise StoreError("A PostgreSQL store needs its driver: pip install 'psycopg[binary]'.") from None

    @event.listens_for(engine, "begin")
    def limit_waiting(connection: Connection) -> None:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(timeout * 1000)}")

    return engine


def _in_memory() -> Engine:
    return create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})


def _empty() -> Engine:
    engine = _in_memory()
    schema.metadata.create_all(engine)
    tables.metadata.create_all(engine)
    with engine.begin() as connection:
        search_index.create(connection)
    return engine
