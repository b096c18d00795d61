"""Runs: where files come in, and the list of all that are stored."""

from functools import cache
from pathlib import Path
from threading import Lock

import streamlit as st
from cachetools import TTLCache, cached

from steplens import links, text
from steplens.accounting.totals import totals
from steplens.errors import MAX_FILE_BYTES, InputError
from steplens.loaders import load
from steplens.loaders.transcripts import MOST_COUNTED, usual_folders
from steplens.model import Json, Run, describe
from steplens.pages.runs import runlist, trash
from steplens.pages.runs.evals import eval_list
from steplens.pages.shared import context, frame, markup, selection
from steplens.pages.shared.assets import component
from steplens.sample_runs import EVAL_FILE, sample_files
from steplens.store import Store, StoreError
from steplens.store.refresh import Stamp

_WAYS_TO_SAVE = (
    ("Save", 'import steplens\nsteplens.save(agent, "run.json")  # after agent.run(...)'),
    ("Watch live", "import steplens\nsteplens.record(agent)  # before agent.run(...)"),
    (
        "Without steplens",
        'import json\njson.dump(agent.memory.get_full_steps(), open("run.json", "w"), default=str)',
    ),
)
_EVAL_CARD = {
    "address": links.address("report", sample="eval"),
    "title": "A small eval",
    "task": "Three set-ups on the same tasks: which is better, why runs fail, and what they cost.",
    "facts": "Opens the Report",
}
_SAMPLES_UP_TO = 100
_POLL_SECONDS = 2
_LOOK_AGAIN_SECONDS = 30


def render() -> None:
    store = context.current().store
    if (name := st.query_params.get("sample")) is not None:
        frame.go(links.address("timeline", run=store.add(_sample_named(name))), replace=True)
    _screen(store)


@st.fragment(run_every=_POLL_SECONDS)
def _screen(store: Store) -> None:
    try:
        with store.tables.caught_up() as stamp:
            _draw(store, stamp)
    except StoreError as error:  # A fragment's errors don't reach the shell.
        markup.notice(str(error), tone="bad")


def _draw(store: Store, stamp: Stamp) -> None:
    can_edit = context.current().can_edit
    is_empty = not stamp.runs and not selection.note_if_behind(store)
    if not stamp.runs and not can_edit:
        if is_empty:
            markup.notice("There are no runs yet. An editor or a recorder can add them.")
        return
    data = {
        "canEdit": can_edit,
        "empty": not stamp.runs,
        "samples": sample_cards() if can_edit and _needs_samples(store, stamp) else [],
        "transcripts": _transcript_cards() if not stamp.runs and context.current().is_personal else [],
        "evals": eval_list(store),
        "ways": _WAYS_TO_SAVE,
        "limit": MAX_FILE_BYTES,
    }
    component("runs/intake", "shared/controls", "runs/uploads", css="runs/evals")(
        data=data, key="intake", on_stored_change=lambda: None
    )
    if stamp.runs:
        runlist.show(store)
    trash.show(store)


def _needs_samples(store: Store, stamp: Stamp) -> bool:
    """Not once it holds many runs, or an eval of someone's own."""
    return stamp.runs <= _SAMPLES_UP_TO and all(summary.name == EVAL_FILE.name for summary in store.evals.all())


@cache
def sample_cards() -> list[Json]:
    return [_EVAL_CARD, *map(_card, sample_files())]


@cached(TTLCache(1, _LOOK_AGAIN_SECONDS), lock=Lock())
def _transcript_cards() -> list[Json]:
    cards = []
    for folder in usual_folders():
        if count := folder.sessions():
            sessions = f"{count:,} sessions or more" if count == MOST_COUNTED else text.plural(count, "session")
            sessions = sessions if folder.pattern else "A database of sessions"
            cards.append({"key": folder.key, "tool": folder.tool, "sessions": sessions, "path": str(folder.path)})
    return cards


def _sample_named(name: str) -> Run:
    """The name only ever picks among the bundled files: it is no path."""
    for path in sample_files():
        if path.stem == name:
            return load(path)
    raise InputError(f"There is no sample called {text.one_line(name, 60)}.")


def _card(path: Path) -> Json:
    run = load(path)
    errors = totals(run).errors
    facts = [describe.STATUS_WORDS[run.outcome], text.plural(len(run.steps), "step")]
    return {
        "address": links.address("", sample=path.stem),
        "title": describe.title(run).removesuffix(" (scripted)"),
        "task": text.one_line(run.turns[0].task or "", 200),
        "facts": " · ".join([*facts, text.plural(errors, "error")] if errors else facts),
    }
