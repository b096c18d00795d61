"""Where a report gets its runs from: the store's tables, or rows that were worked out from files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from steplens.accounting.totals import known_sum
from steplens.findings.finding import Finding
from steplens.findings.reasons import UNEXPLAINED
from steplens.sets.columns import Places, RunColumns, column_row
from steplens.sets.rows import ToolRow, grouped
from steplens.sets.summary import RunRows, RunSummary


class ReportSource(Protocol):
    runs: RunColumns

    def cause_rows(self) -> Sequence[Sequence[Any]]:
        """Each has a run's id, and then the fields of `CauseRow`."""

    def tool_sums(self) -> Sequence[Sequence[Any]]:
        """Each has the fields of `ToolTotal`."""

    def tool_uses(self, name: str) -> list[tuple[str, ToolRow]]:
        """The rows of a tool or program, each after its run's id and in that order."""

    def summaries(self, run_ids: Sequence[str]) -> list[RunSummary]: ...

    def whole_titles(self, run_ids: Sequence[str]) -> dict[str, str]: ...

    def reasons(self, run_ids: Sequence[str]) -> dict[str, Finding]:
        """Of those failed runs that have one."""

    def by_reason(self) -> dict[tuple[str, str], Places]:
        """The runs with the score 0, by the kind of their reason and the tool that it concerns, if any."""


class GivenSource:
    """A `ReportSource` on rows in memory."""

    def __init__(self, rows: Iterable[RunRows]) -> None:
        self._rows = {own.summary.id: own for own in sorted(rows, key=lambda own: own.summary.id)}
        self.runs = RunColumns([column_row(own.summary, own.whole_title) for own in self._rows.values()])

    def cause_rows(self) -> Sequence[Sequence[Any]]:
        return [(run_id, *row) for run_id, own in self._rows.items() for row in own.causes]

    def tool_sums(self) -> Sequence[Sequence[Any]]:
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

    def by_reason(self) -> dict[tuple[str, str], Places]:
        found = defaultdict(list)
        for place, own in enumerate(self._rows.values()):
            if own.summary.score == 0:
                found[(own.reason.kind, own.reason.tool or "") if own.reason else (UNEXPLAINED, "")].append(place)
        return {reason: np.array(places) for reason, places in found.items()}
