"""JSON as Python's `json` writes it, NaN and all, read from a cursor.

Whatever fits in the chunk at hand goes to the standard library's scanner in one piece. Only values that are longer,
hold a prompt or are broken get walked here. orjson is no use: it can't say where a value ends, it refuses NaN and lone
surrogates, and it rounds large integers.
"""

import json
import re

from steplens.errors import MAX_DEPTH
from steplens.loaders.files.cursor import (
    PROMPT_KEY,
    BrokenError,
    Cursor,
    CutText,
    Grammar,
    cut,
    nests_within,
    too_deep,
)
from steplens.model import Json

_scan = json.JSONDecoder().raw_decode
_PROMPT = re.compile(rf'"{PROMPT_KEY}"\s*+:\s*+(?:\[|\Z)')
_ATOM = re.compile(r"true|false|null|NaN|-?Infinity|-?(?:0|[1-9]\d*+)(?:\.\d++)?+(?:[eE][+-]?\d++)?+", re.ASCII)
_CUT_ATOM = re.compile(r"[-\dtfnNI][\w.+-]{0,40}\s*\Z")
_CUT_ESCAPE = re.compile(r"(?:\\u[dD][89abAB]\w\w)?(?:\\(?:u\w{0,4})?)?\Z")
_LONGEST_NUMBER = 4000
_LONGEST_ESCAPE = 12
_SHORT_VALUE = 4000


class JsonText(Grammar):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__(cursor)
        self._searched = self._prompt_at = 0

    def value(self, depth: int) -> Json:
        cursor = self.cursor
        opening = cursor.peek()
        if opening == '"':
            return cursor.share(self._string())
        if opening not in ("[", "{"):
            return self._atom()
        if depth >= MAX_DEPTH:
            raise too_deep()
        text, start = cursor.text, cursor.pos
        if self._prompt_ahead():  # Only a value that ends before the prompt can be scanned.
            text, start = text[start : min(start + _SHORT_VALUE, self._prompt_at - cursor.dropped)], 0
        try:
            value, end = _scan(text, start)
        except (ValueError, RecursionError):
            pass
        else:
            cursor.pos += end - start
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if depth + brackets > MAX_DEPTH and not nests_within(value, MAX_DEPTH - depth):
                raise too_deep()
            return value
        cursor.pos += 1
        return self._list(depth + 1) if opening == "[" else self._object(depth + 1)

    def _prompt_ahead(self) -> bool:
        """Whether a prompt starts in the rest of the chunk. No text is searched twice."""
        cursor = self.cursor
        if cursor.holding:
            return False
        end = cursor.dropped + len(cursor.text)
        if self._prompt_at <= cursor.offset and self._searched < end:
            match = _PROMPT.search(cursor.text, cursor.pos)
            self._prompt_at, self._searched = (cursor.dropped + match.start(), 0) if match else (0, end)
        return self._prompt_at > cursor.offset

    def _list(self, depth: int) -> list[Json]:
        items: list[Json] = []
        try:
            while not self.cursor.take("]"):
                items.append(self.member(depth, "]"))
                self.cursor.check_length(items)
                self._separator("]")
        except BrokenError as error:
            error.partial = cut(items, None, error.partial)
            raise
        return items

    def _object(self, depth: int) -> dict[str, Json]:
        cursor = self.cursor
        fields: dict[str, Json] = {}
        key = None
        try:
            while not cursor.take("}"):
                key = None
                if cursor.peek() != '"':
                    raise BrokenError
                key = self._string()
                if not cursor.take(":"):
                    raise BrokenError
                is_prompt = self.is_prompt(key, depth)
                fields[key] = cursor.read_prompt(self, depth) if is_prompt else self.member(depth, "}")
                cursor.check_length(fields)
                self._separator("}")
        except BrokenError as error:
            error.partial = cut(fields, key, error.partial)
            raise
        return fields

    def _separator(self, closer: str) -> None:
        if not self.cursor.take(",") and self.cursor.peek() != closer:
            raise BrokenError

    def _string(self) -> str:
        cursor = self.cursor
        while True:
            try:
                text, cursor.pos = _scan(cursor.text, cursor.pos)
            except json.JSONDecodeError as error:
                at = len(cursor.text) if error.msg.startswith("Unterminated") else error.pos
                if at < len(cursor.text) - _LONGEST_ESCAPE or not cursor.fetch():
                    raise self._broken_string(at) from None
            else:
                return str(text)

    def _broken_string(self, at: int) -> BrokenError:
        cursor, error = self.cursor, BrokenError()
        if cursor.ended and at >= len(cursor.text) - _LONGEST_ESCAPE and "\n" not in cursor.text[at:].rstrip():
            at = len(cursor.text)
        body, cursor.pos = cursor.text[cursor.pos : at].rstrip("\r\n"), at
        for end in (len(body), _CUT_ESCAPE.search(body, max(len(body) - _LONGEST_ESCAPE, 1)).start()):  # type: ignore[union-attr]
            try:
                error.partial = CutText(_scan(body[:end] + '"')[0])
            except ValueError:
                continue
            break
        return error

    def _atom(self) -> Json:
        cursor = self.cursor
        cursor.need(_LONGEST_NUMBER + 50)
        if cursor.ended and _CUT_ATOM.match(cursor.text, cursor.pos):
            cursor.pos = len(cursor.text)
            raise BrokenError
        while (match := _ATOM.match(cursor.text, cursor.pos)) and match.end() == len(cursor.text) and cursor.fetch():
            pass
        if match is None:
            raise BrokenError
        cursor.pos = match.end()
        return match[0] if len(match[0]) > _LONGEST_NUMBER else _scan(match[0])[0]  # Python converts no longer ones.
