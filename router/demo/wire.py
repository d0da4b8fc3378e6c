"""The HTTP/1.1 servers on 127.0.0.1 that carry the simulators' requests and replies."""

import selectors
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from router.fakes.messages import DemoReply, Request

__all__ = ["DemoReply", "LoopbackServers", "Request", "Responder"]


Responder = Callable[[Request], DemoReply]


class LoopbackServers:
    """One server for each named function, each on a free port unless one is given, from construction until `close`."""

    def __init__(self, answers: Mapping[str, Responder], port: int = 0) -> None:
        self._servers = {name: _Server(answer, port) for name, answer in answers.items()}
        # `serve_forever` polls for its stop signal; a socket to wake on makes closing immediate.
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._accept, name="simulated-providers", daemon=True)
        self._thread.start()

    def origin(self, name: str) -> str:
        return f"http://127.0.0.1:{self._servers[name].server_address[1]}"

    def close(self) -> None:
        """Stop listening, and hang up on clients that keep a connection open."""
        self._stop.close()
        self._thread.join()
        self._stopped.close()
        for server in self._servers.values():
            server.server_close()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._stopped, selectors.EVENT_READ)
            for server in self._servers.values():
                selector.register(server, selectors.EVENT_READ, server)
            while True:
                for key, _ in selector.select():
                    if key.data is None:
                        return
                    key.data.handle_request()


class _Server(socketserver.ThreadingTCPServer):
    """Not an `HTTPServer`, which looks up its own host name when it binds."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    timeout = 0

    def __init__(self, answer: Responder, port: int) -> None:
        self.answer = answer
        self._connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def server_close(self) -> None:
        super().server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _serve(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or "Transfer-Encoding" in self.headers:
            self.send_error(411)
            return
        path, _, query = self.path.partition("?")
        reply = self.server.answer(
            Request(
                method=self.command,
                path=path,
                query=dict(parse_qsl(query, keep_blank_values=True)),
                headers={name.lower(): value for name, value in self.headers.items()},
                body=self.rfile.read(int(length)),
            )
        )
        content = reply.content()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Simulated", "true")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: request lines hold keys, and the tour owns the screen."""
