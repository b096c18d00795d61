"""Traces as stretches of conversations, and those as the invocations of each run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile, zip_longest

from steplens.loaders.formats.spans.fingerprints import Fingerprinter
from steplens.loaders.formats.spans.joining import Fingerprint, conversations
from steplens.loaders.formats.spans.outline import Invocation, Outliner, StepSpans, managed_name
from steplens.loaders.formats.spans.span import Span
from steplens.model import Json
from steplens.model.describe import as_text


@dataclass(frozen=True, slots=True)
class Stretch:
    """What one trace holds of one conversation."""

    invocations: list[Invocation]
    fingerprint: Fingerprint
    is_lone: bool
    """With only the provider's library instrumented, every call is a trace of its own."""


@dataclass(frozen=True, slots=True)
class Readers:
    """They remember each message, so whoever reads the same spans again does well to keep them."""

    outliner: Outliner = field(default_factory=Outliner)
    fingerprinter: Fingerprinter = field(default_factory=Fingerprinter)


def stretches_of(traces: list[Span], readers: Readers | None = None) -> list[Stretch]:
    readers = readers or Readers()
    outliner, fingerprinter = readers.outliner, readers.fingerprinter
    stretches = []
    for trace in (part for whole in traces for part in _split_after_crash(whole)):
        tops = [span for span in trace.children if span.kind or span.children]
        is_lone = [span.kind for span in tops] == ["LLM"]
        if is_lone:
            groups = outliner.groups(tops)
            found = [Invocation(None, groups, managed_name(groups[0].call))]
        else:
            found = outliner.invocations(trace, "Model calls outside the agent")
        if not found:
            continue
        parents = {child: span for span in trace.walk() for child in span.children}
        for invocation in found:
            invocation.around = list(_above(invocation.spans[0], parents))
        found[0].given = None if is_lone else _outermost_input(trace)
        for invocations in _apart(found):
            stretches.append(Stretch(invocations, fingerprinter.of(invocations, is_lone=is_lone), is_lone))
    return stretches


def runs_of(stretches: list[Stretch], joined: Iterable[list[str]] | None = None) -> list[list[Invocation]]:
    """The invocations of each run. `joined` is what `conversations` gave, if it was given other traces as well."""
    by_key = {stretch.fingerprint.key: stretch for stretch in stretches}
    if joined is None:
        joined = conversations(stretch.fingerprint for stretch in stretches)
    chains = [chain for keys in joined if (chain := [by_key[key] for key in keys if key in by_key])]
    runs = [(_invocations(chain), all(stretch.is_lone for stretch in chain)) for chain in chains]
    lone = [invocations[0] for invocations, is_lone in runs if is_lone]
    kept = [run for run, is_lone in runs if not (is_lone and run[0].name and _put_under_manager(run[0], lone))]
    return sorted(kept, key=lambda invocations: invocations[0].start)


def _split_after_crash(trace: Span) -> list[Span]:
    """A crashed agent's span is never closed, so the process's later runs land inside it."""
    later = []
    crashed = [span for span in trace.children if span.kind == "AGENT" and not span.name]
    for agent in crashed:
        later += [span for span in agent.children if span.kind == "AGENT"]
        agent.children = [span for span in agent.children if span.kind != "AGENT"]
    trace.children = [span for span in trace.children if span not in crashed[1:]]
    return [trace, *(Span("", trace.trace, children=[span]) for span in [*crashed[1:], *later])]


def _above(span: Span, parents: dict[Span, Span]) -> Iterator[Span]:
    while span in parents:
        span = parents[span]
        yield span


def _outermost_input(trace: Span) -> Json:
    before_work = takewhile(lambda span: span.kind not in ("LLM", "TOOL", "STEP"), trace.walk())
    return next((given for span in before_work if (given := span.input)), None)


def _apart(invocations: list[Invocation]) -> list[list[Invocation]]:
    """The agents of a trace work together, unless they work for different people or one starts over."""
    parts: list[list[Invocation]] = []
    seen: set[object] = set()
    for invocation in invocations:
        call = invocation.first_call
        identity: object = None
        if invocation.span and invocation.span.under("smolagents."):
            identity = invocation.name
        elif call and call.prompt and not call.has_acted:
            identity = invocation.name, tuple(message.text for message in call.prompt)
        if not parts or identity in seen or invocation.owner.differs(parts[-1][0].owner):
            parts.append([])
            seen = set()
        parts[-1].append(invocation)
        if identity is not None:
            seen.add(identity)
    return parts


def _invocations(chain: list[Stretch]) -> list[Invocation]:
    """Calls that no agent's span sets apart are one invocation."""
    invocations: list[Invocation] = []
    for stretch in chain:
        first, *rest = stretch.invocations
        goes_on = stretch.is_lone or not stretch.fingerprint.starts_turn
        if invocations and goes_on and first.span is None and invocations[-1].span is None:
            last = invocations[-1]
            last.groups += first.groups
            last.name, last.around = last.name or first.name, first.around
        else:
            invocations.append(replace(first, groups=list(first.groups)))
        invocations += (replace(other, groups=list(other.groups)) for other in rest)
    return invocations


def _put_under_manager(managed: Invocation, others: list[Invocation]) -> bool:
    """Put a managed agent under the step that named it and waited for it, if there is just one such."""
    task = managed.first_call.tasks[0].text if managed.first_call else ""
    task = task.partition("Task:\n")[2].partition("\n---")[0]
    waiting = [
        group
        for other in others
        if other.start < managed.start and other.owner == managed.owner
        for group, after in zip_longest(other.groups, other.groups[1:])
        if group.start < managed.start
        and (after.start > managed.groups[-1].start if after else not group.children)
        and not group.is_plan
        and str(managed.name) in _written(group)
    ]
    if len(waiting) > 1:
        waiting = [group for group in waiting if task in _written(group)]
    if len(waiting) == 1:
        waiting[0].children.append(managed)
    return len(waiting) == 1


def _written(group: StepSpans) -> str:
    if group.call is None:
        return ""
    reply = group.call.reply
    return "\n".join([reply.text, *(f"{call.name} {as_text(call.arguments)}" for call in reply.calls)])
