"""Remembers what each source on disk gave, so that adding it again reads only what has changed.

A run that is not read still goes through naming and scoring, as the `FoundRun` that it was. Three kinds of value are
kept: one for each run, a note on each file that gave runs by itself, and the stamps of all that went into a whole
folder or archive. While those hold, the loaders are not even imported.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from steplens.files import expanded
from steplens.model import Json, Score
from steplens.runset.reading import FoundRun, Shortcut, SourceRuns
from steplens.stamps import digest, installation_stamp, stamp_of
from steplens.store import Store
from steplens.store.readings import Reading

if TYPE_CHECKING:
    from steplens.loaders import Changes


class NotReadError(Exception):
    """More is needed of a run than was remembered."""


class KnownRun(NamedTuple):
    """What adding a run came to. While the store has those very bytes, adding it as `id` again changes nothing."""

    id: str
    checksum: int
    title: str
    status: str
    source: str | None

    def get(self) -> NoReturn:
        raise NotReadError


class ReadCache:
    """Of one source."""

    def __init__(self, source: SourceRuns[Any], store: Store | None) -> None:
        """Without a store, nothing is cached."""
        self.key = digest([str(source.location), os.path.realpath(expanded(source.name))])
        self._source = source
        self._values = store.readings.of(self.key) if store else {}
        self._runs: dict[str, FoundRun[KnownRun]] = {}
        self._files: dict[str, Json] = {}
        self._changes: Changes | None = None
        runs = {key: _found_run(value["run"]) for key, value in self._values.items() if "run" in value}
        if store and runs:
            now = store.readings.checksums([run.result.id for run in runs.values()])
            self._runs = {key: run for key, run in runs.items() if now.get(run.result.id) == run.result.checksum}

    def whole(self) -> list[FoundRun[KnownRun]] | None:
        """The source's runs, if nothing has changed."""
        for value in self._intact("stamps"):
            if all(stamp_of(path) == stamp for path, stamp in value["stamps"].items()):
                return [self._runs[key] for key in value["runs"]]
        return None

    def shortcut(self) -> Shortcut:
        """For the load that is needed otherwise."""
        from steplens.loaders import Changes

        self._files = {value["path"]: value for value in self._intact("note")}
        self._changes = Changes({path: value["note"] for path, value in self._files.items()})
        return Shortcut(self._changes, self._take)

    def _take(self, path: str) -> list[FoundRun[KnownRun]]:
        return [self._runs[key] for key in self._files.pop(path)["runs"]] if path in self._files else []

    def _intact(self, kind: str) -> list[Json]:
        """The values of that kind whose runs are all stored as they were."""
        values = (value for value in self._values.values() if kind in value)
        return [value for value in values if all(key in self._runs for key in value["runs"])]

    def to_keep(self, known: Sequence[KnownRun | None]) -> dict[str, Reading | None]:
        """By key, the rows for the next time, or None for one that is there. `known` has an item for each run."""
        if self._changes is None:
            return dict.fromkeys(self._values)
        rows: dict[str, Reading | None] = {}
        run_ids: dict[str, str] = {}

        def keep(run_id: str, value: Json) -> str:
            key = digest([self.key, installation_stamp(), json.dumps(value)])
            rows[key] = None if key in self._values else Reading(self.key, run_id, value)
            run_ids[key] = run_id
            return key

        keys: list[str] = []
        by_path: dict[str, list[str]] = {}
        for run, own in zip(self._source.runs, known, strict=True):
            if own:
                keys.append(keep(own.id, {"run": _fields(run, own)}))
                by_path.setdefault(run.path, []).append(keys[-1])
        for path, note in self._changes.notes.items():
            if (own_keys := by_path.get(path)) and len(own_keys) == note.runs:
                keep(run_ids[own_keys[0]], {"path": path, "note": note, "runs": own_keys})
        if keys and all(known) and _is_told_by_stamps(self._source, self._changes):
            keep(run_ids[keys[0]], {"stamps": self._changes.stamps, "runs": keys})
        return rows

    @property
    def has_loaded(self) -> bool:
        return self._changes is not None


def remember(store: Store, sources: Sequence[tuple[ReadCache, Sequence[KnownRun | None]]]) -> None:
    """Keep what each source gave, now that its runs are stored."""
    if not any(cache.has_loaded for cache, _ in sources) or _has_other_loaders():
        return
    rows = {key: row for cache, known in sources for key, row in cache.to_keep(known).items()}
    new = {key: row for key, row in rows.items() if row}
    store.readings.replace([cache.key for cache, _ in sources], new, [key for key in rows if key not in new])


def _is_told_by_stamps(source: SourceRuns[Any], changes: "Changes") -> bool:
    """What was left out is tried again, and sheets are read again. A lone file may have looked at all beside it."""
    is_plain = source.is_whole and source.is_container and not source.left_out and not source.sheets
    return is_plain and changes.is_steady and all(changes.stamps.values())


def _has_other_loaders() -> bool:
    """Nothing tells what a third party's loader depends on."""
    from importlib.metadata import entry_points

    from steplens.loaders.formats import ENTRY_POINTS

    return bool(entry_points(group=ENTRY_POINTS))


def _fields(run: FoundRun[Any], known: KnownRun) -> dict[str, Json]:
    return run._asdict() | {"score": run.score and astuple(run.score), "result": known}


def _found_run(fields: dict[str, Json]) -> FoundRun[KnownRun]:
    score = fields["score"] and Score(*fields["score"])
    warnings, known = tuple(fields["warnings"]), KnownRun(*fields["result"])
    run: FoundRun[Any] = FoundRun(**fields)
    return run._replace(score=score, warnings=warnings, result=known)
