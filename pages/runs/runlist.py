"""The list of stored runs. It is drawn from the store's tables, and reads no run."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from steplens import links, text
from steplens.accounting.totals import known_sum
from steplens.accounting.wording import total_note
from steplens.errors import InputError
from steplens.findings import Finding
from steplens.findings.reasons import REASON_WORDS
from steplens.model import Json
from steplens.model.describe import STATUS_WORDS
from steplens.pages.runs import trash
from steplens.pages.runs.actions import act
from steplens.pages.runs.spread import log_floor, spread
from steplens.pages.shared import address, context, selection
from steplens.pages.shared.assets import component
from steplens.pages.shared.paging import page_of
from steplens.sets.answers import Answer
from steplens.sets.rows import grouped
from steplens.sets.scores import score_word
from steplens.sets.summary import RunSummary
from steplens.sets.titles import distinct_titles
from steplens.store import Selection, Store
from steplens.store.selection import NEWEST
from steplens.store.sums import Facets

_PAGE_ROWS = 50
_KEY = "runlist"
_ANSWER = "runlist-answer"
_FEW = 3
"""With fewer runs, a distribution says nothing."""
_MANY = 25_000
"""With more, a distribution has to be asked for, since it reads every one of them."""
_BEFORE_HIT = 6
_SCORE_WORDS = {"right": "Right", "wrong": "Wrong", "other": "Another score", "none": "Not scored"}


def show(store: Store) -> None:
    chosen, stamp = selection.current(), store.tables.catch_up()
    selection.note_if_behind(store)
    unordered = replace(chosen, order=NEWEST)
    overview = store.tables.remembered(("overview", unordered), lambda: _overview(store, unordered))
    places, pager = page_of(range(overview["count"]), _PAGE_ROWS)
    start = places[0] if places else 0
    facets = store.query.facets()
    data = {
        **overview,
        "query": address.current(),
        "order": chosen.order,
        "stored": stamp.runs,
        "choices": {
            "score": _choices(facets.scores, _SCORE_WORDS, chosen.score),
            "outcome": _choices(
                facets.outcomes, {str(key): words for key, words in STATUS_WORDS.items()}, chosen.outcome
            ),
            "model": _choices(
                facets.models, {name: name for name in sorted({*facets.models, chosen.model})}, chosen.model
            ),
        },
        "labels": [(key, sorted(values.items())) for key, values in facets.labels.items() if key != "model"],
        "questions": store.tables.remembered("questions", lambda: list(store.answers.questions())),
        "causes": {cause: store.query.cause_message(cause) for cause in chosen.causes},
        "reasons": {reason: REASON_WORDS[reason] for reason in chosen.reasons},
        "rows": store.tables.remembered(("page", chosen, start), lambda: _page(store, chosen, start, facets)),
        "pager": pager,
        "canEdit": context.current().can_edit,
        "spreads": _spreads(store, unordered, overview) if stamp.runs >= _FEW else [],
        "answer": st.session_state.get(_ANSWER),
    }
    listing = component("runs/runlist", "shared/controls", "runs/runfilters")
    listing(data=data, key=_KEY, on_act_change=_act)


def _act() -> None:
    server = context.current()
    if action := st.session_state[_KEY].get("act"):
        try:
            done = act(server.store, action, selection.utc_offset(), server.caller.name)
            answer = {"done": "" if done.deletion else done.words}
            if done.deletion:  # The list goes with its last run, and Undo must stay.
                trash.announce(done, action["ticket"])
        except InputError as error:
            answer = {"error": str(error)}
        st.session_state[_ANSWER] = {
            "ticket": action["ticket"],
            **{key: text.clean(words) for key, words in answer.items()},
        }


def _choices(counts: Counter[str], words: dict[str, str], current: str) -> Json:
    return [
        (key, f"{name} ({counts[key]:,})") for key, name in words.items() if key and (counts[key] or key == current)
    ]


def _page(store: Store, chosen: Selection, start: int, facets: Facets) -> Json:
    rows = store.query.rows(chosen, limit=_PAGE_ROWS, offset=start)
    ids = [row.id for row in rows]
    tasks = store.query.tasks(ids + store.query.sample(Selection(), _PAGE_ROWS))
    titles = distinct_titles(tasks.values())
    keys = _telling_labels(facets, store.answers.questions())
    answers = grouped((answer for answer in store.answers.of(ids) if answer.text), lambda answer: answer.run_id)
    reasons = store.reasons.first(ids, chosen.grade) if chosen.reasons else {}
    return [
        {
            **_shown(row),
            **(_at_reason(row, reasons.get(row.id)) or _landing(row, chosen.search.strip(), store)),
            "title": titles.get(tasks.get(row.id, "")) or row.title,
            "labels": _shown_labels(row, keys),
            "answers": [_shown_answer(answer) for answer in answers.get(row.id, ())],
        }
        for row in rows
    ]


def _shown_labels(row: RunSummary, keys: list[str]) -> list[tuple[str, str]]:
    """An eval that is named after the row's file or folder is not shown a second time."""
    shown = {key: row.labels[key] for key in keys if key in row.labels}
    if shown.get("eval") in (row.source, shown.get("folder")):
        shown.pop("eval", None)
    return list(shown.items())


def _shown_answer(answer: Answer) -> Json:
    said = f"The model {answer.model}, asked “{text.one_line(answer.question.text)}”: {answer.text}"
    review = f"A person says: {answer.review}" if answer.review else "No person has reviewed it."
    return {
        "label": f"{answer.question.name}={answer.label}",
        "by": "corrected" if answer.is_corrected else "model",
        "title": "\n".join(filter(None, [said, answer.reason, *answer.remarks(), review])),
    }


def _telling_labels(facets: Facets, answers: Collection[str]) -> list[str]:
    """The labels in which runs differ, those with few values first. Models, files and answers have their own places."""
    total = facets.outcomes.total()
    given = [key for key in facets.labels if key not in ("model", "file", *answers)]
    keys = [key for key in given if max(facets.labels[key].values()) < total]
    keys.sort(key=lambda key: len(facets.labels[key]))
    if "eval" not in facets.labels:  # There may be too many evals to pick from.
        return [*(keys or given), "eval"]
    return keys or given


def _at_reason(row: RunSummary, reason: Finding | None) -> Json:
    return reason and {"address": links.address("timeline", run=row.id, step=reason.step), "hit": reason.message}


def _landing(row: RunSummary, wanted: str, store: Store) -> Json:
    hit = next(store.search.hits([row.id], wanted, before=_BEFORE_HIT), None) if wanted else None
    if hit is None:
        return {"address": links.address("timeline", run=row.id)}
    return {
        "address": links.address("timeline", run=hit.id, step=hit.step, q=wanted if hit.step else None),
        "hit": f"Step {hit.step}: {hit.excerpt}" if hit.step else hit.excerpt,
    }


def _shown(row: RunSummary) -> Json:
    tokens = known_sum((row.input_tokens, row.output_tokens))
    split = f"{text.count(row.input_tokens)} in, {text.count(row.output_tokens)} out"
    if row.calls_without_usage:
        split += f", without {text.plural(row.calls_without_usage, 'call')} that had no usage"
    return {
        "id": row.id,
        "name": row.title,
        "source": row.source or row.format,
        "task": row.task,
        "status": row.status,
        "outcome": STATUS_WORDS[row.status],
        "score": row.score,
        "verdict": score_word(row.score),
        "rule": row.score_rule,
        "answer": row.answer,
        "expected": row.expected,
        "model": row.model,
        "steps": text.count(row.steps),
        "errors": row.errors,
        "failed": row.failed_calls if row.tool_calls else None,
        "calls": f"of {text.plural(row.tool_calls, 'tool call')}",
        "tokens": None if tokens is None else f"{'≥' if row.calls_without_usage else ''}{text.count(tokens)}",
        "split": split,
        "cost": None if row.cost_usd is None else text.dollars(row.cost_usd, estimated=row.cost_estimated),
        "time": None if row.duration is None else text.seconds(row.duration),
        "started": row.started,
        "added": row.added,
    }


def _overview(store: Store, chosen: Selection) -> Json:
    sums = store.query.sums(chosen)
    facts = []
    if sums.runs > 1 and sums.scored:
        is_graded = sums.right + sums.wrong == sums.scored
        result = f"{sums.right:,} right" if is_graded else f"mean score {sums.score / sums.scored:.3g}"
        facts.append(result if sums.scored == sums.runs else f"{result} of {sums.scored:,} scored")
    if sums.runs > 1 and sums.priced:
        cost = text.dollars(sums.cost_usd, estimated=bool(sums.estimated))
        facts.append(
            f"{cost} in all" if sums.priced == sums.runs else f"{cost} for the {sums.priced:,} with a known cost"
        )
        if sums.assuming_cache:
            facts[-1] += f" ({total_note(sums.assuming_cache, sums.cost_without_cache)})"
    return {
        "count": sums.runs,
        "newest": sums.newest,
        "totals": facts,
        "tuned": store.query.sample(chosen, selection.TUNED_RUNS),
        "estimated": bool(sums.estimated),
    }


def _spreads(store: Store, chosen: Selection, overview: Json) -> Json:
    """None if they are left for the reader to ask for."""
    if overview["count"] > _MANY and "distributions" not in st.query_params:
        return None
    spellings: dict[str, Callable[[float], str]] = {
        "cost": partial(text.dollars, estimated=overview["estimated"]),
        "steps": text.count,
        "tokens": text.count,
    }

    def work_out() -> Json:
        columns = store.query.values(list(spellings), chosen)
        spreads = (_spread(name, columns[name], spell) for name, spell in spellings.items())
        return [one for one in spreads if overview["count"] - one["unknown"] >= min(_FEW, overview["count"])]

    return store.tables.remembered(("spreads", chosen), work_out) if overview["count"] else []


def _spread(name: str, column: Sequence[float | None], spell: Callable[[float], str]) -> Json:
    values = sorted(value for value in column if value is not None)
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return {
        "name": name,
        "unknown": len(column) - len(values),
        "median": spell(sum(middle) / len(middle)) if values else None,
        "ends": list(dict.fromkeys(map(spell, values[:1] + values[-1:]))),
        "log": log_floor(values) is not None,
        "bins": [
            {
                "count": each.count,
                "bounds": f"{each.low}..{each.high}",
                "words": " to ".join(dict.fromkeys(map(spell, (each.low, each.high)))),
            }
            for each in spread(values)
        ],
    }
