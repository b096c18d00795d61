"""The Tune view: the search's recommendation, and everything that it tried."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go
import streamlit as st

from steplens import links
from steplens.accounting.cost import Pricing
from steplens.model import Run
from steplens.pages.pruning.evaluate import show_evaluations
from steplens.pages.pruning.evidence import Card, show_cards
from steplens.pages.pruning.levers import show_lead, show_levers
from steplens.pages.pruning.search import search
from steplens.pages.pruning.verify import badge, results_of, warning
from steplens.pages.shared import address, charts, markup
from steplens.pages.shared.markup import Node, el
from steplens.pages.shared.policies import LETTERS, Lineup, here
from steplens.pruning.reporting import wording
from steplens.pruning.simulation.simulation import PolicyScore
from steplens.pruning.specs.spec import parse
from steplens.pruning.tuning.limits import Limits, expense
from steplens.pruning.tuning.search import Tuning
from steplens.text import count, one_line, plural
from steplens.viewer import palette

_MOST_NAMED = 5


def show_tuning(first: Run, run_ids: Sequence[str], pricing: Pricing, lineup: Lineup | None) -> Tuning | None:
    """The recommendation, and the limits that it is within. None if the search was cancelled."""
    with st.container(horizontal=True):
        answer, limit = st.container(), st.popover(_limits_label(), key="limits")
    window = pricing.window_for(first)
    with limit:
        max_context = st.number_input(
            "Largest prompt, in tokens",
            min_value=1,
            value=None,
            step=1000,
            placeholder="No limit",
            help=f"The model's context window is {count(window)}.",
            **address.number("max_context", None, low=1),
        )
        max_risk = st.number_input(
            "Most risk, in % of actions",
            min_value=0.0,
            max_value=100.0,
            step=1.0,
            format="%g",
            value=None,
            placeholder="5, and no loss",
            help="The actions that may need a recall. If you give a number, as many may use a lost or unseen value.",
            **address.number("max_risk", None, float, high=100),
        )

    with answer:
        if (tuning := search(first, run_ids, pricing, Limits(max_context, max_risk))) is None:
            return None
        for sentence in tuning.left_out[:_MOST_NAMED]:
            markup.notice(sentence, tone="warn")
        best, (words, notes) = tuning.best, wording.recommendation(tuning)
        if best and window and max_context is None and best.peak_tokens > window:
            notes.append(f"Its largest prompt is past the model's context window of {count(window)}.")
        checks = results_of(run_ids, best.policy) if best else None
        refuted = warning(checks)
        notes = notes[1:] if refuted else notes
        actions: list[Node] = []
        if best and best.policy != "none":
            checking = _opening(first, lineup, best.policy, "verify") if lineup else here(view="verify")
            actions = [
                badge(checks),
                markup.link(_opening(first, lineup, best.policy), "Compare it"),
                markup.link(checking, "See the check" if refuted else "Verify it"),
            ]
            if not refuted:
                actions.append(markup.link(_opening(first, lineup, best.policy, "export"), "Export it"))
        show_evaluations(run_ids)
        show_lead(tuning)
        markup.notice(
            el("div", refuted or el("h2", words), *actions, css="row"),
            *(el("div", note) for note in notes),
            *(el("div", el("small", detail)) for detail in wording.details(tuning)),
            tone="bad" if refuted else _tone(tuning),
        )
    if len(run_ids) > 1:
        markup.show(_totals(tuning))
    show_levers(tuning, partial(_opening, first, lineup))
    return tuning


def _limits_label() -> str:
    return "Limits (changed)" if {"max_context", "max_risk"} & address.current().keys() else "Limits"


def show_tried(tuning: Tuning, first: Run, lineup: Lineup | None) -> None:
    """The evidence for the recommendation."""
    best = tuning.best
    checks = results_of([run.id for run in tuning.runs], best.policy) if best else None
    refuted = warning(checks)
    mark = badge(checks) if refuted else el("span", "recommended", css="badge good")

    def named(score: PolicyScore) -> Node:
        link = markup.link(_opening(first, lineup, score.policy), score.policy, css="mono")
        return el("span", link, " ", mark if score is best else None)

    if len(tuning.tried) > 1:
        markup.heading(
            f"{len(tuning.tried):,} policies tried" + (" on every run" if len(tuning.runs) > 1 else ""),
            "click one to see it",
        )
        kept = [str(spec) for spec in lineup.specs[: len(LETTERS) - 1]] if lineup else []
        link = here(run=first.id, view=None, selected=LETTERS[len(kept)], policy=kept) + "&policy="
        charts.show(_scatter(tuning, None if refuted else best), "tried", link=link, by="customdata")
    rows = ([named(score), *wording.cells(score)] for score in tuning.shortlist)
    markup.show(markup.table(["Policy", *wording.COLUMNS], rows, right=wording.COLUMNS))
    if tuning.held_out:
        _show_held_out(tuning)
    if best:
        _show_evidence(tuning, best.policy)


def _opening(first: Run, lineup: Lineup | None, policy: str, view: str | None = None) -> str:
    """A policy opens beside the `lineup`, or else on the first run alone."""
    shown = lineup.adding(parse(policy)) if lineup else Lineup((parse(policy),), 0)
    return here(run=first.id, view=view, **shown.parameters())


def _tone(tuning: Tuning) -> markup.Tone:
    if tuning.best is None:
        return "bad"
    carries_over = not any(part.chosen and part.chosen.harm for part in tuning.held_out)
    is_safe = tuning.verified and carries_over and not tuning.best.harm
    if tuning.best.policy == "none":
        return "good"
    if not is_safe:
        return "warn"
    return "info" if tuning.best.cost_usd is None else "good"


def _totals(tuning: Tuning) -> Node:
    """The whole set without pruning, and with the recommended policy."""
    unpruned, best = tuning.unpruned, tuning.best if tuning.best and tuning.best.policy != "none" else None
    tokens, _, cost, _, _ = wording.cells(unpruned)
    tiles = [("Runs", f"{len(tuning.runs):,}", plural(unpruned.actions, "action"))]
    tiles += [("Input tokens", tokens, "without pruning"), ("Cost", cost, "without pruning")]
    if best:
        tokens, _, cost, _, recalls = wording.cells(best)
        tiles.append(("Input tokens, pruned", tokens, wording.change(best.input_tokens, unpruned.input_tokens)))
        if best.cost_usd is not None and unpruned.cost_usd is not None:
            tiles.append(("Cost, pruned", cost, wording.change(best.cost_usd, unpruned.cost_usd)))
        tiles.append(("Recalls", recalls, "actions that would need one"))
    return markup.figures(*tiles)


def _show_evidence(tuning: Tuning, policy: str) -> None:
    found = [*tuning.evidence.listed(recalled=False), *tuning.evidence.listed(recalled=True)]
    if found:
        markup.heading("Losses and recalls", f"{plural(len(found), 'value')} that {policy} leaves out where needed")
        cards = [Card(missing, run.id, run.name if len(tuning.runs) > 1 else None) for missing, _, run in found]
        show_cards(cards, lambda run_id, step: here(run=run_id, policy=policy, selected=None, view="prompt", step=step))


def _scatter(tuning: Tuning, recommended: PolicyScore | None) -> go.Figure:
    priced = tuning.unpruned.cost_usd is not None
    chart = charts.figure(280, x="Cost" if priced else "Input tokens", y="Actions with a loss or recall")

    def add(name: str, scores: Sequence[PolicyScore], **marker: object) -> None:
        chart.add_scatter(
            name=name,
            mode="markers",
            x=list(map(expense, scores)),
            y=[score.risky_actions / max(score.actions, 1) for score in scores],
            marker=marker,
            cliponaxis=False,
            customdata=[[score.policy, *wording.cells(score)] for score in scores],
            hovertemplate="<b>%{customdata[0]}</b><br>%{customdata[3]}, peak %{customdata[2]} tokens<br>"
            "lost or unseen: %{customdata[4]}; recalls: %{customdata[5]}<extra></extra>",
        )

    fitting = list(filter(tuning.limits.fit, tuning.tried))
    add("Too large", [s for s in tuning.tried if s not in fitting], color=palette.GREY, symbol="x-thin-open")
    add("Loses or hides a value", [s for s in fitting if s.harm], color=palette.GREY, opacity=0.6, size=7)
    add("Loses nothing", [s for s in fitting if not s.harm], color=palette.BLUE, size=8)
    add("No pruning", [tuning.unpruned], color=palette.AMBER, symbol="diamond", size=12)
    add("Recommended", [recommended] if recommended else [], color=palette.GREEN, symbol="star", size=16)
    limit = {"color": palette.RED, "dash": "dot", "width": 1}
    chart.add_hline(tuning.limits.percent / 100, line=limit, name="Limit", showlegend=True)
    chart.update_layout(hovermode="closest").update_xaxes(charts.money_axis(priced), rangemode="tozero")
    return chart.update_yaxes(tickformat=".0%", rangemode="tozero")


def _show_held_out(tuning: Tuning) -> None:
    def named(place: int) -> Node:
        run = tuning.runs[place - 1]
        return el("div", markup.link(links.address("pruning", run=run.id), one_line(run.name, 60)))

    rows = (
        [
            el("div", *map(named, part.runs[:3]), f"and {len(part.runs) - 3:,} more" if len(part.runs) > 3 else None),
            el("span", part.chosen.policy if part.chosen else "nothing safe fits", css="mono"),
            wording.describe_change(part.chosen, part.unpruned, cached=tuning.cached) if part.chosen else None,
        ]
        for part in tuning.held_out
    )
    markup.heading("Does it carry over?", "the search is repeated without some runs, and its choice is tried on them")
    markup.show(markup.table(["Left out", "Chosen from the others", "On those left out"], rows))
