"""The selected runs, as a report reads them: a few numbers of each, and text only of those that it shows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import case, func, select

from steplens.findings.finding import Finding
from steplens.sets.columns import Places, RunColumns
from steplens.sets.rows import CauseRow, ToolRow
from steplens.sets.summary import RunSummary
from steplens.store import Selection, Store
from steplens.store.columns import grouped_rows, read_columns
from steplens.store.reasons import EvalReasons
from steplens.store.tables import details, figures

_CAUSES, _TOOLS = details["causes"], details["tools"]
_TOOL = _TOOLS.c
_TOOL_SUMS = (
    *map(func.sum, _TOOL["calls", "failures", "unchecked", "tokens", "sent_tokens", "cost_usd"]),
    func.sum(case((_TOOL.cost_usd.is_(None), _TOOL.calls), else_=0)),
)


class StoredSource:
    """A `ReportSource`. What it is asked for by id leaves out a run that has been deleted since it was made."""

    def __init__(self, store: Store, chosen: Selection) -> None:
        self._store = store
        self._chosen = chosen
        conditions = store.query.conditions(chosen, figures)
        self.runs = read_columns(store.db, conditions, chosen.grade)
        causes = select(*_CAUSES.c["run_id", *CauseRow._fields]).where(*store.query.conditions(chosen, _CAUSES))
        tools = grouped_rows(_TOOL["tool", "program"], _TOOL_SUMS, conditions)
        self.causes, tool_sums = store.db.columns(causes, tools)
        self.tool_sums: Sequence[Sequence[Any]] = list(zip(*tool_sums, strict=True))
        self.by_reason = self._by_reason()

    def tool_uses(self, name: str) -> list[tuple[str, ToolRow]]:
        is_named = func.coalesce(func.nullif(_TOOL.program, ""), _TOOL.tool) == name
        query = select(*_TOOL["run_id", *ToolRow._fields]).where(is_named).order_by(_TOOL.run_id, _TOOL.place)
        return [(run_id, ToolRow(*row)) for run_id, *row in self._store.query.fetch(query, self._chosen, _TOOLS)]

    def summaries(self, run_ids: Sequence[str]) -> list[RunSummary]:
        return self._store.query.rows(Selection(ids=run_ids, grade=self._chosen.grade)) if run_ids else []

    def whole_titles(self, run_ids: Sequence[str]) -> dict[str, str]:
        return self._store.query.tasks(run_ids)

    def reasons(self, run_ids: Sequence[str]) -> dict[str, Finding]:
        return self._reasons.first(run_ids) if run_ids else {}

    def _by_reason(self) -> dict[tuple[str, str], Places]:
        failed = np.flatnonzero(self.runs.score == 0)
        if not len(failed):
            return {}
        if self._with_peers is self.runs:
            return self._reasons.by_reason(failed)
        found = self._reasons.by_reason(self._with_peers.places(self.runs.ids_at(failed)))
        return {reason: self.runs.places(self._with_peers.ids_at(places)) for reason, places in found.items()}

    @cached_property
    def _reasons(self) -> EvalReasons:
        return EvalReasons(self._store.db, self._with_peers)

    @cached_property
    def _with_peers(self) -> RunColumns:
        chosen = self._chosen
        evals = [condition for condition in chosen.where if condition[0] == "eval"]
        has_whole_evals = _filters(chosen) == _filters(Selection(where=evals))
        return self.runs if has_whole_evals else self._store.reasons.with_peers(self.runs, chosen.grade)


def stored_source(store: Store, chosen: Selection) -> StoredSource:
    """It is kept until the store changes, for any way of grouping the runs."""
    return store.tables.remembered(("report source", chosen), lambda: StoredSource(store, chosen))


def _filters(selection: Selection) -> dict[str, Any]:
    return {name: value for name, value in vars(selection).items() if value and name not in ("grade", "order")}
