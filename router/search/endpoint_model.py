"""Embeddings from an OpenAI-compatible endpoint."""

import json
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

import msgspec
import numpy as np
from numpy.typing import NDArray

from router.model.errors import CredentialUnavailable, ModelUnavailable
from router.search.embedding import model_key, readable, unit_rows
from router.transport import Transport, TransportError, origin_of

# The most that Text Embeddings Inference takes by default; hosted services take more.
_BATCH = 32
_LARGEST_REPLY = 20_000_000
_CHECK_KEY = "Check `search.credential` in router.toml, and the key that it names."
_CHECK_NAMES = "Check `search.base_url`, which usually ends in /v1, and `search.model` in router.toml."
_HINTS = {400: _CHECK_NAMES, 401: _CHECK_KEY, 403: _CHECK_KEY, 404: _CHECK_NAMES}


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0
    """Gemini leaves it out when it is 0."""


class _Reply(msgspec.Struct):
    data: list[_Item]


class EndpointEmbedder:
    """No message quotes a reply: endpoints echo the key that they refuse."""

    def __init__(
        self, model: str, base_url: str, transport: Transport, api_key: Callable[[], str | None], timeout_s: float
    ) -> None:
        self._url = _embeddings_url(base_url)
        self._transport = transport
        self._api_key = api_key
        self._timeout_s = timeout_s
        self._width: int | None = None
        self.name = model
        # With the address, since many servers answer with their one model whatever name they are given.
        self.key = model_key("endpoint", origin_of(self._url), urlsplit(self._url).path, model)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, 0), np.float32)
        headers = self._headers()
        batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
        return np.concatenate([self._read(self._send(batch, headers), len(batch)) for batch in batches])

    def _headers(self) -> list[tuple[str, str]]:
        try:
            key = self._api_key()
        except CredentialUnavailable as error:
            raise self._failure(f"has no key. {error.message.rstrip('.')}", error.hint) from None
        return [("content-type", "application/json"), *([("authorization", f"Bearer {key}")] if key else [])]

    def _send(self, texts: Sequence[str], headers: list[tuple[str, str]]) -> bytes:
        # OpenAI refuses a whole batch for one empty text.
        body = json.dumps({"model": self.name, "input": [readable(text) or " " for text in texts]}).encode()
        try:
            reply = self._transport.send(
                "POST", self._url, headers=headers, body=body, timeout_s=self._timeout_s, max_bytes=_LARGEST_REPLY
            )
        except TransportError as error:
            raise self._failure(f"failed: {error}") from None
        if reply.status != 200:
            raise self._failure(f"answered with status {reply.status}", _HINTS.get(reply.status))
        return reply.body

    def _read(self, body: bytes, count: int) -> NDArray[np.float32]:
        try:
            items = sorted(msgspec.json.decode(body, type=_Reply).data, key=lambda item: item.index)
            rows = unit_rows([item.embedding for item in items])
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise self._failure("answered with something other than embeddings", _CHECK_NAMES) from None
        if [item.index for item in items] != list(range(count)):
            raise self._failure("did not answer with one vector for each text")
        self._width = self._width or rows.shape[1]
        if rows.shape[1] != self._width:
            raise self._failure(f"changed the length of its vectors from {self._width} to {rows.shape[1]}")
        return rows

    def _failure(self, what: str, hint: str | None = None) -> ModelUnavailable:
        return ModelUnavailable(f"The embeddings endpoint at {origin_of(self._url)} {what}.", hint=hint)


def _embeddings_url(base_url: str) -> str:
    try:
        parts = urlsplit(base_url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return parts._replace(path=parts.path.rstrip("/") + "/embeddings", fragment="").geturl()
    except ValueError:
        pass
    raise ModelUnavailable(
        "`search.base_url` must be an http or https URL without a user or password.",
        hint="Write it like http://127.0.0.1:8080/v1, and name the key in `search.credential`.",
    )
