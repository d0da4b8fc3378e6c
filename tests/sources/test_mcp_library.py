"""A server that is built on the official Python library, in each revision of the protocol."""

import socket
import threading
from typing import Annotated

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field
from starlette.responses import Response

from tests.support.bank import refused
from tests.support.server import eventually


class Payee(BaseModel):
    iban: str


class Receipt(BaseModel):
    payee: Payee
    branch: str


def pay(payee: Payee, branch: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Branch"})]) -> Receipt:
    """Pay a payee."""
    if not payee.iban:
        raise RuntimeError
    return Receipt(payee=payee, branch=branch)


@pytest.fixture(params=["handshake", "stateless"])
def url(request):
    library = MCPServer("payments")
    library.tool()(pay)
    served = library.streamable_http_app()

    async def app(scope, receive, send):
        is_refused = request.param == "stateless" and b"mcp-method" not in dict(scope.get("headers", ()))
        await (Response(status_code=400) if is_refused and scope["type"] == "http" else served)(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


@pytest.mark.slow
def test_a_tool_is_onboarded_and_called(bank, url):
    bank.router.onboard(url, name="payments")
    arguments = {"payee": {"iban": "GB00"}, "branch": "Zürich"}

    paid = bank.tools.call_api("payments/pay", arguments)

    assert (paid.data, paid.notes) == (arguments, ())
    with refused("outcome_unknown", "an error from the tool"):
        bank.tools.call_api("payments/pay", arguments | {"payee": {"iban": ""}})
