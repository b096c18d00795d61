"""What tells runs apart, and what pairs them up: labels and tasks."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from steplens.errors import InputError
from steplens.model import Run, Score, derived, describe
from steplens.text import clean, one_line

MAX_KEY = 60
MAX_VALUE = 255
BY_A_MODEL = " (from asking a model)"
_SHOWN_TASK = 120
_LONGEST_TITLE = 8_000

Where = Sequence[tuple[str, str]]
"""Labels to select by. A run needs each key, with any of the values that are given for it."""


def labels_of(run: Run) -> dict[str, str]:
    """The run's own labels and the automatic ones, each on one line."""
    found = {"file": run.source, "model": run.model, **run.labels}
    cleaned = ((_key(key), one_line(value or "", MAX_VALUE)) for key, value in found.items())
    return {key: value for key, value in cleaned if key and value}


def checked_labels(labels: Mapping[str, object]) -> dict[str, str]:
    """Labels that a person gave, as text. An empty value stands for no label."""
    checked = {}
    for key, given in labels.items():
        value = "" if given is None else str(given)
        if not isinstance(key, str) or not key.strip() or "=" in key or len(key) > MAX_KEY:
            raise InputError(f"A label's key is 1 to {MAX_KEY} characters without =, not {one_line(repr(key))}.")
        if len(value) > MAX_VALUE:
            raise InputError(f"The label {_key(key)} is past the limit of {MAX_VALUE} characters.")
        checked[_key(key)] = one_line(value, MAX_VALUE)
    return checked


def labels_in_words(labels: Iterable[tuple[str, str]], answers: Container[str], longest: int = MAX_VALUE) -> str:
    """`answers` are the keys that hold a model's answers."""
    return ", ".join(f"{key}={one_line(value, longest)}{BY_A_MODEL if key in answers else ''}" for key, value in labels)


def parse_label(given: str) -> tuple[str, str]:
    key, equals, value = given.partition("=")
    if not equals or not key.strip():
        raise InputError(f"A label is written KEY=VALUE, not {one_line(given, 60)!r}.")
    return next(iter(checked_labels({key: value}).items()))


def _key(key: str) -> str:
    return one_line(key, MAX_KEY).replace("=", "_")


def by_key(where: Where) -> dict[str, list[str]]:
    values = defaultdict(list)
    for key, value in where:
        values[key].append(value)
    return values


def selects_by_score(key: str, values: Sequence[str]) -> bool:
    """Whether a part of a `Where` is about the run's score, such as `score=wrong`, rather than about a label."""
    return key == "score" and set(values) <= {"right", "wrong", "other", "none"}


def matches(labels: Mapping[str, str], score: Score | None, where: Where) -> bool:
    kind = {1.0: "right", 0.0: "wrong"}.get(score.value, "other") if score else "none"
    return all(
        (kind if selects_by_score(key, values) else labels.get(key, "")) in values
        for key, values in by_key(where).items()
    )


def task_text(run: Run) -> str | None:
    """What the run was first asked. A record without steps has that as its name."""
    return next((turn.task for turn in run.turns if turn.task), None if run.steps else run.name)


def whole_title(run: Run) -> str:
    """Its name or task, at the length that it takes to tell it from others with the same long prompt."""
    text = clean(run.name or describe.own_task(task_text(run) or "")).strip()[:_LONGEST_TITLE]
    return text if run.name else describe.without_markdown(text).strip() or text


@derived
def task_of(run: Run) -> str | None:
    """What the runs of one task have in common: the source's id for it, or else its text."""
    return task_key(run.task_id or task_text(run) or "") or None


def task_key(text: str) -> str:
    """The text on one line, followed by a hash of it all if it has to be cut."""
    whole = " ".join(text.split())
    line = one_line(whole, _SHOWN_TASK)
    return line if line == whole else f"{line} #{hashlib.sha256(whole.encode(errors='surrogatepass')).hexdigest()[:12]}"
