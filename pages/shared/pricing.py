"""The model, prices and cache that costs are worked out with.

What is set here goes into the address, and is kept in the store for the run. A link's own choices win while it is
open, and are not kept unless the reader asks.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from steplens.accounting.cache import CACHE_MODES
from steplens.accounting.cost import AS_RUN, Pricing
from steplens.accounting.prices import Prices, model_names, parse_prices
from steplens.accounting.pricing import OWN, model_keys, models_of, resolve_pricing
from steplens.accounting.wording import cache_text, price_source, price_text
from steplens.model import PriceSetting, Run
from steplens.pages.shared import address, context, markup
from steplens.pages.shared.markup import el
from steplens.store import StoreError
from steplens.text import one_line

_MOST = 10**9
_FAILURE = "pricing-failure"
_DRAFT = "pricing-draft"
_PRICES = ("Input", "Output", "Cache read", "Cache write")
_CACHES = {
    "none": "Nothing is cached: local models, and Claude without cache marks.",
    "prefix": "A call reads its longest common start with an earlier prompt: older OpenAI models, DeepSeek, Gemini.",
    "breakpoint": "A call reads only up to where an earlier one ended: Claude with cache marks, GPT-5.6 and later.",
}
_UNSETTLED = "The run doesn't say if prompts were cached, so its cost is given both ways. Pick one if you know."


def _amount(text: str) -> int:
    if not 0 <= int(text) <= _MOST:
        raise ValueError(text)
    return int(text)


_PARAMETERS: dict[str, Callable[[str], Any]] = {
    "model": lambda text: one_line(text, 200) or None,
    "price": parse_prices,
    "cache": lambda text: CACHE_MODES[[*map(str, CACHE_MODES)].index(text)],
    "cache_min": _amount,
    "cache_expiry": _amount,
}
"""In the order of `_FIELDS`, the first of `Pricing`."""
_FIELDS = ("model", "prices", "cache", "cache_minimum", "cache_expiry")
NO_PRICING = dict.fromkeys(_PARAMETERS)


def chosen_pricing(query: Mapping[str, str]) -> Pricing:
    """What an address's parameters say, passing over what is not valid. `pricing_controls` reports that."""

    def quietly(name: str) -> Any:
        try:
            return _PARAMETERS[name](query[name])
        except (KeyError, ValueError):
            return None

    return Pricing(*map(quietly, _PARAMETERS))


def view_and_pricing(run: Run, views: Mapping[str, str]) -> tuple[str, Pricing]:
    """A screen's top row: a switch between its views, of which the first is the default, and the pricing."""
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
        view = address.switch("View", views, address.choice("view", list(views), next(iter(views))))
        return view, pricing_controls(run)


def pricing_controls(run: Run, *, label: str = "") -> Pricing:
    """Gives what the address says. A reader's changes go only there, as do those on a screen about several runs."""
    keep = st.query_params.get_all("run") == [run.id] and context.current().can_edit
    given: list[Any] = [address.read(name, None, parse) for name, parse in _PARAMETERS.items()]
    pricing = Pricing(*given)
    prices, cache = pricing.prices_for(run), pricing.cache_for(run)
    change = partial(_change, run.id or "") if keep else address.write
    label += "Set a price" if prices is None else f"{price_text(prices)} · {cache_text(run, pricing)}"
    with st.popover(label.replace("$", "\\$"), key="pricing"), st.container(width=440):
        _model(run, pricing, change)
        _prices(run, prices, change)
        markup.show(el("small", f"Dollars per million tokens{f': {price_source(run, pricing)}' if prices else ''}."))
        st.segmented_control(
            "Prompt cache",
            CACHE_MODES,
            format_func=str.capitalize,
            **address.control("pricing-cache", _settled_mode(run, pricing), lambda mode: change(cache=mode)),
        )
        st.caption(_CACHES.get(_settled_mode(run, pricing) or "", _UNSETTLED))
        if cache.mode != "none":
            with st.container(horizontal=True):
                _cache_rule("Least cached, in tokens", "cache_min", cache.minimum, change)
                _cache_rule("Expiry in seconds (0: never)", "cache_expiry", int(cache.expiry or 0), change)
        if keep:
            _keeping(run, pricing)
        elif pricing != AS_RUN:
            st.button("Undo these changes", on_click=lambda: address.write(**NO_PRICING))
    if failure := st.session_state.pop(_FAILURE, None):
        markup.notice(f"{failure} The change is only in this page's address.", tone="warn")
    return pricing


def _settled_mode(run: Run, pricing: Pricing) -> str | None:
    """None while cache use is unknown, so that a click on any mode is an answer."""
    resolved = resolve_pricing(run, pricing)
    is_known = resolved.chosen.cache or resolved.uses_reported_reads or resolved.is_reported
    return resolved.cache.mode if is_known else None


def _own(run_id: str) -> Pricing:
    """What the store has for this run alone."""
    return Pricing.of(context.current().store.get(run_id).price_settings.get(OWN, PriceSetting()))


def _change(run_id: str, **values: Any) -> None:
    """Put changed parameters into the address, and keep all that it then says for the run.

    A session keeps its widgets' callbacks, so these hold the run's id, and not the run with all that was derived.
    """
    address.write(**values)
    fields = dict(zip(_PARAMETERS, _FIELDS, strict=True))
    cleared: dict[str, Any] = {fields[name]: None for name, value in values.items() if value is None}
    linked = chosen_pricing({name: given[-1] for name, given in address.current().items()})
    _keep(run_id, linked.over(replace(_own(run_id), **cleared)).as_setting())


def _keep(run_id: str, own: PriceSetting | None, by_model: Mapping[str, PriceSetting | None] | None = None) -> None:
    store = context.current().store
    try:
        for model, setting in (by_model or {}).items():
            store.prices.set_for_model(model, setting)
        store.prices.set_for_runs([run_id], own)
    except StoreError as error:
        st.session_state[_FAILURE] = str(error)


def _keeping(run: Run, pricing: Pricing) -> None:
    """Says what is kept, and offers to keep it for the run's model or to forget it."""
    run_id = run.id or ""
    own = _own(run_id)
    chosen = pricing.over(own)
    names = model_keys(run.agent.model or run.model)
    shared = next((name for name in models_of(run) if name in run.price_settings), None)

    def start_over(by_model: Mapping[str, PriceSetting | None]) -> None:
        st.session_state.pop(_DRAFT, None)
        address.write(**NO_PRICING)
        _keep(run_id, None, by_model)

    notes = []
    if chosen != own:
        notes.append("This link has choices of its own, which are not kept.")
    elif own != AS_RUN:
        notes.append("Kept for this run and its sub-agents." if run.id and "." in run.id else "Kept for this run.")
    if shared:
        notes.append(f"A setting is kept for every run of {one_line(shared, 60)}.")
    elif not names:
        notes.append("To price many runs at once, select them on the Runs page.")
    if notes:
        markup.show(el("small", " ".join(notes)), key="pricing-kept")
    with st.container(horizontal=True):
        if chosen != own:
            st.button("Keep for this run", on_click=_change, args=(run_id,))
        if chosen != AS_RUN and names:
            kept = Pricing.of(run.price_settings.get(names[0], PriceSetting()))
            setting = chosen.over(kept).as_setting()
            st.button("Use for every run of this model", on_click=start_over, args=({names[0]: setting},))
        if chosen != AS_RUN:
            st.button("Back to the run's own", on_click=start_over, args=({},))
        elif shared:
            st.button("Forget it for this model", on_click=start_over, args=({shared: None},))


def _model(run: Run, pricing: Pricing, change: Callable[..., None]) -> None:
    chosen = resolve_pricing(run, pricing).chosen.model
    st.selectbox(
        "Model",
        list(dict.fromkeys(filter(None, (chosen, *model_names())))),
        index=None,
        placeholder=f"{one_line(run.model, 50)} (as recorded)" if run.model else "Not recorded: pick one",
        **address.control("pricing-model", chosen, lambda model: change(model=model, price=None)),
    )
    if (model := chosen or run.model) and pricing.prices_for(run) is None:
        markup.notice(f"No price is known for {one_line(model)}. Pick a model or type prices.", tone="warn")


def _prices(run: Run, prices: Prices | None, change: Callable[..., None]) -> None:
    """While input or output is empty, what is typed waits as a draft, and the prices in force stay."""
    keys = [f"pricing-{name}" for name in _PRICES]
    subject = run.id, prices

    def store() -> None:
        given, output, read, write = typed = [st.session_state[key] for key in keys]
        if given is None or output is None:
            st.session_state[_DRAFT] = {subject: typed}
        else:
            st.session_state.pop(_DRAFT, None)
            change(price=str(Prices(given, output, read, write)))

    draft = st.session_state.get(_DRAFT, {}).get(subject)
    if draft is None:
        st.session_state.pop(_DRAFT, None)
    in_force = (prices.input, prices.output, prices.read, prices.write) if prices else (None,) * len(keys)
    st.session_state.update(zip(keys, draft or in_force, strict=True))
    for column, name, key in zip(st.columns(len(keys)), _PRICES, keys, strict=True):
        hint = "as input" if name.startswith("Cache") else None
        column.number_input(name, 0.0, float(_MOST), None, format="%g", placeholder=hint, key=key, on_change=store)
    if draft:
        meanwhile = f" Until then, the prices stay {price_text(prices)}." if prices else ""
        markup.notice(f"Give both Input and Output.{meanwhile}")


def _cache_rule(label: str, name: str, value: int, change: Callable[..., None]) -> None:
    st.number_input(label, 0, _MOST, None, **address.control(name, value, lambda new: change(**{name: new})))
