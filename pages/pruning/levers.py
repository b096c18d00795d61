"""What would lower the bill, ranked by dollars. Each line opens on its code."""

from collections.abc import Callable

from steplens.pages.shared import markup
from steplens.pages.shared.markup import Node, el
from steplens.pruning.reporting import levers
from steplens.pruning.tuning.search import Tuning


def show_lead(tuning: Tuning) -> None:
    """What matters more than any policy, if anything does."""
    if sentences := levers.lead(tuning):
        markup.show(*(el("div", el("strong", sentence), css="notice warn") for sentence in sentences), key="lead")


def show_levers(tuning: Tuning, address_of: Callable[[str], str]) -> None:
    """`address_of` gives the screen that shows a policy. The recommendation above needs no list of its own."""
    ranked = levers.levers(tuning)
    if all(tuning.best and lever.policy == tuning.best.policy and lever.name == "pruning" for lever in ranked):
        return
    remark = levers.NOT_ADDITIVE if len(ranked) > 1 else None
    heading = el("div", el("h3", levers.heading(tuning)), el("span", remark, css="muted"), css="heading")
    markup.show(heading, *(_lever(lever, tuning, address_of) for lever in ranked), key="levers")


def _lever(lever: levers.Lever, tuning: Tuning, address_of: Callable[[str], str]) -> Node:
    warning = None if lever.recommended else el("span", "not recommended", css="badge warn")
    summary = el("summary", el("strong", lever.title), f": {levers.saving_of(lever, tuning)} ", warning)
    link = markup.link(address_of(lever.policy), "Simulate it") if lever.policy else None
    return el("details", summary, el("div", lever.note, " ", link), el("pre", lever.how))
