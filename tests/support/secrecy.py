"""A token endpoint, a proxy, and a search for secrets wherever they could have been left."""

import itertools
import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import parse_qsl

from tests.support.provider import reply


def tokens(**more):
    """An answer that issues access-token-1, access-token-2 and so on."""
    numbers = itertools.count(1)

    def answer(handler):
        grant = {"access_token": f"access-token-{next(numbers)}", "token_type": "Bearer", "expires_in": 600}
        reply(grant | more)(handler)

    return answer


def form(received):
    return dict(parse_qsl(received.body.decode()))


def everything_said(bank, caplog, *outcomes):
    """Logs, the home's files, results, and errors with all that they are chained to. It closes the router."""
    said = [caplog.text, *(repr(record) for record in bank.records())]
    for outcome in outcomes:
        while isinstance(outcome, BaseException):
            said += [repr(outcome), repr(vars(outcome))]
            outcome = outcome.__cause__ or outcome.__context__
        said.append(repr(outcome))
    bank.restart()
    return " ".join(said + [file.read_bytes().decode("latin-1") for file in bank.home.rglob("*") if file.is_file()])


class Tunnel(socketserver.ThreadingTCPServer):
    """A proxy that joins CONNECT requests to one provider, whatever they ask for."""

    daemon_threads = True

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), _Joiner)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = provider.server_address
        self.answer = b"HTTP/1.1 200 OK\r\n\r\n"
        self.heads = []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Joiner(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.heads.append(b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode())
        self.wfile.write(self.server.answer)
        if b" 200 " not in self.server.answer:
            return
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
