"""Language models that say what a test tells them to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from router.testing.model import ScriptedModel, turn

__all__ = ["ChatEndpoint", "ScriptedModel", "turn"]


class ChatEndpoint:
    """An OpenAI-compatible endpoint on loopback. An entry is code to run, or a status to fail with."""

    def __init__(self, *script):
        self.requests = []
        entries, requests = iter(script), self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                authorization = self.headers["Authorization"]
                requests.append({"path": self.path, "authorization": authorization, "body": body})
                entry = next(entries, 400)
                if isinstance(entry, int):
                    # Real endpoints echo the key that they refuse.
                    self._reply(entry, {"error": {"message": f"Incorrect API key provided: {authorization}"}})
                else:
                    self._reply(200, _completion(body["model"], turn(entry)))

            def _reply(self, status, document):
                payload = json.dumps(document).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(payload)))
                self.end_headers()
                self.wfile.write(payload)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


def _completion(model, text):
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
