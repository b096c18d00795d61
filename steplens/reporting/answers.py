"""A question's answers as a table: how many runs have each, and how those runs scored."""

from collections.abc import Callable, Mapping, Sequence

from steplens.elements import Node, el, table
from steplens.reporting import wording
from steplens.reporting.groups import Group, summarise
from steplens.reporting.tasks import TaskSums
from steplens.sets.answers import Tally
from steplens.sets.columns import RunColumns
from steplens.text import count

_SHOWN = 12


def answer_groups(tally: Tally, runs: RunColumns) -> list[Group]:
    """The runs with each answer, the commonest first."""
    by_label = {label: runs.places([own.run_id for own in answers]) for label, answers in tally.by_label().items()}
    return [summarise(label, TaskSums(runs, places)) for label, places in by_label.items()]


def with_answer(filters: Mapping[str, Sequence[str]], name: str, label: str) -> dict[str, Sequence[str]]:
    """An address's filters, narrowed to one answer. Filters on one label are alternatives, so any others go."""
    others = [given for given in filters.get("where", ()) if given.partition("=")[0].strip() != name]
    return {**filters, "where": [*others, f"{name}={label}"]}


def answer_table(tally: Tally, runs: RunColumns, link: Callable[[str], Node]) -> list[Node]:
    """`link` draws an answer. Scores are left out where they would say nothing."""
    groups, by_label = answer_groups(tally, runs), tally.by_label()
    has_scores = tally.question.kind == "plain" and any(group.scored for group in groups)
    figures = ["Runs", "Share", "Unsupported", *(["Score", "95% interval"] if has_scores else [])]
    rows = []
    for group in groups[:_SHOWN]:
        unsupported = sum(not answer.is_supported for answer in by_label[group.name])
        row = [link(group.name), count(group.runs), f"{group.runs / len(tally.answers):.0%}", count(unsupported)]
        rows.append([*row, wording.score(group), wording.interval(group)] if has_scores else row)
    remarks = []
    if rest := groups[_SHOWN:]:
        remarks.append(f"{sum(group.runs for group in rest):,} more runs have {len(rest):,} rarer answers.")
    if has_scores:
        remarks.append("The model saw each score, and a difference between answers doesn't show a cause.")
    heading = "Theme" if all(answer.theme for answer in tally.answers) else "Answer"
    return [table([heading, *figures], rows, right=figures), el("small", " ".join(remarks)) if remarks else None]
