"""Awaiting synchronous work on a thread, without abandoning it when the task is cancelled."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import anyio

from router.runtime.cancellation import cancelled_by

T = TypeVar("T")
MAX_THREADS = 64
# A loop's default pool has only a few threads, and slow models would keep its name lookups waiting.
_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[int, ThreadPoolExecutor]] = WeakKeyDictionary()


class Work(Generic[T]):
    """A function that has been handed to a worker thread."""

    def __init__(self, function: Callable[[], T], connections: int = 0) -> None:
        """A toolbox that has more `connections` than a loop has threads gets a thread for each."""
        pools, size = _pools.setdefault(asyncio.get_running_loop(), {}), max(MAX_THREADS, connections)
        if size not in pools:
            pools[size] = ThreadPoolExecutor(size, thread_name_prefix="router-async")
        self._signal = threading.Event()
        self.outcome = pools[size].submit(cancelled_by(self._signal, function))

    def cancel(self) -> bool:
        """Tell the function to start nothing new. Returns True if it had not started, and so never will."""
        self._signal.set()
        return self.outcome.cancel()

    async def wait(self) -> None:
        """Wait for its end. Cancelling this wait does nothing to the work."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The loop has closed if a cancelled task left a read to finish alone.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        self.outcome.add_done_callback(wake)
        await ended.wait()

    async def outlast_cancellation(self) -> None:
        """Wait for its end despite cancellation, so that the host does not close the router under a write.

        anyio's scopes cancel at every await, which is why the wait is shielded.
        """
        with anyio.CancelScope(shield=True):
            while not self.outcome.done():
                with suppress(asyncio.CancelledError):
                    await self.wait()

    async def stop(self, cause: BaseException) -> None:
        """Cancel the work, wait for what it has begun, and leave its result or error in `cause.outcome`."""
        outcome = None
        if not self.cancel():
            await self.outlast_cancellation()
            outcome = self.outcome.exception() or self.outcome.result()
        vars(cause)["outcome"] = outcome


async def in_thread(function: Callable[[], T], connections: int = 0) -> T:
    """Run the function on a worker thread. Cancellation is raised once the function has ended."""
    work = Work(function, connections)
    try:
        await work.wait()
    except asyncio.CancelledError as cancelled:
        await work.stop(cancelled)
        raise
    return work.outcome.result()
