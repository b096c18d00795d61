"""A data analysis over two turns, with DataFrame dumps, plans, an error and a chart."""

import random
from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd
from PIL import Image, ImageDraw
from smolagents import ActionStep, CodeAgent, tool

from steplens.sample_runs.make.model import Reply, ScriptedModel, code

PLACES = ("Canal", "Mill", "Market", "Harbour", "College", "Orchard", "Foundry", "Castle")
STATIONS = {f"ST-{4100 + 7 * n}": f"{PLACES[n % 8]} {('Street', 'Square', 'Bridge')[n // 8]}" for n in range(24)}
CLOSED, NEIGHBOUR, TICKET = "ST-4177", "ST-4184", "WO-20417"
CLOSURE = ("2026-04-07", "2026-04-23")


@cache
def _trips() -> pd.DataFrame:
    chance, rows = random.Random(1), []
    for day in pd.date_range("2026-03-02", "2026-04-30"):
        for _ in range(chance.randint(330, 370)):
            start, end = chance.choices(list(STATIONS), k=2)
            if start == CLOSED and CLOSURE[0] <= str(day.date()) <= CLOSURE[1]:
                if chance.random() < 0.35:
                    continue
                start = NEIGHBOUR
            rider = chance.choice(("member", "member", "casual"))
            rows.append((day, start, end, round(chance.lognormvariate(2.5, 0.5), 1), rider))
    return pd.DataFrame(rows, columns=["date", "start_station", "end_station", "minutes", "rider"])


def _stations() -> pd.DataFrame:
    ids = list(STATIONS)
    rows = [(key, STATIONS[key], 12 + n % 5 * 4, ids[(n + 1) % 24], 180 + n * 37 % 400) for n, key in enumerate(ids)]
    return pd.DataFrame(rows, columns=["station", "name", "docks", "nearest", "metres_to_nearest"])


def _work_orders() -> pd.DataFrame:
    chance = random.Random(2)
    jobs = ("Replace dock lock", "Clean kiosk screen", "Swap kiosk battery", "Repaint markings", "Reset modem")
    days = sorted(chance.choices([str(day.date()) for day in pd.date_range("2026-03-02", "2026-04-30")], k=44))
    rows = [
        (f"WO-{20000 + 18 * n}", chance.choice(list(STATIONS)), day, day, chance.choice(jobs))
        for n, day in enumerate(days)
    ]
    rows.append((TICKET, CLOSED, *CLOSURE, "Closed for water main repair"))
    return pd.DataFrame(rows, columns=["ticket", "station", "opened", "closed", "work"]).sort_values("opened")


def load_table(name: str) -> Any:
    """Load one of the bike-share tables as a DataFrame.

    Args:
        name: "trips", "stations" or "work_orders".
    """
    return {"trips": _trips(), "stations": _stations(), "work_orders": _work_orders()}[name].copy()


_charts: list[Image.Image] = []


def bar_chart(values: list[int], title: str) -> str:
    """Draw a bar chart, which you will see at the next step.

    Args:
        values: The height of each bar.
        title: What the chart shows.
    """
    chart = Image.new("RGB", (600, 260), "white")
    pen, width, top = ImageDraw.Draw(chart), 550 / len(values), max(values)
    pen.text((36, 8), title, fill="#1c2128", font_size=15)
    for level in range(0, top + 1, 5):
        height = 240 - 200 * level / top
        pen.line((34, height, 588, height), fill="#e3e8ee")
        pen.text((28, height), str(level), fill="#57606a", anchor="rm", font_size=11)
    for n, value in enumerate(values):
        pen.rectangle((36 + n * width, 240 - 200 * value / top, 36 + (n + 0.7) * width, 240), fill="#2b7fc3")
    _charts.append(chart)
    return f"Drew {len(values)} bars."


def _attach_charts(memory_step: Any) -> None:
    if _charts:
        memory_step.observations_images = [_charts.pop()]


def _prune_old_dumps(memory_step: Any, agent: Any) -> None:
    """The kind of callback that people write first. Step numbers restart, so it misses the end of a turn."""
    for step in agent.memory.steps:
        old = isinstance(step, ActionStep) and step.step_number <= memory_step.step_number - 2
        if old and len(step.observations or "") > 1000:
            step.observations = "[table removed to save tokens]"


def _script() -> Iterator[Reply]:
    trips = _trips()
    by_month = trips.groupby(["start_station", trips["date"].dt.month]).size()
    lost = by_month[CLOSED, 3] - by_month[CLOSED, 4]
    gained = by_month[NEIGHBOUR, 4] - by_month[NEIGHBOUR, 3]
    yield "1. Look at the trips and stations.\n2. Count starts per station and month.\n3. Look for a cause.\n4. Answer."
    yield code("First, what the trips look like.", 'trips = load_table("trips")', "print(trips.head(60).to_string())")
    yield code("Stations are only ids here.", 'stations = load_table("stations")', "print(stations.to_string())")
    count = 'starts = trips.groupby(["{}", "month"]).size().unstack()'
    yield code("Count starts by month.", 'trips["month"] = trips["date"].dt.month', count.format("station"))
    yield code(
        "In the trips table the column is start_station.",
        count.format("start_station"),
        'starts["change"] = starts[4] - starts[3]',
        'print(starts.sort_values("change").to_string())',
    )
    yield code(
        "One station falls far more than the rest. Was the fall gradual or sudden?",
        f'here = trips[trips["start_station"] == "{CLOSED}"]',
        'daily = here.groupby("date").size().reindex(trips["date"].unique(), fill_value=0)',
        f'print(bar_chart(daily.tolist(), "Daily starts at {STATIONS[CLOSED]}, 2 March to 30 April"))',
    )
    yield code(
        "No trips at all for over two weeks, which looks like a closure.",
        'orders = load_table("work_orders")',
        "print(orders.to_string(index=False))",
    )
    yield code("Check the one long job.", f'print(orders[orders["ticket"] == "{TICKET}"].iloc[0])')
    yield code(
        "The dates match the gap.",
        f'final_answer("{STATIONS[CLOSED]} ({CLOSED}) lost {lost} trips. It was closed for a water main repair '
        f'from 7 to 23 April ({TICKET}).")',
    )
    yield "1. Take the nearest station from the stations table.\n2. Compare its starts.\n3. Rule out a wider rise."
    yield code("The stations table named the nearest one.", f'print(starts.loc["{NEIGHBOUR}"])')
    yield code(
        "It rose. See whether the rise falls in the weeks of the closure.",
        'weekly = trips.groupby(["start_station", trips["date"].dt.isocalendar().week]).size()',
        "print(weekly.unstack(fill_value=0).to_string())",
    )
    yield code("Only that station moved. Put a share on it.", f"print(round(100 * {gained} / {lost}))")
    yield code(
        "That answers it.",
        f'final_answer("Mostly. {STATIONS[NEIGHBOUR]} ({NEIGHBOUR}), the nearest station, gained {gained} trips: '
        f'{round(100 * gained / lost)}% of the loss.")',
    )


def plain(*callbacks: Any) -> Any:
    agent = CodeAgent(
        tools=[tool(load_table), tool(bar_chart)],
        model=ScriptedModel(_script()),
        planning_interval=10,
        additional_authorized_imports=["pandas"],
        step_callbacks=[_attach_charts, *callbacks],
        verbosity_level=-1,
    )
    agent.run("Which station lost the most trips from March to April, and why?")
    agent.run("Did those riders move to a nearby station?", reset=False)
    return agent


def pruned() -> Any:
    return plain(_prune_old_dumps)
