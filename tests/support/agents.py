"""Real smolagents agents, driven by a scripted model."""

from smolagents import ChatMessage, CodeAgent, Model, TokenUsage, ToolCallingAgent, tool
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction


def text_of(message):
    if isinstance(message.content, str):
        return message.content
    return "".join(part.get("text", "") for part in message.content)


def plain(messages):
    """smolagents messages as (role, text) pairs."""
    return [(getattr(message.role, "value", message.role), text_of(message)) for message in messages]


def code(source, thought="Next."):
    return f"Thought: {thought}\n<code>\n{source}\n</code>"


class ScriptedModel(Model):
    """Gives its replies in order, and keeps every prompt in `prompts`.

    A reply is text, an exception to raise, or a (tool name, arguments) pair. Plans and the closing call at
    `max_steps` get stock replies. Usage is characters / 4.
    """

    def __init__(self, replies, model_id="gpt-4o"):
        super().__init__(model_id=model_id)
        self.replies = iter(replies)
        self.prompts = []

    def generate(self, messages, stop_sequences=None, **_):
        self.prompts.append(plain(messages))
        if not stop_sequences:
            reply = "My best guess."
        elif "<end_plan>" in stop_sequences:
            reply = "1. Read the pages.\n2. Answer."
        else:
            reply = next(self.replies)
        if isinstance(reply, BaseException):
            raise reply
        usage = TokenUsage(sum(len(text) for _, text in self.prompts[-1]) // 4, len(str(reply)) // 4)
        if isinstance(reply, str):
            return ChatMessage("assistant", reply, token_usage=usage)
        function = ChatMessageToolCallFunction(name=reply[0], arguments=reply[1])
        call = ChatMessageToolCall(function, f"call_{len(self.prompts)}", "function")
        return ChatMessage("assistant", None, [call], token_usage=usage)


@tool
def read_page(n: int, lines: int = 60) -> str:
    """Read a page of the stock list.

    Args:
        n: Which page.
        lines: How many lines of it.
    """
    return "\n".join(f"item_{n}_{line} is on shelf {1000 * n + line + 101}" for line in range(lines))


def code_agent(replies, **options):
    return CodeAgent(**{"tools": [read_page], "model": ScriptedModel(replies), "verbosity_level": -1, **options})


def tool_agent(replies, **options):
    return ToolCallingAgent(**{"tools": [read_page], "model": ScriptedModel(replies), "verbosity_level": -1, **options})
