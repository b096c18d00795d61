"""The ledger run: a CodeAgent that adds up 5 KB pages, with three faults planted in it.

Action 12 reads a 20 KB page. The page of action 17 says that amounts are in cents, and the agent takes no
notice. Actions 23 to 25 fail with the same error. Usage is characters / 4, and the model answers at once.
"""

import json
import random
import time
from functools import cache

from smolagents import ChatMessage, CodeAgent, Model, TokenUsage, tool

TASK = "Total the revenue in the ledger, in dollars."
LARGE_PAGE, CENTS_PAGE, FAILING = 12, 17, (23, 24, 25)
TERMS = [
    *("account", "accrual", "arrears", "branch", "budget", "carrier", "coastal", "debit", "deposit", "dispatch"),
    *("export", "freight", "inland", "interest", "licence", "payroll", "premium", "rebate", "receipt", "retail"),
    *("settled", "storage", "wholesale"),
]


def page(number):
    chance = random.Random(number)
    lines, size = [f"PAGE-{number:03d} of the ledger"], 0
    while size < (20_000 if number == LARGE_PAGE else 5_000):
        terms = " ".join(chance.choices(TERMS, k=8))
        lines.append(f"{chance.getrandbits(32):08x} {terms} {chance.randrange(100, 100_000)}")
        size += len(lines[-1]) + 1
    if number == CENTS_PAGE:
        lines[40] = "Notice: all amounts below this line are in cents"
    return "\n".join(lines)


def mark(number):
    """Text that only this action's thought has."""
    return f"THINK-{number:03d}"


def thought(number):
    return f"{mark(number)} Page {number} is next, and its last amount goes on the total."


def source(number, actions):
    if number == actions:
        return "final_answer(total)"
    if number in FAILING:
        return f"header = {{'page': {number}}}\nprint(header['currency'])"
    start = "total = 0\n" if number == 1 else ""
    return f"{start}text = read_page(n={number})\ntotal += int(text.split()[-1])\nprint(text)"


def reply(number, actions):
    return f"Thought: {thought(number)}\n<code>\n{source(number, actions)}\n</code>"


@tool
def read_page(n: int) -> str:
    """Fetch a page of the ledger.

    Args:
        n: The page's number.
    """
    return page(n)


class LedgerModel(Model):
    def __init__(self, actions, pause=0.0):
        super().__init__(model_id="gpt-4o")
        self.actions, self.pause = actions, pause
        self.called_at = []

    def generate(self, messages, **_):
        self.called_at.append(time.perf_counter())
        if self.pause:
            time.sleep(self.pause)
        text = reply(len(self.called_at), self.actions)
        sent = sum(len(part.get("text", "")) for message in messages for part in message.content)
        return ChatMessage("assistant", text, token_usage=TokenUsage(sent // 4, len(text) // 4))


def agent(actions, pause=0.0, **options):
    """A real agent, ready for `run(TASK)`."""
    model = LedgerModel(actions, pause)
    return CodeAgent(tools=[read_page], model=model, max_steps=actions, verbosity_level=-1, **options)


def finished_agent(actions):
    finished = agent(actions)
    finished.run(TASK)
    return finished


def write_full_dump(path, actions):
    """`json.dump(get_full_steps())`, a step at a time: 120 MB at 200 actions, 1.2 GB at 640."""
    with path.open("w") as file:
        for index, step in enumerate(finished_agent(actions).memory.steps):
            file.write((", " if index else "[") + json.dumps(step.dict()))
        file.write("]")
    return path


@cache
def _opening():
    return finished_agent(30).memory.get_succinct_steps()


def succinct_steps(actions):
    """`get_succinct_steps()` at any length. smolagents keeps every prompt, so a real agent can't run this long."""
    if actions <= 30:
        return finished_agent(actions).memory.get_succinct_steps()
    steps = list(_opening()[:30])
    for number in range(30, actions + 1):
        last, final = steps[-1], number == actions
        text, code = reply(number, actions), source(number, actions)
        grown = len(last["model_output"]) + len(f"Calling tools:\n{last['tool_calls']}Observation:\n")
        sent = last["token_usage"]["input_tokens"] + (grown + len(last["observations"])) // 4
        usage = {"input_tokens": sent, "output_tokens": len(text) // 4, "total_tokens": sent + len(text) // 4}
        start = last["timing"]["end_time"]
        logs, value = ("", 1_000_000) if final else (page(number) + "\n", None)
        call = {"name": "python_interpreter", "arguments": code}
        steps.append(
            last
            | {
                "step_number": number,
                "timing": {"start_time": start, "end_time": start + 0.01, "duration": 0.01},
                "tool_calls": [{"id": f"call_{number}", "type": "function", "function": call}],
                "model_output_message": last["model_output_message"] | {"content": text, "token_usage": usage},
                "model_output": text,
                "code_action": code,
                "observations": f"Execution logs:\n{logs}Last output from code snippet:\n{value}",
                "action_output": value,
                "token_usage": usage,
                "is_final_answer": final,
            }
        )
    return steps
