"""What an agent read, step by step, and where a value stands in that. Its own words are not among it."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from steplens.model import Action, Run, Summary, Task, Unknown, derived

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\d+(?:\.\d+)?(?![^\W_])|[^\W_]+")
_POINT_ZERO = re.compile(r"\.(?<=\d\.)0+(?!\d)")
_FRACTION = re.compile(r"\.(?<=\d\.)\d")
_ASCII_WORDS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))


@dataclass(frozen=True)
class Reading:
    step: int
    """0 for the system prompt. What a sub-agent read is put at the step that called it."""
    text: str
    is_result: bool
    """A tool or code gave it. Otherwise it was told to the agent."""

    @cached_property
    def words(self) -> str:
        return plain_words(self.text)


def plain_words(text: str) -> str:
    """The words in lower case, each between spaces, without accents, punctuation, escapes or a number's ".0"."""
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    text = _POINT_ZERO.sub("", _THOUSANDS.sub("", text.casefold()))
    if text.isascii() and not _FRACTION.search(text):  # The same words, in a fifth of the time.
        return f" {b' '.join(text.encode().translate(_ASCII_WORDS).split()).decode()} "
    return f" {' '.join(_WORD.findall(text))} "


@derived
def readings(run: Run) -> tuple[Reading, ...]:
    """In their order."""
    found = [(0, run.system_prompt or "", False), *_texts(run)]
    return tuple(Reading(step, text, is_result) for step, text, is_result in found if text)


def _texts(run: Run) -> Iterator[tuple[int, str, bool]]:
    for step in run.steps:
        if isinstance(step, Task | Summary | Unknown):
            yield step.position, step.text, False
        elif isinstance(step, Action):
            yield step.position, step.task or "", False
            for child in step.children:
                yield from ((step.position, text, True) for _, text, is_result in _texts(child) if is_result)
            observation = step.observation or ""
            if step.answer:  # The step's observation repeats its answer.
                observation = observation.replace(step.answer, "") if step.code else ""
            yield step.position, observation, step.answer is None
            yield step.position, step.error.message if step.error else "", False


def first_read(run: Run, value: str, before: int) -> Reading | None:
    """The first text before that step which holds the value, as whole words."""
    words = plain_words(value)
    return next((reading for reading in readings(run) if reading.step < before and words in reading.words), None)


def is_all_recorded(run: Run) -> bool:
    """Whether a value's absence from `readings` means that the agent didn't read it: no result is missing, and
    there is no image, which may show anything."""
    for agent in run.family():
        if any(isinstance(step, Task | Action) and step.images for step in agent.steps):
            return False
        working = (action for action in agent.actions if (action.code or action.calls) and action.answer is None)
        if any(action.observation is None and action.error is None and not action.results for action in working):
            return False
    return bool(run.actions)
