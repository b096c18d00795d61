"""A report in plain sentences and figures, the same on the page, in a file and in the terminal."""

import math
import re
from collections.abc import Iterator

import numpy as np

from steplens.model.grading import STATED
from steplens.reporting.causes import Cause
from steplens.reporting.groups import Group, Pair
from steplens.reporting.periods import UNDATED
from steplens.reporting.report import Distortion, Report
from steplens.reporting.tools import ToolTotal
from steplens.sets.columns import STATED_CODES
from steplens.text import ESTIMATED, UNKNOWN, count, dollars, listed, one_line, plural

_NAMED = 5
"""Groups that a sentence names."""
_WARNINGS = 3
_BARE_VALUES = ("true", "false", "yes", "no", "on", "off", "none", "null", "(none)")
_GAPS = {
    "no_steps": "the source has no steps",
    "no_results": "results of calls are missing",
    "no_error_field": "the format has no place for errors",
    "unfinished": "the run has not ended",
}


def sentences(report: Report) -> list[str]:
    found = [_scores(report), _differences(report), _margins(report), _reliability(report), *_stated(report)]
    found += [*_ungraded(report), _unscored(report), _evals(report), _periods(report)]
    found += [_failures(report), _first_seen(report), _unchecked(report), _costs(report)]
    return [sentence for sentence in found if sentence]


def warnings(report: Report) -> list[tuple[Cause, str]]:
    """One for each of the causes that most distort the figures. A group without scores is not compared anyway."""
    ungraded = {group.name for group in report.groups if not group.scored and report.total.scored}
    by_cause: dict[str, list[Distortion]] = {}
    for distortion in report.distortions:
        if distortion.group not in ungraded or not distortion.cause.fatal:
            by_cause.setdefault(distortion.cause.key, []).append(distortion)
    return [(own[0].cause, _warning(report, own)) for own in list(by_cause.values())[:_WARNINGS]]


def named_causes(report: Report) -> list[Cause]:
    """Those that the sentences and warnings quote."""
    ungraded = [group for group in report.groups if not group.scored][:_WARNINGS]
    endings = [cause for group in ungraded for cause in _endings(report, group)[:_NAMED]]
    leading = [cause for cause in (_leading_cause(report), _new_cause(report)) if cause]
    return [*leading, *endings, *(cause for cause, _ in warnings(report))]


def named(report: Report, group: str) -> str:
    """A group's name for a sentence. One that says nothing by itself, such as 0 or true, gets its label's key."""
    if report.period == "week" and group != UNDATED:
        return f"the week of {group}"
    is_bare = not any(map(str.isalpha, group)) or group.casefold() in _BARE_VALUES
    return f"{report.by}={group}" if is_bare and report.by and not report.period else group


def _leading_cause(report: Report) -> Cause | None:
    """The one that most goes with failing, or else the commonest."""
    if report.causes and report.causes[0].goes_with_failing:
        return report.causes[0]
    return max(report.causes, key=lambda cause: len(cause.hits), default=None)


def _new_cause(report: Report) -> Cause | None:
    """In a report over time, the commonest of the causes that its first day or week did not have."""
    if not report.period:
        return None
    later = [cause for cause in report.causes if cause.by_group.keys().isdisjoint((report.groups[0].name, UNDATED))]
    return max((cause for cause in later if len(cause.hits) > 2), key=lambda cause: len(cause.hits), default=None)


def _endings(report: Report, group: Group) -> list[Cause]:
    return [cause for cause in report.causes if cause.outside and cause.fatal and group.name in cause.by_group]


def _warning(report: Report, distortions: list[Distortion]) -> str:
    cause = distortions[0].cause
    what = f"{cause.tool} failed with {_quoted(cause)}" if cause.tool else f"{_quoted(cause)} struck"
    names = [distortion.group for distortion in distortions if distortion.group is not None]
    if not names:
        return f"{what} in {_share(len(cause.hits), report.runs)} runs. The scores measure that, not the agent."
    sizes = {group.name: group.runs for group in report.groups}
    if report.period:
        worst = max(names, key=lambda name: cause.by_group[name] / sizes[name])
        most = f"{_share(cause.by_group[worst], sizes[worst])} runs of {named(report, worst)}"
        others = f", and often in {plural(len(names) - 1, f'other {report.period}')}" if len(names) > 1 else ""
        return f"{what} in {most}{others}. The figures there measure that too, not only the agent."
    where = listed([f"{_share(cause.by_group[name], sizes[name])} runs of {named(report, name)}" for name in names])
    names = [named(report, name) for name in names]
    return f"Comparisons with {listed(names)} are void: {what} in {where}. Mend that, and run again."


def _share(part: int, whole: int) -> str:
    return f"all {whole:,}" if part == whole else f"{part:,} of {whole:,}"


def _quoted(cause: Cause) -> str:
    return f"“{one_line(cause.message, 90)}”"


def _scores(report: Report) -> str:
    graded = sorted((group for group in report.groups if group.scored), key=lambda group: -(group.score or 0))
    if not graded:
        return f"None of the {plural(report.runs, 'run')} has a score. Add scores to see which set-up does better."
    verb = "passed" if all(group.passed is not None for group in graded) else "scored"
    if len(report.groups) == 1:
        return f"{score(graded[0])} runs passed." if verb == "passed" else f"The runs scored {score(graded[0])}."
    if report.period:
        dated = [group for group in report.groups if group.scored and group.name != UNDATED] or graded
        ends = dict.fromkeys(f"{score(group)} {_when(report, group)}" for group in (dated[0], dated[-1]))
        return f"The runs {verb} {', and '.join(ends)}."
    first, *rest = graded
    others = (f"{named(report, group.name)} {score(group)}" for group in rest)
    return listed([f"{named(report, first.name)} {verb} {score(first)}", *others]) + "."


def _when(report: Report, group: Group) -> str:
    if group.name == UNDATED:
        return "with no date"
    return f"{'on' if report.period == 'day' else 'in'} {named(report, group.name)}"


def _periods(report: Report) -> str | None:
    if not report.period:
        return None
    undated = sum(group.runs for group in report.groups if group.name == UNDATED)
    rest = f" No time is recorded for {plural(undated, 'run')}." if undated else ""
    return f"A run counts on the day when it began, in {report.calendar.zone}.{rest}"


def _first_seen(report: Report) -> str | None:
    if (cause := _new_cause(report)) is None:
        return None
    return f"{_quoted(cause)} first appears on {report.first_day(cause)}, and is in {plural(len(cause.hits), 'run')}."


def _margins(report: Report) -> str | None:
    """How much worse a group may be, where the verdict leaves that open."""
    bounds = [
        f"{named(report, pair.group)} is at most {_shortfall(report, pair.interval[0])} worse"
        for pair in report.pairs
        if pair.verdict == "unclear" and not pair.void and pair.interval and pair.interval[0] < 0
    ]
    if report.period or not 0 < len(bounds) <= _WARNINGS:
        return None
    return f"By the 95% interval, {listed(bounds)}."


def _shortfall(report: Report, low: float) -> str:
    """Rounded up, so that the bound holds."""
    return f"{-low:.3g}" if report.total.passed is None else plural(math.ceil(round(-100 * low, 6)), "point")


def _reliability(report: Report) -> str | None:
    [group, *others] = report.groups
    if others or not group.pass_k or len(group.pass_k) < 2 or report.mixed_set_ups:
        return None
    k = len(group.pass_k)
    flaky = f"{group.flaky:,} of {plural(group.pass_k_tasks[0], 'task')} {'is' if group.flaky == 1 else 'are'} flaky"
    return f"{flaky}, and {group.pass_k[-1]:.0%} pass in all of {k} trials (pass^{k})."


def _stated(report: Report) -> Iterator[str]:
    """How many scores depend on the grade."""
    for grade, score in STATED.items():
        is_stated = report.columns.stated == STATED_CODES[score.rule]
        found = {name: int(is_stated[own.places].sum()) for name, own in report.members.items()}
        if not (total := sum(found.values())):
            continue
        by_group = [f"{runs:,} in {named(report, name)}" for name, runs in found.items() if runs]
        where = f" ({listed(by_group)})" if len(found) > 1 else ""
        if grade == "answer":
            what = "right only by stating the expected value among other words"
            remedy = "To pass an exact check, ask for a bare answer."
        else:
            what, remedy = "wrong only for having other words around the expected value", "Ask for a bare answer."
        yield f"{plural(total, 'answer')} {'is' if total == 1 else 'are'} {what}{where}. {remedy}"


def _ungraded(report: Report) -> Iterator[str]:
    ungraded = [group for group in report.groups if not group.scored]
    if len(ungraded) == len(report.groups):
        return
    for group in ungraded[:_WARNINGS]:
        fatal = _endings(report, group)
        struck = {place for cause in fatal for place in cause.places.tolist()}
        ended = struck.intersection(report.members[group.name].places.tolist())
        why = listed([f"{_quoted(cause)} ({cause.by_group[group.name]:,})" for cause in fatal]) if fatal else ""
        crashes = f" Of its {plural(group.runs, 'run')}, {len(ended):,} ended in an error: {why}." if fatal else ""
        yield f"{named(report, group.name)} is ungraded.{crashes}"


def _differences(report: Report) -> str | None:
    if report.baseline is None:
        return None
    compared = [pair for pair in report.pairs if pair.tasks and not pair.void]
    baseline = named(report, report.baseline)
    if not compared:
        has_scores = sum(1 for group in report.groups if group.scored) > 1
        is_unpaired = has_scores and not report.period and not any(pair.tasks for pair in report.pairs)
        return f"No other group has a scored task in common with {baseline}." if is_unpaired else None
    parts = []
    for verdict in ("better", "worse"):
        if names := [named(report, pair.group) for pair in compared if pair.verdict == verdict]:
            parts.append(f"{listed(names)} {'is' if len(names) == 1 else 'are'} {verdict}")
    if names := [named(report, pair.group) for pair in compared if pair.verdict == "unclear"]:
        parts.append(f"for {listed(names)} the difference is unclear, and could be chance")
    return f"Task by task against {baseline}: {'; '.join(parts)}."


def _unscored(report: Report) -> str | None:
    if not (left_out := sum(group.runs - group.scored for group in report.groups if group.scored)):
        return None
    return f"The scores leave out {plural(left_out, 'run')} without one."


def _evals(report: Report) -> str | None:
    """Says so if a group's figures add up several evals."""
    numbers, evals = report.columns.label("eval")
    by_group = [{evals[own] for own in np.unique(numbers[runs.places])} - {None} for runs in report.members.values()]
    mixed = sorted({str(name) for names in by_group if len(names) > 1 for name in names})
    return f"These figures add up {len(mixed):,} evals: {listed(mixed)}." if mixed else None


def _without_causes(report: Report) -> str | None:
    failing, clean, _ = report.error_coverage
    if failing:
        return f"{_share(failing, report.runs).capitalize()} runs had an error or a failed call, with no message."
    if clean == report.runs:
        return "No run has an error or a failed call."
    return f"{clean:,} of {report.runs:,} runs had no error or failed call." if clean else None


def _unchecked(report: Report) -> str | None:
    coverage = report.error_coverage
    if not coverage.unknown:
        return None
    found = {words: coverage.gaps[gap] for gap, words in _GAPS.items() if coverage.gaps[gap]}
    gaps = listed([f"{words} ({runs:,})" for words, runs in found.items()] if len(found) > 1 else list(found))
    runs = "the run" if report.runs == 1 else f"{_share(coverage.unknown, report.runs)} runs"
    return f"Errors could have gone unseen in {runs}, where {gaps}."


def _failures(report: Report) -> str | None:
    if (cause := _leading_cause(report)) is None:
        return _without_causes(report)
    if any(warned is cause for warned, _ in warnings(report)):
        return None
    if cause.goes_with_failing:
        scored = cause.failed + cause.passed
        graded = cause.places[np.isin(report.columns.score[cause.places], (0, 1))]
        tasks = int(np.count_nonzero(np.bincount(report.columns.task[graded])))
        of_tasks = f" (of {plural(tasks, 'task')})" if tasks < scored else ""
        failed = f"{_share(cause.failed, scored)} scored runs with it{of_tasks} failed"
        return f"{_quoted(cause)} goes with failing: {failed}, against {cause.others_failing:.0%} of those without."
    return f"The commonest error is {_quoted(cause)}, in {_share(len(cause.hits), report.runs)} runs."


def _costs(report: Report) -> str:
    total = report.total
    if total.cost_usd is None and not total.counted:
        return "The cost is unknown: the runs record neither tokens nor costs."
    if total.cost_usd is None:
        return "The cost is unknown: set a price for the model."
    unpriced = total.runs - total.priced
    rest = f", not counting {plural(unpriced, 'run')} of unknown cost" if unpriced else ""
    sentence = f"The runs cost {dollars(total.cost_usd, estimated=total.cost_estimated)}{rest}."
    dearest = max(report.tools, key=lambda tool: tool.cost_usd or 0, default=None)
    if dearest and dearest.cost_usd and dearest.cost_usd >= 0.1 * total.cost_usd:
        sentence += (
            f" Sending the output of {dearest.name} took {ESTIMATED}{dearest.cost_usd / total.cost_usd:.0%} of that."
        )
    return sentence


def score(group: Group) -> str:
    if group.score is None:
        return "ungraded"
    return f"{group.score:.3g}" if group.passed is None else f"{group.passed:,} of {group.scored:,}"


def interval(group: Group) -> str:
    """The mean as a share, if it is one, with its 95% interval."""
    if group.score is None or group.interval is None:
        return ""
    low, high = group.interval
    return f"{low:.3g} to {high:.3g}" if group.passed is None else f"{group.score:.0%} ({low:.0%}–{high:.0%})"


def cost(group: Group) -> str:
    amount = dollars(group.cost_usd, estimated=group.cost_estimated)
    return f"{amount} for {group.priced:,} of {group.runs:,}" if 0 < group.priced < group.runs else amount


def cost_per_success(group: Group) -> str:
    return dollars(group.cost_per_success, estimated=group.cost_estimated) if group.passed else "–"


def tokens_per_run(group: Group) -> str:
    amount = count(group.tokens_per_run)
    if group.tokens_incomplete:
        amount = f"at least {amount}"
    return f"{amount} in {group.counted:,} of {group.runs:,}" if 0 < group.counted < group.runs else amount


def verdict(pair: Pair) -> str:
    if not pair.tasks:
        return "no scored task in common"
    chance = "p < 0.001" if pair.p_value < 0.001 else f"p = {pair.p_value:.2g}"
    return "void" if pair.void else f"{pair.verdict} ({chance})"


def difference(pair: Pair, report: Report) -> str:
    """With its 95% interval, rounded outwards. Shares are in points."""
    if pair.difference is None:
        return "–"
    if report.total.passed is None:
        words = f"{pair.difference:+.3g}" + (" ({:+.3g} to {:+.3g})".format(*pair.interval) if pair.interval else "")
    else:
        low, high = (round(100 * end, 6) for end in pair.interval or (-1, 1))
        words = f"{round(100 * pair.difference):+} points ({math.floor(low):+} to {math.ceil(high):+})"
    return re.sub(r"\+0(?![.\d])", "0", words).replace("-", "−")


def cost_change(pair: Pair) -> str:
    if pair.cost_change is None:
        return UNKNOWN
    change = f"{pair.cost_change + 1:,.0f}×" if pair.cost_change >= 4 else f"{pair.cost_change:+.0%}".replace("-", "−")
    return f"{ESTIMATED} {change}" if pair.cost_estimated else change


def spread(cause: Cause, report: Report) -> str:
    """How a cause divides among the groups."""
    struck = [group for group in report.groups if group.name in cause.by_group]
    struck.sort(key=lambda group: -cause.by_group[group.name] / group.runs)
    return listed([f"{group.name} {cause.by_group[group.name]:,}/{group.runs:,}" for group in struck])


def tool_failures(tool: ToolTotal) -> str:
    """A call whose result is missing may have failed too."""
    if not tool.unchecked:
        return count(tool.failures)
    checked = tool.calls - tool.unchecked
    return f"{tool.failures:,} of {checked:,} checked" if checked else UNKNOWN


def tool_cost(tool: ToolTotal) -> str:
    amount = dollars(tool.cost_usd, estimated=bool(tool.cost_usd))
    return f"at least {amount}" if tool.unpriced and tool.cost_usd is not None else amount
