"""Which stored runs are meant, and in which order. An address spells it, and the database applies it."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, Self, TypeVar, cast
from urllib.parse import parse_qs

from sqlalchemy import ColumnElement, Double, bindparam, case, func, or_, select

from steplens.errors import InputError
from steplens.model.describe import STATUS_WORDS
from steplens.model.grading import GRADES, STATED, STATED_RULES, Grade
from steplens.sets.labels import Where, by_key, parse_label, selects_by_score
from steplens.store.database import Database
from steplens.store.runs import LOST_AFTER
from steplens.store.schema import runs, settings
from steplens.store.tables import IS_RUNNING, details, figures, labels
from steplens.text import clean, one_line

Bounds = tuple[float, float]
"""Both ends count."""

_T = TypeVar("_T")
_DAY = 86_400
_FIGURE = figures.c

_LOST_BEFORE = bindparam("lost_before", callable_=lambda: time.time() - LOST_AFTER, type_=Double)
_SEEN = select(runs.c.seen).where(runs.c.id == _FIGURE.run_id).scalar_subquery()

STATUS = case((~_FIGURE.running, _FIGURE.status), (_SEEN < _LOST_BEFORE, "lost"), else_="running")
"""As `describe.status` gives it."""
BY_THE_CLOCK = ("running", "lost")
"""A run goes from one of these to the other without a write."""
NEWEST = "-added"
FIGURES: dict[str, ColumnElement[Any]] = {
    "steps": _FIGURE.steps,
    "errors": _FIGURE.errors,
    "failed": _FIGURE.failed_calls,
    "tokens": func.coalesce(_FIGURE.input_tokens + _FIGURE.output_tokens, _FIGURE.input_tokens, _FIGURE.output_tokens),
    "cost": _FIGURE.cost_usd,
    "date": _FIGURE.started,
    "added": _FIGURE.added,
}


def score_kinds(score: ColumnElement[Any]) -> dict[str, ColumnElement[bool]]:
    return {"right": score == 1, "wrong": score == 0, "other": score.not_in([0, 1]), "none": score.is_(None)}


SCORES = score_kinds(_FIGURE.score)
_ORDERS: dict[str, ColumnElement[Any]] = {
    **FIGURES,
    **{name: func.lower(_FIGURE[name]) for name in ("title", "task", "answer", "model")},
    "time": _FIGURE.duration,
    "score": _FIGURE.score,
    "outcome": case(STATUS_WORDS, value=STATUS),
}
ORDERS = [sign + name for name in _ORDERS for sign in ("", "-")]


@dataclass(frozen=True)
class Selection:
    """A run must meet every condition that is given. The default selects all runs."""

    search: str = ""
    where: Where = ()
    outcome: str = ""
    score: str = ""
    """A key of `SCORES`."""
    grade: Grade | None = None
    """How answers are graded, if not as they were stored."""
    model: str = ""
    task: str = ""
    causes: Sequence[str] = ()
    tools: Sequence[str] = ()
    """A run needs each of the causes and tools."""
    reasons: Sequence[str] = ()
    """A run needs to have failed for one of these: the keys of `REASON_WORDS`."""
    files: Sequence[str] = ()
    ids: Sequence[str] = ()
    except_ids: Sequence[str] = ()
    upload: str = ""
    """A key from `Uploads.remember`."""
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    """By the names of `FIGURES`. A run whose figure is unknown is within no bounds."""
    order: str = NEWEST
    """After a minus sign for largest first. Runs whose figure is unknown come last either way."""

    @classmethod
    def parse(cls, query: Mapping[str, Sequence[str]], invalid: Callable[[str, str], None], offset: float = 0) -> Self:
        """From an address's parameters. `invalid` is told of those left out. The reader is `offset` s behind UTC."""
        from steplens.findings.reasons import REASON_WORDS

        def each(name: str, parse: Callable[[str], _T]) -> list[_T]:
            parsed = []
            for given in query.get(name, ()):
                try:
                    parsed.append(parse(clean(given)))
                except (ValueError, InputError):
                    invalid(name, given)
            return parsed

        def last(name: str, parse: Callable[[str], str] = str) -> str:
            return (each(name, parse) or [""])[-1]

        files = each("file", str)
        ranges = dict.fromkeys(FIGURES, _bounds) | {"date": partial(_days, offset=offset)}
        return cls(
            search=last("q"),
            where=each("where", parse_label),
            outcome=last("outcome", partial(_chosen, list(STATUS_WORDS))),
            score=last("score", partial(_chosen, list(SCORES))),
            grade=cast(Grade, last("grade", partial(_chosen, list(GRADES)))) or None,
            model=last("model"),
            task=last("task"),
            causes=[cause for cause in each("cause", str) if cause],
            tools=[tool for tool in each("tool", str) if tool],
            reasons=each("reason", partial(_chosen, list(REASON_WORDS))),
            files=files,
            ids=each("id", str),
            except_ids=each("except", str),
            upload=last("upload"),
            bounds={name: found for name, parse in ranges.items() for found in each(name, parse)},
            order=last("sort", partial(_chosen, ORDERS)) or ("added" if files or "upload" in query else NEWEST),
        )

    @classmethod
    def of_query(cls, query: str, offset: float = 0) -> Self:
        """From the query string of a page, which has already said what it left out as not valid."""
        return cls.parse(parse_qs(query.removeprefix("?"), keep_blank_values=True), lambda *_: None, offset)

    def graded(self) -> dict[str, ColumnElement[Any]]:
        """The columns `score` and `score_rule`, by this selection's grade."""
        if self.grade is None:
            return {"score": _FIGURE.score, "score_rule": _FIGURE.score_rule}
        is_stated, stated = _FIGURE.score_rule.in_(STATED_RULES), STATED[self.grade]
        return {
            "score": case((is_stated, stated.value), else_=_FIGURE.score),
            "score_rule": case((is_stated, stated.rule), else_=_FIGURE.score_rule),
        }

    def conditions(self, database: Database, *, run_by_run: bool = False) -> list[ColumnElement[bool]]:
        """On `figures`. They leave out the search and the reasons.

        With `run_by_run`, each run's rows in other tables are looked up, rather than all the runs that have such a row.
        That is also done for the runs of an eval, an upload or a list of ids.
        """
        causes, tools = details["causes"].c, details["tools"].c
        tool = func.coalesce(func.nullif(tools.program, ""), tools.tool)
        possible: list[tuple[object, ColumnElement[bool]]] = [
            (self.outcome, STATUS.in_([self.outcome])),
            (self.outcome == "running", IS_RUNNING),
            (self.model, _FIGURE.model == self.model),
            (self.task, _FIGURE.task == self.task),
            (self.files, _FIGURE.source.in_([one_line(name, 255) for name in self.files])),
            (self.ids, database.among(_FIGURE.run_id, self.ids)),
            (self.except_ids, ~database.among(_FIGURE.run_id, self.except_ids)),
        ]
        found = [condition for given, condition in possible if given]
        has_eval = "" not in by_key(self.where).get("eval", [""])
        is_few = run_by_run or bool(self.ids or self.upload)
        found += [_has_row(causes.run_id, causes.cause == cause, is_few or has_eval) for cause in self.causes]
        found += [_has_row(tools.run_id, tool == name, is_few or has_eval) for name in self.tools]
        has_other_index = is_few or any((self.where, self.task, self.causes, self.search, self.reasons))
        if (self.outcome or self.score or self.model) and not has_other_index:
            is_fixed = self.outcome and self.outcome not in BY_THE_CLOCK
            found.append(_FIGURE.status.in_([self.outcome] if is_fixed else STATUS_WORDS))  # Leads to an index.
        scores = score_kinds(self.graded()["score"])
        found += [scores[self.score]] if self.score else []
        if self.upload:
            with database.reading() as connection:
                listed = connection.scalar(select(settings.c.value).filter_by(key=f"upload-{self.upload}"))
            found.append(database.among(_FIGURE.run_id, json.loads(listed or "[]")))
        for name, (low, high) in self.bounds.items():
            found.append(FIGURES[name].cast(Double).between(low, high))
        for key, values in by_key(self.where).items():
            if selects_by_score(key, values):
                found.append(or_(*(scores[value] for value in values)))
            else:
                found.append(_has_label(key, values, is_few or (has_eval and key != "eval")))
        return found

    def ordering(self, *, by_index: bool = False) -> list[ColumnElement[Any]]:
        key = (_ORDERS | self.graded())[self.order.removeprefix("-")]
        if key is _FIGURE.cost_usd and not by_index:
            key = key + 0  # Its index would be followed through all the runs.
        first = key.desc() if self.order.startswith("-") else key.asc()
        return [first] if key is _FIGURE.added else [first.nulls_last(), _FIGURE.added.desc()]


def _has_label(key: str, values: list[str], run_by_run: bool) -> ColumnElement[bool]:
    """Whether the run has the label with any of the values. An empty value stands for lacking it."""
    if "" in values:
        return ~_has_row(labels.c.run_id, (labels.c.key == key) & labels.c.value.not_in(values), True)
    return _has_row(labels.c.run_id, (labels.c.key == key) & labels.c.value.in_(values), run_by_run)


def _has_row(run_id: ColumnElement[str], condition: ColumnElement[bool], run_by_run: bool) -> ColumnElement[bool]:
    rows = select(run_id).where(condition)
    return rows.where(run_id == _FIGURE.run_id).exists() if run_by_run else _FIGURE.run_id.in_(rows)


def _chosen(choices: list[str], given: str) -> str:
    return choices[choices.index(given)]


def _bounds(given: str) -> Bounds:
    """`10..20`, `10..` or `..20`."""
    low, high = given.split("..")
    bounds = float(low or "-inf"), float(high or "inf")
    if any(map(math.isnan, bounds)):
        raise ValueError(given)
    return bounds


def _days(given: str, offset: float) -> Bounds:
    """`2026-03-01..2026-03-07`, as the Unix times of whole days."""

    def midnight(day: str) -> float:
        return datetime.combine(date.fromisoformat(day), datetime.min.time(), UTC).timestamp() + offset

    low, high = given.split("..")
    return midnight(low) if low else -math.inf, midnight(high) + _DAY - 1e-3 if high else math.inf


ALL = Selection()
