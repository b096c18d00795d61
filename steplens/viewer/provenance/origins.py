"""The first text of a run that holds each value of its answers and calls."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from steplens.findings.reasons.answers import may_state
from steplens.findings.reasons.reading import is_all_recorded, plain_words
from steplens.model import Action, Run, derived
from steplens.model.patches import is_patch
from steplens.model.tool_use import without_strings
from steplens.pruning.references.known import defined_in
from steplens.pruning.references.matching import Finder
from steplens.pruning.references.values import WrittenValue
from steplens.text import clean, one_line
from steplens.viewer.provenance.passages import Answering, Asking, RowText, in_order, own_words
from steplens.viewer.provenance.values import answer_values, has_day_without_year, spellings, used_values

_MOST_VALUES = 40
"""Of an answer."""
_MOST_USES = 6
_CHECKED_ANSWERS = 20
"""Only the last answers are searched for close forms too, which takes a pass over the run for each value."""
_SHORT_RESULT, _AROUND = 300, 90
_COMMON = re.compile(r"\d\d?|\d\.\d|[a-z]{1,2}")
"""So short that it may stand in any text by chance."""
_BEFORE_TIME = re.compile(r"T(?<=\d\dT)(?=\d\d:)")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*+(?!\s*=[^=])")

How = Literal["told", "read", "rounded", "computed", "variable", "echoed", "close", "unread", "unfound"]
"""
told      in a task or the system prompt
read      in a result
rounded   in a result, with more decimals
computed  the answer's own code or call gave it, and the model didn't write it
variable  it is a name that earlier code assigns
echoed    the model wrote it, and only the results of calls that it was put in hold it
close     it is nowhere as it is, but a text has it in another order or in part
unread    it is in nothing that was read, in any form, and all of that is recorded
unfound   it is nowhere as it is, and no more was or could be checked
"""


class ValueOrigin(NamedTuple):
    value: str
    how: How
    row: str | None = None
    call: int | None = None
    excerpt: tuple[str, str, str] | None = None
    """The value as it stands there, between the text before and after it."""
    written_at: str | None = None
    """The row in which the model wrote it before it had read it."""
    by_chance: bool = False


class CallOrigins(NamedTuple):
    gist: str
    uses: list[ValueOrigin]
    """The latest origin first."""


class _Use(NamedTuple):
    source: Asking | Answering
    values: list[WrittenValue]
    seen: int
    """How many passages came before it."""


class _Places(NamedTuple):
    """The passages that hold a value. All but the last list have only the first of their kind."""

    read: list[int]
    system: list[int]
    written: list[int]
    result: list[int]
    short_results: list[int]


class Origins:
    """Reads the run once. A row's origins are then worked out when they are asked for."""

    def __init__(self, run: Run) -> None:
        self._passages: list[RowText] = []
        self._calls: dict[str, list[_Use]] = defaultdict(list)
        self._answers: dict[str, _Use] = {}
        self._variables: dict[str, list[tuple[int, ValueOrigin]]] = {}
        assigned: dict[tuple[str, str], tuple[int, str]] = {}
        for item in in_order(run):
            seen = len(self._passages)
            if isinstance(item, RowText):
                self._passages += [item] if item.text.strip() else []
            elif isinstance(item, Asking):
                self._calls[item.row].append(_Use(item, used_values(item.action), seen))
                if item.action.code:
                    self._variables[item.row] = _follow_variables(item.row, item.action.code, seen, assigned)
            elif not is_patch(answer := item.action.answer or ""):
                is_last = item.action is run.actions[-1]
                self._answers[item.row] = _Use(item, answer_values(answer, is_last=is_last), seen)
        uses = [*self._answers.values(), *(use for own in self._calls.values() for use in own)]
        self._spellings = {text: set(spellings(text)) - {""} for text in _texts(v for use in uses for v in use.values)}
        finder = Finder(set().union(*self._spellings.values()))
        self._words = [plain_words(_BEFORE_TIME.sub(" ", passage.text)) for passage in self._passages]
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._echoes: list[set[str]] = []
        for index, (passage, words) in enumerate(zip(self._passages, self._words, strict=True)):
            self._echoes.append(set(finder(plain_words(passage.asked))) if passage.asked else set())
            for spelling in finder(words):
                self._holders[spelling].append(index)
        self._found: dict[str, _Places] = {}
        self._checked = set(list(self._answers)[-_CHECKED_ANSWERS:])
        self._is_whole = is_all_recorded(run)

    def of_calls(self, row: str) -> list[CallOrigins]:
        return [self._of_call(use.source, use) for use in self._calls.get(row, ()) if isinstance(use.source, Asking)]

    def of_answer(self, row: str) -> tuple[list[ValueOrigin], int]:
        """Those of its first values, and how many more it has."""
        if (use := self._answers.get(row)) is None:
            return [], 0
        action = use.source.action
        found = [origin for value in use.values[:_MOST_VALUES] for origin in self._in_answer(value, use, action)]
        return found, len(use.values[_MOST_VALUES:])

    def _of_call(self, call: Asking, use: _Use) -> CallOrigins:
        found = {origin.value: (index, origin) for index, origin in self._variables.get(call.row, ())}
        for index, value in self._read(use.values, use.seen):
            found.setdefault(value, (index, ValueOrigin(value, "read")))
        latest = sorted(found.values(), key=lambda pair: (-pair[0], -len(pair[1].value)))
        uses: list[ValueOrigin] = []
        for index, origin in latest:
            if len(uses) == _MOST_USES or any(origin.value in other.value for other in uses if other.excerpt):
                continue
            placed = origin if origin.how == "variable" else self._at(origin.value, index)
            if not placed.by_chance:
                uses.append(placed)
        return CallOrigins(call.gist, uses)

    def _read(self, values: Sequence[WrittenValue], seen: int) -> Iterator[tuple[int, str]]:
        """The values that had been read, each with its passage. Where a whole had not, its parts are tried."""
        for value, parts in values:
            if not self._is_common(value) and (index := self._first(value, seen)) is not None:
                yield index, value
            else:
                yield from self._read(parts, seen)

    def _in_answer(self, value: WrittenValue, use: _Use, action: Action) -> Iterator[ValueOrigin]:
        text, row = value.text, use.source.row
        is_worked_out = action.code is not None and plain_words(text) not in plain_words(own_words(action))
        index = self._first(text, use.seen)
        if is_worked_out and (self._is_common(text) or (index is None and not self._has_read(value.parts, use.seen))):
            written_at = None if self._is_common(text) else self._written(text, use.seen)
            yield ValueOrigin(
                one_line(text, 200), "computed", row, 0, written_at=None if written_at == row else written_at
            )
        elif index is not None:
            yield self._at(text, index)
        elif value.parts:
            yield from (origin for part in value.parts for origin in self._in_answer(part, use, action))
        else:
            yield self._not_read(text, use)

    def _has_read(self, values: Sequence[WrittenValue], seen: int) -> bool:
        return next(self._read(values, seen), None) is not None

    def _is_common(self, value: str) -> bool:
        return any(map(_COMMON.fullmatch, self._spellings[value]))

    def _places(self, value: str) -> _Places:
        if value not in self._found:
            held = sorted({index for spelling in self._spellings[value] for index in self._holders.get(spelling, ())})
            passages = self._passages
            read = [index for index in held if self._is_read(value, index)]
            results = [index for index in held if passages[index].author == "tool"]
            self._found[value] = _Places(
                [index for index in read if not passages[index].is_system][:1],
                [index for index in read if passages[index].is_system][:1],
                [index for index in held if passages[index].author == "model"][:1],
                results[:1],
                [index for index in results if len(passages[index].text) <= _SHORT_RESULT],
            )
        return self._found[value]

    def _is_read(self, value: str, index: int) -> bool:
        return self._passages[index].author != "model" and self._echoes[index].isdisjoint(self._spellings[value])

    def _first(self, value: str, seen: int) -> int | None:
        """The passage in which it was first read. A system prompt's examples hold all sorts, so it comes last.

        For a common value, the last short result is best, whether or not its call happens to have the value too.
        """
        places = self._places(value)
        if self._is_common(value) and (count := bisect_left(places.short_results, seen)):
            return places.short_results[count - 1]
        return next((index for index in (*places.read, *places.system) if index < seen), None)

    def _written(self, value: str, seen: int) -> str | None:
        return next((self._passages[index].row for index in self._places(value).written if index < seen), None)

    def _at(self, value: str, index: int) -> ValueOrigin:
        passage, is_common = self._passages[index], self._is_common(value)
        is_weak = passage.author == "user" or len(passage.text) > _SHORT_RESULT or not self._is_read(value, index)
        return ValueOrigin(
            one_line(value, 200),
            "told" if passage.author == "user" else "read",
            passage.row,
            passage.call,
            _excerpt(passage.text, self._spellings[value]),
            None if is_common else self._written(value, index),
            is_weak if is_common else passage.is_system and value.isdecimal(),
        )

    def _rounded(self, number: str, seen: int) -> ValueOrigin | None:
        """The first result that has a decimal number with more decimals."""
        if not (parts := re.fullmatch(r"(\d{1,15})\.(\d{1,12})", number)):
            return None
        longer = re.compile(rf" ({parts[1]}\.\d{{{len(parts[2]) + 1},}})")
        for passage, words in zip(self._passages[:seen], self._words, strict=False):
            for exact in longer.findall(words) if passage.author == "tool" else ():
                if f"{float(exact):.{len(parts[2])}f}" == number and exact not in passage.asked:
                    return ValueOrigin(number, "rounded", passage.row, passage.call, _excerpt(passage.text, {exact}))
        return None

    def _not_read(self, value: str, use: _Use) -> ValueOrigin:
        row, shown = use.source.row, one_line(value, 200)
        written_at = (None if self._is_common(value) else self._written(value, use.seen)) or row
        results = (index for index in self._places(value).result if index < use.seen)
        if (echo := next(results, None)) is not None:
            return self._at(value, echo)._replace(how="echoed", written_at=written_at)
        if row not in self._checked:
            return ValueOrigin(shown, "unfound", written_at=written_at)
        words = plain_words(value)
        if rounded := self._rounded(words.strip(), use.seen):
            return rounded._replace(value=shown)
        for passage, text in zip(self._passages[: use.seen], self._words, strict=False):
            if passage.author == "model" or passage.is_system:
                continue
            is_within = not self._is_common(value) and value in passage.text
            if is_within or may_state(text, words) or has_day_without_year(text, words):
                return ValueOrigin(shown, "close", passage.row, passage.call, written_at=written_at)
        return ValueOrigin(shown, "unread" if self._is_whole else "unfound", written_at=written_at)


origins_of = derived(Origins)


def _follow_variables(
    row: str, code: str, seen: int, assigned: dict[tuple[str, str], tuple[int, str]]
) -> list[tuple[int, ValueOrigin]]:
    """The names that this code takes from the same agent's earlier code. Its own are added to `assigned`."""
    agent, bare = row.rpartition(".")[0], without_strings(code)
    own = defined_in(bare)
    names = dict.fromkeys(name for name in _NAME.findall(bare) if name not in own)
    earlier = {name: assigned[agent, name] for name in names if (agent, name) in assigned}
    assigned.update({(agent, name): (seen, row) for name in own})
    return [(index, ValueOrigin(name, "variable", at, 0)) for name, (index, at) in earlier.items()]


def _texts(values: Iterable[WrittenValue]) -> Iterator[str]:
    for text, parts in values:
        yield text
        yield from _texts(parts)


def _excerpt(text: str, forms: set[str]) -> tuple[str, str, str] | None:
    """None if the text has it only with other accents or escapes."""
    patterns = (r"(?:\\[nrt]|[\W_]){1,12}".join(map(_word_pattern, form.split())) for form in sorted(forms))
    found = re.search(rf"(?<![^\W_])(?<!\d\.)(?i:{'|'.join(patterns)})(?!\d|\.\d|(?<=[A-Za-z])[A-Za-z])", text)
    if found is None:
        return None
    start, stop = found.span()
    before, after = text[max(start - _AROUND, 0) : start], text[stop : stop + _AROUND]
    before = f"…{before}" if start > _AROUND else before
    after = f"{after}…" if stop + _AROUND < len(text) else after
    return _flat(before).lstrip(), _flat(found[0]), _flat(after).rstrip()


def _word_pattern(word: str) -> str:
    return ",?".join(word) + r"(?:\.0+)?" if word.isdecimal() else re.escape(word)


def _flat(text: str) -> str:
    return clean(re.sub(r"\s+", " ", text))
