"""Report: the selected runs by group, against a baseline, with the causes of their failures and their tools."""

import time

import streamlit as st

from steplens import links
from steplens.elements import Node
from steplens.errors import InputError
from steplens.model.grading import GRADES, STATED
from steplens.pages.report.charts import show_chart, show_trends
from steplens.pages.report.lists import show_list
from steplens.pages.shared import address, context, frame, markup, selection
from steplens.pages.shared.markup import el
from steplens.reporting import sections
from steplens.reporting.chart import chart_of, trends_of
from steplens.reporting.report import Report
from steplens.reporting.sections.answers import ask_links
from steplens.reporting.stored import stored_report
from steplens.reporting.view import LIST_PARAMETERS, ReportView, filters_of
from steplens.runset.adding import add_sources
from steplens.sample_runs import EVAL_FILE
from steplens.sets.columns import STATED_CODES
from steplens.store import Selection, Store
from steplens.store.refresh import Stamp
from steplens.text import plural

_POLL_SECONDS = 2
_ALL = "all"
_MOST_DAYS = 31
"""With runs on more days than this, the link to the report over time goes by week."""
_GRADES = {"answer": "States the expected one", "exact": "Equals the expected one"}


def render() -> None:
    store = context.current().store
    if "sample" in st.query_params:
        [sample, *_] = add_sources(store, [EVAL_FILE])
        frame.go(links.address("report", where=f"eval={sample.eval}"), replace=True)
    with store.tables.caught_up() as stamp:
        _open_newest_eval(store)
        _draw(store, selection.current())
    _follow(store, stamp, time.monotonic())


def _open_newest_eval(store: Store) -> None:
    """An address that selects no runs goes on to name an eval, so that a link to the screen stays on that eval."""
    query = address.current()
    if "all" not in query and not filters_of(query) and (evals := store.evals.all()):
        frame.go(links.address("report", **query, where=f"eval={evals[0].name}"), replace=True)


@st.fragment(run_every=_POLL_SECONDS)
def _follow(store: Store, drawn: Stamp, drawn_at: float) -> None:
    """Draw the screen again once the store has changed, since Share sends the figures of now."""
    if time.monotonic() > drawn_at + _POLL_SECONDS / 2 and store.tables.stamp() != drawn:
        st.rerun()


def _draw(store: Store, chosen: Selection) -> None:
    is_behind = selection.note_if_behind(store)
    if not store.query.count(chosen):
        if not is_behind:
            _empty(store)
        return
    report = _report(store, chosen)
    view = ReportView(report, "page", address.current())
    _controls(store, view)
    if show_list(view):
        return
    markup.show(*sections.draw(view, "top"), key="summary")
    if trends := trends_of(report):
        show_trends(trends, view)
    chart = chart_of(report)
    tables, beside = st.container(key="report-top").columns([5, 2], gap="medium") if chart else (st.container(), None)
    with tables:
        markup.show(*sections.draw(view, "beside_chart"), key="groups")
    if chart and beside:
        with beside:
            show_chart(chart, view)
    markup.show(*sections.draw(view, "below"), key="causes")


def _empty(store: Store) -> None:
    if store.query.count():
        markup.notice("No run matches these filters. ", markup.link("report", "Clear them"))
        return
    sample = markup.link(links.address("report", sample="eval"), "open the sample eval")
    markup.notice("A report compares many runs. ", markup.link("", "Drop in a folder of them"), ", or ", sample, ".")


def _report(store: Store, chosen: Selection) -> Report:
    by, baseline = st.query_params.get("by"), st.query_params.get("baseline")
    try:
        return stored_report(store, chosen, by, baseline, selection.utc_offset())
    except InputError as error:
        markup.notice(f"{error} The report has its usual groups instead.", tone="warn")
        return stored_report(store, chosen, None, None, selection.utc_offset())


def _controls(store: Store, view: ReportView) -> None:
    report = view.report
    with st.container(horizontal=True, vertical_alignment="bottom"):
        _pick_eval(store, view)
        labels = ["", *report.labels]
        grouping = address.control("by", report.by or "", lambda by: _regroup(by=by, baseline=None))
        names = {"": "Nothing"} | {own.question.name: f"{own.question.name} (model)" for own in report.answers}
        st.selectbox("Group by", labels, format_func=lambda label: names.get(label, label), width=170, **grouping)
        if current := report.shown_baseline:
            baseline = address.control("baseline", current, lambda name: _regroup(by=report.by, baseline=name))
            st.selectbox("Baseline", [group.name for group in report.groups], width=220, **baseline)
        if report.total.stated:
            _pick_grade(report)
        stored = store.query.count()
        scope = f"All {plural(stored, 'run')}" if stored == report.runs else f"{report.runs:,} of {stored:,} runs"
        runs = markup.link(view.runs_address(), f"{scope}: list or filter them")
        sample = report.columns.ids[: selection.TUNED_RUNS].tolist()
        words = "What would pruning save?" + (f" (on {len(sample)} of them)" if report.runs > len(sample) else "")
        tune = markup.link(links.address("pruning", run=sample, view="tune"), words)
        markup.show(el("div", runs, _over_time(view), *ask_links(view), tune, css="row controls"), key="scope")


def _over_time(view: ReportView) -> Node:
    days = view.report.days
    if view.report.period or len(days) < 2:
        return None
    query = {name: values for name, values in view.query.items() if name not in (*LIST_PARAMETERS, "by", "baseline")}
    period = "day" if len(days) <= _MOST_DAYS else "week"
    return markup.link(links.address("report", **query, by=period), "Over time")


def _pick_eval(store: Store, view: ReportView) -> None:
    """A choice takes the place of all filters and of the grouping, which were another eval's."""
    if not (evals := store.evals.all()):
        return
    stored = store.query.count()
    names = {f"eval={own.name}": f"{own.name} ({plural(own.runs, 'run')})" for own in evals}
    if loose := stored - sum(own.runs for own in evals):
        names["eval="] = f"In no eval ({plural(loose, 'run')})"
    names[_ALL] = f"Everything stored ({plural(stored, 'run')})"
    filters = filters_of(view.query)
    named = (
        [condition for condition in filters.get("where", ()) if condition.startswith("eval=")] if filters else [_ALL]
    )
    current = named[0] if len(named) == 1 and named[0] in names else None

    def choose(choice: str | None) -> None:
        chosen = {"all": "1"} if choice in (_ALL, None) else {"where": choice}
        address.write(**{**dict.fromkeys(address.current()), **chosen})

    binding = address.control("eval", current, choose)
    st.selectbox(
        "Eval", names, index=None, format_func=names.__getitem__, placeholder="As filtered", width=260, **binding
    )


def _pick_grade(report: Report) -> None:
    """It has no value where the runs were stored with different grades."""
    used = [grade for grade in GRADES if STATED_CODES[STATED[grade].rule] in report.columns.stated]
    binding = address.control("grade", used[0] if len(used) == 1 else None, lambda grade: _regroup(grade=grade))
    st.selectbox("An answer is right if it", GRADES, format_func=_GRADES.__getitem__, width=230, **binding)


def _regroup(**grouping: str | None) -> None:
    address.write(**(dict.fromkeys(LIST_PARAMETERS) | grouping))
