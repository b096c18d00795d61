"""Long traces in the shapes that frameworks give them, as the spans of OTLP JSON, in the order in which they end."""

import json
import random
from contextlib import contextmanager
from itertools import count

SHAPES = ("agent", "graph", "layers", "chat", "steps")
"""Calls and tools under an agent; each in a node of its own; each call traced twice; no agent; smolagents' steps."""


class Trace:
    """`variety` is the chance of each oddity. A prompt has the last `window` messages, or with None all of them."""

    def __init__(self, seed, shape="agent", *, variety=0.0, window=None, session=None, start=1_700_000_000):
        self.spans, self.history = [], []
        self._chance = random.Random(seed)
        self._shape, self._variety, self._window, self._session = shape, variety, window, session
        self._clock = count(start * 10**9, 10**8)
        self._task = f"Check the stock of branch {self._id(24)}."

    def turn(self, calls):
        """Adds a trace that goes on from the one before."""
        self._trace, self._open = self._id(128), [""]
        self._agent("keeper", self.history, self._task, calls)
        self._task = f"Now the stock of branch {self._id(24)}."
        return self

    def _id(self, bits):
        return f"{self._chance.getrandbits(bits) | 1:0{bits // 4}x}"

    def _sometimes(self):
        return self._chance.random() < self._variety

    @contextmanager
    def _span(self, name, attributes=None):
        span = {"traceId": self._trace, "spanId": self._id(64), "parentSpanId": self._open[-1], "name": name}
        span |= {"startTimeUnixNano": next(self._clock), "attributes": dict(attributes or {})}
        if self._session:
            span["attributes"]["session.id"] = self._session
        self._open.append(span["spanId"])
        yield span
        self._open.pop()
        pairs = [{"key": key, "value": _typed(value)} for key, value in span["attributes"].items()]
        self.spans.append(span | {"endTimeUnixNano": next(self._clock), "attributes": pairs})

    @contextmanager
    def _span_in(self, shape, name, attributes=None):
        if self._shape == shape:
            with self._span(name, attributes):
                yield
        else:
            yield

    def _agent(self, name, history, task, calls):
        facts = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        history.append({"role": "user", "content": f"New task:\n{task}" if self._shape == "steps" else task})
        with self._span(f"invoke_agent {name}", None if self._shape == "chat" else facts):
            for number in range(1, calls + 1):
                with self._span_in("steps", f"Step {number}", {"openinference.span.kind": "CHAIN"}):
                    self._step(name, history, is_last=number == calls)

    def _step(self, agent, history, *, is_last):
        speaks = is_last or (self._shape == "chat" and self._sometimes())
        asked = [] if speaks else [self._tool_call() for _ in range(1 + self._sometimes())]
        reply = {"role": "assistant", "content": f"Shelf {self._id(24)} is next.", "tool_calls": asked}
        with self._span_in("graph", "model"):
            self._call(agent, history, reply)
        history.append(reply)
        if speaks and not is_last:
            history.append({"role": "user", "content": f"And shelf {self._id(24)}?"})
        for call in asked:
            with self._span_in("graph", "tools"):
                history.append({"role": "tool", "tool_call_id": call["id"], "content": self._tool(call)})

    def _tool_call(self):
        name = self._chance.choice(["count", "weigh", "ask_clerk"]) if self._sometimes() else "read"
        function = {"name": name, "arguments": json.dumps({"shelf": self._id(16)})}
        return {"id": f"call_{self._id(32)}", "type": "function", "function": function}

    def _call(self, agent, history, reply):
        recent = history[1:] if self._window is None else history[1:][-self._window :]
        prompt = [{"role": "system", "content": f"You are the {agent}."}, history[0], *recent]
        facts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
        facts |= {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps([reply])}
        if not self._sometimes():
            facts |= {"gen_ai.usage.input_tokens": 50 * len(history), "gen_ai.usage.output_tokens": 20}
        name = "Model.generate" if self._shape == "steps" else "chat gpt-4o"
        with self._span_in("layers", "call_llm", facts), self._span(name, facts) as span:
            if self._sometimes():
                span["droppedAttributesCount"] = 3
                del span["attributes"]["gen_ai.input.messages"]

    def _tool(self, call):
        name, result = call["function"]["name"], " ".join(f"item {self._id(32)}" for _ in range(20))
        facts = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": call["id"]}
        facts |= {"gen_ai.tool.call.arguments": call["function"]["arguments"], "gen_ai.tool.call.result": result}
        with self._span(f"execute_tool {name}", facts) as span:
            if name == "ask_clerk" and len(self._open) < 6:
                self._agent("clerk", [], f"Count shelf {self._id(24)}.", self._chance.randint(1, 3))
            if self._sometimes():
                with self._span("GET /stock"):
                    span["status"] = {"code": 2, "message": "TimeoutError: No answer"}
            if self._sometimes():
                span["attributes"]["gen_ai.tool.description"] = f"Version {self._chance.randint(1, 3)}"
        return result


def _typed(value):
    return {"intValue": value} if isinstance(value, int) else {"stringValue": value}


def request_of(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}
