"""smolagents steps, from 1.9 on: full and succinct dumps, a RunResult's list, callback logs and their reprs."""

from steplens.builder import RunBuilder
from steplens.errors import MAX_STEPS, InputError
from steplens.loaders.steps import notes, turns
from steplens.loaders.steps.fields import fields_of, first, read_step, text_of
from steplens.loaders.steps.prompts import Prompt, add_pictures, pool_prompts
from steplens.loaders.steps.shapes import PROMPT_KEYS, is_certain, shape_of
from steplens.loaders.usage import read_usage
from steplens.model import Action, Agent, Json, Message, Run, Step, Usage
from steplens.prompts import recover_observations

FORMAT = "smolagents steps"

_USAGE_KEYS = ("token_usage", "token_counts", "usage", "total_token_usage", "tokens")


def claims(value: Json) -> bool:
    return isinstance(value, list) and any(map(is_certain, value[:200]))


def read(value: Json, wrapper: dict[str, Json]) -> list[Run]:
    if len(value) > MAX_STEPS:
        raise InputError(f"The run is past the limit of {MAX_STEPS:,} steps.")
    steps: list[Step] = []
    dumped: list[list[Json] | None] = []
    for raw in value:
        shape = shape_of(raw)
        key = _prompt_key(raw) if shape in ("action", "plan") else None
        dumped.append(None if key is None else raw[key])
        steps.append(read_step(raw if key is None else {k: v for k, v in raw.items() if k != key}, shape))
    builder = RunBuilder()
    prompts = pool_prompts(steps, dumped, builder)
    builder = add_pictures(steps, prompts, builder)
    turns.mark_starts(steps, prompts, builder.messages, _text(wrapper, "task", "question", "query", "prompt"))
    turns.mark_ends(steps, text_of(wrapper.get("output")) if wrapper.get("state") == "success" else None)
    for step, prompt in zip(steps, prompts, strict=True):
        builder.add(step, prompt)
    system_prompt = _system_prompt(steps, prompts, builder.messages) or _text(wrapper, "system_prompt")
    agent = Agent(name=_text(wrapper, "agent_name"), model=_text(wrapper, "model_id", "model", "model_name"))
    run = builder.build(
        format=FORMAT,
        system_prompt=system_prompt,
        agent=agent,
        usage=None if any(step.usage for step in steps) else _whole_usage(wrapper),
        unrecorded=notes.unrecorded(steps, prompts, system_prompt),
        warnings=tuple(notes.warnings(steps, prompts, builder.messages)),
    )
    return [recover_observations(run)]


def _prompt_key(raw: dict[str, Json]) -> str | None:
    return next((key for key in PROMPT_KEYS if isinstance(raw.get(key), list) and raw[key]), None)


def _system_prompt(steps: list[Step], prompts: list[Prompt], messages: list[Message]) -> str | None:
    for step, prompt in zip(steps, prompts, strict=True):
        if isinstance(step, Action) and prompt and messages[prompt[0]].role == "system":
            return messages[prompt[0]].text
    return next((text_of(step.raw["system_prompt"]) for step in steps[:2] if shape_of(step.raw) == "system"), None)


def _text(wrapper: dict[str, Json], *keys: str) -> str | None:
    """A fact that the wrapper has, itself or in a group such as `config`."""
    groups = [wrapper, *(item for item in wrapper.values() if isinstance(item, dict))]
    return next((text for group in groups for key in keys if isinstance(text := group.get(key), str) and text), None)


def _whole_usage(wrapper: dict[str, Json]) -> Usage | None:
    usage = read_usage(fields_of(first(wrapper, *_USAGE_KEYS)))
    return usage if usage is not None and usage.input_tokens else None
