"""Chat message lists, and what benchmarks and harnesses write around them."""

from pathlib import PurePosixPath

from steplens.loaders.files.folders import File
from steplens.loaders.formats.chat import shell, smolagents
from steplens.loaders.formats.chat.content import text_of
from steplens.loaders.formats.chat.dialects import entries_of, kind_of
from steplens.loaders.formats.chat.envelopes import unwrapped
from steplens.loaders.formats.protocol import Hooks
from steplens.loaders.formats.shared.conversation import answered, assemble, steps_of, unknown_kinds
from steplens.loaders.formats.shared.loose import dig, first, from_repr, items, mapping, word
from steplens.loaders.formats.shared.requests import read_request, tools_of, with_cache_marks
from steplens.loaders.formats.shared.stated import check_wrapper_totals
from steplens.loaders.formats.shared.usage import read_usage
from steplens.model import Action, Agent, Json, Run, Step, Usage
from steplens.model.describe import as_text

RESPONSE_KEYS = ("response", "output.outputBodyJson")
"""Where a log of requests has the response. The second is Bedrock's invocation log."""

_SAMPLE = 40
_SYSTEM = (
    *("system", "system_prompt", "instructions"),
    *("systemInstruction", "system_instruction", "config.systemInstruction", "config.system_instruction"),
)
_SETTINGS = ("info.config.model.model_kwargs", "generationConfig", "generation_config", "inferenceConfig")
_MODEL = ("model_id", "modelId", "model", "model_name", "info.config.model.model_name")


def claims(value: Json) -> bool:
    if isinstance(value, dict):
        return _is_empty_run(value) or _is_text_pair(value)
    kinds = [kind_of(unwrapped(item)) for item in items(value)[:_SAMPLE]]
    return ("task" in kinds or "reply" in kinds) and kinds.count(None) * 2 <= len(kinds)


def _is_text_pair(record: dict[str, Json]) -> bool:
    """A data set's row of a prompt and its completion, both as plain text."""
    texts = [word(record, key) for key in ("prompt", "completion")]
    return all(text and not text.startswith("[{") for text in texts) and "messages" not in record


def _is_empty_run(record: dict[str, Json]) -> bool:
    """A harness's record of a run that failed before it had a history, or that never kept one."""
    if "question" in record and ("agent_action_type" in record or "agent_error" in record):
        history = record.get("intermediate_steps")
        return not history or history == "[]" or history == record.get("answer")
    return (record.get("traj") == [] and "reward" in record) or (
        record.get("messages") == [] and "trajectory_format" in record
    )


def read(value: Json, wrapper: dict[str, Json]) -> list[Run]:
    history, around = (
        (_without_agent(value), value) if isinstance(value, dict) else (_with_reply(value, wrapper), wrapper)
    )
    entries = entries_of(history)
    answer, failure, warnings = shell.ending(history, around)
    closing: list[Step] = []
    if smolagents.wrote(entries):
        name, entries = "smolagents messages", smolagents.reread(entries)
        given = first(around, "prediction", "answer") if "true_answer" in around else None
        answer = None if given is None else as_text(given)
    else:
        mini_swe, closing = shell.is_mini_swe(entries, around), shell.closing_steps(entries)
        name, entries = (
            "mini-swe-agent messages" if mini_swe else "chat messages",
            shell.reread(entries, mini_swe=mini_swe),
        )
    tools, instructions = first(around, "tools", "toolConfig.tools", "config.tools"), first(around, *_SYSTEM)
    request = read_request(first(around, *_SETTINGS) or mapping(around.get("config")) | around, tools)
    system, steps = steps_of(entries, with_cache_marks(request, instructions, history))
    strange = (entry.name for entry in entries if entry.kind == "note" and entry.seen is None)
    if answer is not None:
        answered(steps, answer)
    run = assemble(
        [*steps, *closing],
        system_prompt=system or text_of(dig(instructions, "parts") or instructions) or None,
        agent=Agent(type=_agent_type(steps, name), model=word(around, *_MODEL), tools=tools_of(tools)),
        usage=None if any(step.usage for step in steps) else _whole_usage(around, steps),
        failure=failure or word(around, "agent_error", "info.error"),
        format=name,
        warnings=warnings + unknown_kinds("role", strange),
        metadata=around if around is value else {},
        name=shell.problem(entries) if steps else word(around, "question", "info.task.instruction"),
    )
    return [check_wrapper_totals(run, around)]


def _without_agent(record: dict[str, Json]) -> list[Json]:
    """The benchmark's baseline asks the model directly, and keeps its answer in place of a history."""
    if _is_text_pair(record):
        return [{"role": "user", "content": record["prompt"]}, {"role": "assistant", "content": record["completion"]}]
    if not record.get("answer") or record.get("intermediate_steps") != record["answer"]:
        return []
    return [{"role": "user", "content": record["question"]}, {"role": "assistant", "content": record["answer"]}]


def _with_reply(history: list[Json], wrapper: dict[str, Json]) -> list[Json]:
    """A logged request has the model's last reply beside its messages."""
    response = wrapper if {"choices", "candidates", "stopReason"} & wrapper.keys() else first(wrapper, *RESPONSE_KEYS)
    if response is None and (completion := word(wrapper, "completion")):
        response = {"role": "assistant", "content": completion}
    is_open = kind_of(unwrapped(history[-1])) != "reply"
    return [*history, response] if is_open and kind_of(mapping(response)) == "reply" else history


def _agent_type(steps: list[Step], format_name: str) -> str | None:
    acted = [step for step in steps if isinstance(step, Action) and step.calls]
    if not acted or not format_name.startswith("smolagents"):
        return None
    return "CodeAgent" if any(action.code is not None for action in acted) else "ToolCallingAgent"


def _whole_usage(wrapper: dict[str, Json], steps: list[Step]) -> Usage | None:
    """The run's totals. Beside a response, or a prompt that has no reply yet, `usage` is that one call's."""
    is_prompt = bool(steps) and not any(isinstance(step, Action) for step in steps)
    keys = (
        "token_counts",
        "token_usage",
        "total_usage",
        *(() if is_prompt or {"choices", "response"} & set(wrapper) else ("usage",)),
    )
    stats = mapping(dig(wrapper, "info.model_stats"))
    swe_agent = {"input": stats.get("tokens_sent"), "output": stats.get("tokens_received")}
    return read_usage(from_repr(first(wrapper, *keys))) or read_usage(swe_agent)


def _is_side_file(file: File, opened: PurePosixPath) -> bool:
    """Hugging Face's datasets keep a copy of the rows for each `map` and `filter` beside those that were saved."""
    is_copy = file.path.match("cache-*.arrow")
    return (is_copy or file.path.name in ("state.json", "dataset_info.json")) and bool(file.glob("data-*-of-*.arrow"))


HOOKS = Hooks(is_side_file=_is_side_file)
