"""All that is worked out to store a run. It needs no database, and its results pickle, so any process can do it."""

import math
from dataclasses import asdict, replace
from typing import Any, NamedTuple, cast

from steplens.model import Run, ids
from steplens.model.packed import compressed, decoded
from steplens.store.prices import PriceBook
from steplens.store.tables import labels_text
from steplens.store.text import text_and_terms
from steplens.text import clean

TableRows = dict[str, list[dict[str, Any]]]
"""One run's rows by table, without its id."""


class PreparedRun(NamedTuple):
    id: str
    released_ids: list[str]
    bodies: list[bytes]
    rows: TableRows
    path: str | None
    warnings: tuple[str, ...]
    is_trial: bool = False
    """Its id was chosen for its place in an eval, so it keeps it whatever is stored there."""

    @property
    def status(self) -> str:
        return str(self.rows["figures"][0]["status"])

    @property
    def title(self) -> str:
        return str(self.rows["figures"][0]["title"])

    @property
    def source(self) -> str | None:
        return cast(str | None, self.rows["figures"][0]["source"])

    def run(self) -> Run:
        return replace(decoded(self.bodies), path=self.path)


def entry_of(run: Run, *, was_released: bool, prices: PriceBook) -> PreparedRun:
    """`was_released` says that the store may hold the run under the id that release 0.1 gave it."""
    released = ids.released_ids(run) if was_released else []
    copy = run.as_snapshot()
    rows = table_rows(prices.applied(copy))
    return PreparedRun(ids.content_id(run), released, compressed(copy), rows, run.path, run.warnings)


def table_rows(run: Run) -> TableRows:
    from steplens.sets.clues import clue_row, outline
    from steplens.sets.packed_row import packed_row
    from steplens.sets.run_rows import rows_of
    from steplens.sets.run_summary import summary_of

    rows = rows_of(run)
    figures = summary_of(run)
    found = {
        name: [storable(row._asdict()) | {"place": place} for place, row in enumerate(own)]
        for name, own in rows._asdict().items()
    }
    figures_row = storable(asdict(figures)) | {"labels": labels_text(figures.labels)}
    del figures_row["id"], figures_row["added"]  # The store gives them.
    text, terms = text_and_terms(run)
    clues = clue_row(run)
    figures_row["packed"] = packed_row(figures, text.task, outline(clues), has_expected_calls=bool(clues.tools))
    found["run_terms"] = [{"terms": terms}]
    return {**found, "figures": [figures_row], "texts": [text._asdict()], "clues": [clues._asdict()]}


def storable(row: dict[str, Any]) -> dict[str, Any]:
    for name, value in row.items():
        if type(value) is str:
            row[name] = value if value.isprintable() else clean(value)
        elif isinstance(value, int | float) and not (abs(value) < 2**63 and math.isfinite(value)):
            row[name] = None
    return row
