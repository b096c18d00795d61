"""The one summary of a run. The header, `summary`, the lists, the tables and the report all take their figures here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from steplens.model import Outcome, State
from steplens.sets.rows import CauseRow, ToolRow

if TYPE_CHECKING:
    from steplens.findings import Finding

ErrorGap = Literal["no_steps", "no_results", "no_error_field"]
"""The source has no steps; it has calls without their results; or its format has no place for an error."""

MOST_GROUPS = 200
"""A label with more values than this can't be grouped by, or picked from a list."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """The part of a summary that is only counted, and so is quick enough for a page's first paint.

    Text is cleaned, on one line and cut short. Counts are of the top agent's steps. None means unknown.
    """

    id: str
    """Empty until the run is in a store or a set."""
    title: str
    """Its name, or else its first task."""
    outcome: Outcome
    """How its last turn ended."""
    status: Outcome | State
    """The outcome, unless the run has not ended: a key of `describe.STATUS_WORDS`."""
    model: str | None
    """The model that the agent asked for, or else the first that answered."""
    source: str | None
    """The name of its file."""
    format: str
    """What it was read from, in words."""
    task: str | None
    """What the runs of one task have in common: the source's id for it, or else its text."""
    score: float | None
    """1 for a pass and 0 for a failure, or the source's own number."""
    steps: int
    """Of all kinds: tasks, plans, actions and others."""
    turns: int
    """The tasks that it was given, one after another."""
    actions: int
    """The steps in which the agent acted or answered."""
    plans: int
    """The planning steps."""
    errors: int
    """Actions with an error. A crash counts as one, also where no action shows it."""
    error_gap: ErrorGap | None
    """Why the run may have had errors that its source doesn't show."""
    input_tokens: int | None
    """As recorded, with planning and sub-agents, and without inherited steps."""
    output_tokens: int | None
    """Counted as the input is."""
    cached_tokens: int | None
    """The input tokens that were read from a cache."""
    calls_without_usage: int
    """Model calls that the token sums leave out. Above 0, the sums are lower bounds."""
    started: float | None
    """The Unix time of its first step."""
    duration: float | None
    """Seconds spent in steps."""
    labels: dict[str, str]
    """Its own and the automatic ones."""
    score_rule: str | None
    """What gave the score, in words."""
    answer: str | None
    """That of its last turn."""
    expected: str | None
    """The right answer."""
    parent: str | None
    """The id of the run that it was retried or restored from."""
    inherited: int
    """How many steps it has from its parent."""

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "lost", "snapshot")

    @property
    def task_key(self) -> str:
        """What pairs it with other runs. A run without a task pairs with none."""
        return self.task or self.id


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSummary(RunFacts):
    """A run's facts, with its tool calls and its cost."""

    tool_calls: int
    """With those of sub-agents, and without inherited ones."""
    failed_calls: int
    """Those of the tool calls that are known to have failed."""
    cost_usd: float | None
    """With sub-agents. None if any call has no price."""
    cost_estimated: bool
    """Whether some tokens, cache reads or prices were worked out and not recorded."""
    cost_with_cache: float | None
    """Where cache use is unknown: the dollars if the cache worked as well as it can."""
    cost_without_cache: float | None
    """Where cache use is unknown: the dollars if there was no cache."""
    assumes_cache: bool
    """Whether `cost_usd` counts on cache reads that nothing recorded."""
    models: str
    """The names under which a stored price applies to it, one a line."""
    added: float | None = None
    """The Unix time at which it was stored."""


class RunRows(NamedTuple):
    """All that a report needs of one run, whether that is stored or in a file."""

    summary: RunSummary
    causes: Sequence[CauseRow] = ()
    tools: Sequence[ToolRow] = ()
    reason: "Finding | None" = None
    """Why it failed. That depends on its eval, so `report_rows` leaves it to the store or the `RunSet`."""
    whole_title: str = ""
    """The store gives it only where another task's title starts alike."""
