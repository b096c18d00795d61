"""Small runs written directly, for what is easier to state than to script."""

from steplens import simulate
from steplens.model import Action, Agent, Task, ToolCall, Usage
from steplens.prompts import split_observation
from tests.support.runs import build

FILLER = "nothing to see on this line\n"


def act(observation="ok", code="pass", **fields):
    call = ToolCall("python_interpreter", code, "call")
    return Action(**{"output": code, "code": code, "calls": (call,), "observation": observation, **fields})


def long(text="", lines=100):
    """An observation with `text` in its middle."""
    return FILLER * (lines // 2) + text + "\n" + FILLER * (lines // 2)


def run_of(*steps, task="Do it.", model=None, system_prompt="Be brief.", **facts):
    opening = [Task(text=task)] if task else []
    return build(*opening, *steps, system_prompt=system_prompt, agent=Agent(model=model), **facts)


def uniform(calls, **facts):
    """A system prompt of 2,500 tokens, outputs of 200 and observations of 1,500, where a word is a token."""
    steps = [
        Action(output="say " * 200, observation="see " * 1497, usage=Usage(2500 + 1700 * place, 200))
        for place in range(calls)
    ]
    return run_of(*steps, task=None, system_prompt="rule " * 2500, **facts)


def seen(run, spec, position=None):
    """The history of a call, by default the last."""
    return [m for m in simulate(run, spec).prompts.at(position or len(run.steps)) if m.part != "system"]


def parts(run, spec, position=None):
    return [(message.step, message.part) for message in seen(run, spec, position)]


def observations(run, spec, position=None):
    messages = seen(run, spec, position)
    return {m.step: split_observation(m.text)[1] for m in messages if m.part == "observation"}


def every_prompt(prompts):
    return [[(m.role, m.text) for m in prompts.at(call.step)] for call in prompts.calls]
