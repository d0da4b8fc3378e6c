"""Raising KeyboardInterrupt at each place where Python would run a signal handler."""

import sys
from itertools import count

_FINALISERS = ("__del__", "remove", "_remove", "_finalize_fairy")


def interruptions(work, *, step=1):
    """Run `work` again and again, interrupted `step` places later each time, until it gets to its end.

    Yields each error, whose traceback keeps the interrupted frames alive as an `except` block or a REPL would.
    """
    for place in count(0, step):
        places = count()

        def interrupt(frame, event, _, place=place, places=places):
            if event in ("call", "c_return") and next(places) >= place and not _in_finaliser(frame):
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            work()
            sys.setprofile(None)
        except BaseException as error:
            sys.setprofile(None)
            if not _came_of_interrupt(error):
                raise
            yield error
        else:
            return


def _came_of_interrupt(error):
    """A library's clean-up may fail in turn."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _came_of_interrupt(error.__context__))


def _in_finaliser(frame):
    """Python ignores what is raised there."""
    while frame and frame.f_code.co_name not in _FINALISERS:
        frame = frame.f_back
    return frame is not None
