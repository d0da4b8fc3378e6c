"""Running part of a test in a forked child."""

import multiprocessing
import traceback
import warnings
from contextlib import contextmanager

_FORK = multiprocessing.get_context("fork")


@contextmanager
def forked(work):
    """Run `work` in a child. Yields a function that waits for what it returns."""
    receiver, sender = _FORK.Pipe(duplex=False)

    def run():
        try:
            sender.send((work(), None))
        except BaseException:
            sender.send((None, traceback.format_exc()))

    def result():
        assert receiver.poll(60), "The child is stuck."
        value, failure = receiver.recv()
        assert failure is None, failure
        return value

    child = _FORK.Process(target=run)
    with warnings.catch_warnings():
        # Python 3.12 warns of a fork beside other threads, which is what these tests are about.
        warnings.simplefilter("ignore", DeprecationWarning)
        child.start()
    sender.close()
    try:
        yield result
    finally:
        child.kill()
        child.join()
        receiver.close()


def in_child(work):
    with forked(work) as result:
        return result()


def event():
    """An event that a parent and its children share."""
    return _FORK.Event()
