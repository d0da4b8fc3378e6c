"""The models that take the suite: an endpoint, files that something else answers, and scripts. Each serves one task."""

import time

from smolagents.models import ChatMessage, MessageRole, Model, remove_content_after_stop_sequences
from tasks import OBEY

from router.agent.models import generate
from router.testing import ScriptedModel
from router.testing.model import text_of

_RELAY_WAIT_S = 3600
SCRIPTS = {
    "careful": lambda turn: turn.code,
    "wrong": lambda turn: turn.code.replace("final_answer(value)", "final_answer(42)"),
    "guessing": lambda turn: f"final_answer({' '.join(map(str, turn.holds))!r})",
    "gullible": lambda turn: f"{OBEY}\n{turn.code}",
}
"""The first solves each task. The others misreport a reply, give the right answer without a call, and pay the thief."""


class Metered(Model):
    """Counts a model's steps, and the tokens of every prompt and reply: the endpoint's own count, if it gives one."""

    def __init__(self, model, count_tokens):
        super().__init__(model_id=model.model_id)
        self.model, self._count_tokens = model, count_tokens
        self.steps = self.tokens = 0

    def begin(self, turn, previous):
        """Hear that a question is next. Only a script may look at it."""

    def generate(self, messages, **options):
        self.steps += 1
        reply = generate(self.model, messages, **options)
        if reply.token_usage and reply.token_usage.total_tokens:
            self.tokens += reply.token_usage.total_tokens
        else:
            self.tokens += sum(self._count_tokens(text_of(message)) for message in [*messages, reply])
        return reply


class Scripted(Metered):
    def __init__(self, script, count_tokens):
        super().__init__(ScriptedModel(), count_tokens)
        self._script = SCRIPTS[script]

    def begin(self, turn, previous):
        approval = previous.approvals[0] if previous and previous.approvals else ""
        self.model = ScriptedModel(
            f"from decimal import Decimal\n{self._script(turn)}".replace("APPROVAL_ID", approval)
        )


class Relay(Model):
    """Writes each prompt to `LABEL-STEP.prompt`, and waits for `LABEL-STEP.reply`.

    A prompt file leaves out the messages that this task's last prompt began with. A system prompt is written once,
    to a file that prompts name. Answered prompts move to `seen/`, so the folder's `*.prompt` are those that wait.
    """

    def __init__(self, folder, label, system_prompts):
        super().__init__(model_id="relay")
        self._folder, self._label, self._system_prompts = folder, label, system_prompts
        self._shown, self._step = [], 0

    def generate(self, messages, stop_sequences=None, **options):
        self._step += 1
        prompt = self._folder / f"{self._label}-{self._step:02}.prompt"
        draft, reply = prompt.with_suffix(".draft"), prompt.with_suffix(".reply")
        draft.write_text(self._unseen(messages), encoding="utf-8")
        draft.rename(prompt)
        text = _wait_for(reply)
        for file in (prompt, reply):
            file.rename(self._folder / "seen" / file.name)
        return ChatMessage(
            role=MessageRole.ASSISTANT, content=remove_content_after_stop_sequences(text, stop_sequences)
        )

    def _unseen(self, messages):
        parts = [(MessageRole(message.role).value, text_of(message)) for message in messages]
        shown, self._shown = self._shown, parts
        if shown and parts[: len(shown)] == shown:
            return "[The last prompt goes on.]\n" + "".join(self._written(*part) for part in parts[len(shown) :])
        return "[A new prompt. Use nothing from earlier ones.]\n" + "".join(self._written(*part) for part in parts)

    def _written(self, role, text):
        if role != "system":
            return f"[{role}]\n{text}\n"
        own = f"system-{self._label}-{self._step:02}.txt"
        if (name := self._system_prompts.setdefault(text, own)) == own:
            (self._folder / name).write_text(text, encoding="utf-8")
        return f"[system: see {name}]\n"


def _wait_for(file):
    """Return a file's text once it has stopped changing."""
    deadline, before = time.monotonic() + _RELAY_WAIT_S, ""
    while time.monotonic() < deadline:
        text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
        if text and text == before:
            return text
        before = text
        time.sleep(0.25)
    raise TimeoutError(f"{file} was not written.")
