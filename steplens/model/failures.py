"""Tells from a tool's output that the call failed, where the source has no flag for it.

Only what a harness writes around the output counts: text at its start or its end, or the outer fields of an output
that is one printed object. The output may quote any error.
"""

import re
from collections.abc import Iterator
from itertools import islice

_EDGE = 1000
_CODE_AT_START = re.compile(
    r"""\s*(?:
        (?:<exception>.*?</exception>\s*)?<returncode>  # mini-swe-agent
        | (?:(?:Command|Chunk\ ID|Wall\ time):[^\n]*\n+)*  # Codex
          (?:Exit\ code:?|Process\ exited\ with\ code)[ ]  # and Claude Code
        | \{\s*"(?:returncode|return_code|exit_code|exitCode)":\s*
    )(-?\d{1,10})\b""",
    re.VERBOSE | re.DOTALL,
)
_CODE_AT_END = re.compile(
    r"""(?:\[(?:The\ command\ completed|Command\ finished)\ with\ exit\ code[ ]  # OpenHands
        | "(?:returncode|return_code|exit_code|exitCode)":\s*(?=[^{}]*\}[\s}]*\Z)
    )(-?\d{1,10})\b[^\n]{0,80}[\s}]*\Z""",
    re.VERBOSE,
)
_FAILURE = re.compile(
    r"""\s*(?:
        Error(?::\s|\ executing\ ) | ERROR:\s | Script\ failed\n | Traceback\ \(most\ recent\ call\ last\):
        | \{\s*["']error["']:\s*(?:["'][^"']|\{\s*["']|[Tt]rue)
        | (?:[^\n]{0,60}:\ )?
          (?:[45]\d\d\ (?:Client|Server)\ Error:|HTTP\ ?(?:Error\ )?[45]\d\d\b|(?:Client|Server)\ error\ '[45]\d\d)
        | An\ error\ occurred\ while\ running\ the\ tool\.  # The OpenAI Agents SDK
        | Error\ fetching\ the\ webpage: | The\ request\ timed\ out\.
    )""",
    re.VERBOSE,
)
_LOGS = "Execution logs:\n"
_LAST_OUTPUT = "Last output from code snippet:\n"

_OBJECT = re.compile(r"\s*+(?:\{|[A-Z]\w{0,60}\((?=\w+=))")
_PRINTED_OBJECT = re.compile(r"\n(?:\w[\w ]{0,40}+: ?)?(?=\{|[A-Z]\w{0,60}\(\w+=)")
_CODE_FIELD = re.compile(r"return_?code|exit_?(?:code|status)", re.IGNORECASE)
_FIELD_WORDS = ("status", "returncode", "return_code", "exit_code", "exitcode", "is_error", "iserror")
_TEXT = r"""'(?:[^'\\]++|\\.)*+' | "(?:[^"\\]++|\\.)*+" """
_TOKEN = re.compile(
    rf"""(?:["'](?P<key>\w++)["']\s*+:|\b(?P<keyword>\w++)=)\s*+(?P<value>["']?-?\w*+["']?(?=\s*+[,)}}]))?
    | {_TEXT} | (?P<open>[(\[{{]) | (?P<close>[)\]}}]) | (?P<cut>["'])""",
    re.VERBOSE | re.DOTALL,
)
_MOST_TOKENS = 2000


def shows_failure(text: str) -> bool:
    """Whether the output has a return code other than 0, or has none and is an error message or an HTTP error."""
    if text.startswith(_LOGS):
        printed, _, last = text.removeprefix(_LOGS).partition(_LAST_OUTPUT)
        if any(map(_is_failed_object, (last, *_printed_objects(printed)))):
            return True
        text = text.removeprefix(_LOGS).removeprefix(_LAST_OUTPUT)
    elif _is_failed_object(text):
        return True
    start, end = text[:_EDGE], text[-_EDGE:]
    if code := _CODE_AT_START.match(start) or (("exit code" in end or '":' in end) and _CODE_AT_END.search(end)):
        return int(code[1]) != 0
    return _FAILURE.match(start) is not None


def _printed_objects(logs: str) -> list[str]:
    """What code printed first and last, after any caption such as "Result: "."""
    if "{" not in logs and "=" not in logs:
        return []
    starts = [match.end() - 1 for match in _PRINTED_OBJECT.finditer(f"\n{logs}")]
    return [logs[start:] for start in {*starts[:1], *starts[-1:]}]


def _is_failed_object(text: str) -> bool:
    """Whether the text starts with an object, as JSON or a repr, whose own fields say that the call failed."""
    if not _OBJECT.match(text) or not any(map(text.lower().__contains__, _FIELD_WORDS)):
        return False
    fields = dict(_outer_fields(text))
    codes = [value for name, value in fields.items() if _CODE_FIELD.fullmatch(name) and value.lstrip("-").isdecimal()]
    is_flagged = "true" in (fields.get("is_error"), fields.get("iserror"))
    return is_flagged or fields.get("status") == "error" or any(code.strip("-0") for code in codes)


def _outer_fields(text: str) -> Iterator[tuple[str, str]]:
    """Each name and one-word value, in lower case. Nothing is parsed, since printed output is often cut short."""
    depth = 0
    for token in islice(_TOKEN.finditer(text), _MOST_TOKENS):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        elif depth == 1 and token["value"]:
            yield (token["key"] or token["keyword"]).lower(), token["value"].strip("\"'").lower()
        if token["cut"] or (token["close"] and depth == 0):
            return
