"""All the text of a run, in the form that search reads.

A text without spaces is in a run exactly if it is in one of the run's distinct words, so the database checks only
those. The whole text is kept compressed, to check a phrase and to find its step.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import orjson

from steplens.model import Action, Json, Run, Step
from steplens.model.ids import child_id
from steplens.sets.labels import whole_title
from steplens.store.terms import ANY_TEXT, packed, terms_of
from steplens.text import clean

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DamagedText = zstd.ZstdError
_Passage = tuple[str, int | None, str]
_AFTER = 110


class TextRow(NamedTuple):
    names: str
    """The file's and the model's name, a line each, case-folded."""
    words: str
    """Each distinct word, case-folded."""
    task: str
    body: bytes
    """The passages, as `_compressed` writes them."""


class TextMatch(NamedTuple):
    id: str
    step: int | None
    """None for text that belongs to no step, such as a title."""
    excerpt: str


def text_and_terms(run: Run) -> tuple[TextRow, bytes]:
    """Its row, and its terms for the index. A running run changes too often to be indexed, so each search reads it."""
    passages = _cleaned_passages(run)
    folded = _folded(passages)
    names = clean("\n".join(filter(None, [run.source, run.model]))).casefold()
    words = " ".join(set(folded.replace("\0", " ").split()))
    row = TextRow(names, words, whole_title(run), _compressed(passages, folded))
    terms = packed([ANY_TEXT]) if run.state == "running" else terms_of(f"{names}\n{folded}")
    return row, terms


def _cleaned_passages(run: Run) -> list[_Passage]:
    return [(within, step, clean(text)) for within, step, text in _passages(run, "") if text]


def _compressed(passages: list[_Passage], folded: str) -> bytes:
    """A JSON head, and then each text after a NUL, which no cleaned text holds. `folded` is the texts, so joined."""
    texts = "\0".join(text for _, _, text in passages).encode()
    is_lower_enough = texts.lower() == folded.encode()  # Lowering ASCII takes far less time than case-folding.
    head = orjson.dumps([is_lower_enough, [(within, step) for within, step, _ in passages]])
    return zstd.compress(b"\0".join([head, texts]), options={zstd.CompressionParameter.checksum_flag: True})


def _folded(passages: list[_Passage]) -> str:
    return "\0".join(text.casefold() for _, _, text in passages)


def matches_in(run_id: str, run: Run, text: str) -> Iterator[TextMatch]:
    """As a search of the store would find them."""
    passages = _cleaned_passages(run)
    return hits_in(run_id, _compressed(passages, _folded(passages)), clean(text).casefold(), _AFTER)


def hits_in(run_id: str, body: bytes, folded: str, before: int) -> Iterator[TextMatch]:
    """One for each step that holds the case-folded text, or one for the run if only its other text does."""
    head, _, texts = zstd.decompress(body).partition(b"\0")
    is_lower_enough, places = orjson.loads(head)
    lowered = texts.lower() if is_lower_enough else texts.decode().casefold().encode()
    wanted, found = folded.encode(), set()
    for (within, step), own, lower in zip(places, texts.split(b"\0"), lowered.split(b"\0"), strict=bool(places)):
        if wanted in lower and (step is not None or within not in found):
            found.add(within)
            yield TextMatch(run_id + within, step, _excerpt(own.decode(), folded, before))


def _excerpt(text: str, folded: str, before: int) -> str:
    at = (lower := text.casefold()).find(folded)
    if len(lower) != len(text):  # As ß becomes ss.
        at = bisect_right(list(accumulate(len(letter.casefold()) for letter in text)), at)
    first, last = max(at - before, 0), at + len(folded) + _AFTER
    return f"{'…' if first else ''}{' '.join(text[first:last].split())}{'…' if last < len(text) else ''}"


def _passages(run: Run, within: str) -> Iterator[_Passage]:
    from steplens.prompts import prompts_of

    for step in run.steps:
        yield within, step.position, _joined(_texts_of(step))
        for index, child in enumerate(step.children if isinstance(step, Action) else ()):
            yield from _passages(child, child_id(within, step.position, index))
    facts = [run.name, run.fatal_error, run.task_id, run.score.expected if run.score else None, run.system_prompt]
    others = [message.text for message in prompts_of(run).pool if not message.step] if run.messages else []
    yield within, None, "\n".join(dict.fromkeys(filter(None, [*facts, *others, *_strings(run.metadata)])))


def _texts_of(step: Step) -> Iterator[str | None]:
    if isinstance(step, Action):
        yield from (step.task, step.reasoning, step.output, step.code)
        for call in (*step.calls, *step.attempted):
            yield "\n".join([call.name, *_strings(call.arguments)])
        yield from (step.observation, step.pruned_to, step.answer)
        yield f"{step.error.type}: {step.error.message}" if step.error else None
        yield from (result.text for result in step.results)
    else:
        yield getattr(step, "text", None)
    yield from (message.text for message in step.adds or () if message.part != "call")


def _strings(value: Json) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list | tuple):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            yield str(item)


def _joined(texts: Iterable[str | None]) -> str:
    """Most of a step's texts repeat one another, as its code does its output."""
    joined = ""
    for text in sorted(filter(None, texts), key=len, reverse=True):
        if text not in joined:
            joined += f"{text}\n"
    return joined
