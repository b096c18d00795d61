"""Applies policies to a running smolagents agent. Everything here is copied into exported callbacks."""

from collections.abc import Callable, Sequence
from typing import Any

from smolagents import ActionStep, ChatMessage, MessageRole, PlanningStep, TaskStep

from steplens.pruning.memory import Changes, Message, Policy, Pruner

KINDS = {"assistant": "output", "tool-call": "call", "user": "image", "tool-response": "error"}


def read_message(chat: Any, step: Any, key: int, position: int) -> Message:
    parts = chat.content if isinstance(chat.content, list) else [{"text": chat.content or ""}]
    role, text = MessageRole(chat.role).value, "".join(part.get("text", "") for part in parts)
    images = tuple(part["image"] for part in parts if "image" in part)
    kind = "task" if isinstance(step, TaskStep) else "plan" if isinstance(step, PlanningStep) else "other"
    heading = "Observation:\n" if role == "tool-response" and text.startswith("Observation:\n") else ""
    if isinstance(step, ActionStep):
        kind = "observation" if heading else KINDS.get(role, "other")
    return Message(key, kind, role, heading, text[len(heading) :], images, position, getattr(step, "step_number", 0))


def write_message(message: Message) -> Any:
    images = [{"type": "image", "image": image} for image in message.images]
    return ChatMessage(MessageRole(message.role), [{"type": "text", "text": message.heading + message.text}, *images])


def pruned_messages(memory: Any, chains: Sequence[Sequence[Policy]], summary_mode: bool) -> list[Any]:
    """Replays the agent's steps through the policies. The steps themselves stay whole."""
    pruner, position = Pruner(chains, memory.system_prompt.system_prompt), 1
    originals: dict[float, Any] = {}
    shown: Changes = {}
    new: list[Message] = []
    for step in memory.steps:
        for chat in step.to_messages():
            key = len(originals)
            originals[key] = chat
            new.append(read_message(chat, step, key, position))
            shown[key] = new[-1]
        if isinstance(step, ActionStep):
            shown |= pruner.after_action(new, step.step_number)
            new, position = [], position + 1
    hidden = ("plan", "output") if summary_mode else ()
    kept = [message for key in sorted(shown) if (message := shown[key]) and message.kind not in hidden]
    history = [originals[message.key] if message.whole else write_message(message) for message in kept]
    return [*memory.system_prompt.to_messages(summary_mode=summary_mode), *history]


def as_callback(policies: Callable[[], Sequence[Sequence[Policy]]]) -> Callable[[Any, Any], None]:
    def callback(memory_step: Any, agent: Any) -> None:
        def write_memory_to_messages(summary_mode: bool = False) -> list[Any]:
            return pruned_messages(agent.memory, policies(), summary_mode)

        agent.write_memory_to_messages = write_memory_to_messages

    return callback
