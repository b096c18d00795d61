"""What a format learns from the files beside its own, recorded as questions with their answers.

A file's runs are the same for as long as the file is, and as each of those questions has the same answer.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from steplens.stamps import digest

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Answer(NamedTuple):
    question: str
    """The name of the function that was asked."""
    path: str
    arguments: Iterable[str | None]
    summary: str | None
    """Stands for the answer. None if the question may have another one at any time."""


_QUESTIONS: dict[str, Callable[..., str | None]] = {}
_answers: ContextVar[list[Answer] | None] = ContextVar("answers", default=None)


def question(summarise: Callable[[Any], str | None] = digest) -> Callable[[_Function], _Function]:
    """Marks a function of a `File` and any texts. What it asks in turn is not recorded, so a change that leaves its
    answer alone has no file read again."""

    def mark(function: _Function) -> _Function:
        name = f"{function.__module__}.{function.__qualname__}"
        _QUESTIONS[name] = lambda *arguments: summarise(function(*arguments))

        @wraps(function)
        def recorded(file: Any, *arguments: str | None) -> Any:
            answers = _answers.get()
            with _recording(None):
                result = function(file, *arguments)
            if answers is not None:
                answers.append(Answer(name, str(file.path), arguments, summarise(result)))
            return result

        return cast(_Function, recorded)

    return mark


@contextmanager
def recorded_answers() -> Iterator[list[Answer]]:
    answers: list[Answer] = []
    with _recording(answers):
        yield answers


def still_holds(answer: Answer, file: Any) -> bool:
    """Ask again, of the `File` at the answer's path."""
    ask = _QUESTIONS.get(answer.question)
    return ask is not None and answer.summary is not None and ask(file, *answer.arguments) == answer.summary


@contextmanager
def _recording(answers: list[Answer] | None) -> Iterator[None]:
    token = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(token)
