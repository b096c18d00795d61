"""Asking a model one question about many runs."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from steplens.api.loading import sources_of
from steplens.api.models import client_for
from steplens.errors import InputError
from steplens.model import Run
from steplens.model.ids import names_stored_run
from steplens.questions.defining import NameTakenError, check_name, question_of
from steplens.questions.survey import survey_of
from steplens.questions.transcript import MAX_CHARS
from steplens.runset.adding import add_sources
from steplens.runset.reading import Notices
from steplens.sets.labels import Where, checked_labels
from steplens.store import Selection, Store
from steplens.text import plural

if TYPE_CHECKING:
    import pandas as pd


def ask(
    question: str,
    source: Any = None,
    *,
    model: Any,
    name: str | None = None,
    choices: Sequence[str] | None = None,
    max_usd: float | None = None,
    sample: int | None = None,
    where: Mapping[str, object] | None = None,
    max_chars: int = MAX_CHARS,
    replace: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> "pd.DataFrame":
    """Have a smolagents `Model` answer a question about each run, which gets the answer as its label `name`.

    `source` and `where` are as for `table`. Runs that are not yet stored are added to the store. Only runs that lack
    this model's answer are asked about. `replace` deletes the answers to another question of this name.
    """
    from steplens.api.tables import answers_frame

    asked = question_of(question, name, choices)
    labels = list(checked_labels(where or {}).items())
    with Store(store) as opened:
        client = client_for(model, opened, max_usd)
        is_empty = isinstance(source, list | tuple) and not source
        run_ids = [] if is_empty else stored_ids(opened, [] if source is None else sources_of(source), labels)
        survey = survey_of(opened, client, asked, run_ids, max_chars).sample(sample)
        try:
            check_name(opened, asked)
        except NameTakenError as error:
            if not replace:
                raise InputError(f"{error} Choose another name, or delete them with replace=True.") from None
            opened.answers.delete(asked.name)
        result = survey.ask()
    for note in [*survey.left_out, *result.notes]:
        warnings.warn(note, stacklevel=2)
    return answers_frame(result.answers)


def stored_ids(
    store: Store, sources: Sequence[Any], where: Where, pick: int | None = None, notices: Notices | None = None
) -> list[str]:
    """The ids of these runs, which are stored first if need be. With no source, of the store's runs."""
    if not sources:
        return store.query.ids(Selection(where=where, order="added"))
    ids = [_stored_id(store, source) for source in sources if _is_one_run(source)]
    if files := [source for source in sources if not _is_one_run(source)]:
        added = [run.id for run in add_sources(store, files, notices)]
        if pick is not None and not 1 <= pick <= len(added):
            raise InputError(f"There is no run {pick} among the {plural(len(added), 'run')} given.")
        ids += added if pick is None else [added[pick - 1]]
    if where and ids:
        matching = set(store.query.ids(Selection(where=where, ids=ids)))
        return [run_id for run_id in ids if run_id in matching]
    return ids


def _is_one_run(source: Any) -> bool:
    return isinstance(source, Run) or names_stored_run(source)


def _stored_id(store: Store, source: Run | str) -> str:
    if isinstance(source, Run):
        return source.id if source.id and source.id in store else store.add(source)
    store.get(source)  # It says so if there is no such run.
    return source
