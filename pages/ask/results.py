"""The answers that the selected runs have to one question: their counts, and the list in which they are reviewed."""

from collections.abc import Mapping

import streamlit as st

from steplens import links
from steplens.model import Json
from steplens.pages.ask.scope import Scope
from steplens.pages.ask.sending import show_offer, show_outcome, wait_while_asking
from steplens.pages.shared import context, markup
from steplens.pages.shared.assets import component
from steplens.pages.shared.markup import Node, el
from steplens.pages.shared.paging import page_of
from steplens.reporting.answers import answer_table, with_answer
from steplens.sets.answers import Answer, Question, Tally, tallies
from steplens.sets.columns import columns_of
from steplens.sets.scores import score_word
from steplens.sets.summary import RunSummary
from steplens.text import plural

_PAGE = 25


def show(scope: Scope, question: Question, listed: Node) -> None:
    store = scope.store
    runs = {run.id: run for run in store.query.rows(scope.chosen)}
    found = tallies(store.answers.of(runs, question.name))
    report = links.address("report", **(scope.filters or {"all": "1"}), by=question.name)
    others = [
        el("span", "Label ", el("code", question.name), " · ", listed, css="muted"),
        markup.link(report, "Group the Report by it") if found else None,
        markup.link(scope.draft_address(question, edit="1"), "Change the question"),
        markup.link(scope.address(), "Ask another"),
    ]
    markup.show(el("h1", question.text), el("div", *others, css="row"), key="title")
    counts, answers = st.columns([2, 3], gap="medium")
    with counts:
        markup.show(*(_counts(scope, found[0], runs) if found else [el("p", "None of them has an answer.")]), key="sum")
        offer = st.container()
        _delete_button(scope, question)
    with answers:
        if found:
            _review(found[0], runs)
    with offer:  # Last, since it waits for an estimate or for the model.
        show_offer(scope, question)
        wait_while_asking(question)
        show_outcome(question)


def _counts(scope: Scope, tally: Tally, runs: Mapping[str, RunSummary]) -> list[Node]:
    def link(label: str) -> Node:
        return markup.link(links.address("", **with_answer(scope.filters, tally.question.name, label)), label)

    columns = columns_of([runs[answer.run_id] for answer in tally.answers])
    return [el("p", tally.sentence(len(runs))), *answer_table(tally, columns, link)]


def _delete_button(scope: Scope, question: Question) -> None:
    if not context.current().can_edit:
        return
    with st.popover("Delete the answers", type="tertiary"):
        words = "This deletes the question's answers and reviews on all runs, with the labels and scores from them."
        markup.show(el("p", words), key="deleting")
        st.button("Delete", on_click=lambda: context.current().store.answers.delete(question.name))


def _review(tally: Tally, runs: Mapping[str, RunSummary]) -> None:
    shown, position = page_of(tally.answers, _PAGE)
    themes = sorted({answer.theme for answer in tally.answers if answer.theme})
    data = {
        "name": tally.question.name,
        "choices": list(tally.question.choices or themes),
        "isFree": not tally.question.choices,
        "rows": [_row(answer, runs[answer.run_id]) for answer in shown],
        "pager": position,
    }
    component("ask/review", css="shared/controls")(data=data, key="review", on_reviewed_change=lambda: None)


def _row(answer: Answer, run: RunSummary) -> Json:
    citations = [
        {"step": step, "quote": quote, "address": links.address("timeline", run=run.id, step=step or None)}
        for step, quote in answer.citations
    ]
    return {
        "id": run.id,
        "title": run.title,
        "address": links.address("timeline", run=run.id),
        "facts": f"{score_word(run.score)} · {plural(run.steps, 'step')}",
        "model": answer.model,
        "answer": answer.theme or answer.text,
        "detail": answer.text if answer.theme else None,
        "reason": answer.reason,
        "citations": citations,
        "remarks": answer.remarks(),
        "review": (answer.theme or answer.text) if answer.is_confirmed else answer.review,
    }
