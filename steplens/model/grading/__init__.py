"""Grades an answer against the expected one.

The rules are imported when an answer is graded: every command needs the names here, and their patterns take a while.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from steplens.model.run import Run, Score

Grade = Literal["answer", "exact"]
"""Whether an answer that states the expected value among other words is right, or only one that equals it."""
GRADES: tuple[Grade, ...] = ("answer", "exact")

COMPARED = "comparison with the expected answer"
"""The rule of a score that is the same under both grades."""
STATED: dict[Grade, Score] = {
    "answer": Score(1.0, "stating the expected answer among other words"),
    "exact": Score(0.0, "exact comparison, though it states the expected answer"),
}
"""What each grade gives an answer that states the expected value without being equal to it."""
STATED_RULES = tuple(score.rule for score in STATED.values())


def graded(answer: str | None, accepted: Sequence[str], question: str = "") -> Score:
    """The score by the grade `answer`. The question tells what the answer only repeats."""
    from steplens.model.grading.statements import states

    expected = " or ".join(accepted)
    if answer is None:
        return Score(0.0, COMPARED, expected)
    if _comparable(answer) in map(_comparable, accepted):
        return Score(1.0, COMPARED, expected)
    if any(states(answer, value, question) for value in accepted):
        return replace(STATED["answer"], expected=expected)
    return Score(0.0, COMPARED, expected)


def regraded(score: Score | None, grade: Grade | None) -> Score | None:
    """The score by another grade. One from a source, a sheet or a person stays."""
    if score is None or grade is None or score.rule not in STATED_RULES:
        return score
    return replace(STATED[grade], expected=score.expected)


def with_grade(run: Run, grade: Grade | None) -> Run:
    score = regraded(run.score, grade)
    return run if score == run.score else replace(run, score=score)


def _comparable(answer: str) -> object:
    from steplens.model.grading.numbers import number_of
    from steplens.model.grading.sentences import normalised

    text = normalised(answer).casefold()
    number = number_of(text)
    return text if number is None else number
