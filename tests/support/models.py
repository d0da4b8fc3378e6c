"""Language models that say what a test tells them to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from smolagents.models import ChatMessage, MessageRole, Model


def turn(code):
    """A model's reply that asks for this code to be run."""
    return f"Thought: next step.\n<code>\n{code}\n</code>"


class ScriptedModel(Model):
    """One entry a turn: code to run, an exception to raise, or a function that gives the whole reply."""

    def __init__(self, *script):
        super().__init__(model_id="scripted")
        self._script = iter(script)
        self.prompts = []
        """The text of all the messages, once for each turn."""

    def generate(self, messages, **options):
        self.prompts.append("\n".join(part["text"] for message in messages for part in message.content))
        entry = next(self._script)
        if isinstance(entry, Exception):
            raise entry
        return ChatMessage(role=MessageRole.ASSISTANT, content=entry() if callable(entry) else turn(entry))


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
