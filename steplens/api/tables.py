"""Runs as pandas tables, and those as files."""

import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, get_type_hints

import pandas as pd

from steplens.api.loading import sources_of
from steplens.errors import InputError
from steplens.findings import Finding, with_reasons
from steplens.model import Run
from steplens.model.ids import names_stored_run
from steplens.runset.collection import RunSet
from steplens.sets.answers import Answer
from steplens.sets.labels import checked_labels
from steplens.sets.rows import FindingRow, grouped
from steplens.sets.run_rows import rows_of
from steplens.sets.run_summary import summary_of
from steplens.sets.summary import RunSummary
from steplens.store import Selection, Store
from steplens.store.entries import storable
from steplens.store.tables import ROW_TYPES, plain_type
from steplens.text import one_line

KINDS = ("runs", *ROW_TYPES, "answers")

_DTYPES = {bool: "boolean", int: "Int64", float: "float64", list: "object"}
_RUN_COLUMNS = {"status": str} | {
    name: hint
    for name, hint in get_type_hints(RunSummary).items()
    if name not in ("id", "outcome", "status", "labels", "models", "added")
}
_ANSWER_COLUMNS = {
    "answer": str,
    "reason": str,
    "citations": list,
    "supported": bool,
    "dropped_quotes": int,
    "unread": str,
    "theme": str,
    "model": str,
    "review": str,
    "error": str,
}
_FORMULA = re.compile(r"^(?=\s*[-=+@]|[\t\r])")


def table(
    kind: str,
    source: Any = None,
    *,
    where: Mapping[str, object] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """The "runs", "steps", "calls", "tools", "causes", "findings" or "answers" of some runs. They join on `run`.

    `source` is anything that `load_all` takes, or a list of paths, ids or runs; by default, all of the store.
    `where` keeps the runs that have these labels.
    """
    labels = list(checked_labels(where or {}).items())
    if source is None:
        with Store(store, readonly=True) as opened:
            return stored_table(opened, kind, Selection(where=labels, order="added"))
    _check_kind(kind)
    is_empty = isinstance(source, list | tuple) and not source
    explains = kind == "findings"
    found = [] if is_empty else RunSet(sources_of(source), labels, store, explains=explains).map(partial(_rows, kind))
    runs = {done.id: done for done in found}.values()
    if kind == "answers":
        with Store(store, readonly=True) as opened:
            return _stored_answers(opened, [run.id for run in runs])
    if kind == "runs":
        rows = [run.result[0] | {"id": run.id, "labels": run.labels} for run in runs]
        if is_empty or not any(map(names_stored_run, sources_of(source))):
            return _runs_frame(rows, ())
        with Store(store, readonly=True) as opened:
            return _runs_frame(rows, opened.answers.questions())
    if kind == "findings":
        return _findings_frame((run.id, [row.values() for row in run.result], run.explanation.reasons) for run in runs)
    return _frame([(run.id, *row.values()) for run in runs for row in run.result], get_type_hints(ROW_TYPES[kind]))


def stored_table(store: Store, kind: str, selection: Selection) -> pd.DataFrame:
    _check_kind(kind)
    store.tables.refresh()
    if kind == "answers":
        return _stored_answers(store, store.query.ids(selection))
    if kind == "runs":
        names = ("id", "labels", *_RUN_COLUMNS)
        summaries = [{name: getattr(row, name) for name in names} for row in store.query.rows(selection)]
        return _runs_frame(summaries, store.answers.questions())
    rows = store.query.details(kind, selection)
    if kind == "findings":
        by_run, explained = grouped(rows, lambda row: row[0]), store.reasons.of(store.query.ids(selection))
        runs = ((key, [row[1:] for row in by_run.get(key, ())], explained[key].reasons) for key in sorted(explained))
        return _findings_frame(runs)
    return _frame(rows, get_type_hints(ROW_TYPES[kind]))


def _findings_frame(runs: Iterable[tuple[str, Iterable[Iterable[Any]], Sequence[Finding]]]) -> pd.DataFrame:
    """Each run is its id, the values of its `FindingRow`s, and its reasons."""
    rows = []
    for run_id, found, reasons in runs:
        why = [FindingRow(reason.step, reason.kind, reason.message) for reason in reasons]
        rows += [(run_id, *row) for row in with_reasons([FindingRow(*values) for values in found], why)]
    return _frame(rows, get_type_hints(FindingRow))


def answers_frame(answers: Sequence[Answer]) -> pd.DataFrame:
    """With the keys of `ask --json` as columns."""
    rows = ((own["id"], *map(own.get, _ANSWER_COLUMNS)) for own in map(Answer.as_json, answers))
    return _frame(rows, _ANSWER_COLUMNS).rename(columns={"run": "id"})


def _stored_answers(store: Store, run_ids: Sequence[str]) -> pd.DataFrame:
    answers = [answer for answer in store.answers.of(run_ids) if answer.text is not None]
    rows = [(own.run_id, own.question.name, own.question.text, own.label) for own in answers]
    asked = _frame(rows, {"name": str, "question": str, "label": str})
    return asked.join(answers_frame(answers).drop(columns=["id", "error"]))


def as_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    safe = frame.copy()
    for name in [name for name in frame.columns if frame[name].dtype == "string"]:
        safe[name] = frame[name].map(_as_text, na_action="ignore")
    return safe.rename(columns=_as_text).to_csv(index=False).encode("utf-8-sig")


def _as_text(text: str) -> str:
    return _FORMULA.sub("'", text)


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"There is no table {one_line(repr(kind), 60)}. The tables are: {', '.join(KINDS)}.")


def _rows(kind: str, run: Run) -> list[dict[str, Any]]:
    if kind == "answers":  # They are in the store, and not in the run.
        return []
    if kind == "runs":
        return [storable(asdict(summary_of(run)))]
    return [storable(row._asdict()) for row in getattr(rows_of(run), kind)]


def _runs_frame(rows: Sequence[dict[str, Any]], questions: Container[str]) -> pd.DataFrame:
    """Each label is a column, after `label_` where its key is taken. `questions` has the keys of models' answers."""
    frame = _frame([(row["id"], *map(row.get, _RUN_COLUMNS)) for row in rows], _RUN_COLUMNS)
    by_a_model = (",".join(sorted(key for key in row["labels"] if key in questions)) or None for row in rows)
    frame["model_labels"] = pd.array(list(by_a_model), dtype="string")
    labels = pd.DataFrame([row["labels"] for row in rows], index=frame.index, dtype="string")
    if "model" in labels and labels["model"].equals(frame["model"]):
        del labels["model"]
    return frame.join(labels.rename(columns={name: f"label_{name}" for name in frame.columns}))


def _frame(rows: Iterable[Sequence[Any]], hints: Mapping[str, Any]) -> pd.DataFrame:
    dtypes = {"run": "string"} | {name: _DTYPES.get(plain_type(hint), "string") for name, hint in hints.items()}
    return pd.DataFrame(list(map(tuple, rows)), columns=list(dtypes), dtype=object).astype(dtypes)
