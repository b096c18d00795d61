"""The prices that people set, for a run or for every run of a model. They live beside the runs."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import NamedTuple, NoReturn

from sqlalchemy import Connection, Executable, Select, delete, func, literal, or_, select, update

from steplens.errors import InputError
from steplens.model import Json, PriceSetting, Run
from steplens.model.ids import id_of
from steplens.sets.rows import grouped
from steplens.store.database import Database
from steplens.store.schema import model_prices, run_prices, runs
from steplens.store.tables import figures

_TOUCH = update(runs).values(revision=runs.c.revision + 1)


class PriceEntry(NamedTuple):
    """A setting, and the model or the runs that it is for."""

    model: str | None
    runs: list[str]
    setting: PriceSetting

    def as_json(self) -> dict[str, Json]:
        return asdict(self.setting) | {"model": self.model, "runs": self.runs, "priced_as": self.setting.model}


class PriceBook(NamedTuple):
    by_model: dict[str, PriceSetting]
    by_run: dict[str, PriceSetting]

    def applied(self, run: Run) -> Run:
        """The run with the settings that it has in the store, or would have there."""
        from steplens.accounting.pricing import OWN

        own = self.by_run.get(id_of(run).partition(".")[0]) if self.by_run else None
        settings = self.by_model | ({OWN: own} if own else {})
        return run if settings == run.price_settings else replace(run, price_settings=settings)

    def entries(self) -> list[PriceEntry]:
        """The models' first. Runs with the same setting share an entry."""
        alike = grouped(sorted(self.by_run), self.by_run.__getitem__)
        of_models = [PriceEntry(name, [], setting) for name, setting in sorted(self.by_model.items())]
        return [*of_models, *(PriceEntry(None, run_ids, setting) for setting, run_ids in alike.items())]


class StoredPrices:
    """Reads and sets the prices."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def book(self, run_ids: Iterable[str] | None = None) -> PriceBook:
        """Every model's setting, and those of these top runs, by default of all."""
        own = select(run_prices)
        if run_ids is not None:
            own = own.where(self._db.among(run_prices.c.run_id, list(run_ids)))
        with self._db.reading() as connection:
            return PriceBook(_settings(connection, select(model_prices)), _settings(connection, own))

    def set_for_runs(self, run_ids: Iterable[str], setting: PriceSetting | None) -> None:
        """Replace the runs' own settings. None takes them away. A sub-agent's id stands for its top run."""
        with self._db.writing() as connection:
            self._write(connection, _top_ids(run_ids), setting)

    def change_for_runs(self, run_ids: Iterable[str], change: PriceSetting | None) -> None:
        """As `set_for_runs`, but each run keeps what `change` doesn't speak of."""
        tops = _top_ids(run_ids)
        with self._db.writing() as connection:
            old = _settings(connection, select(run_prices).where(self._db.among(run_prices.c.run_id, tops)))
            for setting, own in grouped(tops, lambda run_id: _changed(old.get(run_id), change)).items():
                self._write(connection, own, setting)

    def _write(self, connection: Connection, tops: list[str], setting: PriceSetting | None) -> None:
        connection.execute(_TOUCH.where(self._db.among(runs.c.id, tops)))
        connection.execute(delete(run_prices).where(self._db.among(run_prices.c.run_id, tops)))
        if setting not in (None, PriceSetting()):
            rows = select(runs.c.id, literal(_text(setting))).where(self._db.among(runs.c.id, tops))
            connection.execute(run_prices.insert().from_select(["run_id", "setting"], rows))

    def change_for_model(self, model: str, change: PriceSetting | None) -> None:
        """As `set_for_model`, but the model keeps what `change` doesn't speak of."""
        self.set_for_model(model, _changed(self.book([]).by_model.get(_key(model)), change))

    def set_for_model(self, model: str, setting: PriceSetting | None) -> None:
        """None takes the model's setting away."""
        key = _key(model)
        priced_as = run_prices.c.setting.icontains(json.dumps(key)[1:-1], autoescape=True)
        concerned = or_(
            runs.c.id.in_(_naming(key)),
            runs.c.id.in_(select(run_prices.c.run_id).where(priced_as)),
            runs.c.tables_revision.is_distinct_from(runs.c.revision),
        )
        with self._db.writing() as connection:
            connection.execute(_TOUCH.where(concerned))
            connection.execute(delete(model_prices).where(model_prices.c.model == key))
            if setting not in (None, PriceSetting()):
                connection.execute(model_prices.insert().values(model=key, setting=_text(setting)))

    def count_runs_of(self, model: str) -> int:
        with self._db.reading() as connection:
            return connection.execute(select(func.count()).select_from(_naming(_key(model)).subquery())).scalar_one()


class _OlderStore(Exception):
    pass


class _NotUpgraded(Database):
    def writable(self) -> NoReturn:
        raise _OlderStore


def price_book_at(where: str | os.PathLike[str] | None) -> PriceBook:
    """A store's prices, for runs that are read from files. A store from before there were any is left as it is."""
    try:
        with _NotUpgraded(where, readonly=True) as db:
            return StoredPrices(db).book()
    except _OlderStore:
        return PriceBook({}, {})


def _top_ids(run_ids: Iterable[str]) -> list[str]:
    return list({run_id.partition(".")[0] for run_id in run_ids})


def _changed(old: PriceSetting | None, change: PriceSetting | None) -> PriceSetting | None:
    """A new model or price replaces both of those, and a new cache mode only that."""
    if old is None or change is None:
        return change
    if change.model or change.price:
        old = replace(old, model=change.model, price=change.price)
    return replace(old, cache=change.cache or old.cache)


def _key(model: str) -> str:
    from steplens.accounting.pricing import model_keys

    if not (key := next(iter(model_keys(model)), "")):
        raise InputError("The model's name is empty.")
    return key


def _naming(key: str) -> Select[tuple[str]]:
    lines = literal("\n") + figures.c.models + literal("\n")
    return select(figures.c.run_id).where(lines.contains(f"\n{key}\n", autoescape=True))


def _text(setting: PriceSetting | None) -> str:
    return json.dumps(asdict(setting or PriceSetting()))


def _settings(connection: Connection, query: Executable) -> dict[str, PriceSetting]:
    return {key: PriceSetting(**json.loads(text)) for key, text in connection.execute(query)}
