"""Carries out a plan: asks, judges and sums up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from steplens.accounting.prices import Counts
from steplens.model import Action, Run
from steplens.text import count, dollars, one_line, plural
from steplens.verification.asking import Asker, CallError, Job, StoppedError, input_estimate
from steplens.verification.judging import difference
from steplens.verification.plan import Plan, Side, Target, offers_recall
from steplens.verification.questions import style_of
from steplens.verification.replies import action_of, after_recall, recalls_in, shown
from steplens.verification.results import Answer, Check, KindResult, StepResult
from steplens.verification.verdict import Stratum, outcome

MOST_RECALLS = 3
_KEPT_CHARACTERS = 4_000

Progress = Callable[[int, int], None]
"""Told how many replies have come, and how many there will be."""


def answer(asker: Asker, job: Job, run: Run, recorded: Action) -> Answer:
    """One reply, once its recalls have been answered from the record."""
    recalls = 0
    try:
        action = action_of(asker.ask(job), run)
        while recalls < MOST_RECALLS and recalls_in(action) and offers_recall(job.question):
            recalls += 1
            job = replace(job, question=after_recall(job.question, action, run, recorded.position))
            action = action_of(asker.ask(job), run)
    except CallError as error:
        return Answer(error=str(error))
    return Answer(shown(action)[:_KEPT_CHARACTERS], difference(action, recorded, run), recalls)


def answers(asker: Asker, work: Sequence[tuple[Job, Run, Action]], progress: Progress | None) -> list[Answer | None]:
    """Side by side, in order. None for what was not asked, because the asker stopped."""
    found: list[Answer | None] = [None] * len(work)
    pool = ThreadPoolExecutor(asker.client.side_by_side)
    try:
        places = {pool.submit(answer, asker, *own): place for place, own in enumerate(work)}
        for done, future in enumerate(as_completed(places), 1):
            if not isinstance(future.exception(), StoppedError):
                found[places[future]] = future.result()
            if progress:
                progress(done, len(work))
    except BaseException:
        asker.stop("The check was interrupted.")
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return found


def offer(plan: Plan, asker: Asker) -> tuple[int, str]:
    """How many calls have no stored reply yet, and what they will cost, in words."""
    jobs = [job for _, _, job in plan.jobs()]
    new = [job for job in jobs if not asker.is_known(job)]
    at_risk = sum(target.kind == "at_risk" for target in plan.targets)
    steps = (
        f"{len(plan.targets):,} of the {plural(sum(plan.sizes.values()), 'step')} whose prompt changes, "
        f"{at_risk:,} of them lacking a value."
    )
    if not new:
        return 0, f"This asks at {steps} Their replies are stored, and cost nothing."
    stored = f" The other {len(jobs) - len(new):,} have stored replies." if len(new) < len(jobs) else ""
    recalls = " Each recall is one more." if any(offers_recall(job.question) for job in new) else ""
    return len(new), f"This asks at {steps} {cost_in_words(asker, new)}{stored}{recalls}"


def cost_in_words(asker: Asker, jobs: Sequence[Job]) -> str:
    calls = f"It takes {plural(len(jobs), 'call')} to {one_line(asker.client.name, 80)}"
    if asker.prices is None:
        tokens = sum(input_estimate(job.question) for job in jobs)
        return f"{calls}, with {count(tokens, estimated=True)} input tokens. Their price is unknown."
    cost = sum(asker.prices.dollars(Counts(input_estimate(job.question), job.output_tokens)) for job in jobs)
    return f"{calls}, for {dollars(cost, estimated=cost > 0)} if nothing is cached."


def check(plan: Plan, asker: Asker, progress: Progress | None = None) -> Check:
    jobs = list(plan.jobs())
    given = answers(asker, [(job, target.run, target.action) for target, _, job in jobs], progress)
    by_step: defaultdict[tuple[str, int, Side], list[Answer]] = defaultdict(list)
    for (target, side, _), reply in zip(jobs, given, strict=True):
        if reply is not None:
            by_step[target.run_id, target.action.position, side].append(reply)
    results = [_step_result(target, by_step) for target in plan.targets]
    judged = [(result, own) for result in results if (own := result.shares)]
    strata = {
        kind: Stratum(size, [own for result, own in judged if result.kind == kind]) for kind, size in plan.sizes.items()
    }
    shares, interval, verdict, reason = outcome(strata["at_risk"], strata["other"])
    errors = Counter(reply.error for reply in given if reply and reply.error)
    return Check(
        policy=plan.policy,
        model=asker.client.name,
        runs=len(plan.run_ids),
        steps=sum(len(stratum.steps) for stratum in strata.values()),
        whole=shares and shares.whole,
        pruned=shares and shares.pruned,
        interval=interval,
        verdict=verdict,
        reason=reason if plan.targets else "The policy changes no prompt of these runs, so there is nothing to ask.",
        cost_usd=asker.cost_usd,
        cost_estimated=asker.estimated,
        calls=asker.calls,
        failed_calls=errors.total(),
        recalls=sum(reply.recalls for reply in given if reply),
        kinds={kind: _kind_result(stratum) for kind, stratum in strata.items()},
        notes=(*plan.gaps, *_notes(plan, asker, errors)),
        differing=tuple(result for result, own in judged if own.change),
    )


def _step_result(target: Target, by_step: dict[tuple[str, int, Side], list[Answer]]) -> StepResult:
    place = target.run_id, target.action.position
    whole, pruned = tuple(by_step[*place, "whole"]), tuple(by_step[*place, "pruned"])
    return StepResult(*place, target.kind, shown(target.action)[:_KEPT_CHARACTERS], whole, pruned)


def _kind_result(stratum: Stratum) -> KindResult:
    whole, pruned = stratum.mean if stratum.steps else (None, None)
    return KindResult(len(stratum.steps), stratum.size, whole, pruned)


def _notes(plan: Plan, asker: Asker, errors: Counter[str]) -> Iterator[str]:
    if not asker.client.has_native_messages and any(style_of(target.run) == "chat" for target in plan.targets):
        yield "This kind of model takes no tool messages, so earlier calls and results were sent as text."
    for message, times in errors.most_common(2):
        yield f"{plural(times, 'call')} failed, which counts for neither side: {one_line(message, 300)}"
    if asker.stopped:
        yield f"The check stopped early. {asker.stopped} Run it again to go on: the replies so far are stored."
