"""`steplens ask`: have a model answer one question about each of many runs."""

import click

from steplens.agents.asking import TIMEOUT, named_model
from steplens.api.asking import stored_ids
from steplens.api.models import client_for
from steplens.cli.common import (
    at_least_one,
    check_given,
    confirm_sending,
    json_option,
    notices,
    print_json,
    print_table,
    print_text,
    progress,
    run_options,
    source_argument,
    warn,
    where_option,
)
from steplens.errors import InputError
from steplens.jobs import JobProgress
from steplens.model.ids import names_stored_run
from steplens.questions.defining import NameTakenError, check_name, question_of
from steplens.questions.survey import Survey, SurveyResult, survey_of
from steplens.questions.transcript import MAX_CHARS
from steplens.sets.answers import Answer, tallies
from steplens.sets.labels import Where
from steplens.store import Store
from steplens.text import clean, count, one_line

_SHOWN_ANSWERS = 10
_SHOWN_LABELS = 30


@click.command()
@click.argument("text", metavar="QUESTION")
@click.argument("sources", metavar="[RUN]...", nargs=-1)
@click.option("--name", metavar="KEY", help="The label that holds the answers. A ready question needs none.")
@click.option("--choices", metavar="A,B", help="The answers that are valid. Default: any short answer.")
@click.option("--model", metavar="NAME", required=True, help="An OpenAI-compatible model, or PROVIDER/NAME.")
@click.option("--api-base", metavar="URL", help="The address of an OpenAI-compatible server.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Try it on N runs, and say what the rest cost.")
@click.option("--max-usd", type=float, metavar="X", help="The most that the calls may cost.")
@click.option(
    "--max-chars", type=int, default=MAX_CHARS, show_default=True, metavar="N", help="The most to send of one run."
)
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=TIMEOUT, metavar="SECONDS", help="For a call."
)
@click.option("--replace", is_flag=True, help="Delete the answers to another question of this name.")
@click.option("--yes", is_flag=True, help="Spend without asking.")
@json_option
@where_option
@run_options
def ask(
    text: str,
    sources: tuple[str, ...],
    name: str | None,
    choices: str | None,
    model: str,
    api_base: str | None,
    sample: int | None,
    max_usd: float | None,
    max_chars: int,
    timeout: float,
    replace: bool,
    yes: bool,
    as_json: bool,
    where: Where,
    pick: int | None,
    store: str | None,
) -> None:
    """Have a model answer a question about each run, with quotes that are checked.

    Each answer becomes a label of its run, so runs from files are added to the store. Two questions come ready:
    "Why did it fail?" groups its answers into themes, and "Is the answer right?" scores runs that have no score.

    Runs are redacted before they are sent. The key comes from the environment, such as OPENAI_API_KEY.
    """
    check_given(sources, where)
    question = question_of(text, name, choices)
    asked_model = named_model(model, api_base, timeout)
    with Store(store) as opened:
        client = client_for(asked_model, opened, max_usd)
        with notices() as told:
            run_ids = at_least_one(stored_ids(opened, list(map(source_argument, sources)), where, pick, told), where)
        if not all(map(names_stored_run, sources)):
            click.echo("Runs from files are now in the store, which keeps their answers.", err=True)
        whole = survey_of(opened, client, question, run_ids, max_chars)
        if not whole.run_ids:
            raise InputError(" ".join(["There is no run to ask about.", *whole.left_out]))
        survey = whole.sample(sample)
        result = _confirmed_and_asked(survey, replace=replace, yes=yes)
        rest = f"The rest: {whole.offer()}" if len(whole.pending()) > len(survey.pending()) else None
    for note in [*survey.left_out, *result.notes]:
        warn(note)
    if as_json:
        print_json([answer.as_json() for answer in result.answers])
    else:
        _print(result.answers)
    click.echo(clean("\n".join(filter(None, [str(client.cap.spent), rest]))), err=as_json)
    if result.asked and all(answer.text is None and not answer.invalid for answer in result.answers):
        raise InputError("No call to the model succeeded.")


def _confirmed_and_asked(survey: Survey, *, replace: bool, yes: bool) -> SurveyResult:
    is_taken = False
    try:
        check_name(survey.store, survey.question)
    except NameTakenError as error:
        if not replace:
            raise InputError(f"{error} Choose another --name, or delete them with --replace.") from None
        is_taken = True
        click.echo(clean(f"{error} They will be deleted."), err=True)
    click.echo(clean(survey.offer()), err=True)
    if not yes and (survey.pending() or survey.needs_themes()):
        confirm_sending()
    if is_taken:
        survey.store.answers.delete(survey.question.name)
    try:
        with progress() as show:
            return survey.ask(JobProgress(lambda words: show(f"Asking: {words}")))
    except BaseException:
        click.echo(f"{survey.client.cap.spent} The answers so far are kept.", err=True)
        raise


def _print(answers: list[Answer]) -> None:
    for tally in tallies(answers):
        for answer in tally.answers[:_SHOWN_ANSWERS]:
            _print_answer(answer)
        if (more := len(tally.answers) - _SHOWN_ANSWERS) > 0:
            print_text(f"--json has the other {more:,}.\n")
        print_text(tally.sentence(len(answers)))
        counts = [[label, count(len(own))] for label, own in tally.by_label().items()]
        print_table([tally.question.name, "Runs"], counts[:_SHOWN_LABELS], right=["Runs"])
        if len(counts) > _SHOWN_LABELS:
            print_text(f"{len(counts) - _SHOWN_LABELS:,} rarer answers are left out.")


def _print_answer(answer: Answer) -> None:
    corrected = f" (a person says: {answer.review})" if answer.is_corrected else ""
    quotes = [f"Step {step}: “{one_line(quote, 200)}”" for step, quote in answer.citations]
    lines = filter(None, [answer.reason, *quotes, *answer.remarks()])
    print_text("\n  ".join([f"{answer.run_id}  {answer.text}{corrected}", *lines]) + "\n")
