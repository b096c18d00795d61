"""Titles that show where similar tasks differ."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

from steplens.model.edits import common_prefix
from steplens.sets.summary import RunSummary
from steplens.text import one_line

LONG_START = 40
_SHOWN_WHOLE = 70
_CONTEXT = 30
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/."
_SENTENCE = re.compile(r"(?:\n|[.:?!] )\s*")


def distinct_titles(tasks: Iterable[str]) -> dict[str, str]:
    """A title for each task. A long start that it shares with another is left out."""
    shared = dict.fromkeys(sorted(tasks), 0)
    for first, second in pairwise(list(shared)):
        shared[second] = common_prefix(first, second)
        shared[first] = max(shared[first], shared[second])
    return {task: _title(task, length) for task, length in shared.items()}


def alike(runs: Iterable[RunSummary]) -> list[str]:
    """The ids of the runs whose title starts like that of another task."""
    by_start: defaultdict[str, list[RunSummary]] = defaultdict(list)
    for run in runs:
        if len(run.title) > LONG_START:
            by_start[run.title[:LONG_START]].append(run)
    return [run.id for own in by_start.values() if len({run.task for run in own}) > 1 for run in own]


def told_apart(texts: Mapping[str, str]) -> dict[str, str]:
    """Titles by run id, from each run's `whole_title`."""
    titles = distinct_titles(texts.values())
    return {run_id: titles[text] for run_id, text in texts.items() if text}


def _title(task: str, shared: int) -> str:
    """It starts at the sentence in which the tasks part, or else a few words before that."""
    if shared < LONG_START or shared == len(task) or len(task) <= _SHOWN_WHOLE:
        return one_line(task)
    earliest = shared - _CONTEXT
    sentences = [match.end() for match in _SENTENCE.finditer(task, earliest, shared)]
    start = sentences[-1] if sentences else task.find(" ", earliest, shared) + 1
    if not start:  # Never inside an id or a key: its rest would not be recognised as a secret.
        start = len(task[:earliest].rstrip(_KEY_CHARACTERS))
    if not start:
        return one_line(task)
    return f"…{one_line(task[start:])}"
