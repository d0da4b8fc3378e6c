"""The toolbox for asyncio. Each method runs its namesake of a local or remote toolbox on a worker thread."""

import asyncio
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import cached_property, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from router.client.conversation import RemoteConversation
from router.client.toolbox import RemoteToolbox
from router.model.errors import InvalidArguments
from router.model.results import Answer, Step
from router.runtime.cancellation import is_cancelled
from router.runtime.workers import Work, in_thread

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Make a coroutine method with this one's signature, which calls the method of that name on `self.sync`."""

    @wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if inspect.iscoroutinefunction(kwargs.get("on_step")):
            raise InvalidArguments("`on_step` cannot be a coroutine function.", hint="Iterate over `stream` instead.")
        result: T = await in_thread(lambda: getattr(self.sync, method.__name__)(*args, **kwargs), self._connections)
        return result

    return call


class AsyncToolbox:
    """`Toolbox`, with methods to await.

    A cancelled task begins no further call or step. The one under way is finished and recorded, and then
    `CancelledError` is raised, with the method's result or error as its `outcome`.
    """

    def __init__(self, open_tools: Callable[[], Any], _connections: int = 0) -> None:
        self._open_tools = open_tools
        self._connections = _connections

    @cached_property
    def sync(self) -> Any:
        """The synchronous toolbox underneath."""
        return self._open_tools()

    # The two toolboxes have the same signatures, and only the remote one can be imported from here.
    find = _awaitable(RemoteToolbox.find)
    browse = _awaitable(RemoteToolbox.browse)
    describe = _awaitable(RemoteToolbox.describe)
    call_api = _awaitable(RemoteToolbox.call_api)
    dry_run = _awaitable(RemoteToolbox.dry_run)
    resume = _awaitable(RemoteToolbox.resume)
    confirm = _awaitable(RemoteToolbox.confirm)
    reject = _awaitable(RemoteToolbox.reject)
    confirmation = _awaitable(RemoteToolbox.confirmation)
    approval_status = _awaitable(RemoteToolbox.approval_status)
    workflow_runs = _awaitable(RemoteToolbox.workflow_runs)
    cancel = _awaitable(RemoteToolbox.cancel)
    plan = _awaitable(RemoteToolbox.plan)
    execute = _awaitable(RemoteToolbox.execute)
    matches = _awaitable(RemoteToolbox.matches)
    unmask = _awaitable(RemoteToolbox.unmask)
    prompt_context = _awaitable(RemoteToolbox.prompt_context)
    record_question = _awaitable(RemoteToolbox.record_question)
    record_answer = _awaitable(RemoteToolbox.record_answer)
    ask = _awaitable(RemoteToolbox.ask)

    def stream(self, question: str, **options: Any) -> AsyncGenerator[Step | Answer, None]:
        """Do as `ask` does, and yield each step as it ends, and last the answer."""
        return _stream(lambda on_step: self.sync.ask(question, on_step=on_step, **options), self._connections)

    async def conversation(self, conversation_id: str | None = None) -> "AsyncConversation":
        """Begin a conversation, or carry on one of this caller's by its id."""
        return AsyncConversation(await in_thread(lambda: self.sync.conversation(conversation_id)), self._connections)


class AsyncConversation:
    """`Conversation`, with methods to await. It is cancelled as `AsyncToolbox` is."""

    def __init__(self, conversation: Any, _connections: int = 0) -> None:
        self._connections = _connections
        self.sync = conversation
        self.id: str = conversation.id
        self.run_id: str = conversation.run_id

    ask = _awaitable(RemoteConversation.ask)
    confirm = _awaitable(RemoteConversation.confirm)
    reject = _awaitable(RemoteConversation.reject)
    history = _awaitable(RemoteConversation.history)
    pending = _awaitable(RemoteConversation.pending)

    def stream(self, question: str, **options: Any) -> AsyncGenerator[Step | Answer, None]:
        """Do as `ask` does, and yield each step as it ends, and last the answer."""
        return _stream(lambda on_step: self.sync.ask(question, on_step=on_step, **options), self._connections)


async def _stream(
    ask: Callable[[Callable[[Step], None]], Answer], connections: int
) -> AsyncGenerator[Step | Answer, None]:
    """Yield a run's steps and its answer. The run waits for its reader, so one who has left causes no further step."""
    loop = asyncio.get_running_loop()
    steps: asyncio.Queue[Step | None] = asyncio.Queue()
    wanted = threading.Semaphore(0)

    def hand_over(step: Step) -> None:
        loop.call_soon_threadsafe(steps.put_nowait, step)
        while not (is_cancelled() or wanted.acquire(timeout=0.1)):
            if loop.is_closed():
                work.cancel()

    work = Work(partial(ask, hand_over), connections)
    work.outcome.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(steps.put_nowait, None))
    try:
        while step := await steps.get():
            yield step
            wanted.release()
    except BaseException as cause:
        await work.stop(cause)
        raise
    yield work.outcome.result()
