"""`router demo` from start to finish."""

import signal
import time
from contextlib import ExitStack, suppress

from rich.console import Console

from router.demo.console import with_console
from router.demo.providers import SimulatedProviders
from router.demo.screen import show
from router.demo.tour import take_tour
from router.exact import exactjson


def run(*, serve: bool, console: bool, as_json: bool) -> None:
    """Print the tour. With `serve`, return only after Ctrl-C or SIGTERM; that needs the main thread."""
    with SimulatedProviders() as providers, ExitStack() as stack:
        tour = take_tour(providers, serving=serve)
        if console:
            tour = stack.enter_context(with_console(tour, providers))
        stack.enter_context(suppress(KeyboardInterrupt))
        if serve:
            # Before printing: whoever reads the output may send the signal at once.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        if as_json:
            print(exactjson.text(tour, indent=2), flush=True)
        else:
            show(tour, Console())
        while serve:
            time.sleep(0.5)  # Short, as a signal that lands on a server's thread does not end the sleep.
