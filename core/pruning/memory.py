"""What a policy works on. The simulation and the exported callback both run this code, so they cannot disagree.

Everything here is copied into exported callbacks: it may use only the standard library. A policy is handed each
message once and passes on only what it changed, so the work follows the length of the run, not its square.
"""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple, Protocol

ACTION_KINDS = ("output", "call", "image", "observation", "error")


class Message(NamedTuple):
    key: float  # its place in the prompt
    kind: str  # task, plan, output, call, image, observation, error, summary or other
    role: str
    heading: str  # "Observation:\n", which is not part of the text
    text: str
    images: tuple[Any, ...]
    position: int  # of its action, counted across turns; tasks and plans go with the next action
    step_number: int
    whole: bool = True
    tied: tuple[float, ...] = ()  # messages that a provider accepts only together with this one


Changes = dict[float, Message | None]


def fullness(message: Message | None) -> tuple[int, ...]:
    return (message.whole, len(message.images), len(message.text)) if message else ()


class Memory:
    """The messages as one policy has left them."""

    def __init__(self, system_prompt: str) -> None:
        self.system_prompt = system_prompt
        self.messages: dict[float, Message] = {}
        self.changes: Changes = {}
        self.position = self.step_number = 0
        self._edited: set[float] = set()
        self._unseen: set[float] = set()
        self._arrived: list[Message] = []
        self._waiting: list[tuple[int, float]] = []

    def advance(self, changes: Changes, step_number: int) -> None:
        """Take in an action. What this policy has cut never grows back."""
        self.position, self.step_number, self.changes = self.position + 1, step_number, {}
        for key, message in changes.items():
            if key not in self._edited or fullness(message) < fullness(self.messages.get(key)):
                self._set(key, message)
                if message:
                    self._unseen.add(key)
                    self._arrived.append(message)

    def older_than(self, keep: int, by: str = "position") -> Iterator[Message]:
        """The messages before the last `keep` actions, each only once."""
        while self._arrived:
            message = self._arrived.pop()
            heappush(self._waiting, (getattr(message, by), message.key))
        while self._waiting and self._waiting[0][0] <= getattr(self, by) - keep:
            key = heappop(self._waiting)[1]
            if key in self._unseen and key in self.messages:
                self._unseen.remove(key)
                yield self.messages[key]

    def rewrite(self, message: Message, **fields: Any) -> None:
        self._edited.add(message.key)
        self._set(message.key, message._replace(whole=False, **fields))

    def together(self, message: Message) -> list[Message]:
        return [self.messages[key] for key in message.tied or (message.key,) if key in self.messages]

    def drop(self, message: Message) -> None:
        for key in message.tied or (message.key,):
            self._edited.add(key)
            self._set(key, None)

    def _set(self, key: float, message: Message | None) -> None:
        self.changes[key] = message
        if message:
            self.messages[key] = message
        else:
            self.messages.pop(key, None)


class Policy(Protocol):
    def prune(self, memory: Memory) -> None:
        """Called after each action."""


class Pruner:
    """Each chain's policies apply one after the other, and whatever any chain keeps is kept."""

    def __init__(self, chains: Sequence[Sequence[Policy]], system_prompt: str) -> None:
        self.chains = [[(policy, Memory(system_prompt)) for policy in chain] for chain in chains]

    def after_action(self, messages: Sequence[Message], step_number: int) -> Changes:
        changed: Changes = {}
        for chain in self.chains:
            changes: Changes = {message.key: message for message in messages}
            for policy, memory in chain:
                memory.advance(changes, step_number)
                policy.prune(memory)
                changes = memory.changes
            changed |= changes
        if len(self.chains) == 1:
            return changed
        return {key: max((chain[-1][1].messages.get(key) for chain in self.chains), key=fullness) for key in changed}
