"""Finds text in the stored runs, literally and in any case."""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, and_, false, or_, select

from steplens.errors import InputError
from steplens.store import search_index
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.runs import StoredRuns
from steplens.store.tables import texts
from steplens.store.terms import terms_of
from steplens.store.text import TextMatch, hits_in
from steplens.text import clean

MAX_CHARACTERS = 10_000
_START_OF_ID = re.compile("[0-9a-f]{8,16}")
_AT_ONCE = 50
_WORDS = 20
"""The database checks the longest so many words of a phrase."""


class TextSearch:
    """Finds the runs and the steps that hold a text."""

    def __init__(self, db: Database, runs: StoredRuns, tables: DerivedTables) -> None:
        self._db = db
        self._runs = runs
        self._tables = tables

    def hits(self, run_ids: Sequence[str], text: str, *, before: int = 50) -> Iterator[TextMatch]:
        """Each step of these runs that holds the text, in their order. An excerpt starts `before` characters early."""
        folded = _folded(text)
        query = select(texts.c.run_id, texts.c.body).where(self._has_words(texts.c.words, folded))
        for start in range(0, len(run_ids), _AT_ONCE):
            batch = run_ids[start : start + _AT_ONCE]
            with self._db.reading() as connection:
                bodies = {row.run_id: row.body for row in connection.execute(query.where(texts.c.run_id.in_(batch)))}
            with self._db.explained():
                read = filter(bodies.__contains__, batch)
                found = [hit for run_id in read for hit in hits_in(run_id, bodies[run_id], folded, before)]
            yield from found

    def candidates(self, text: str) -> list[str] | None:
        """The runs that the index can't rule out, in no order. None if the text is too short for it to tell."""
        terms = terms_of(_folded(text))
        self._tables.catch_up()
        if not terms:
            return None
        with self._db.reading() as connection:
            return list(connection.scalars(search_index.runs_with(connection, terms)))

    def run_ids(self, text: str) -> list[str]:
        """The runs that hold the text, have it in their file's or model's name, or whose id starts with it."""
        return self._tables.remembered(("search", text), lambda: self._found(text))

    def _found(self, text: str) -> list[str]:
        folded = _folded(text.strip())
        is_named = self._db.holds(texts.c.names, folded)
        query = select(texts.c.run_id, is_named).where(or_(is_named, self._has_words(texts.c.words, folded)))
        with self._db.reading() as connection:
            if terms := terms_of(folded):
                query = query.where(texts.c.run_id.in_(search_index.runs_with(connection, terms)))
            found = {row[0]: row[1] for row in connection.execute(query)}
            if _START_OF_ID.fullmatch(folded):
                has_id = self._db.starts_with(texts.c.run_id, folded)
                found |= dict.fromkeys(connection.scalars(select(texts.c.run_id).where(has_id)), True)
        is_one_word = len(folded.split()) == 1
        sure = [run_id for run_id, is_sure in found.items() if is_sure or is_one_word]
        unsure = [run_id for run_id, is_sure in found.items() if not (is_sure or is_one_word)]
        return sure + list({self._runs.split_id(hit.id)[0] for hit in self.hits(unsure, folded)})

    def _has_words(self, column: ColumnElement[str], folded: str) -> ColumnElement[bool]:
        words = sorted(set(folded.split()), key=len, reverse=True)[:_WORDS]
        return and_(*(self._db.holds(column, word) for word in words)) if words else false()


def _folded(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The text to search for is past the limit of {MAX_CHARACTERS:,} characters.")
    return clean(text).casefold()
