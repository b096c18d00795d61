"""Pruning: policies beside the recorded run, by tokens, dollars and what gets lost."""

from collections.abc import Sequence
from contextlib import nullcontext

import streamlit as st

from steplens.accounting.cost import Pricing, run_cost
from steplens.accounting.wording import cache_doubt, little_to_prune
from steplens.model import Run
from steplens.pages.pruning import charts, views
from steplens.pages.pruning.editor import edit_policies
from steplens.pages.pruning.evaluate import show_evaluations
from steplens.pages.pruning.evidence import show_missing
from steplens.pages.pruning.export import show_export
from steplens.pages.pruning.levers import show_lead, show_levers
from steplens.pages.pruning.tuner import show_tried, show_tuning
from steplens.pages.pruning.verify import badge, results_of, show_verify, warning
from steplens.pages.shared import address, context, frame, markup
from steplens.pages.shared.markup import Node, el
from steplens.pages.shared.policies import LETTERS, Lineup, here, read_lineup, simulator
from steplens.pages.shared.pricing import chosen_pricing, pricing_controls, view_and_pricing
from steplens.prompts import prompts_of
from steplens.pruning.reporting import wording
from steplens.pruning.reporting.advice import advice, beginning, quick_search
from steplens.pruning.simulation.results import cost_basis
from steplens.pruning.simulation.simulation import Simulation
from steplens.pruning.simulation.step_states import removals, sign_of_pruning
from steplens.pruning.specs.spec import parse
from steplens.pruning.tuning.candidates import ENOUGH_REFERENCES
from steplens.pruning.tuning.search import Tuning
from steplens.reporting.policy_results import with_results
from steplens.text import one_line, plural
from steplens.viewer import palette

_LONG = 1_000
_VIEWS = {
    "overview": "Overview",
    "prompt": "Prompt",
    "lost": "Losses and recalls",
    "removed": "Already removed",
    "tune": "Tune",
    "verify": "Verify",
    "export": "Export",
}


def render() -> None:
    run_ids = list(dict.fromkeys(st.query_params.get_all("run")))
    run = frame.open_run()
    if len(run_ids) > 1:
        _several(context.current().store.get(run_ids[0]), run_ids)
    elif prompts_of(run).calls:
        _one(run)
    else:
        markup.notice("This run has no model calls, so there is nothing to prune.")


def _several(first: Run, run_ids: Sequence[str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.heading(f"Tuning over {plural(len(run_ids), 'run')}", "one policy for all of them")
        pricing = pricing_controls(first)
    tuning = show_tuning(first, run_ids, pricing, None)
    best = tuning and tuning.best
    if tuning and best and best.policy != "none" and st.query_params.get("view") == "verify":
        markup.heading("Verify", f"ask a model whether it acts the same with {best.policy}")
        show_verify(first, [run.id for run in tuning.runs], best.policy)
        markup.show(markup.link(here(view="tune"), "See what was tried"), key="back")
    elif tuning:
        show_tried(tuning, first, None)
    markup.show(el("small", f"{wording.CAVEAT} {wording.RECALL_CAVEAT}"))


def _one(run: Run) -> None:
    is_editing = "policy" in address.current()
    with st.container():
        lineup = read_lineup()
        if not {"policy", "view"} & address.current().keys():
            run = _first_steps(run, lineup)
        _say_if_pruned(run)
        chosen = chosen_pricing(st.query_params.to_dict())
        tuning = None if is_editing or "view" in address.current() else _searched(run, chosen)
        if tuning:
            show_lead(tuning)
        elif st.query_params.get("view") != "tune" and (little := little_to_prune(run_cost(run, chosen))):
            markup.notice(little)
    with st.container(horizontal=True, gap="medium", key="lab"):
        controls = st.container(width=300, key="controls") if is_editing else None
        results = st.container()
    if controls:
        with controls:
            edit_policies(lineup)
    with results:
        views = {view: name for view, name in _VIEWS.items() if view != "removed" or removals(run)}
        view, pricing = view_and_pricing(run, views)
        with st.spinner("Simulating the run…") if len(run.steps) > _LONG else nullcontext():
            simulations = [simulator(run)(str(spec), pricing) for spec in ("recorded", *lineup.specs)]
            table = _table(simulations, lineup)
        with st.container(key=f"view-{view}"):
            if view not in ("tune", "removed"):
                with st.container(key="results"):
                    show_evaluations([str(run.id)], str(lineup.selected) if is_editing else None)
                    markup.show(_headline(simulations, lineup, view), key="headline")
                    if tuning:
                        show_levers(tuning, lambda policy: here(**lineup.adding(parse(policy)).parameters()))
                    if view == "overview":
                        markup.show(None if is_editing else _editing_link(lineup), table, key="policies")
            _show_view(view, simulations, lineup, pricing)
    with controls or results:
        markup.show(*(el("small", note) for note in _notes(simulations[0], lineup)), key="notes")


def _searched(run: Run, pricing: Pricing) -> Tuning | None:
    tuning = quick_search(run, pricing)
    return tuning and with_results(context.current().store, tuning)


def _editing_link(lineup: Lineup) -> Node:
    """The settings open with an address that names the policies."""
    return el(
        "div", el("h3", "Policies"), markup.link(here(**lineup.parameters()), "Change their settings"), css="heading"
    )


def _show_view(view: str, simulations: list[Simulation], lineup: Lineup, pricing: Pricing) -> None:
    recorded, selected, letter = simulations[0], simulations[lineup.focus + 1], LETTERS[lineup.focus]
    if view == "overview":
        sizes, spending = st.container(key="halves").columns(2, gap="medium")
        with sizes:
            charts.show_sizes(simulations, pricing.window_for(recorded.run))
        with spending:
            charts.show_spending(simulations, cost_basis(recorded.run, pricing))
        charts.show_map(selected, f"What each call sees with {letter}")
    elif view == "prompt":
        views.show_prompts(recorded, selected, letter)
    elif view == "lost":
        show_missing(selected, letter, lambda _, step: here(view="prompt", step=step))
    elif view == "removed":
        views.show_removed(recorded)
    elif view == "tune":
        if tuning := show_tuning(recorded.run, [str(recorded.run.id)], pricing, lineup):
            show_tried(tuning, recorded.run, lineup)
    elif view == "verify":
        show_verify(recorded.run, [str(recorded.run.id)], str(lineup.selected))
    else:
        show_export(lineup.selected, recorded.run)


def _first_steps(run: Run, lineup: Lineup) -> Run:
    """A very long run opens on its beginning."""
    if (part := beginning(run)) is not run:
        words = f"These figures are for the first {len(part.steps):,} of {len(run.steps):,} steps. "
        markup.notice(words, markup.link(here(**lineup.parameters()), "Simulate all of them"), tone="warn")
    return part


def _say_if_pruned(run: Run) -> None:
    if removed := removals(run):
        cut = {change.step for change in removed}
        what = "steps were deleted" if 0 in cut else f"{plural(len(cut), 'step')} shortened or removed"
        markup.notice(
            f"This run was already pruned: {what}, from step {removed[0].since} on. "
            "Policies start from the original text. ",
            markup.link(here(view="removed"), "See what was removed"),
            " · ",
            markup.link(here(policy="none", selected=None, view=None), "Compare with its unpruned self"),
        )
    elif sign := sign_of_pruning(run):
        markup.notice(sign, tone="warn")


def _headline(simulations: list[Simulation], lineup: Lineup, view: str) -> Node:
    recorded, score = simulations[0], simulations[lineup.focus + 1].score
    if refuted := warning(results_of([str(recorded.run.id)], score.policy)):
        views = {"verify": "See the check", "tune": "Open Tune"}
        links = [markup.link(here(view=to), words) for to, words in views.items() if to != view]
        return el("div", refuted, *links, css="notice row bad")
    if "policy" not in address.current() and not lineup.focus:
        return _advice(simulations[1], recorded, view)
    words = wording.describe_change(score, recorded.score, cached=recorded.cost.cache.mode != "none")
    dearer, saves = wording.costs_more(score, recorded.score), score.input_tokens < recorded.score.input_tokens
    tone = "warn" if dearer or score.harm else "good" if saves and score.references else "info"
    offers = []
    if score.harm and view != "lost":
        words_of_link = "See what is lost" if score.lost_references else "See what is never shown"
        offers.append(markup.link(here(view="lost"), words_of_link))
    elif score.recalls and view != "lost":
        offers.append(markup.link(here(view="lost"), "See the recalls"))
    if dearer or score.harm:
        offers.append(markup.link(here(view="tune"), "Find a better policy"))
    if score.cost_usd is None:
        offers.append(el("span", "Set a price to see the cost.", css="muted"))
    return el("div", el("h2", f"{LETTERS[lineup.focus]}: {words}"), *offers, css=f"notice row {tone}")


def _advice(first: Simulation, recorded: Simulation, view: str) -> Node:
    use_it, sentence = advice(first, recorded)
    offers = {"verify": "Verify it", "export": "Export it"} if use_it else {}
    if first.score.recalls:
        offers["lost"] = "See the recalls"
    offers["tune"] = "See what was tried" if use_it else "Open Tune"
    links = [markup.link(here(view=to), words) for to, words in offers.items() if to != view]
    is_priced, is_judged = first.score.cost_usd is not None, first.score.references >= ENOUGH_REFERENCES
    remarks = [wording.what_it_does(first.policy)] if use_it else []
    if use_it and not is_judged:
        remarks.append("This run has too little evidence on what is lost.")
    if not is_priced:
        remarks.append(wording.NO_PRICE if use_it else "Set a price to see the cost.")
    tone = "good" if use_it and is_priced and is_judged else "info"
    headline = el("div", el("h2", sentence), *links, css="row")
    return el("div", headline, *(el("div", el("small", remark)) for remark in remarks), css=f"notice {tone}")


def _table(simulations: list[Simulation], lineup: Lineup) -> Node:
    recorded = simulations[0].score
    rows: list[list[Node]] = [[el("span", markup.swatch(palette.SERIES[0]), "As recorded"), *wording.cells(recorded)]]
    for place, simulation in enumerate(simulations[1:]):
        score, (tokens, peak, cost, lost, recalls) = simulation.score, wording.cells(simulation.score)
        selecting = Lineup(lineup.specs, place).parameters()
        name = markup.link(here(**selecting), one_line(score.policy, 60), css="mono")
        letter = el("strong" if place == lineup.focus else "span", LETTERS[place])
        checked = badge(results_of([str(simulation.run.id)], score.policy))
        rows.append(
            [
                el(
                    "span",
                    markup.swatch(palette.SERIES[place + 1]),
                    letter,
                    " ",
                    name,
                    " ",
                    checked,
                    title=score.policy,
                ),
                _against(tokens, score.input_tokens, recorded.input_tokens),
                _against(peak, score.peak_tokens, recorded.peak_tokens),
                _against(cost, score.cost_usd, recorded.cost_usd),
                markup.link(here(view="lost", **selecting), el("span", lost, css="bad")) if score.harm else lost,
                markup.link(here(view="lost", **selecting), recalls) if score.recalls else recalls,
            ]
        )
    return markup.table(["Policy", *wording.COLUMNS], rows, right=wording.COLUMNS)


def _against(text: str, new: float | None, old: float | None) -> Node:
    if new is None or old is None or new == old:
        return text
    return el("span", el("small", el("span", wording.change(new, old), css="bad" if new > old else "good")), " ", text)


def _notes(recorded: Simulation, lineup: Lineup) -> list[str]:
    """What the figures rest on."""
    run, notes = recorded.run, [wording.CAVEAT]
    if lineup.selected.needs_recall:
        notes.append(wording.RECALL_CAVEAT)
    if recorded.score.estimated:
        notes.append("The source lacks token counts for some calls, so those are estimated from the text (≈).")
    if run.system_prompt is None and any(rule.name == "budget" for rule in lineup.selected.rules):
        notes.append("The source lacks the system prompt, so a live agent would reach the budget sooner.")
    if any(rule.name == "summary" for rule in lineup.selected.rules):
        notes.append("The summary here is an extract of first and last lines and errors. No model wrote it.")
    if any(action.children for action in run.actions):
        notes.append("Sub-agents count as recorded. Open one to prune it.")
    if doubt := cache_doubt(recorded.cost):
        notes.append(doubt)
    return notes
