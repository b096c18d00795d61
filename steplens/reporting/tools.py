"""Each tool's calls, failures and output, summed over runs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class ToolTotal(NamedTuple):
    """The sums of the fields of `ToolRow` that have these names."""

    tool: str
    program: str
    calls: int
    failures: int
    unchecked: int
    tokens: int
    sent_tokens: int
    cost_usd: float | None
    unpriced: int
    """Calls that `cost_usd` leaves out."""

    @property
    def name(self) -> str:
        return self.program or self.tool


def tool_totals(sums: Iterable[Sequence[Any]]) -> tuple[ToolTotal, ...]:
    """The most tokens sent first. A database adds in any order, so a cost loses the digits that hang on that."""
    totals = (
        ToolTotal._make([tool, program, *map(int, counts), cost and float(f"{cost:.12g}"), int(unpriced)])
        for tool, program, *counts, cost, unpriced in sums
    )
    return tuple(sorted(totals, key=lambda total: (-total.sent_tokens, -total.calls, total.name, total.tool)))
