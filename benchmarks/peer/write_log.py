"""Runs in Inspect's environment. Plays the script on standard input, and logs it in the folder that is named."""

import json
import sys

import inspect_ai
from inspect_ai import dataset, model, solver, tool

script = json.load(sys.stdin)
pages = iter(script["pages"])


@tool.tool
def python():
    async def run(code: str):
        """Run Python.

        Args:
            code: What to run.
        """
        if (page := next(pages)) is None:
            raise tool.ToolError("KeyError: 'currency'")
        return page

    return run


def respond(messages, *_):
    done = sum(message.role == "assistant" for message in messages)
    thought, code = script["thoughts"][done], script["code"][done]
    if done + 1 < len(script["thoughts"]):
        reply = model.ModelOutput.for_tool_call("script", "python", {"code": code}, content=thought)
    else:
        reply = model.ModelOutput.from_content("script", thought)
    sent, written = sum(len(message.text) for message in messages) // 4, len(thought + code) // 4
    reply.usage = model.ModelUsage(input_tokens=sent, output_tokens=written, total_tokens=sent + written)
    return reply


opening = [model.ChatMessageSystem(content=script["system"]), model.ChatMessageUser(content=script["task"])]
task = inspect_ai.Task(
    [dataset.Sample(opening, id=1)], solver=[solver.use_tools(python()), solver.generate()], name="ledger"
)
scripted = model.get_model("mockllm/model", custom_outputs=respond)
[log] = inspect_ai.eval(task, model=scripted, log_dir=sys.argv[1], display="none", max_tool_output=50_000)
sys.exit(None if log.status == "success" else f"The evaluation failed: {log.error}")
