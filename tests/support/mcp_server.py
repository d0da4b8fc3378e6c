"""An MCP server on a loopback provider, with sessions, that answers as a test tells it to."""

from router.exact import exactjson
from tests.support.provider import reply

EVENTS = {"Content-Type": "text/event-stream"}


def tool(name, description, required=(), output=None, hints=None, **properties):
    described = {key: {"type": kind} if isinstance(kind, str | list) else kind for key, kind in properties.items()}
    inputs = {"type": "object", "properties": described, "required": list(required)}
    more = ({"outputSchema": output} if output else {}) | ({"annotations": hints} if hints else {})
    return {"name": name, "description": description, "inputSchema": inputs, **more}


def text(*texts, **more):
    return {"content": [{"type": "text", "text": one} for one in texts], **more}


def answer(handler, **outcome):
    return {"jsonrpc": "2.0", "id": handler.received.json["id"], **outcome}


def events(*messages):
    return b"".join(b"event: message\r\ndata: %s\r\n\r\n" % exactjson.dumps(one) for one in messages)


class McpServer:
    """It lists one tool to a page. `result` is a tool's result, or an answer as `Provider` takes them."""

    def __init__(self, provider, *tools, streams=False):
        self.provider = provider.answers(self.serve)
        self.url = f"{provider.origin}/mcp"
        self.tools = list(tools)
        self.streams = streams
        self.result = text("done")
        self.unknown_session = reply({"error": "Session not found"}, 404)
        self.sessions = set()
        self.opened = 0
        self.calls = []
        """The requests for which a tool ran."""

    def serve(self, handler):
        received = handler.received
        session = received.headers["Mcp-Session-Id"]
        message = received.json if received.body else {}
        if message.get("method") == "initialize":
            self.opened += 1
            self.sessions.add(session := f"session-{self.opened}")
            about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "CRM", "version": "1"}}
            return self._give(handler, about, session)
        if session not in self.sessions:
            return self.unknown_session(handler)
        assert received.headers["MCP-Protocol-Version"] == "2025-06-18"
        if received.method == "DELETE":
            self.sessions.remove(session)
        if "id" not in message:
            return reply(b"", 202)(handler)
        if message["method"] == "tools/list":
            at = int(message["params"].get("cursor", 0))
            more = {"nextCursor": str(at + 1)} if self.tools[at + 1 :] else {}
            return self._give(handler, {"tools": self.tools[at : at + 1], **more}, session)
        self.calls.append(received)
        return self.result(handler) if callable(self.result) else self._give(handler, self.result, session)

    def _give(self, handler, result, session):
        message, headers = answer(handler, result=result), {"Mcp-Session-Id": session}
        if not self.streams:
            return reply(message, headers=headers)(handler)
        progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
        another = {"jsonrpc": "2.0", "id": "another", "result": text("not this one")}
        return reply(b": hello\n\n" + events(progress, another, message), headers=headers | EVENTS)(handler)
