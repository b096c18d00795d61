"""LangSmith's runs, from its client, its API, its command line or a bulk export, with each trace's feedback.

A trace with model calls is read as spans. Of one without, the root has what went in and what came out.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from steplens.loaders.formats import chat, spans
from steplens.loaders.formats.chat.dialects import entries_of
from steplens.loaders.formats.protocol import Fields
from steplens.loaders.formats.shared.conversation import Entry, assemble, steps_of, unknown_kinds
from steplens.loaders.formats.shared.loose import decoded, dig, first, items, mapping, unbatched, unix_time, word
from steplens.loaders.formats.shared.stated import check_totals
from steplens.loaders.formats.shared.usage import amount, read_usage
from steplens.loaders.formats.spans.exports import records as spans_in
from steplens.loaders.formats.spans.platforms import VERDICT
from steplens.model import Error, Json, Run, Score, ToolCall
from steplens.model.describe import as_text
from steplens.text import one_line

_SAMPLE = 5
_MAX_PARENTS = 200
_SAVED_AS_TEXT = ("inputs", "outputs", "extra", "feedback_stats", "prompt_token_details", "completion_token_details")
_NO_CALLS = "The file lacks this trace's model calls, so it has no prompts. Export the whole trace to see them."


def claims(value: Json) -> bool:
    start = items(dig(value, "post") or unbatched(value))[:_SAMPLE] or [value]
    if not any("run_type" in mapping(record) for record in start):
        return False
    records = _records(value)
    return any(record.get("id") and "inputs" in record for record in records[:_SAMPLE]) or spans.claims(records)


def read(value: Json, wrapper: Fields) -> list[Run]:
    traced: list[Fields] = []
    bare = []
    for records in _by_trace(_records(value)):
        if spans.claims(records):
            traced += records
        elif any("run_type" in record for record in records):
            bare.append(_without_calls(records))
    roots = {as_text(record.get("trace_id") or record.get("id")): record for record in traced if _is_root(record)}
    whole = [
        _with_root_facts(run, [roots[trace] for trace in dict.fromkeys(_traces(run)) if trace in roots])
        for run in (spans.read(traced, wrapper) if traced else ())
    ]
    return [replace(run, format="LangSmith runs") for run in (*whole, *bare)]


def _records(value: Json) -> list[Fields]:
    """The client sends a run when it starts, and a patch when it ends. A table has JSON text in its columns."""
    records: dict[str | int, Fields] = {}
    written = [*items(dig(value, "post")), *items(dig(value, "patch"))] or items(unbatched(value)) or [value]
    for place, record in enumerate(map(mapping, written)):
        given = {name: decoded(item) if name in _SAVED_AS_TEXT else item for name, item in record.items()}
        given = _under_api_names(given) | given
        records.setdefault(word(given, "id") or place, {}).update(given)
    return list(records.values())


def _under_api_names(record: Fields) -> Fields:
    """What the command line's export calls otherwise. A patch may have its id only at the end of `dotted_order`."""
    named = mapping(record.get("token_usage")) | mapping(record.get("costs"))
    if key := word(record, "run_id") or (word(record, "dotted_order") or "").rpartition("Z")[2]:
        named["id"] = key
    return named | {"extra": {"metadata": record["custom_metadata"]}} if "custom_metadata" in record else named


def _by_trace(records: list[Fields]) -> Iterator[list[Fields]]:
    parents = {word(record, "id"): word(record, "parent_run_id") for record in records if word(record, "id")}
    traces: dict[str | None, list[Fields]] = defaultdict(list)
    for record in records:
        top = word(record, "trace_id", "id")
        for _ in range(_MAX_PARENTS):
            if not parents.get(top):
                break
            top = parents[top]
        traces[top].append(record)
    yield from traces.values()


def _is_root(record: Fields) -> bool:
    return not record.get("parent_run_id")


def _without_calls(records: list[Fields]) -> Run:
    """A graph's state has the messages. Otherwise the run is its input, the tools that ran, and its output."""
    root = next(filter(_is_root, records), {})
    given, made = (_messages(root.get(side)) for side in ("inputs", "outputs"))
    entries = entries_of(made)
    if not any(entry.kind == "task" for entry in entries):
        asked = entries_of(given) or [Entry("task", _text(root.get("inputs")))]
        entries = [*asked, *(entries or _work(root, records))]
    system, steps = steps_of(entries)
    total = read_usage(root | {"input_token_details": root.get("prompt_token_details")})
    run = assemble(
        steps,
        system_prompt=system,
        usage=None if any(step.usage for step in steps) else total,
        failure=word(root, "error"),
        warnings=(_NO_CALLS, *unknown_kinds("role", (entry.name for entry in entries if entry.kind == "note"))),
    )
    return _with_root_facts(run, [root])


def _messages(side: Json) -> list[Json]:
    found = items(first(side, "messages", "input.messages", "output.messages"))
    return found if chat.claims(found) else []


def _work(root: Fields, records: list[Fields]) -> Iterator[Entry]:
    tools = [record for record in spans_in(records) if record.get("run_type") == "tool"]
    for tool in sorted(tools, key=lambda tool: unix_time(tool.get("start_time")) or 0):
        error = word(tool, "error")
        yield Entry("reply", calls=(ToolCall(word(tool, "name") or "tool", tool.get("inputs")),), raw=tool)
        yield Entry("result", error or _text(tool.get("outputs")), error=Error("Error", error) if error else None)
    if root.get("outputs") and root.get("run_type") != "tool":
        yield Entry("reply", _text(root["outputs"]), raw=root)


def _text(side: Json) -> str:
    """Inputs and outputs are objects even where there is just one value."""
    values = list(mapping(side).values())
    return as_text(values[0] if len(values) == 1 else side or "")


def _traces(run: Run) -> Iterator[str]:
    for step in run.steps:
        yield from filter(None, (word(span, "trace_id") for span in items(dig(step.raw, "spans"))))


def _with_root_facts(run: Run, roots: list[Fields]) -> Run:
    """The last trace's feedback scores the run. A root states the tokens of its whole trace."""
    if not roots:
        return run
    root = roots[-1]
    if len(roots) == 1:
        run = check_totals(run, input_tokens=root.get("prompt_tokens"), output_tokens=root.get("completion_tokens"))
    means = {name: amount(dig(stats, "avg")) for name, stats in mapping(root.get("feedback_stats")).items()}
    name = next((name for name in sorted(means) if VERDICT.search(name) and means[name] is not None), None)
    score = None if name is None else Score(means[name] or 0.0, f"the trace's feedback “{one_line(name, 60)}”")
    return replace(run, score=score, task_id=word(root, "reference_example_id"))
