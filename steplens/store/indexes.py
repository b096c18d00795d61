"""Indexes with options for PostgreSQL. Given to `Index` itself, those would import its dialect for every store."""

from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Index, event


def partial_index(name: str, condition: ColumnElement[bool], *columns: Column[Any]) -> None:
    """An index of only the rows that meet the condition."""
    with_postgresql_options(Index(name, *columns, sqlite_where=condition), where=condition)


def with_postgresql_options(index: Index, **options: Any) -> None:
    @event.listens_for(index, "before_create")
    def apply(_index: Index, connection: Connection, **_: object) -> None:
        if connection.dialect.name == "postgresql":
            index.dialect_options["postgresql"].update(options)
