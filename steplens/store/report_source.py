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
from steplens.store.reasons import EvalReasons, read_columns
from steplens.store.tables import details, figures

_CAUSES, _TOOLS = details["causes"], details["tools"]
_TOOL = _TOOLS.c


class StoredSource:
    """A `ReportSource`. What it is asked for by id leaves out a run that has been deleted since it was made."""

    def __init__(self, store: Store, chosen: Selection) -> None:
        self._store = store
        self._chosen = chosen
        self.runs = read_columns(store.db, store.query.conditions(chosen, figures), chosen.grade)

    def cause_rows(self) -> Sequence[Sequence[Any]]:
        query = select(*_CAUSES.c["run_id", *CauseRow._fields])
        return self._store.db.plain_rows(query.where(*self._store.query.conditions(self._chosen, _CAUSES)))

    def tool_sums(self) -> Sequence[Sequence[Any]]:
        sums = map(func.sum, _TOOL["calls", "failures", "unchecked", "tokens", "sent_tokens", "cost_usd"])
        unpriced = func.sum(case((_TOOL.cost_usd.is_(None), _TOOL.calls), else_=0))
        query = select(_TOOL.tool, _TOOL.program, *sums, unpriced).group_by(_TOOL.tool, _TOOL.program)
        return self._store.query.fetch(query, self._chosen, _TOOLS)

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

    def by_reason(self) -> dict[tuple[str, str], Places]:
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


def _filters(selection: Selection) -> dict[str, Any]:
    return {name: value for name, value in vars(selection).items() if value and name not in ("grade", "order")}
