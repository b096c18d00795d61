from dataclasses import replace

from steplens.model import Action, Agent, Error, Parent, Run, Task, ToolCall, ToolResult, Usage
from steplens.sets.run_rows import rows_of


def calling(tool, text, *, failed=False):
    calls, results = [ToolCall(tool, {}, "1")], [ToolResult("1", text, failed)]
    return Action(calls=calls, results=results, observation=text, usage=Usage(2000, 10), duration=1.0)


def retried(*steps):
    """A parent, and a run that inherits all of its steps."""
    shared = [
        Task(text="Count the pears."),
        calling("read", "pear " * 300),
        calling("fetch", "KeyError: 'shelf'", failed=True),
        Action(error=Error("AgentParsingError", "No code block."), usage=Usage(2000, 10)),
    ]
    parent = Run(steps=shared, agent=Agent(model="gpt-4o"))
    return parent, replace(parent, steps=(*parent.steps, *steps), parent=Parent("a" * 12, len(shared)))


def test_inherited_calls_and_failures_count_only_in_the_parent():
    parent, retry = map(rows_of, retried(calling("count", "14")))
    assert [call.tool for call in parent.calls] == ["read", "fetch"]
    assert [cause.step for cause in parent.causes] == [3, 4]
    assert ([call.tool for call in retry.calls], retry.causes) == (["count"], [])
    assert {tool.tool: (tool.calls, tool.failures) for tool in retry.tools} == {
        "read": (0, 0),
        "fetch": (0, 0),
        "count": (1, 0),
    }
    assert [step.duration for step in retry.steps] == [None, None, None, None, 1.0]


def test_a_retry_pays_for_sending_inherited_results_again():
    parent, retry = map(rows_of, retried(calling("count", "14")))
    made, resent = parent.tools[0], retry.tools[0]
    assert (made.sent_tokens, resent.sent_tokens, resent.tokens) == (2 * made.tokens, made.tokens, 0)
    assert resent.cost_usd > 0


def test_a_tool_that_worked_in_an_inherited_step_is_not_broken():
    _, retry = retried(calling("read", "It is torn.", failed=True))
    assert [(cause.step, cause.outside) for cause in rows_of(retry).causes] == [(5, False)]
