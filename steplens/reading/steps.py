"""Steps in full. A long text is shown once, and each cut says how to get the rest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple

from steplens.compare.alignment import texts
from steplens.model import Action, Image, Json, Run, Step, Task
from steplens.model.describe import STATUS_WORDS, as_text, label
from steplens.prompts import prompts_of
from steplens.sets.run_summary import facts_of
from steplens.sets.summary_output import errors_text
from steplens.text import clean, count, one_line, plural, seconds

INDENT = "    "
_SHORTEST_REPEAT = 200
"""A shorter text is printed again, since looking it up would take more than it saves."""


class StepText(NamedTuple):
    heading: str
    text: str


class TextBlock(NamedTuple):
    """One or more lines, each of which goes behind the margin."""

    role: Literal["title", "heading", "text", "code"]
    margin: str
    text: str


@dataclass
class StepReader:
    """Turns steps into blocks of text or JSON. One reader serves one reply, in which it repeats no long text."""

    max_chars: int = 0
    """The most of each text to show, or 0 for all."""
    rest: str = ""
    """How to get what was cut, with `{step}` for the step's position."""
    detailed: bool = False
    """Whether to add the system prompt, other prompt text, and reasoning."""
    _shown: dict[str, str] = field(default_factory=dict, init=False)

    def blocks(
        self, run: Run, steps: Iterable[Step], margin: str = "", outer: int | None = None
    ) -> Iterator[TextBlock]:
        """`outer` is the top agent's step, for a sub-agent's run."""
        prompt_text = prompt_sections(run) if self.detailed else {}
        for step in steps:
            yield TextBlock("text", "", "")
            yield TextBlock("title", margin, f"── {step_heading(run, step, self.detailed)}")
            for section in [*prompt_text.get(step.position, ()), *step_sections(step, self.detailed)]:
                yield from self._section_blocks(section, margin, outer or step.position)
            for child in step.children if isinstance(step, Action) else ():
                inner = f"{margin}{INDENT}│ "
                yield TextBlock("heading", f"{margin}  ", "Sub-agent")
                yield TextBlock("title", inner, run_heading(child))
                yield from self.blocks(child, child.steps, inner, outer or step.position)
            if step.position == len(run.steps) and run.fatal_error is not None:
                yield from self._section_blocks(StepText("Error", run.fatal_error), margin, outer or step.position)
        if not run.steps and run.fatal_error is not None:
            yield from (
                TextBlock("heading", f"{margin}  ", "Error"),
                TextBlock("text", margin + INDENT, run.fatal_error),
            )

    def json(self, run: Run, steps: Iterable[Step], outer: int | None = None) -> list[Json]:
        prompt_text = prompt_sections(run) if self.detailed else {}
        found: list[Json] = []
        for step in steps:
            top = outer or step.position
            sections = [*prompt_text.get(step.position, ()), *step_sections(step, self.detailed)]
            children = step.children if isinstance(step, Action) else ()
            found.append(
                {
                    "step": step.position,
                    "kind": step.kind,
                    "texts": [{"heading": own.heading, "text": self._shortened(own, top)} for own in sections],
                    "sub_agents": [self.json(child, child.steps, top) for child in children],
                }
            )
        return found

    def _section_blocks(self, section: StepText, margin: str, position: int) -> Iterator[TextBlock]:
        yield TextBlock("heading", f"{margin}  ", section.heading)
        yield TextBlock(
            "code" if section.heading == "Code" else "text", margin + INDENT, self._shortened(section, position)
        )

    def _shortened(self, section: StepText, position: int) -> str:
        text = section.text.strip("\n")
        if text in self._shown:
            return f"[The same as {self._shown[text]}.]"
        if len(text) >= _SHORTEST_REPEAT:
            self._shown[text] = f"the {section.heading.lower()} of step {position}"
        return cut(text, self.max_chars, self.rest.format(step=position))


def cut(text: str, max_chars: int, rest: str) -> str:
    """The start and the end of a long text, with a note between them. 0 keeps all."""
    note = f"\n[{len(text) - max_chars:,} characters cut. For all of it: {rest}]\n"
    if not max_chars or len(text) <= max_chars + len(note):
        return text
    tail = max_chars // 3
    return text[: max_chars - tail] + note + text[len(text) - tail :]


def plain(blocks: Iterable[TextBlock]) -> str:
    return "\n".join(indented(clean(block.text), block.margin) for block in blocks)


def indented(text: str, margin: str) -> str:
    return "\n".join((margin + line).rstrip() for line in text.splitlines())


def run_heading(run: Run) -> str:
    total = facts_of(run)
    facts = [run.name, run.agent.name, run.model, plural(total.steps, "step"), errors_text(total)]
    if total.input_tokens is not None:
        at_least = "at least " if total.calls_without_usage else ""
        facts.append(f"{at_least}{count(total.input_tokens)} tokens in, {count(total.output_tokens)} out")
    return _joined([STATUS_WORDS[total.status], *facts])


def step_heading(run: Run, step: Step, detailed: bool = False) -> str:
    facts: list[str | None] = [f"{step.position}. {label(run, step)}"]
    if step.duration is not None:
        facts.append(seconds(step.duration))
    if step.usage is not None:
        facts.append(f"{count(step.usage.input_tokens)} tokens in, {count(step.usage.output_tokens)} out")
        if detailed and step.usage.cached_tokens:
            facts.append(f"{count(step.usage.cached_tokens)} cached")
    if detailed:
        facts.append(step.model)
    if isinstance(step, Action) and step.crashed:
        facts.append("crashed")
    return _joined(facts)


def step_sections(step: Step, detailed: bool = False) -> list[StepText]:
    """A step's own texts in reading order, whole."""
    sections = []
    if detailed and isinstance(step, Action) and step.reasoning:
        sections.append(StepText("Reasoning", step.reasoning))
    found = texts(step)
    answer = found.get("Answer", "").strip()
    for heading, text in found.items():
        if heading not in ("Thought", "Observation") or text.strip() != answer:
            sections.append(StepText(heading, text))
    if isinstance(step, Action | Task) and step.images:
        sections.append(StepText("Images", _image_sizes(step.images)))
    if isinstance(step, Action) and step.pruned_to is not None:
        sections.append(StepText("Observation later pruned to", step.pruned_to or "(nothing)"))
    return sections


def prompt_sections(run: Run) -> dict[int, list[StepText]]:
    """The messages that no step holds, each under the first step that sent it. The system prompt is under step 1."""
    prompts = prompts_of(run)
    seen: set[str] = set()
    found: defaultdict[int, list[StepText]] = defaultdict(list)
    for call in prompts.calls:
        for index in (*call.before, *(index for splice in call.edit for index in splice.insert), *call.after):
            message = prompts.pool[index]
            if (message.step and message.part not in ("system", "template")) or message.text in seen:
                continue
            if message.part == "system":
                found[1 if call is prompts.calls[0] else call.step].append(StepText("System prompt", message.text))
            else:
                found[call.step].append(StepText(f"Prompt message ({message.role})", message.text))
            seen.add(message.text)
    if run.system_prompt and run.system_prompt not in seen:
        found[1].insert(0, StepText("System prompt", run.system_prompt))
    return found


def setup_text(run: Run) -> str:
    """What a run has besides its steps: its source's own fields, such as the expected calls, and its prompt."""
    sections = [StepText(one_line(name), as_text(value)) for name, value in run.metadata.items()]
    if run.score and run.score.expected:
        sections.append(StepText("Expected answer", run.score.expected))
    sections += (section for own in prompt_sections(run).values() for section in own)
    blocks = (
        [TextBlock("heading", "", section.heading), TextBlock("text", INDENT, section.text)] for section in sections
    )
    return plain(chain.from_iterable(blocks)) or "The source records nothing besides the steps."


def _joined(facts: list[str | None]) -> str:
    return " · ".join(one_line(fact) for fact in facts if fact)


def _image_sizes(images: tuple[Image, ...]) -> str:
    return ", ".join(f"{image.width}×{image.height}" if image.width else "size unknown" for image in images)
