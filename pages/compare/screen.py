"""Compare: two runs' totals, curves and steps, and a prediction beside a run that was really pruned."""

import streamlit as st

from steplens import links
from steplens.accounting.cost import Pricing
from steplens.compare.alignment import align, is_chat
from steplens.compare.call_alignment import align_calls
from steplens.compare.prediction import Prediction, found_policy, likely_policy, predict, was_pruned
from steplens.errors import InputError
from steplens.model import Run
from steplens.pages.compare import aligned, compared
from steplens.pages.compare.calls import show_calls
from steplens.pages.shared import address, context, frame, markup
from steplens.pages.shared.markup import el
from steplens.pages.shared.pricing import NO_PRICING, pricing_controls
from steplens.sets.labels import labels_of, task_of
from steplens.sets.scores import score_word
from steplens.sets.summary import RunSummary
from steplens.store import Selection
from steplens.text import count, one_line, plural

_OFFERED = 1_000
_SUGGESTED = 10
_RELATIONS = ("Parent", "Retry", "Same task", "")
_SCORE_TONES: dict[float | None, str] = {1: "good", 0: "bad"}
_POLICIES = ("mask", "mask:by=step_number", "digest", "cap", "window", "images", "no_echo")
_VIEWS = {"calls": "Calls", "steps": "Steps", "answers": "Answers", "code": "Code", "prompts": "Prompts"}


def render() -> None:
    left = frame.open_run()
    others = _others(left)
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        _pick_other(others)
    if not st.query_params.get("with"):
        _suggest(left, others)
        return
    right = frame.open_run("with")
    with controls:
        st.button("Swap", on_click=lambda: address.write(run=right.id, with_=left.id, step=None, **NO_PRICING))
        spec = _pick_policy(left, right)
        pricing = pricing_controls(left, label="A: ")
    alignment, prediction = align(left, right), _prediction(left, right, spec, pricing)
    calls = align_calls(left, right)
    markup.show(
        aligned.divergence(left, right, alignment, calls), compared.prediction_notice(prediction), key="divergence"
    )
    totals, curves = st.container(key="halves").columns([9, 11], gap="medium")
    with totals:
        compared.show_totals(left, right, prediction, pricing, alignment.fork)
    with curves:
        compared.show_curves(left, right, prediction)
    by_calls = alignment.fork is None and calls.rows and (is_chat(left) or is_chat(right))
    view = address.switch("View", _VIEWS, address.choice("view", list(_VIEWS), "calls" if by_calls else "steps"))
    if view == "calls":
        show_calls(left, right, calls)
    elif view == "steps":
        aligned.show_steps(left, right, alignment)
    elif view == "prompts":
        aligned.show_prompts(left, right, alignment, prediction)
    elif view == "answers":
        aligned.show_answers(left, right)
    else:
        aligned.show_code(alignment)


def _others(run: Run) -> list[RunSummary]:
    """Its parent and retries, then the runs of its task, those with another score first, and then the newest."""
    query, task = context.current().store.query, task_of(run)
    found = [*(query.rows(Selection(task=task), limit=_OFFERED) if task else ()), *query.rows(limit=_OFFERED)]
    rows = query.titled(list({row.id: row for row in found if row.id != run.id}.values()))
    score = run.score.value if run.score else None

    def rank(row: RunSummary) -> tuple[int, bool]:
        relation = _relation(run, task, row)
        return _RELATIONS.index(relation), bool(relation) and row.score in (score, None)

    return sorted(rows, key=rank)


def _relation(run: Run, task: str | None, other: RunSummary) -> str:
    if run.parent and other.id == run.parent.id:
        return "Parent"
    if other.parent == run.id:
        return "Retry"
    return "Same task" if task and other.task == task else ""


def _name(row: RunSummary) -> str:
    score = None if row.score is None else score_word(row.score)
    return " · ".join(filter(None, (one_line(row.title, 50), score, row.source, row.id[:6])))


def _pick_other(others: list[RunSummary]) -> None:
    names = {row.id: _name(row) for row in others}
    if chosen := st.query_params.get("with"):
        names.setdefault(chosen, one_line(chosen, 60))
    st.selectbox(
        "Compare this run (A) with (B)",
        names,
        index=None,
        format_func=names.__getitem__,
        placeholder="Choose a run",
        **address.control("other", chosen or None, lambda run_id: address.write(with_=run_id, step=None)),
    )


def _suggest(run: Run, others: list[RunSummary]) -> None:
    """The runs that are related to it, or the newest if none is."""
    if not others:
        markup.notice("There is no other run to compare this one with. ", markup.link("", "Add one on the Runs page."))
        return
    task = task_of(run)
    shown = ([row for row in others if _relation(run, task, row)] or others)[:_SUGGESTED]
    rows = (
        [
            markup.link(links.address("compare", run=run.id, with_=row.id), row.title),
            el("span", _relation(run, task, row), css="nowrap"),
            el("span", score_word(row.score), css=_SCORE_TONES.get(row.score, "muted")),
            el("span", _differing_labels(run, row), css="muted"),
            count(row.steps),
        ]
        for row in shown
    )
    more = el("small", f"{plural(len(others) - len(shown), 'more run')} in the list above.")
    table = markup.table(["Run", "", "Score", "Differs in", "Steps"], rows, right=["Steps"])
    markup.show(table, more if len(others) > len(shown) else None)


def _differing_labels(run: Run, other: RunSummary) -> str:
    """The file is named only if nothing else differs."""
    own = labels_of(run)
    differing = [key for key, value in other.labels.items() if own.get(key) != value]
    keys = [key for key in differing if key != "file"] or differing
    return one_line(", ".join(f"{key}={other.labels[key]}" for key in keys))


def _pick_policy(left: Run, right: Run) -> str | None:
    """It starts as the policy that one of the runs was pruned with. `predict=0` turns that off.

    If neither was pruned, there is nothing to hold a prediction against, and only the address can ask for one.
    """
    if not any(run.policy or was_pruned(run) for run in (left, right)) and not st.query_params.get("policy"):
        return None
    found = list(dict.fromkeys(map(found_policy, (right, left))))
    default = next(filter(None, found), None) if len(found) > 1 and st.query_params.get("predict") != "0" else None
    chosen = st.query_params.get("policy", default) or None
    likely = [*found, *(likely_policy(run) for run in (right, left) if was_pruned(run))]
    return st.selectbox(
        "Set a prediction beside them",
        [spec for spec in dict.fromkeys([*likely, *_POLICIES, chosen]) if spec],
        index=None,
        placeholder="Choose or type a policy",
        accept_new_options=True,
        help="Simulates a policy on one run, to hold against the other run, which really used it.",
        **address.control("policy", chosen, lambda spec: address.write(policy=spec, predict=None if spec else 0)),
    )


def _prediction(left: Run, right: Run, spec: str | None, pricing: Pricing) -> Prediction | None:
    try:
        return predict(left, right, spec, pricing) if spec else None
    except InputError as error:
        markup.notice(str(error), tone="bad")
        return None
