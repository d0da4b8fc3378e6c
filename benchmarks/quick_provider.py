"""A provider on loopback that costs as little as it can, in a process of its own. It prints its port."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

_BODY = b'{"c":261.74,"h":263.31,"l":260.68,"o":261.07,"pc":259.45,"t":1582641000}'
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(_BODY), _BODY)


def spec(origin):
    """One operation, `quote`, with a key, a checked parameter and a reply schema."""
    reply = {"type": "object", "properties": {name: {"type": "number"} for name in ("c", "h", "l", "o", "pc", "t")}}
    operation = {
        "operationId": "quote",
        "summary": "Latest price of a stock",
        "parameters": [
            {"name": "symbol", "in": "query", "required": True, "schema": {"type": "string", "maxLength": 12}}
        ],
        "responses": {"200": {"description": "OK", "content": {"application/json": {"schema": reply}}}},
    }
    return {
        "openapi": "3.0.3",
        "info": {"title": "Quotes", "version": "1"},
        "servers": [{"url": origin}],
        "security": [{"key": []}],
        "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
        "paths": {"/quote": {"get": operation}},
    }


@contextmanager
def running(delay_s=0):
    """Its origin. Each reply is held back for `delay_s`."""
    with subprocess.Popen([sys.executable, __file__, str(delay_s)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{process.stdout.readline().strip()}"
        finally:
            process.terminate()


class _Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.pending = transport, b""

    def data_received(self, data):
        *requests, self.pending = (self.pending + data).split(b"\r\n\r\n")
        if delay_s := float(sys.argv[1]):
            asyncio.get_running_loop().call_later(delay_s, self.transport.write, _REPLY * len(requests))
        else:
            self.transport.write(_REPLY * len(requests))


async def _serve():
    server = await asyncio.get_running_loop().create_server(_Answering, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
