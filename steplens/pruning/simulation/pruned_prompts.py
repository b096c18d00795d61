"""Passes a run's steps through policies, and gives the prompts that they would have built."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, cast

from steplens import model
from steplens.accounting.estimate import estimate_thinking
from steplens.model import Action, Part, Role, Run, derived
from steplens.model.edits import Edit, Splice
from steplens.model.pool import MessagePool
from steplens.prompts import Call, Prompts, View, in_view, prompts_of, split_observation
from steplens.prompts.items import is_fixed_call
from steplens.prompts.render import CALL_HEAD
from steplens.prompts.thinking import thinking_in
from steplens.pruning.memory import ACTION_KINDS, MOST_POLICY_MARKS, Memory, PolicyMessage, PruningPolicy, as_one_step
from steplens.pruning.references.recalled import without_recalled_text
from steplens.pruning.simulation.marks import placed_marks


class _Event(NamedTuple):
    """Messages enter memory."""

    messages: list[PolicyMessage]
    step_number: int | None
    """Set if they end an action."""


def pool_of(run: Run) -> MessagePool:
    """A new pool that begins with the recorded messages, for the forms that a policy gives them."""
    return _recorded_pool(run).copy()


@derived
def _recorded_pool(run: Run) -> MessagePool:
    pool = MessagePool()
    for message in prompts_of(run).pool:
        pool.intern(message)
    return pool


def simulate_prompts(run: Run, policy: PruningPolicy, without_recall: PruningPolicy | None = None) -> Prompts:
    """The prompts that a policy would have built.

    A policy that gives the agent `recall` comes with its form `without_recall`, for the closing call at `max_steps`,
    which has no tools. Under any other policy, what the recorded agent got from `recall` is left out.
    """
    recorded, pool = prompts_of(run), pool_of(run)
    closing = closing_steps(run) if without_recall else set()
    replaced = {} if without_recall else without_recalled_text(run)
    memory, unfolded = Memory(run.system_prompt or ""), Memory(run.system_prompt or "")
    lanes = {view: _Lane(view, pool, parts_sent(run)[view]) for view in {call.view for call in recorded.calls}}

    def index_of(message: PolicyMessage) -> int:
        original = recorded.memory[int(message.key)] if message.key == int(message.key) else None
        if message.whole and original is not None:
            return original
        step = 0 if original is None else recorded.pool[original].step
        role, part = cast(Role, message.role), cast(Part, message.kind)
        return pool.intern(model.Message(role, message.heading + message.text, part, step, message.images))

    calls: list[Call] = []
    keys: set[float] = set()
    by_provider: set[int] = set()
    for call, events in zip(recorded.calls, _events(run), strict=True):
        changes = _apply(events, memory, policy, replaced)
        if without_recall and closing:
            keys.update(changes, _apply(events, unfolded, without_recall, {}))
        if call.step in closing:
            changes = {key: unfolded.messages.get(key) for key in keys}
        elif calls and calls[-1].step in closing:
            changes = {key: memory.messages.get(key) for key in keys}
        indices = {key: None if message is None else index_of(message) for key, message in changes.items()}
        by_provider.update(index_of(message) for message in changes.values() if message and message.by_provider)
        for lane in lanes.values():
            lane.pending |= indices
        edit = lanes[call.view].edit()
        is_marked = memory.cache_marks and call.view == "full" and call.step not in closing
        placed = placed_marks(run, memory.cache_marks[-MOST_POLICY_MARKS:]) if is_marked else []
        marks = tuple(lanes["full"].count_up_to(key) for key in placed)
        calls.append(Call(call.step, call.view, call.before, edit, call.after, call.known, call.rebuilt, marks))
    return Prompts(tuple(pool.messages), recorded.memory, tuple(calls), frozenset(by_provider))


def closing_steps(run: Run) -> set[int]:
    """The calls that ask for an answer at `max_steps`."""
    return {action.position for action in run.actions if action.hit_max_steps}


def _apply(
    events: list[_Event], memory: Memory, policy: PruningPolicy, replaced: dict[float, str]
) -> dict[float, PolicyMessage | None]:
    """Adds the events' messages to memory, with the texts in `replaced`. Returns what changed."""
    changes: dict[float, PolicyMessage | None] = {}
    for messages, step_number in events:
        for message in messages:
            if message.key in replaced:
                memory.add(message._replace(text=replaced[message.key], whole=False))
            else:
                memory.add(message)
        changes |= memory.changes if step_number is None else memory.after_action(policy, step_number)
    return changes


def history_of(run: Run, before: int | None = None) -> list[PolicyMessage]:
    """The unpruned messages as a policy is given them: all, or those that exist when step `before` calls the model."""
    calls = zip(prompts_of(run).calls, _events(run), strict=True)
    events = (event for call, own in calls if before is None or call.step <= before for event in own)
    return [message for event in events for message in event.messages]


@derived
def parts_sent(run: Run) -> dict[View, set[Part]]:
    """By view. The oldest smolagents shows a later plan more of memory than today's does."""
    prompts = prompts_of(run)
    parts: dict[View, set[Part]] = {"full": set(), "summary": set(), "none": set()}
    for call in prompts.calls:
        parts[call.view].update(prompts.pool[index].part for splice in call.edit for index in splice.insert)
    return parts


class _Lane:
    """The history that the calls with one view see."""

    def __init__(self, view: View, pool: MessagePool, also: set[Part]) -> None:
        self.view, self.pool = view, pool
        self._also = also
        self.pending: dict[float, int | None] = {}
        self._keys: list[float] = []
        self._shown: dict[float, int | None] = {}

    def count_up_to(self, key: float) -> int:
        return bisect_right(self._keys, key)

    def edit(self) -> Edit:
        splices: list[tuple[int, int, list[int]]] = []
        for key, index in sorted(self.pending.items()):
            message = None if index is None else self.pool.messages[index]
            new = index if message and (in_view(message, self.view) or message.part in self._also) else None
            old, self._shown[key] = self._shown.get(key), new
            if new == old:
                continue
            at, removed, inserted = bisect_left(self._keys, key), int(old is not None), [] if new is None else [new]
            self._keys[at : at + removed] = [key] * len(inserted)
            if splices and splices[-1][0] + len(splices[-1][2]) == at:
                start, stop, insert = splices.pop()
                insert += inserted
                splices.append((start, stop + removed, insert))
            else:
                splices.append((at, at + removed, inserted))
        self.pending = {}
        return tuple(Splice(start, stop, tuple(insert)) for start, stop, insert in splices)


@derived
def _events(run: Run) -> list[list[_Event]]:
    """For each call, what happened since the call before."""
    prompts = prompts_of(run)
    events: list[list[_Event]] = []
    known, position, last = 0, 1, None
    for call in prompts.calls:
        events.append([])
        new = [(key, prompts.pool[prompts.memory[key]]) for key in range(known, call.known)]
        for group, acted in _groups(new, last):
            number = last.number if last and last.number is not None else position
            events[-1].append(_Event(_messages(run, group, position, number), number if acted else None))
            position += acted
        step = run.step(call.step)
        known, last = call.known, step if isinstance(step, Action) else None
    return events


_Keyed = list[tuple[int, model.Message]]


def _groups(new: _Keyed, action: Action | None) -> Iterator[tuple[_Keyed, bool]]:
    """New messages in groups, each with whether it ends an action. Prompts can show actions that the source omits."""
    if action is not None:
        own = max((place + 1 for place, (_, message) in enumerate(new) if message.step == action.position), default=0)
        yield new[:own], True
        new = new[own:]
    for omitted, grouped in groupby(new, key=lambda item: item[1].step == 0 and item[1].part in ACTION_KINDS):
        group: _Keyed = []
        for item in grouped:
            if omitted and group and ACTION_KINDS.index(item[1].part) <= ACTION_KINDS.index(group[-1][1].part):
                yield group, _acted(group)
                group = []
            group.append(item)
        yield group, omitted and _acted(group)


def _acted(group: _Keyed) -> bool:
    """Model output alone is no action: it is a plan, as old releases of smolagents word it."""
    return any(message.part != "output" for _, message in group)


def _messages(run: Run, group: _Keyed, position: int, step_number: int) -> list[PolicyMessage]:
    messages = []
    for key, message in group:
        heading, text = split_observation(message.text) if message.part == "observation" else ("", message.text)
        messages.append(
            PolicyMessage(key, message.part, message.role, heading, text, message.images, position, step_number)
        )
    reply = next((message for _, message in reversed(group) if message.part in ("output", "call")), None)
    action = run.step(reply.step) if reply and reply.step else None
    if reply is None or not isinstance(action, Action) or action.adds is None or reply.text.startswith(CALL_HEAD):
        return messages  # smolagents sends calls and results as text, and no thinking.
    is_fixed = any(is_fixed_call(call.name, call.id) for call in action.calls)
    return as_one_step(messages, is_fixed, estimate_thinking(thinking_in(action.raw)))
