"""Which traces are one conversation. The answer depends on the set of traces alone, and not on their order.

One goes on from another if its first prompt is the other's last prompt and reply, or if their session says so. Where
several fit and it matters which, it goes on from none.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_MOST_CANDIDATES = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Fingerprint:
    """What is compared of one stretch of a conversation, such as a turn or a lone call. It has hashes, and no text."""

    key: str
    """The ids of its trace and its first span, with a space between."""
    start: float
    end: float
    length: int
    """How many messages its first prompt has."""
    before: Sequence[str]
    """The history that it goes on from, in each form in which another may have left it."""
    after: Sequence[str]
    """The history that it leaves."""
    plan: str | None
    """The plan that was made for it, as that call's `after` has it."""
    prompt: str
    """Its first prompt."""
    opening: str | None
    """Its system prompt and first task."""
    system: str | None
    content: str
    """All that it holds, but for times, ids and token counts."""
    session: str | None
    continues: bool
    """Whether it has a history."""
    is_chat: bool
    """Whether it is a lone call, whose history the provider may keep."""
    starts_turn: bool

    @property
    def marks(self) -> set[str]:
        """It can affect only those with which it shares one of these, directly or through others."""
        return {mark for mark in (*self.before, *self.after, self.plan, self.session) if mark}


def in_order(fingerprints: Iterable[Fingerprint]) -> list[Fingerprint]:
    return sorted(fingerprints, key=lambda each: (each.start, each.length, each.key))


def conversations(fingerprints: Iterable[Fingerprint]) -> list[list[str]]:
    """The keys of each conversation, in order."""
    ordered = in_order(fingerprints)
    joiner = _Joiner(ordered)
    for each in ordered:
        joiner.add(each)
    found: dict[str, list[str]] = defaultdict(list)
    for each in ordered:
        found[joiner.first[each.key].key].append(each.key)
    return list(found.values())


class _Joiner:
    def __init__(self, fingerprints: list[Fingerprint]) -> None:
        self.first: dict[str, Fingerprint] = {}
        """By key, how its conversation began."""
        self._content: dict[str, int] = {}
        """By key, a hash of its conversation so far."""
        self._open: dict[str, dict[str, Fingerprint]] = defaultdict(dict)
        """By history, those that nothing has gone on from."""
        self._undecided: Counter[str] = Counter()
        """By the earliest of several candidates, how many went on from one of them."""
        self._sessions: dict[str, dict[str, Fingerprint]] = defaultdict(dict)
        """The latest of each conversation in a session."""
        self._offers = Counter(mark for each in fingerprints for mark in each.after)
        self._claims: dict[str, Counter[str]] = defaultdict(Counter)
        for each in fingerprints:
            for mark in each.before:
                self._claims[mark][each.prompt] += 1

    def add(self, later: Fingerprint) -> None:
        earlier = self._by_history(later) or self._by_session(later)
        first = self.first[later.key] = self.first[earlier.key] if earlier else later
        self._content[later.key] = hash((earlier and self._content[earlier.key], later.content))
        if earlier:
            self._close(earlier)
        if later.plan and (plan := self._choose(self._candidates(later, [later.plan]), is_free=True)):
            self.first[plan.key] = first
            self._close(plan)
        for mark in later.after:
            self._open[mark][later.key] = later
        if later.session and (later.opening or later.continues or later.is_chat):
            self._sessions[later.session].pop(first.key, None)
            self._sessions[later.session][first.key] = later

    def _by_history(self, later: Fingerprint) -> Fingerprint | None:
        candidates = self._candidates(later, later.before)
        if candidates and later.session:
            return candidates[0]
        return self._choose(candidates, is_free=not later.starts_turn or self._is_repeated(later))

    def _candidates(self, later: Fingerprint, marks: Sequence[str]) -> list[Fingerprint]:
        """Earliest first. One that had not yet ended counts only if no other does, since clocks may differ."""
        if any(len(self._open[mark]) > _MOST_CANDIDATES for mark in marks):
            return []
        found = {key: each for mark in marks for key, each in self._open[mark].items()}.values()
        fitting = [each for each in found if None in (each.system, later.system) or each.system == later.system]
        ended = [each for each in fitting if each.end <= later.start]
        return sorted(ended or fitting, key=lambda each: (each.end, each.key))

    def _choose(self, candidates: list[Fingerprint], *, is_free: bool) -> Fingerprint | None:
        """The only candidate, or with `is_free` the earliest of several that are the same in every word."""
        if not candidates:
            return None
        if len(candidates) == 1 or (is_free and len({self._content[each.key] for each in candidates}) == 1):
            return candidates[0]
        self._undecided[candidates[0].key] += 1
        if self._undecided[candidates[0].key] == len(candidates):
            for each in candidates:
                self._close(each)
        return None

    def _is_repeated(self, later: Fingerprint) -> bool:
        """Whether all with its history went on with the same words, as the trials of one script do."""
        claims = [(self._claims[mark], self._offers[mark]) for mark in later.before if self._offers[mark]]
        return all(len(prompts) == 1 and prompts[later.prompt] >= offers for prompts, offers in claims)

    def _by_session(self, later: Fingerprint) -> Fingerprint | None:
        """For a history that was cut, rewritten or not sent. To begin with the same words again is another trial."""
        if later.session is None or not (later.continues or later.is_chat):
            return None
        latest = list(self._sessions[later.session].values())[::-1]
        same_opening = [each for each in latest if later.opening and self.first[each.key].opening == later.opening]
        same_system = [each for each in latest if each.system == later.system]
        if later.continues:
            return next(iter(same_opening or same_system or latest), None)
        return None if same_opening else next(iter(same_system), None)

    def _close(self, earlier: Fingerprint) -> None:
        for mark in earlier.after:
            self._open[mark].pop(earlier.key, None)
