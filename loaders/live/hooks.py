"""How the recorder listens to an agent.

smolagents' step callbacks see no task, no crash and no streamed text, and a user's callback may have edited the
step before ours runs. So three methods are wrapped, on the one agent object and never on its class.
"""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from steplens.loaders.live.capture import Capture
from steplens.model import Run

if TYPE_CHECKING:
    from steplens.loaders.live.journal import Journal
    from steplens.loaders.live.recording import Recording
    from steplens.loaders.live.turn import Turn

_ATTRIBUTE = "_steplens"


def hook_of(agent: Any) -> "Hook":
    hook: Hook = vars(agent).get(_ATTRIBUTE) or Hook(agent)
    return hook


def recorded_run(agent: Any) -> Run | None:
    """All that the recorder saw, if it saw all that is in the agent's memory."""
    hook: Hook | None = vars(agent).get(_ATTRIBUTE)
    return hook.run() if hook else None


class Hook:
    def __init__(self, agent: Any) -> None:
        self.recording: Recording | None = None
        self.journal: Journal | None = None
        self.capture: Capture | None = None
        """The agent's latest run of its own. Runs that a manager started belong to the manager's."""
        self._agent = agent
        self._managers: list[Hook] = []
        self._turns: list[Turn] = []
        self._here = threading.local()
        self._wrapped: dict[str, Any] = {}
        self._originals: dict[str, Any] = {}
        vars(agent).update({_ATTRIBUTE: self, "__getstate__": self._unhooked_state})

    def listen(self, recording: "Recording") -> None:
        self.recording = recording
        self._install()

    def release(self, manager: "Hook | None" = None) -> None:
        """Stop recording for this manager, or on the agent's own account. The last release takes the wrappers off."""
        if manager is None:
            self.recording = None
        elif manager in self._managers:
            self._managers.remove(manager)
        if self.recording is None and not self._managers and self._wrapped:
            state = self._unhooked_state()
            wrapped, self._wrapped = self._wrapped, {}
            for name, wrapper in wrapped.items():
                if vars(self._agent).get(name) == wrapper:
                    del vars(self._agent)[name]
                    vars(self._agent).update({name: state[name]} if name in state else {})
            for member in self._members():
                member.release(self)

    def run(self) -> Run | None:
        memory = self._agent.memory
        if self.capture is None or (self.journal and self.journal.broken):
            return None
        if not self._turns and not (memory.steps and all(map(self.capture.knows, memory.steps))):
            return None
        if self.journal is None:
            self.capture.review(memory.system_prompt, memory.steps)
            return self.capture.run()
        with self.journal.lock:
            if not self._turns:
                self.capture.review(memory.system_prompt, memory.steps)
            return replace(self.capture.run(), id=self.journal.run_id)

    def _install(self) -> None:
        if not self._wrapped:
            wrappers = {"_run_stream": self._run_stream, "_finalize_step": self._finalize_step}
            self._wrapped = {**wrappers, "provide_final_answer": self._provide_final_answer}
            for name in self._wrapped:
                self._originals.setdefault(name, getattr(self._agent, name))
            self._own = {name: vars(self._agent)[name] for name in self._wrapped if name in vars(self._agent)}
            vars(self._agent).update(self._wrapped)

    def _unhooked_state(self) -> dict[str, Any]:
        """A copy of the agent must not run the original's methods."""
        ours = (_ATTRIBUTE, "__getstate__", *self._wrapped)
        state = {name: value for name, value in vars(self._agent).items() if name not in ours}
        return state | self._own if self._wrapped else state

    def _members(self) -> list["Hook"]:
        return [hook_of(member) for member in self._agent.managed_agents.values() if hasattr(member, "_run_stream")]

    def _begin(self, task: str, images: Any) -> "Turn | None":
        from steplens.loaders.live.turn import Turn

        callers = [turn for manager in self._managers for turn in manager._turns]
        if callers:
            caller = max(callers, key=lambda turn: turn.began)
            with caller.journal.lock:
                turn = Turn(self._agent, caller.journal, caller.capture.child(), nested=True)
                turn.begin(task, images)
        elif self.recording:
            turn = self._begin_own(self.recording, task, images)
        else:
            return None
        for member in self._members():
            if self not in member._managers:
                member._managers.append(self)
            member._install()
        self._turns.append(turn)
        return turn

    def _begin_own(self, recording: "Recording", task: str, images: Any) -> "Turn":
        from steplens.loaders.live.turn import Turn

        earlier = self.capture if len(self._agent.memory.steps) > 1 else None
        if earlier and self.journal and recording.continues(self.journal):
            turn = Turn(self._agent, self.journal, earlier, nested=False)
            turn.begin(task, images)
            if self.journal.usable:
                return turn
            self.journal.stop()  # The run was deleted since its last turn.
        self.journal = recording.new_journal()
        self.capture = Capture(self.journal)
        turn = Turn(self._agent, self.journal, self.capture, nested=False)
        with self.journal.change():
            self.journal.start()
            self.capture.set(state="running", name=recording.name)
            if earlier and any(map(earlier.knows, self._agent.memory.steps)):
                self.capture.carry_on(earlier)
            turn.begin(task, images)
        recording.announce(self.journal)
        return turn

    def _run_stream(self, *args: Any, **options: Any) -> Generator[Any, None, None]:
        stream = self._originals["_run_stream"](*args, **options)
        turn = self._begin(options.get("task", args[0] if args else ""), options.get("images"))
        if turn is None:
            yield from stream
            return
        self._here.turn = turn
        with closing(stream):
            try:
                for event in stream:
                    turn.see(event)
                    yield event
                    self._here.turn = turn  # The reader of a stream may move to another thread.
                turn.end(None)
            except BaseException as error:
                turn.end(error)
                raise
            finally:
                self._here.turn = None
                self._turns.remove(turn)

    def _finalize_step(self, memory_step: Any) -> Any:
        turn: Turn | None = getattr(self._here, "turn", None)
        if turn is None or turn.ended:
            return self._originals["_finalize_step"](memory_step)
        turn.before_callbacks(memory_step)
        result = self._originals["_finalize_step"](memory_step)
        turn.after_callbacks(memory_step)
        return result

    def _provide_final_answer(self, *args: Any, **options: Any) -> Any:
        turn: Turn | None = getattr(self._here, "turn", None)
        provide, model = self._originals["provide_final_answer"], self._agent.model
        if turn is None or isinstance(model, _Overheard) or len(self._turns) > 1:
            return provide(*args, **options)
        self._agent.model = _Overheard(model, lambda messages: setattr(turn, "closing_prompt", messages))
        try:
            return provide(*args, **options)
        finally:
            self._agent.model = model


class _Overheard:
    """Stands in for a model during one call. The model itself may be serving other agents."""

    def __init__(self, model: Any, hear: Callable[[Any], None]) -> None:
        vars(self).update(_model=model, _hear=hear)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    def __call__(self, messages: Any, *args: Any, **options: Any) -> Any:
        self._hear(messages)
        return self._model(messages, *args, **options)

    def generate(self, messages: Any, *args: Any, **options: Any) -> Any:
        self._hear(messages)
        return self._model.generate(messages, *args, **options)
