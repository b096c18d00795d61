"""Evals, runs, matches and reports as lines of text, with no padding, since an assistant pays for each character."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice

from steplens.findings.reasons import REASON_WORDS
from steplens.model.describe import STATUS_WORDS
from steplens.pruning.export.targets import export_command
from steplens.pruning.reporting import levers, wording
from steplens.pruning.tuning.search import Tuning
from steplens.reporting.report import Report
from steplens.reporting.terminal import text_blocks
from steplens.sets.labels import BY_A_MODEL, labels_in_words
from steplens.sets.scores import score_word
from steplens.sets.summary import RunSummary
from steplens.store import Selection, Store
from steplens.store.selection import ORDERS
from steplens.store.text import TextMatch
from steplens.text import dollars, listed, one_line, plural

VALID = {
    "where": "Write KEY=VALUE.",
    "reason": f"Give one of: {', '.join(REASON_WORDS)}.",
    "sort": f"Give one of these, after a minus for largest first: {', '.join(ORDERS[::2])}.",
}
"""What to give for each parameter that can be refused."""
_LOST_TASKS = 10
_TRIALS = 10
_LABEL_CHARS = 60


def evals_text(store: Store) -> str:
    lines = [f"The store has {plural(store.query.count(), 'run')}."]
    for own in store.evals.all():
        score = "none scored" if own.score is None else f"{own.right:,} of {own.scored:,} scored runs right"
        added = f"{datetime.fromtimestamp(own.added, UTC):%Y-%m-%d %H:%M} UTC"
        lines.append(f"eval={own.name}: {plural(own.runs, 'run')}, {score}, added {added}")
    answers = store.answers.questions()
    for key, values in store.query.facets().labels.items():
        if key != "eval":
            name = key + BY_A_MODEL if key in answers else key
            lines.append(f"Label {name}: {listed([one_line(value, 60) for value in sorted(values)], 8)}")
    return "\n".join(lines)


def runs_text(store: Store, chosen: Selection, limit: int, skip: int) -> str:
    rows = store.query.rows(chosen, limit=limit, offset=skip)
    lines = [_counted(len(rows), store.query.count(chosen), skip, "run")]
    shared = set.intersection(*(set(row.labels.items()) for row in rows)) if rows else set()
    answers = store.answers.questions()
    if shared:
        lines.append(f"All of these have: {labels_in_words(sorted(shared), answers, _LABEL_CHARS)}")
    reasons = store.reasons.first([row.id for row in rows if row.score == 0], chosen.grade)
    for row in rows:
        own = [label for label in row.labels.items() if label not in shared]
        lines.append(_run_line(row, labels_in_words(own, answers, _LABEL_CHARS)))
        if reason := reasons.get(row.id):
            lines.append(f"  [{reason.kind}] {one_line(reason.message, 200)}")
    return "\n".join(lines)


def _run_line(run: RunSummary, labels: str) -> str:
    facts = [run.id, score_word(run.score), STATUS_WORDS[run.status], plural(run.steps, "step")]
    if run.errors:
        facts.append(plural(run.errors, "error"))
    if run.cost_usd is not None:
        facts.append(dollars(run.cost_usd, estimated=run.cost_estimated))
    if run.task and len(run.task) <= 60:
        facts.append(f"task={run.task}")
    return " · ".join(filter(None, [*facts, labels, one_line(run.title, 70)]))


def _counted(shown: int, total: int, skip: int, noun: str) -> str:
    if shown == total:
        return f"{plural(total, noun)}."
    more = f" For the next, repeat with skip={skip + shown}." if skip + shown < total else ""
    return f"{shown:,} of {plural(total, noun)}.{more}"


def beside_run(store: Store, run_id: str) -> str:
    """Its labels, the other trials of its task, and its notes."""
    lines = []
    for run in store.query.rows(Selection(ids=[run_id])):
        if run.labels:
            lines.append(f"Labels: {labels_in_words(run.labels.items(), store.answers.questions(), _LABEL_CHARS)}")
        if run.task:
            trials = store.query.rows(Selection(task=run.task, except_ids=[run_id], order="-score"), limit=_TRIALS)
            if others := [f"{trial.id} ({score_word(trial.score)})" for trial in trials]:
                lines.append(f"Runs of the same task, the best first: {', '.join(others)}")
    for note in store.notes.of(run_id):
        lines.append(f"Note on step {note.position}, by {note.author or 'someone'}: {one_line(note.text, 2000)}")
    return "\n".join(["", *lines])


def matches_text(matches: Iterable[TextMatch], limit: int, skip: int) -> str:
    found = list(matches)
    shown = found[skip : skip + limit]
    return "\n".join([_counted(len(shown), len(found), skip, "step"), *map(_match_line, shown)])


def runs_matches_text(groups: Iterator[list[TextMatch]], total: int, limit: int, skip: int, each: int) -> str:
    """`groups` are the matches of each run. One is empty if its text was hidden, or is only in a file's name."""
    taken = list(islice(groups, limit))
    lines = [_counted(len(taken), total, skip, "run")]
    for matches in taken:
        lines += map(_match_line, matches[:each])
        if matches[each:]:
            lines.append(f"  and {plural(len(matches) - each, 'more step')}: search with run={matches[0].id}")
    if without := taken.count([]):
        lines.append(f"In {plural(without, 'run')} it is only in a name or in hidden text.")
    return "\n".join(lines)


def _match_line(match: TextMatch) -> str:
    return f"{match.id} {f'step {match.step}' if match.step else 'outside its steps'}: {match.excerpt}"


def report_text(report: Report) -> str:
    lines: list[str] = []
    for block in text_blocks(report):
        lines += [block] if isinstance(block, str) else map(" | ".join, [block.headings, *block.rows])
    for pair in report.pairs:
        if lost := pair.differing[: min(pair.losses, _LOST_TASKS)]:
            lines += ["", f"Tasks that {pair.group} lost against {pair.baseline}, each with a run of both to compare:"]
            titles = report.titles.of(task.run_id for task in lost)
            for task in lost:
                lines.append(f"{task.run_id} against {task.baseline_run_id}: {one_line(titles[task.run_id], 80)}")
            if more := pair.losses - len(lost):
                lines.append(f"And {more:,} more: list_runs with score=wrong gives all that failed.")
    return "\n".join(lines)


def tuning_text(tuning: Tuning) -> str:
    lines = [*levers.advice_lines(tuning), *tuning.left_out]
    rows = [[score.policy, *wording.cells(score)] for score in tuning.shortlist]
    lines += map(" | ".join, [["Policy", *wording.COLUMNS], *rows])
    if tuning.recommended:
        for target in dict.fromkeys(run.target for run in tuning.runs):
            lines.append(f"To apply it: {export_command(tuning.recommended, target)}")
    return "\n".join([*lines, wording.CAVEAT])
