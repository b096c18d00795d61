"""Gives each run from a file its eval, its set-up and its id.

Files that are only read are named as if they were added to an empty store, so a report on them is that of the store.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from steplens.model.ids import repeat_id
from steplens.runset.reading import FoundRun, SourceRuns
from steplens.runset.setups import Position, SourceLayout, is_alone, layouts
from steplens.sets.labels import MAX_VALUE
from steplens.sets.trials import Trial
from steplens.text import clean, one_line

_MAX_NAME = MAX_VALUE - 15
"""It leaves room for a number."""


class NamedRun(NamedTuple):
    id: str
    repeat: int
    labels: dict[str, str]
    """Its eval, its set-up and those that were given."""
    trial: Trial | None
    """None for a run that is known by its content alone."""
    earlier: Trial | None = None
    """The trial as it was before, if it is not new."""


class EarlierRuns:
    """What a store already holds. This one holds nothing."""

    def trials(self, **where: str) -> list[Trial]:
        """Those whose fields have these values."""
        return []

    def has_eval(self, name: str) -> bool:
        return False

    def look_up(self, run_ids: Sequence[str]) -> None:
        """Prepare for questions about these ids."""

    def is_stored(self, run_id: str) -> bool:
        return False

    def labels(self, run_id: str) -> Mapping[str, str]:
        return {}

    def would_change(self, run_id: str, run: FoundRun[Any]) -> bool:
        """Whether the stored run is in an eval, and `run` has another score or other labels."""
        return False

    def has_other_score(self, run_id: str, run: FoundRun[Any]) -> bool:
        """Whether the stored run's source gave it a score that `run` doesn't have."""
        return False

    def loose_labels(self, run_id: str) -> Mapping[str, str] | None:
        """The labels of a stored run that is no trial: one that was added alone, or by an earlier release."""
        return None

    def loose_ids(self, files: Collection[str]) -> set[str]:
        """Such runs, from files of these names."""
        return set()

    def old_ids(self, run: FoundRun[Any]) -> Sequence[str]:
        """Other ids that an earlier release may have given the run."""
        return ()

    def has_grown(self, run_id: str, run: FoundRun[Any]) -> bool:
        """Whether `run` is the stored run with more steps, also of a sub-agent, or more of its last one."""
        return False


class _Eval:
    """The trials of one eval, by each of the ways in which a file can be the same."""

    def __init__(self, name: str, trials: Iterable[Trial] = ()) -> None:
        self.name = name
        self.trials: dict[str, Trial] = {}
        self.homes: defaultdict[str, set[str]] = defaultdict(set)
        self._by_key: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        for trial in sorted(trials, key=lambda trial: trial.repeat):
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self.trials[trial.run_id] = trial
        self.homes[trial.folder].add(trial.home)
        for key_of in (_disk_key, _path_key, _place_key, _same_folder_key, _grown_key):
            self._by_key[key_of(trial)][trial.run_id] = None

    def matches(self, key: Hashable, wanted: Trial) -> Iterator[Trial]:
        found = (self.trials[run_id] for run_id in self._by_key.get(key, ()))
        return (trial for trial in found if key == _disk_key(wanted) or not _lie_apart(trial.home, wanted.home))


class Naming:
    """Names the runs of sources, one after another. `labels` are those that a person gave, and may hold `eval`."""

    def __init__(self, labels: Mapping[str, str], earlier: EarlierRuns) -> None:
        self._eval_name = labels.get("eval", "")
        self._labels = {key: value for key, value in labels.items() if key != "eval"}
        self._earlier = earlier
        self._evals: dict[str, _Eval] = {}
        self._named_after: dict[str, dict[str, None]] = {}
        self._taken: set[str] = set()
        self._lone_labels: dict[str, dict[str, str]] = {}
        self._next_repeat: defaultdict[str, int] = defaultdict(int)

    def of(self, sources: Sequence[SourceRuns[Any]]) -> list[list[NamedRun]]:
        self._earlier.look_up([repeat_id(run.content, n) for one in sources for run in one.runs for n in (0, 1)])
        names = [self._of_source(source, layout) for source, layout in zip(sources, layouts(sources), strict=True)]
        trials = {named.id: named for own in names for named in own if named.trial}
        return [[named if named.trial else trials.get(named.id, named) for named in own] for own in names]

    def _of_lone_run(self, run: FoundRun[Any]) -> NamedRun:
        """A run that is known by its content, and by the eval and set-up that it was saved with, if any."""
        saved: dict[str, str] = {key: run.labels[key] for key in ("eval", "folder") if key in run.labels}
        for repeat in count():
            run_id = repeat_id(run.content, repeat)
            labels = self._lone_labels.get(run_id) or self._earlier.labels(run_id)
            if (not labels or saved.items() <= labels.items()) and not self._earlier.would_change(run_id, run):
                break
        if saved:
            self._lone_labels[run_id] = saved
        return NamedRun(run_id, repeat, {}, None)

    def _of_source(self, source: SourceRuns[Any], layout: SourceLayout) -> list[NamedRun]:
        if not source.runs:
            return []
        if not self._eval_name and not source.is_container and (is_alone(source) or not source.base_name):
            layout = _by_content_alone(source, layout)
            if is_alone(source) and not self._labels and not layout.positions[0].folder:
                return [self._of_lone_run(source.runs[0])]
        wanted = [self._wanted(source, run, at, layout) for run, at in zip(source.runs, layout.positions, strict=True)]
        if self._eval_name or is_alone(source) or not source.base_name:
            group = self._eval(self._eval_name)
            matched = self._matched(group, source, wanted)
            own_folder = _free_folder(group, layout)
        else:
            group, matched = self._default_eval(source, wanted, layout)
            is_renamed = source.is_container and not layout.qualifier
            own_folder = group.name if is_renamed else layout.own_folder
        kept = (
            trial.folder
            for trial, run, at in zip(matched, source.runs, layout.positions, strict=True)
            if trial and not at.folder and "folder" not in run.labels
        )
        own_folder = next(kept, own_folder)
        wanted = [
            trial._replace(eval=group.name, folder=self._folder(run, at, own_folder))
            for trial, run, at in zip(wanted, source.runs, layout.positions, strict=True)
        ]
        return list(self._placed(group, source, wanted, matched, layout))

    def _wanted(self, source: SourceRuns[Any], run: FoundRun[Any], at: Position, layout: SourceLayout) -> Trial:
        """The trial that a run would be, before it has an id and an eval."""
        name = _short(source.base_name)
        is_named_after = not is_alone(source) and self._eval_name in ("", name)
        return Trial(
            run_id="",
            repeat=0,
            content=run.content,
            eval="",
            source=name if is_named_after else "",
            path=clean(at.path),
            folder=self._folder(run, at, layout.own_folder),
            home=clean(at.home),
            place=clean(at.place),
            labels=json.dumps(self._labels, sort_keys=True),
            started=run.started,
        )

    def _folder(self, run: FoundRun[Any], at: Position, own_folder: str) -> str:
        return self._labels.get("folder", one_line(at.folder or run.labels.get("folder") or own_folder, MAX_VALUE))

    def _eval(self, name: str) -> _Eval:
        if name not in self._evals:
            self._evals[name] = _Eval(name, self._earlier.trials(eval=name))
        return self._evals[name]

    def _default_eval(
        self, source: SourceRuns[Any], wanted: list[Trial], layout: SourceLayout
    ) -> tuple[_Eval, list[Trial | None]]:
        """The eval that the source was added as before, if it still holds all of that. Otherwise a new one."""
        name = wanted[0].source
        if name not in self._named_after:
            self._named_after[name] = dict.fromkeys(trial.eval for trial in self._earlier.trials(source=name))
        may_be_a_part = not source.is_whole or all("eval" in run.labels for run in source.runs)
        for group in map(self._eval, self._named_after[name]):
            matched = self._matched(group, source, wanted)
            found = {trial.run_id for trial in matched if trial}
            gone = [trial for trial in group.trials.values() if trial.source == name and trial.run_id not in found]
            if not gone or (may_be_a_part and all(matched)) or (found and _were_cleared_out(gone, source, wanted)):
                return group, matched
        loose_evals = {(self._earlier.loose_labels(run.content) or {}).get("eval") for run in source.runs}
        free = next(
            choice
            for choice in self._eval_names(source, layout)
            if not self._eval(choice).trials and (choice in loose_evals or not self._earlier.has_eval(choice))
        )
        self._named_after[name][free] = None
        return self._eval(free), [None] * len(wanted)

    def _eval_names(self, source: SourceRuns[Any], layout: SourceLayout) -> Iterator[str]:
        name = _short(source.base_name)
        parent = source.location.parent.name if source.location else ""
        if source.is_container and layout.qualifier:
            yield _short(f"{layout.qualifier}/{name}")
        yield name
        if self._labels:
            yield _short(f"{name} ({', '.join(map('='.join, self._labels.items()))})")
        homes = {home for own in self._eval(name).homes.values() for home in own}
        if parent and all(homes) and homes.isdisjoint(clean(at.home) for at in layout.positions):
            yield _short(f"{layout.qualifier or parent}/{name}")
        yield from (f"{name} ({number})" for number in count(2))

    def _matched(self, group: _Eval, source: SourceRuns[Any], wanted: list[Trial]) -> list[Trial | None]:
        """For each run, the trial of the eval that it already is."""
        matched: list[Trial | None] = [None] * len(wanted)
        used: set[str] = set()
        waiting: dict[Hashable, Iterator[Trial]] = {}
        for key_of in (_disk_key, _path_key, _place_key, _grown_key):
            for place, trial in enumerate(wanted):
                if matched[place] or (key_of is _grown_key and trial.started is None):
                    continue
                if (key := key_of(trial)) not in waiting:
                    waiting[key] = group.matches(key, trial)
                found = next((one for one in waiting[key] if one.run_id not in used), None)
                if found and (key_of is not _grown_key or self._earlier.has_grown(found.run_id, source.runs[place])):
                    matched[place] = found
                    used.add(found.run_id)
        return matched

    def _placed(
        self,
        group: _Eval,
        source: SourceRuns[Any],
        wanted: list[Trial],
        matched: list[Trial | None],
        layout: SourceLayout,
    ) -> Iterator[NamedRun]:
        adopted = self._adopted(source, wanted, matched)
        self._taken.update(run_id for run_id, _ in adopted.values())
        has_new = not all(matched)
        for place, (trial, earlier) in enumerate(zip(wanted, matched, strict=True)):
            may_be_copy = earlier is None and layout.positions[place].may_be_copy
            if may_be_copy and (original := next(group.matches(_same_folder_key(trial), trial), None)):
                yield self._named(original, original)
                continue
            if earlier is None:
                run_id, repeat = adopted.get(place) or self._free_id(trial.content)
                trial = trial._replace(run_id=run_id, repeat=repeat)
                kept = (self._earlier.loose_labels(run_id) or {}).get("folder")
                trial = trial._replace(folder=kept or trial.folder)
            elif has_new and source.is_container and earlier.path == trial.path and layout.positions[place].folder:
                # More of the folder shows in which of its folders the set-ups differ.
                trial = earlier._replace(content=trial.content, folder=trial.folder, home=trial.home, place=trial.place)
            else:
                trial = earlier._replace(content=trial.content)
            group.add(trial)
            named = self._named(trial, earlier)
            file = source.runs[place].labels.get("file", "")
            if place in adopted and self._earlier.labels(named.id).get("file", "") != file:
                named = named._replace(labels={"file": file} | named.labels)
            yield named

    def _named(self, trial: Trial, earlier: Trial | None) -> NamedRun:
        own = {key: value for key, value in {"eval": trial.eval, "folder": trial.folder}.items() if value}
        return NamedRun(trial.run_id, trial.repeat, own | self._labels, trial, earlier)

    def _free_id(self, content: str) -> tuple[str, int]:
        while True:
            repeat = self._next_repeat[content]
            self._next_repeat[content] += 1
            run_id = repeat_id(content, repeat)
            if run_id not in self._taken and not self._earlier.is_stored(run_id):
                self._taken.add(run_id)
                return run_id, repeat

    def _adopted(
        self, source: SourceRuns[Any], wanted: list[Trial], matched: list[Trial | None]
    ) -> dict[int, tuple[str, int]]:
        """By their place in the source, the ids and repeats of the new trials that are stored, though not as trials.

        If runs from files of the same names are stored that the source doesn't hold, the equal ones belong to another
        set-up, unless their labels say otherwise.
        """
        found: dict[int, tuple[str, int]] = {}
        used = set(self._taken)
        loose: dict[str, list[tuple[str, int]]] = {}
        for place, (run, trial) in enumerate(zip(source.runs, wanted, strict=True)):
            if matched[place] is None:
                if run.content not in loose:
                    loose[run.content] = list(self._loose(run))
                for run_id, repeat in loose[run.content]:
                    if run_id not in used and self._fits(run_id, run, trial):
                        found[place] = run_id, repeat
                        used.add(run_id)
                        break
        if not found or len(found) == matched.count(None) or self._labels:
            return found
        if self._earlier.loose_ids({run.labels.get("file", "") for run in source.runs}) <= used:
            return found
        return {place: own for place, own in found.items() if "folder" in (self._earlier.loose_labels(own[0]) or {})}

    def _loose(self, run: FoundRun[Any]) -> Iterator[tuple[str, int]]:
        for repeat in count():
            run_id = repeat_id(run.content, repeat)
            if self._earlier.loose_labels(run_id) is not None:
                yield run_id, repeat
            elif repeat and not self._earlier.is_stored(run_id):
                break
        yield from ((old, 0) for old in self._earlier.old_ids(run) if self._earlier.loose_labels(old) is not None)

    def _fits(self, run_id: str, run: FoundRun[Any], trial: Trial) -> bool:
        """Whether a stored run may have been added from the trial's file, in the same way."""
        labels = self._earlier.loose_labels(run_id) or {}
        # Earlier releases gave the only file of a folder that folder's name.
        files = {"", run.labels.get("file"), trial.path.partition("/")[0]}
        folders = {trial.folder, *PurePosixPath(trial.home, trial.place).parts[:-1], *PurePosixPath(trial.path).parts}
        return (
            all(labels.get(key, "") == value for key, value in self._labels.items())
            and labels.get("eval", trial.eval) == trial.eval
            and labels.get("folder", trial.folder) in folders
            and labels.get("file", "") in files
            and not self._earlier.has_other_score(run_id, run)
        )


def _were_cleared_out(gone: list[Trial], source: SourceRuns[Any], wanted: list[Trial]) -> bool:
    """Whether these are sessions whose files were deleted from this very folder, as coding agents do with old ones.

    Runs with tasks or scores are results, and fewer of those are another result.
    """
    if source.location is None or source.sheets or any(run.task_id or run.score for run in source.runs):
        return False
    paths, folder = {trial.path for trial in wanted}, clean(str(source.location))
    return all(
        trial.started is not None and trial.path not in paths and PurePosixPath(trial.home).is_relative_to(folder)
        for trial in gone
    )


def _by_content_alone(source: SourceRuns[Any], layout: SourceLayout) -> SourceLayout:
    """Outside an eval, a file is the same whatever it is called and wherever it has been moved."""
    positions = []
    for at in layout.positions:
        parts = PurePosixPath(at.home, at.place).parent.parts
        below = "/".join(parts[parts.index(at.folder) :]) if at.folder else ""
        positions.append(Position(below, at.folder, "", below, may_be_copy=False))
    return SourceLayout(positions, "", "")


def _free_folder(group: _Eval, layout: SourceLayout) -> str:
    """The name for a source's own set-up, which another folder on disk may already have in this eval."""
    home = next((clean(at.home) for at in layout.positions if not at.folder), "")
    name = layout.own_folder
    for parent in PurePosixPath(home).parents:
        others = group.homes.get(name, set())
        if not name or home in others or not any(_lie_apart(other, home) for other in others):
            break
        name = f"{parent.name}/{name}"
    return name


def _path_key(trial: Trial) -> Hashable:
    return trial.content, trial.labels, "path", trial.path


def _place_key(trial: Trial) -> Hashable:
    return trial.content, trial.labels, "place", trial.folder, trial.place


def _disk_key(trial: Trial) -> Hashable:
    if not trial.home:
        return trial.content, trial.labels, "upload", trial.path
    return trial.content, trial.labels, "disk", f"{trial.home}/{trial.place}"


def _same_folder_key(trial: Trial) -> Hashable:
    return trial.content, trial.labels, "folder", trial.folder, trial.place.rpartition("/")[0]


def _grown_key(trial: Trial) -> Hashable:
    return trial.labels, "grown", trial.path, trial.started


def _lie_apart(stored_home: str, home: str) -> bool:
    """Whether these are two folders, rather than one that has been moved or uploaded."""
    if not stored_home or not home or stored_home == home:
        return False
    try:
        return not Path(stored_home).samefile(home)
    except OSError:
        return _is_on_disk(stored_home)


def _is_on_disk(home: str) -> bool:
    """A folder inside an archive is there if the archive is."""
    path = Path(home)
    try:
        return path.exists() or any(parent.is_file() for parent in path.parents)
    except OSError:
        return False


def _short(name: str) -> str:
    return one_line(name, _MAX_NAME)
