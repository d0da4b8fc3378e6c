"""Releasing locks and transactions at whatever point Ctrl-C interrupts the code.

A signal handler can raise in the main thread as any Python function starts, and as any call returns.
That includes the start of `__exit__`, so a `with` block alone does not promise that its clean-up runs.
"""

import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, _GeneratorContextManager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def is_interrupt(error: BaseException) -> bool:
    """Say whether the error is Ctrl-C or the like, which may have left a library's state half changed."""
    return not isinstance(error, Exception)


def contextmanager(function: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T]]:
    """Like `contextlib.contextmanager`, but the generator is closed even if `__enter__` or `__exit__` is interrupted.

    Otherwise it would stay suspended, with all that it holds, for as long as anything kept the traceback.
    The result is for `with` statements only, and not for an `ExitStack`.
    """

    @wraps(function)
    def start(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[T]:
        return _Block(function, args, kwargs)  # type: ignore[arg-type]

    return start


class _Block(_GeneratorContextManager[Any]):
    gen: Generator[Any, None, None]

    @property
    def __exit__(self) -> Callable[..., bool | None]:
        # Only the `with` statement refers to this callable, so it dies as the statement is left, however that happens.
        finish, generator = partial(self._finish), self.gen
        self._watch: object = weakref.ref(finish, lambda _: generator.close())
        return finish

    def _finish(self, *error: Any) -> bool | None:
        suppressed = super().__exit__(*error)
        self._watch = None
        return suppressed
