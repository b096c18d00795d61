"""Where a report gets its runs from: the store's tables, or rows that were worked out from files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from steplens.accounting.totals import known_sum
from steplens.findings.finding import Finding
from steplens.findings.reasons import UNEXPLAINED
from steplens.sets.columns import Places, RunColumns, columns_of
from steplens.sets.rows import CauseRow, ToolRow, grouped, transposed
from steplens.sets.summary import RunRows, RunSummary


class ReportSource(Protocol):
    runs: RunColumns
    causes: list[list[Any]]
    """Columns: the run's id, and then the fields of `CauseRow`."""
    tool_sums: Sequence[Sequence[Any]]
    """Each has the fields of `ToolTotal`."""
    by_reason: dict[tuple[str, str], Places]
    """The runs with the score 0, by the kind of their reason and the tool that it concerns, if any."""

    def tool_uses(self, name: str) -> list[tuple[str, ToolRow]]:
        """The rows of a tool or program, each after its run's id and in that order."""

    def summaries(self, run_ids: Sequence[str]) -> list[RunSummary]: ...

    def whole_titles(self, run_ids: Sequence[str]) -> dict[str, str]: ...

    def reasons(self, run_ids: Sequence[str]) -> dict[str, Finding]:
        """Of those failed runs that have one."""


class GivenSource:
    """A `ReportSource` on rows in memory."""

    def __init__(self, rows: Iterable[RunRows]) -> None:
        self._rows = {own.summary.id: own for own in sorted(rows, key=lambda own: own.summary.id)}
        self.runs = columns_of(self.summaries(list(self._rows)), self.whole_titles(list(self._rows)))
        causes = ((run_id, *row) for run_id, own in self._rows.items() for row in own.causes)
        self.causes = transposed(causes, 1 + len(CauseRow._fields))
        self.tool_sums = self._tool_sums()
        self.by_reason = self._by_reason()

    def _tool_sums(self) -> Sequence[Sequence[Any]]:
        by_tool = grouped((row for own in self._rows.values() for row in own.tools), lambda row: row[:2])
        counts = ("calls", "failures", "unchecked", "tokens", "sent_tokens")
        return [
            (
                *tool,
                *(sum(getattr(row, name) for row in rows) for name in counts),
                known_sum(row.cost_usd for row in rows),
                sum(row.calls for row in rows if row.cost_usd is None),
            )
            for tool, rows in by_tool.items()
        ]

    def tool_uses(self, name: str) -> list[tuple[str, ToolRow]]:
        rows = ((run_id, row) for run_id, own in self._rows.items() for row in own.tools)
        return [(run_id, row) for run_id, row in rows if (row.program or row.tool) == name]

    def summaries(self, run_ids: Sequence[str]) -> list[RunSummary]:
        return [self._rows[run_id].summary for run_id in run_ids]

    def whole_titles(self, run_ids: Sequence[str]) -> dict[str, str]:
        return {run_id: self._rows[run_id].whole_title for run_id in run_ids}

    def reasons(self, run_ids: Sequence[str]) -> dict[str, Finding]:
        return {run_id: reason for run_id in run_ids if (reason := self._rows[run_id].reason)}

    def _by_reason(self) -> dict[tuple[str, str], Places]:
        found = defaultdict(list)
        for place, own in enumerate(self._rows.values()):
            if own.summary.score == 0:
                found[(own.reason.kind, own.reason.tool or "") if own.reason else (UNEXPLAINED, "")].append(place)
        return {reason: np.array(places) for reason, places in found.items()}
