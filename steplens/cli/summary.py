"""`steplens summary`."""

from collections.abc import Container
from typing import Any

import click

from steplens.cli.common import (
    grade_option,
    json_option,
    print_json,
    print_text,
    question_names,
    run_options,
    where_option,
    work_on,
    workers_option,
)
from steplens.model.grading import Grade
from steplens.model.ids import names_stored_run
from steplens.runset.collection import Done
from steplens.runset.results import summaries_json
from steplens.sets.labels import Where, labels_in_words
from steplens.sets.summary_output import summary_json, summary_text
from steplens.workers import open_workers


@click.command()
@click.argument("sources", metavar="[RUN]...", nargs=-1)
@where_option
@grade_option
@workers_option
@run_options
@json_option
def summary(
    sources: tuple[str, ...],
    where: Where,
    grade: Grade | None,
    workers: int | None,
    pick: int | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Count each run's steps, errors and tokens, and give its cost and answers."""
    with open_workers(workers) as opened:
        found: list[Done[Any]] = work_on(
            summary_json if as_json else summary_text, sources, pick, store, where, opened, grade
        )
    if as_json:
        print_json(summaries_json(found))
    else:
        answers = question_names(store) if not sources or any(map(names_stored_run, sources)) else ()
        blocks = [_with_labels(run, answers) for run in found]
        numbered = (f"{number}. {block}" for number, block in enumerate(blocks, 1))
        print_text("\n\n".join(numbered if len(blocks) > 1 else blocks))


def _with_labels(run: Done[str], answers: Container[str]) -> str:
    labels = labels_in_words((label for label in run.labels.items() if label[0] != "model"), answers)
    return "\n".join([run.result, *([f"  Labels   {labels}"] if labels else []), f"  Id       {run.id}"])
