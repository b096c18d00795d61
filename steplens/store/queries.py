"""Lists and tables of stored runs. They are answered from the tables alone, and read no run."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Select, Table, case, func, select

from steplens.model import Run, describe
from steplens.sets.labels import task_of, whole_title
from steplens.sets.summary import RunSummary
from steplens.sets.titles import alike, told_apart
from steplens.store.database import Database
from steplens.store.refresh import DerivedTables
from steplens.store.search import TextSearch
from steplens.store.selection import ALL, FIGURES, NEWEST, STATUS, Selection, score_kinds
from steplens.store.sums import Facets, Sums, read_facets, read_sums
from steplens.store.tables import HAS_CUT_TITLE, ROW_TYPES, details, figures, labels_in, texts
from steplens.store.text import TextMatch

if TYPE_CHECKING:
    from steplens.store.reasons import StoredReasons

_ALIKE = 50
"""How many runs with its title a run is told apart from."""
_FIELDS = [field.name for field in fields(RunSummary)]


class RunQueries:
    """Answers questions about the selected runs."""

    def __init__(self, db: Database, tables: DerivedTables, search: TextSearch) -> None:
        self._db = db
        self._tables = tables
        self._search = search

    @cached_property
    def reasons(self) -> "StoredReasons":
        """Made on first use, since it imports all the checks."""
        from steplens.store.reasons import StoredReasons

        return StoredReasons(self._db, self._tables)

    def rows(self, selection: Selection = ALL, *, limit: int | None = None, offset: int = 0) -> list[RunSummary]:
        columns = dict(figures.c.items(), id=figures.c.run_id, status=STATUS) | selection.graded()
        query = select(*(columns[name] for name in _FIELDS)).limit(limit).offset(offset)
        sums = self._from_totals(selection)
        walk = limit is not None and self._is_common(sums, limit + offset)
        if sums and walk and selection.order == NEWEST:  # An old eval's runs lie far back in the index.
            query = query.where(figures.c.added <= sums.newest)
        query = query.order_by(*selection.ordering(by_index=walk))
        found = (dict(zip(_FIELDS, row, strict=True)) for row in self.fetch(query, selection, walk=walk))
        return [RunSummary(**{**row, "labels": labels_in(row["labels"])}) for row in found]

    def ids(self, selection: Selection = ALL) -> list[str]:
        return [run_id for (run_id,) in self.fetch(select(figures.c.run_id).order_by(*selection.ordering()), selection)]

    def hits(self, text: str, selection: Selection = ALL) -> Iterator[TextMatch]:
        """Each step of the selected runs that holds the text, in the selection's order."""
        query = select(figures.c.run_id).order_by(*selection.ordering())
        if (candidates := self._search.candidates(text)) is not None:
            query = query.where(self._db.among(figures.c.run_id, candidates))
        return self._search.hits([run_id for (run_id,) in self.fetch(query, selection)], text)

    def count(self, selection: Selection = ALL) -> int:
        if (sums := self._from_totals(selection)) is not None:
            return sums.runs
        return int(self.fetch(select(func.count()).select_from(figures), selection)[0][0])

    def sample(self, selection: Selection, size: int) -> list[str]:
        """The first ids, which are hashes and so as good as a random choice."""
        walk = self._is_common(self._from_totals(selection), size)
        query = select(figures.c.run_id).order_by(figures.c.run_id if walk else figures.c.run_id + "").limit(size)
        return [run_id for (run_id,) in self.fetch(query, selection, walk=walk)]

    def _is_common(self, sums: Sums | None, wanted: int) -> bool:
        """Whether a selection has so many runs that a walk along an index soon meets `wanted` of them.

        Otherwise it is quicker to find all its runs and sort them. SQLite keeps no statistics to know that by.
        """
        return sums is not None and sums.runs > 0 and sums.runs**2 >= min(wanted, sums.runs) * self.count()

    def _from_totals(self, selection: Selection) -> Sums | None:
        self._tables.catch_up()
        with self._db.reading() as connection:
            return read_sums(connection, selection)

    def sums(self, selection: Selection) -> Sums:
        if (sums := self._from_totals(selection)) is not None:
            return sums
        run = figures.c
        score = selection.graded()["score"]
        scores = score_kinds(score)
        kinds = [~scores["none"], scores["right"], scores["wrong"]]
        kinds += [run.cost_usd.is_not(None), run.cost_estimated, run.assumes_cache]
        uncached = case((run.assumes_cache, run.cost_without_cache), else_=run.cost_usd)
        totals = (func.coalesce(func.sum(column), 0) for column in (score, run.cost_usd, uncached))
        query = select(func.count(), *(func.count(case((kind, 1))) for kind in kinds), *totals, func.max(run.added))
        return Sums(*self.fetch(query, selection)[0])

    def cause_message(self, cause: str) -> str | None:
        """What the wordings of a cause share."""
        from steplens.findings.causes import merged_message

        causes = details["causes"].c
        with self._db.reading() as connection:
            wordings = connection.scalars(select(causes.message).where(causes.cause == cause).distinct()).all()
        return merged_message(wordings) if wordings else None

    def values(self, names: Sequence[str], selection: Selection) -> dict[str, Sequence[Any]]:
        """Some columns of the selected runs, in no order. They are named as in `FIGURES` or `RunSummary`."""
        found = self.fetch(
            select(*(FIGURES[name] if name in FIGURES else figures.c[name] for name in names)), selection
        )
        return dict(zip(names, list(zip(*found, strict=True)) or [()] * len(names), strict=True))

    def details(self, kind: str, selection: Selection = ALL) -> Sequence[Any]:
        """The selected runs' rows of one of the kinds in `Rows`, each after its run's id."""
        table = details[kind]
        query = select(table.c.run_id, *table.c[*ROW_TYPES[kind]._fields]).order_by(table.c.run_id, table.c.place)
        return self.fetch(query, selection, table)

    def tasks(self, run_ids: Sequence[str]) -> dict[str, str]:
        """The start of each run's name or task, at more length than its title."""
        with self._db.reading() as connection:
            query = select(texts.c.run_id, texts.c.task).where(self._db.among(texts.c.run_id, run_ids))
            return {row.run_id: row.task for row in connection.execute(query)}

    def titled(self, runs: Sequence[RunSummary]) -> list[RunSummary]:
        """The runs, with titles that tell tasks with a long shared prompt apart."""
        titles = told_apart(self.tasks(alike(runs)))
        return [replace(run, title=titles.get(run.id, run.title)) for run in runs]

    def title(self, run: Run) -> str:
        """One run's title, without a long start that it shares with other stored tasks. It waits for no table."""
        title = describe.title(run)
        if not title.endswith("…"):
            return title
        others = select(figures.c.run_id).where(HAS_CUT_TITLE, figures.c.title == title, figures.c.task != task_of(run))
        with self._db.reading() as connection:
            run_ids = connection.scalars(others.order_by(figures.c.run_id).limit(_ALIKE)).all()
        return told_apart({**self.tasks(run_ids), "": whole_title(run)}).get("", title) if run_ids else title

    def retries(self, run_id: str) -> Sequence[Any]:
        """The runs that were retried or restored from this one, newest first, as (id, inherited steps, status)."""
        query = select(figures.c.run_id, figures.c.inherited, STATUS).where(figures.c.parent == run_id)
        return self.fetch(query.order_by(figures.c.added.desc()), ALL)

    def facets(self) -> Facets:
        return self._tables.remembered("facets", self._facets)

    def _with_reason(self, selection: Selection) -> list[str]:
        """The ids of the failed runs whose reason is one of the selection's."""
        failed = Selection(where=selection.where, score="wrong", grade=selection.grade)
        known = self._tables.remembered(
            ("reasons", failed), lambda: self.reasons.by_kind(self.ids(failed), failed.grade)
        )
        return [run_id for kind in selection.reasons for run_id in known.get(kind, ())]

    def fetch(
        self, query: "Select[*tuple[Any, ...]]", selection: Selection, table: Table = figures, *, walk: bool = False
    ) -> Sequence[Any]:
        """The rows of a query on one of the tables, for the selected runs. For `walk`, see `_is_common`."""
        query = query.where(*self.conditions(selection, table, walk=walk))
        with self._db.reading() as connection:
            return connection.execute(query).all()

    def conditions(self, selection: Selection, table: Table, *, walk: bool = False) -> list[ColumnElement[bool]]:
        """What selects the runs' rows in a table, which is brought up to date."""
        conditions = selection.conditions(self._db, run_by_run=walk)
        if selection.reasons:
            conditions.append(self._db.among(figures.c.run_id, self._with_reason(selection)))
        if text := selection.search.strip():
            conditions.append(self._db.among(figures.c.run_id, self._search.run_ids(text)))
        else:
            self._tables.catch_up()
        if conditions and table is not figures:
            conditions = [table.c.run_id.in_(select(figures.c.run_id).where(*conditions))]
        return conditions

    def _facets(self) -> Facets:
        with self._db.reading() as connection:
            return read_facets(connection)
