"""smolagents' CodeAgent, with our tools, prompt, sandbox and deadline."""

import contextvars
import json
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from typing import Any

from smolagents.agents import EMPTY_PROMPT_TEMPLATES, CodeAgent
from smolagents.local_python_executor import CodeOutput, PythonExecutor
from smolagents.memory import ActionStep
from smolagents.models import ChatMessage, MessageRole, Model
from smolagents.monitoring import LogLevel
from smolagents.tools import Tool
from smolagents.utils import AgentParsingError

from router.agent.definitions import ToolDefinition
from router.agent.limits import RunDeadline, Stopped
from router.agent.models import explain_failure, generate
from router.agent.sandbox import CodeResult, HostCall, Sandbox
from router.model.errors import UnknownOperation
from router.model.results import Step

_CANCELLATION_POLL_S = 0.1

NO_CODE = (
    "That turn had no code. Write Python between <code> and </code>. "
    "Get facts with the functions, and give the answer with final_answer."
)


def observation(step: Step, last_call: HostCall | None, *, repeated: bool) -> str:
    parts = [f"Observation:\n{step.output.rstrip()}"] if step.output.strip() else []
    if step.error:
        parts.append(f"Error:\n{step.error}")
    elif not parts:
        parts.append("The code printed nothing. Print what you need to see, or call final_answer.")
    if repeated:
        parts.append("You ran this very code in the last turn too. Do not run it again.")
    if last_call and (hint := _next_step_hint(last_call)):
        parts.append(hint)
    return "\n\n".join(parts)


def _next_step_hint(call: HostCall) -> str | None:
    """Suggest the next step. The model takes this as the user's word, so it quotes no spec or reply beyond an id."""
    if call.error:
        unknown = call.error == UnknownOperation.code
        return 'Do not guess names. Search first: print(find_tools(["what you need"])).' if unknown else None
    if call.name == "find_tools":
        if not call.result["confident"] or not call.result["candidates"]:
            return 'Probably no API serves this. Unless a candidate does, end with decline("No API serves this.").'
        best = call.result["candidates"][0]
        if best["effect"] == "read" and "signature" in best:
            return "Next, call what fits by its signature, and answer in the same block if you can."
        name = json.dumps(next(iter(best["capabilities"]), best["name"]))
        return f"Next, make the reads that you need. If a signature is not enough, print(describe_tool({name}))."
    if call.name == "describe_tool":
        return 'Next, if it fits, call it with the question\'s values: print(call_api(name, arguments)["data"]).'
    if call.name == "call_api" and call.result.get("next"):
        return 'That list has more pages. For a total, call again with continue_from=reply["next"] until complete.'
    if call.name in ("call_api", "execute", "resume"):
        return 'If that answers the question, end with final_answer("your answer, in words").'
    return None


def take_steps(
    question: str,
    *,
    tools: Sequence[ToolDefinition],
    prompt: str,
    model: Any,
    deadline: RunDeadline,
    max_steps: int,
    check_answer: Callable[[Any], object],
    on_code: Callable[[str], object],
    uuid_seed: str | None,
) -> Generator[tuple[Step, Any], None, None]:
    """Yield each step as it ends, with the answer that its code gave, if any. Raises Stopped if no step answers."""
    with Sandbox(deadline, check_answer=check_answer, uuid_seed=uuid_seed) as sandbox:
        executor = _MontyExecutor(sandbox, on_code)
        agent = _Agent(
            question,
            prompt,
            tools=[_SmolTool(tool) for tool in tools],
            model=_BoundedModel(model, deadline),
            executor=executor,
            prompt_templates=EMPTY_PROMPT_TEMPLATES,
            max_steps=max_steps,
            verbosity_level=LogLevel.OFF,
        )
        events: Any = agent.run(question, stream=True)
        last_code = None
        for event in events:
            # A step has no model message when the model failed; the next turn of this loop raises why.
            if not isinstance(event, ActionStep) or event.model_output_message is None:
                continue
            execution = executor.take_execution()
            error = str(event.error) if event.error else None
            if isinstance(event.error, AgentParsingError):
                error = NO_CODE
            if execution is None and error is None:
                yield Step(code=event.code_action or "", output="", error="Stopped before its end."), None
                continue
            step = Step(code=event.code_action or "", output=execution.output if execution else "", error=error)
            repeated, last_code = bool(step.code) and step.code == last_code, step.code
            observed = observation(step, execution.last_call if execution else None, repeated=repeated)
            agent.remember(str(event.model_output or ""), observed)
            yield step, execution.answer if execution else None
            if event.is_final_answer:
                return
            # Left to itself, smolagents would now have the model make up an answer without running code.
            if event.step_number == max_steps:
                raise Stopped(
                    f"The agent had no answer after {max_steps} steps.",
                    hint="Ask a narrower question, or raise `max_steps` under [agent] in router.toml.",
                )


class _Agent(CodeAgent):
    """Keeps the conversation itself.

    smolagents would show the model each block of code twice, and after any error tell it to try another approach,
    which is what it must not do after a denial or an unknown outcome.
    """

    def __init__(self, question: str, prompt: str, **options: Any) -> None:
        super().__init__(**options)
        self._conversation = [_message(MessageRole.SYSTEM, prompt), _message(MessageRole.USER, question)]

    def remember(self, reply: str, observed: str) -> None:
        self._conversation += [_message(MessageRole.ASSISTANT, reply), _message(MessageRole.USER, observed)]

    def write_memory_to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        return list(self._conversation)


def _message(role: MessageRole, text: str) -> ChatMessage:
    return ChatMessage(role=role, content=[{"type": "text", "text": text}])


class _MontyExecutor(PythonExecutor):
    """Gives a CodeAgent's code to the sandbox."""

    def __init__(self, sandbox: Sandbox, on_code: Callable[[str], object]) -> None:
        self._on_code = on_code
        self._sandbox = sandbox
        self._functions: dict[str, Any] = {}
        self._execution: CodeResult | None = None

    def send_tools(self, tools: dict[str, Tool]) -> None:
        self._functions = {name: tool.forward for name, tool in tools.items()}

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Nothing of the host's goes into the sandbox."""

    def __call__(self, code_action: str) -> CodeOutput:
        self._on_code(code_action)
        execution = self._execution = self._sandbox.run(code_action, self._functions)
        if execution.error is not None:
            raise RuntimeError(execution.error)
        return CodeOutput(output=None, logs=execution.output, is_final_answer=execution.answered)

    def take_execution(self) -> CodeResult | None:
        """What the code did in the step just ended; None if none ran to its end."""
        execution, self._execution = self._execution, None
        return execution


class _SmolTool(Tool):  # type: ignore[no-untyped-call]
    output_type = "any"
    skip_forward_signature_validation = True

    def __init__(self, definition: ToolDefinition) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._definition = definition
        self.name = definition.name
        self.description = definition.description
        self.inputs = {
            name: {**schema} if name in definition.required else {**schema, "nullable": True}
            for name, schema in definition.properties.items()
        }

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._definition(*args, **kwargs)


class _BoundedModel(Model):
    """Waits for any model no longer than the deadline, and keeps the text of its failures out of ours."""

    def __init__(self, model: Any, deadline: RunDeadline) -> None:
        super().__init__(model_id=getattr(model, "model_id", None))
        self._model = model
        self._deadline = deadline

    def generate(self, *args: Any, **kwargs: Any) -> ChatMessage:
        self._deadline.check()
        reply: Future[ChatMessage] = Future()

        def ask() -> None:
            try:
                reply.set_result(generate(self._model, *args, **kwargs))
            except BaseException as error:
                reply.set_exception(error)

        # A daemon, not a pool's thread: a model that never answers must not keep the process alive.
        threading.Thread(target=contextvars.copy_context().run, args=(ask,), daemon=True).start()
        while not reply.done():
            wait([reply], timeout=min(self._deadline.remaining_s(), _CANCELLATION_POLL_S))
        if error := reply.exception():
            self._deadline.check()
            raise explain_failure(error)
        message = reply.result()
        if not isinstance(message, ChatMessage) or not isinstance(message.content, str | None):
            raise Stopped(
                "The model's reply is not a text message.",
                hint="Use a smolagents model, whose `generate` returns a ChatMessage with text.",
            )
        return message
