"""The results of `evaluate` in a store, and which of them speak of a policy on given runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from steplens.model.grading import Grade
from steplens.reporting.evaluations import Evaluation, evaluation_of
from steplens.reporting.report import Report, report
from steplens.sets.rows import grouped
from steplens.store import Selection, Store
from steplens.store.policy_trials import PolicyTrial
from steplens.store.report_source import StoredSource


def stored_evaluations(store: Store) -> list[Evaluation]:
    """The newest eval's first."""

    def compute() -> list[Evaluation]:
        evals = reversed(store.policy_trials.by_eval().values())
        return [found for own in evals for found in _of_eval(store, own)]

    return store.tables.remembered("evaluations", compute) if store.annotations.has("trial") else []


def with_evaluations(made: Report, store: Store, grade: Grade | None) -> Report:
    """Only for evals that the report has whole, since a choice of their runs, such as the failed ones, misleads."""
    if not store.annotations.has("trial"):
        return made
    evals = reversed(store.policy_trials.by_eval(made.columns.ids.tolist()).values())
    whole = [trials for trials in evals if len(made.columns.places(list(trials))) == len(trials)]
    return replace(made, evaluations=tuple(result for trials in whole for result in _of_eval(store, trials, grade)))


def _of_eval(store: Store, trials: Mapping[str, PolicyTrial], grade: Grade | None = None) -> Sequence[Evaluation]:
    """People can change a run's labels, so its policy is taken from its trial."""
    source = StoredSource(store, Selection(ids=list(trials), grade=grade))
    labels = {run_id: {"policy": trial.policy} for run_id, trial in trials.items()}
    if not any(trials[run_id].policy == "none" for run_id in source.runs.ids.tolist()):
        return []
    source.runs = source.runs.relabelled({"policy"}, labels)
    made = report(source, "policy", "none")
    runs = [replace(run, labels=labels[run.id]) for run in made.summaries(list(trials))]
    sides = grouped(runs, lambda run: run.labels["policy"])
    return [evaluation_of(pair, [*sides["none"], *sides[pair.group]], trials) for pair in made.pairs]
