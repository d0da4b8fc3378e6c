"""A provider on loopback that answers as a test tells it to, and remembers what it was sent."""

import json
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from router.exact import exactjson


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    certificate: dict | None = None

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def pairs(self):
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def query(self):
        return dict(self.pairs)

    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)


def reply(body=None, status=200, headers=None):
    """An answer: a function of the handler. Bytes and text go as they are, anything else as JSON."""
    content = body.encode() if isinstance(body, str) else body
    content = content if isinstance(content, bytes) else exactjson.dumps({} if body is None else body)

    def answer(handler):
        handler.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            if value is not None:
                handler.send_header(name, value)
        handler.send_header("Content-Length", str(len(content)))
        handler.end_headers()
        handler.wfile.write(content)

    return answer


def hang_up(handler):
    handler.close_connection = True


def hang(handler):
    """Say nothing until the client gives up."""
    handler.rfile.read(1)
    handler.close_connection = True


def drip(head=b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"):
    """Send a byte now and then, so that no single read times out."""

    def answer(handler):
        handler.close_connection = True
        handler.wfile.write(head)
        for _ in range(400):
            handler.wfile.write(b"x")
            time.sleep(0.02)

    return answer


class Provider(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls = tls
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self._answers = [reply()]
        self._lock = threading.Lock()
        self._connections = set()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def answers(self, *answers):
        """Give these in turn, and the last from then on. Each takes the handler, which has `.received`."""
        self._answers = list(answers)
        return self

    def take(self, received):
        with self._lock:
            self.requests.append(received)
            return self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]

    def finish_request(self, request, client_address):
        with suppress(ConnectionError, ssl.SSLError):
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            self._connections.add(connection)
            try:
                super().finish_request(connection, client_address)
            finally:
                self._connections.discard(connection)
                if self.tls:
                    connection.close()

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        certificate = self.connection.getpeercert() if self.server.tls else None
        self.received = Received(self.command, self.path, self.headers, body, certificate)
        self.server.take(self.received)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *args):
        pass
