"""Listening, and stopping without losing a call."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

import uvicorn

from router.config.settings import DEV
from router.controls.mismatches import unmatched_settings
from router.facade.router import Router, services_of
from router.facade.services import Services
from router.model.errors import InvalidSettings
from router.model.identity import Role
from router.server.app import create_app
from router.server.readiness import Readiness

_log = logging.getLogger("router.server")
_GRACE_S = 5
_OPEN_FILES = 65_536


@contextmanager
def running(
    router: Router, *, host: str = "127.0.0.1", port: int = 0, certificate: Path | None = None, key: Path | None = None
) -> Iterator[str]:
    """Serve in a thread, and yield the address. Leaving the block drains; closing the router then seals the log."""
    with _listen(host, port) as listener, serving_on(router, listener, certificate, key):
        yield address_of(listener, host, tls=certificate is not None)


@contextmanager
def serving_on(
    router: Router, listener: socket.socket, certificate: Path | None, key: Path | None, metrics: Path | None = None
) -> Iterator[None]:
    """Serve in a thread while the block runs, and then drain. `metrics` is the folder that workers count in."""
    services = services_of(router)
    _warn_of_unmatched_settings(services)
    app = create_app(router, shared_metrics=metrics)
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        # Longer than a load balancer's usual minute, so that it never reuses a connection as it closes.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    server = uvicorn.Server(_loaded(config))
    thread = threading.Thread(target=server.run, args=([listener],), name="router-server", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise InvalidSettings("The server did not start.", hint="Its log has the cause.")
            time.sleep(0.005)
        yield
        _report_not_ready(app.state.readiness, services)
    finally:
        _drain(app.state.readiness, services.settings.server.drain_s)
        server.should_exit = True
        thread.join()


@contextmanager
def stop_signal() -> Iterator[Callable[..., bool]]:
    """Yield a function that waits for SIGTERM or SIGINT. A second signal has its usual effect. Main thread only.

    The wait also ends once the function that it is given returns true. It says whether a signal came.
    """
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    stopped = False

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        # A flag, since a handler that takes an Event's lock can deadlock with the wait that it interrupts.
        nonlocal stopped
        stopped = True
        restore()

    def wait(until: Callable[[], object] = bool) -> bool:
        while not (stopped or until()):
            time.sleep(0.1)
        return stopped

    for number in before:
        signal.signal(number, stop)
    try:
        yield wait
    finally:
        restore()


def first_key(router: Router) -> str | None:
    """Create and return a key with every role, but only in dev and if no key was ever issued."""
    if router.environment != DEV or router.keys.list():
        return None
    return router.keys.create("developer", roles=get_args(Role))[1]


def _warn_of_unmatched_settings(services: Services) -> None:
    for mismatch in unmatched_settings(services.settings, services.catalog.current()):
        _log.warning("%s %s", mismatch.message, mismatch.hint)


def _report_not_ready(readiness: Readiness, services: Services) -> None:
    """Fail /readyz and keep serving for a while, since a load balancer sends requests until it has seen that."""
    readiness.stopping = True
    grace_s = services.settings.server.grace_s
    if grace_s is None:
        grace_s = 0 if services.settings.environment == DEV else _GRACE_S
    if grace_s:
        services.clock.sleep(grace_s)


def _drain(readiness: Readiness, for_s: float) -> None:
    readiness.stopping = readiness.draining = True
    ends = time.monotonic() + for_s
    while readiness.in_flight and time.monotonic() < ends:
        time.sleep(0.02)
    if readiness.in_flight:
        _log.warning("%d requests outlasted `drain_s`. Run `router audit reconcile`.", readiness.in_flight)


def allow_many_connections() -> None:
    """Raise the limit on open files as far as the system lets us. A call holds two sockets, and 1,024 is usual."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES, hard))


def listeners(host: str, port: int, count: int) -> list[socket.socket]:
    """Return a socket for each worker, all on one port.

    Linux spreads connections evenly among sockets. From a single socket, one worker would take a whole burst of them.
    """
    # This one shares with nobody, so it fails if another server has the port.
    with _listen(host, port) as alone:
        if sys.platform != "linux":
            return [alone.dup() for _ in range(count)]
        port = alone.getsockname()[1]
    return [_listen(host, port, shared=True) for _ in range(count)]


def _listen(host: str, port: int, *, shared: bool = False) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048, reuse_port=shared)
    except (OSError, ValueError, OverflowError) as error:
        cause = os.strerror(number) if (number := getattr(error, "errno", 0) or 0) > 0 else error
        hint = "Give another --port (0 takes a free one), or a --host that is this machine's."
        raise InvalidSettings(f"The server cannot listen on {host}, port {port}: {cause}.", hint=hint) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _loaded(config: uvicorn.Config) -> uvicorn.Config:
    hint = "Give --tls-certificate and --tls-key as PEM files that belong together."
    if config.ssl_keyfile and not config.ssl_certfile:
        raise InvalidSettings("A TLS key needs its certificate.", hint=hint)
    try:
        config.load()
    except OSError as error:
        raise InvalidSettings(f"The TLS certificate or its key cannot be used: {error}.", hint=hint) from None
    return config


def address_of(listener: socket.socket, host: str, *, tls: bool) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
