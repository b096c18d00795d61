"""Two runs as wholes: their totals side by side, and their token curves on one chart."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
from plotly.subplots import make_subplots

from steplens.accounting.cost import AS_RUN, Pricing, run_cost
from steplens.accounting.spend import family_tokens
from steplens.accounting.tokens import Tokens, tokens_of
from steplens.accounting.totals import totals
from steplens.accounting.wording import other_way
from steplens.compare.prediction import Prediction
from steplens.links import address
from steplens.model import Parent, Run
from steplens.model.describe import STATUS_WORDS, status
from steplens.pages.shared import charts, markup
from steplens.pages.shared.markup import Node, el
from steplens.pages.shared.token_charts import thinned
from steplens.sets.run_summary import facts_of
from steplens.sets.scores import score_word
from steplens.sets.summary_output import errors_unknown
from steplens.text import ESTIMATED, UNKNOWN, count, dollars, one_line, plural, seconds
from steplens.viewer import palette

_CLOSE = 0.05
_COLOURS = {"A": palette.BLUE, "B": palette.AMBER, "Predicted": palette.GREEN}


class _Figure(NamedTuple):
    value: float | None
    estimated: bool = False


def _figures(run: Run, pricing: Pricing) -> dict[str, _Figure]:
    total, whole, cost = totals(run), family_tokens([run]), run_cost(run, pricing)
    peak = max(tokens_of(run).calls, key=lambda call: call.input, default=None)
    return {
        "Steps": _Figure(len(run.steps) or None),
        "Errors": _Figure(None if errors_unknown(facts_of(run)) else total.errors),
        "Input tokens": _Figure(whole.input if whole.calls else None, whole.estimated),
        "Output tokens": _Figure(whole.output if whole.calls else None, whole.output_estimated),
        "Largest prompt": _Figure(peak.input, not peak.recorded) if peak else _Figure(None),
        "Cost": _Figure(cost.dollars, cost.estimated),
        "Time": _Figure(total.duration),
    }


def _from(run: Run, fork: int) -> Run:
    return replace(run, parent=Parent("", fork))


def _predicted(prediction: Prediction) -> dict[str, _Figure]:
    score = prediction.simulation.score
    figures = {"Input tokens": score.input_tokens, "Largest prompt": score.peak_tokens, "Cost": score.cost_usd}
    return {name: _Figure(value, True) for name, value in figures.items()}


def _spelt(name: str, figure: _Figure) -> str:
    if name == "Time":
        return seconds(figure.value)
    spell: Callable[..., str] = dollars if name == "Cost" else count
    return spell(figure.value, estimated=figure.estimated)


def _change(name: str, old: _Figure, new: _Figure) -> Node:
    if old.value is None or new.value is None:
        return None
    difference = new.value - old.value
    if not difference:
        return el("span", "same", css="muted")
    size = _spelt(name, _Figure(abs(difference)))
    if old.value and name not in ("Steps", "Errors"):
        size = _ratio(abs(difference) / old.value)
    change = f"+{size}" if difference > 0 else f"−{size}"
    return f"{ESTIMATED} {change}" if old.estimated or new.estimated else change


def _ratio(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 0.0995 else 1 if ratio >= 0.001 else 2}%}"


def _key(side: str, run: Run | None = None) -> Node:
    name = markup.link(address("timeline", run=run.id), side) if run else side
    return el("span", markup.swatch(_COLOURS[side]), name)


def _score(run: Run) -> Node:
    if run.score is None:
        return el("span", score_word(None), css="muted")
    tone = {1.0: "good", 0.0: "bad"}.get(run.score.value, "")
    return el("span", score_word(run.score.value), css=tone, title=one_line(run.score.rule))


def show_totals(left: Run, right: Run, prediction: Prediction | None, pricing: Pricing, fork: int | None) -> None:
    """A retry's totals leave out what it inherited, so the change is between the steps that follow a `fork`."""
    ours, theirs = _figures(left, pricing), _figures(right, AS_RUN)
    before, after = ours, theirs
    if fork:
        before, after = _figures(_from(left, fork), pricing), _figures(_from(right, fork), AS_RUN)
    predicted = _predicted(prediction) if prediction else {}
    rows: list[list[Node]] = [["Outcome", *(STATUS_WORDS[status(run)] for run in (left, right)), None, None]]
    if left.score or right.score:
        rows.insert(0, ["Score", _score(left), _score(right), None, None])
    if left.model != right.model:
        rows.append(["Model", *(one_line(run.model or UNKNOWN, 24) for run in (left, right)), None, None])
    for name, old in ours.items():
        foreseen = _spelt(name, predicted[name]) if name in predicted else None
        rows.append(
            [name, _spelt(name, old), _spelt(name, theirs[name]), _change(name, before[name], after[name]), foreseen]
        )
        if name == "Cost" and any(ways := [other_way(run_cost(left, pricing)), other_way(run_cost(right))]):
            rows.append([None, *(el("small", way) for way in ways), None, None])
    headings = [
        "",
        _key("A", left),
        _key("B", right),
        "After the fork" if fork else "A to B",
        *([_key("Predicted")] if prediction else []),
    ]
    markup.show(markup.table(headings, (row[: len(headings)] for row in rows), right=headings[1:]), key="totals")


def prediction_notice(prediction: Prediction | None) -> Node:
    if prediction is None:
        return None
    inputs, real = prediction.shared_inputs, tokens_of(prediction.real)
    if not inputs:
        return el("div", "The runs have no model call in common to check the prediction on.", css="notice warn")
    foreseen, sent = map(sum, zip(*inputs, strict=True))
    error = abs(foreseen - sent) / sent if sent else 0
    every_call = len(inputs) == len(real.calls) == len(prediction.simulation.tokens.calls)
    words = "The" if every_call else f"Over the {plural(len(inputs), 'call')} that both runs made, the"
    words += f" prediction of {count(foreseen, estimated=True)} input tokens "
    words += f"is {_ratio(error)} {'above' if foreseen > sent else 'below'}" if error else "equals"
    words += f" the real run's {count(sent, estimated=real.estimated)}. "
    calls, missed = len(prediction.calls), prediction.missed
    if not calls:
        words += "The prompts can't be checked, since a source doesn't record them."
        return el("div", words, css=f"notice {'warn' if error > _CLOSE else 'info'}")
    words += f"{calls - len(missed):,} of {plural(calls, 'prompt')} came out the same"
    words += f"; the first to differ is the real run's step {prediction.steps[missed[0]]}." if missed else "."
    return el("div", words, css=f"notice {'warn' if missed else 'good'}")


def _curves(left: Run, right: Run, prediction: Prediction | None) -> Iterator[tuple[str, Run, Tokens]]:
    yield "A", left, tokens_of(left)
    yield "B", right, tokens_of(right)
    if prediction:
        yield "Predicted", prediction.simulation.run, prediction.simulation.tokens


def show_curves(left: Run, right: Run, prediction: Prediction | None) -> None:
    chart = make_subplots(1, 2, subplot_titles=["Prompt tokens", "Running total"], horizontal_spacing=0.1)
    for name, run, tokens in _curves(left, right, prediction):
        billed = [(call.step, call.input) for call in tokens.calls if call.billed]
        calls = pd.DataFrame(billed, columns=["Step", "Input"])
        calls = thinned(calls.assign(Total=calls["Input"].cumsum()), "Input")
        for column, figure in enumerate(("Input", "Total"), 1):
            chart.add_scatter(
                x=calls["Step"],
                y=calls[figure],
                name=name,
                mode="lines+markers" if len(calls) <= 30 else "lines",
                line={"color": _COLOURS[name], "dash": "dot" if name == "Predicted" else "solid"},
                line_width=4 if name == "A" else 2,
                hovertemplate=f"Step %{{x}}: {ESTIMATED if tokens.estimated else ''}%{{y:,}}",
                meta={"link": charts.step_address(run.id)},
                legendgroup=name,
                showlegend=column == 1,
                row=1,
                col=column,
            )
    chart.update_annotations(font_size=13).update_xaxes(title_text="Step")
    charts.show(charts.style(chart, 280).update_layout(hovermode="closest", legend_y=1.09, margin_t=48), "curves")
