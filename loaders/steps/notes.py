"""What a reader of the figures should know: what the dump leaves out, and usage that can't be right."""

import re

from steplens.loaders.steps.prompts import Prompt
from steplens.model import Action, Message, Step
from steplens.text import one_line, plural

_REPORT = re.compile(r"Here is the final answer from your managed agent '([^'\n]{1,80})'")
_IMAGE_TOKENS = 50_000
"""More than any provider bills for one picture."""
_UNSEEN_TOKENS = 30_000
"""Room for what is billed but never dumped, such as tool schemas."""


def unrecorded(steps: list[Step], prompts: list[Prompt], system_prompt: str | None) -> tuple[str, ...]:
    present = {
        "prompts": any(prompts),
        "the system prompt": system_prompt is not None,
        "tokens": any(step.usage for step in steps),
        "times": any(step.duration is not None for step in steps),
        "the model's name": any(step.model for step in steps),
    }
    return tuple(what for what, found in present.items() if not found)


def warnings(steps: list[Step], prompts: list[Prompt], messages: list[Message]) -> list[str]:
    found = []
    observations = (step.observation for step in steps if isinstance(step, Action) and step.observation)
    if names := sorted({name for text in observations for name in _REPORT.findall(text)}):
        found.append(
            f"The totals leave out the managed agent{'s' * (len(names) > 1)} {one_line(', '.join(names))}: "
            "a dump holds a managed agent's report, but none of its steps or tokens."
        )
    if odd := _impossible_usage(steps, prompts, messages):
        position, tokens, characters = odd[0]
        found.append(
            f"The recorded usage of {plural(len(odd), 'step')} doesn't fit the text: step {position} has {tokens:,} "
            f"input tokens for a prompt of about {characters:,} characters. Some smolagents releases miscount "
            "streamed usage, so don't rely on these tokens or their cost."
        )
    return found


def _impossible_usage(steps: list[Step], prompts: list[Prompt], messages: list[Message]) -> list[tuple[int, int, int]]:
    """Steps with over two tokens a character, or under one in a hundred: no tokenizer comes near either."""
    sizes = [len(message.text) for message in messages]
    pictured = any(message.images for message in messages)
    odd = []
    for position, (step, prompt) in enumerate(zip(steps, prompts, strict=True), 1):
        if prompt and step.usage and (tokens := step.usage.input_tokens):
            characters = sum(map(sizes.__getitem__, prompt))
            pictures = sum(len(messages[place].images) for place in prompt) if pictured else 0
            if not characters / 100 <= tokens <= 2 * characters + _UNSEEN_TOKENS + _IMAGE_TOKENS * pictures:
                odd.append((position, tokens, characters))
    return odd
