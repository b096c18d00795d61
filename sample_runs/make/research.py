"""A ToolCallingAgent that researches a question in a small generated archive."""

import random
from collections.abc import Iterator
from typing import Any

from smolagents import ToolCallingAgent, tool

from steplens.sample_runs.make.model import Reply, ScriptedModel

SITE = "https://archive.example/"
_SUBJECTS = ("The drainage survey", "The lighting contract", "The towpath scheme", "The library roof", "The ferry fare")
_FATES = ("was noted", "was deferred", "was approved", "goes back to committee", "awaits a second quotation")
_FACTS = {
    "minutes/2023-05": ("Minutes, May 2023: footbridge budget", "The footbridge is approved with a budget of 1840000."),
    "minutes/2024-02": ("Minutes, February 2024: footbridge delay", "Piling is halted. See report GT-0932."),
    "minutes/2024-09": ("Minutes, September 2024: market and parking", "Parking charges stay as they are."),
    "reports/gt-0932": ("Ground report GT-0932: east bank", "Peat lies to 11 m. Deeper piles add 412000."),
    "accounts/2025": ("Capital accounts 2025: footbridge final cost", "The footbridge closed its account at 2395000."),
    "tenders/steel": ("Tender notice: steel for the deck, revised price", "The revised deck price adds 143000."),
}


def _page(path: str) -> str:
    chance = random.Random(path)
    items = [
        f"{chance.choice(_SUBJECTS)} {chance.choice(_FATES)}, "
        f"by {chance.randint(6, 11)} votes to {chance.randint(0, 5)}."
        for _ in range(chance.randint(45, 80))
    ]
    title, fact = _FACTS[path]
    items.insert(len(items) // 2, fact)
    return "\n".join([title, *(f"{number}. {item}" for number, item in enumerate(items, 1))])


def search_archive(query: str) -> str:
    """Search the titles in the town's archive.

    Args:
        query: Words to look for.
    """
    words = query.lower().split()
    hits = [f"{title}\n  {SITE}{path}" for path, (title, _) in _FACTS.items() if any(w in title.lower() for w in words)]
    return "\n".join(hits) or "No results."


def open_page(url: str) -> str:
    """Read a page of the archive.

    Args:
        url: The page's address.
    """
    if url.removeprefix(SITE) not in _FACTS:
        raise LookupError(f"404 Not Found: {url}")
    return _page(url.removeprefix(SITE))


def _script() -> Iterator[Reply]:
    def opening(thought: str, *paths: str) -> Reply:
        return thought, [("open_page", {"url": SITE + path}) for path in paths]

    yield "Start with everything about the bridge.", [("search_archive", {"query": "footbridge"})]
    yield opening("The budget and the final cost can be read together.", "minutes/2023-05", "accounts/2025")
    yield opening("That is 555,000 over. The delay may explain it.", "minutes/2024-02")
    yield opening("The minutes cite a report. I will guess its address.", "reports/GT0932")
    yield "The guess was wrong, so search for it.", [("search_archive", {"query": "GT-0932"})]
    yield opening("There it is.", "reports/gt-0932")
    yield "Piles leave 143,000 unexplained.", [("search_archive", {"query": "revised price"})]
    yield opening("A revised tender could be the rest.", "tenders/steel")
    answer = (
        "It cost 2395000 against a budget of 1840000. Deeper piles through peat added 412000 "
        f"({SITE}reports/gt-0932), and dearer steel added 143000 ({SITE}tenders/steel)."
    )
    yield "The two causes add up to the whole overrun.", [("final_answer", {"answer": answer})]


def run() -> Any:
    tools = [tool(search_archive), tool(open_page)]
    agent = ToolCallingAgent(tools=tools, model=ScriptedModel(_script()), verbosity_level=-1)
    agent.run("How far over budget did the town's footbridge go, and why? Cite the archive.")
    return agent
