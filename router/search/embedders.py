"""The embedding model that the settings name: an ONNX model in this process, or an OpenAI-compatible endpoint."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import urlsplit

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from router.config.settings import SearchSettings
from router.model.errors import CredentialUnavailable, ModelUnavailable
from router.runtime.batches import batches
from router.search.model_files import ModelFiles, locate
from router.transport import Transport, TransportError, origin_of

TextKind = Literal["query", "passage"]
"""An intent is a query, and text from the catalog is a passage. Some models embed the two differently."""
_MOST_TOKENS = 128
_MOST_THREADS = 8
_TEXTS_PER_THREAD = 4
_SHA256 = re.compile(r"[0-9a-f]{64}")
_POOLING_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_lasttoken": "lasttoken",
    # It differs from the mean only in length, and every vector is scaled to length one.
    "pooling_mode_mean_sqrt_len_tokens": "mean",
}
# The most that Text Embeddings Inference takes by default; hosted services take more.
_BATCH = 32
_LARGEST_REPLY = 20_000_000
_CHECK_KEY = "Check `search.credential` in router.toml, and the key that it names."
_CHECK_NAMES = "Check `search.base_url`, which usually ends in /v1, and `search.model` in router.toml."
_HINTS = {400: _CHECK_NAMES, 401: _CHECK_KEY, 403: _CHECK_KEY, 404: _CHECK_NAMES}
_E5 = re.compile(r"(?!.*(instruct|mistral))(.*[-_.])?e5[-_](small|base|large)", re.IGNORECASE)
"""The instruction-tuned e5 models take a task of the user's wording before a query, and nothing before a passage."""


class _Backend(Protocol):
    """What runs a model. It is safe to share between threads."""

    name: str
    """The model, as it is shown to users."""
    key: str
    """Identifies its vectors: the same on every replica, new when the model changes, and safe as a folder name."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]: ...


class Embedder:
    """An embedding model, with the prefixes that it was trained to see before queries and before passages."""

    def __init__(self, model: _Backend, query_prefix: str, passage_prefix: str) -> None:
        self._model = model
        self._query_prefix = query_prefix
        self._passage_prefix = passage_prefix
        self.name = model.name
        # Only passages are stored, and those made with another prefix, or none, must not be mixed with these.
        self.key = model_key(model.key, passage_prefix) if passage_prefix else model.key

    def embed(self, texts: Sequence[str], kind: TextKind = "query") -> NDArray[np.float32]:
        """Return a row of unit length for each text, or shape (0, 0) for none. Raises ModelUnavailable."""
        if not texts:
            return np.empty((0, 0), np.float32)
        prefix = self._query_prefix if kind == "query" else self._passage_prefix
        return self._model.embed([prefix + text for text in texts])


def load_embedder(
    settings: SearchSettings, *, home: Path, transport: Transport, api_key: Callable[[], str | None], download: bool
) -> Embedder | None:
    """Return the model that the settings name, or None if it is switched off. Raises ModelUnavailable.

    Only a download uses the network here. Weights are loaded, and an endpoint is reached, by the first `embed`.
    """
    if settings.model.strip().lower() == "none":
        return None
    model: _Backend
    if settings.base_url:
        model = EndpointEmbedder(settings.model, settings.base_url, transport, api_key, settings.timeout_s)
    else:
        files = locate(settings.model, home, download=download, network=transport.network if download else None)
        model = LocalEmbedder(settings.model, files, home / "cache" / "digests")
    return Embedder(model, *_prefixes(settings))


def _prefixes(settings: SearchSettings) -> tuple[str, str]:
    """Return the prefixes of a query and of a passage. An e5 model's files do not give them, so its name must."""
    query, passage = ("query: ", "passage: ") if _E5.match(Path(settings.model).name) else ("", "")
    return (
        query if settings.query_prefix is None else settings.query_prefix,
        passage if settings.passage_prefix is None else settings.passage_prefix,
    )


class LocalEmbedder:
    """Runs an ONNX model, one text at a time: an int8 model scales by the batch, which would change each vector."""

    def __init__(self, name: str, files: ModelFiles, digests: Path) -> None:
        self.name = name
        self._files = files
        self._lock = threading.Lock()
        self._model: _OnnxModel | None = None
        self._pooling = read_pooling(name, files.pooling)
        try:
            # A large model keeps its numbers beside the graph, in a file such as model.onnx_data.
            parts = [files.tokenizer, *sorted(files.weights.parent.glob(f"{files.weights.name}*"))]
            self.key = model_key("onnx", self._pooling, _MOST_TOKENS, *(_digest(part, digests) for part in parts))
        except (OSError, ValueError) as error:
            raise self._failure(error) from None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        threads = min(_cores(), _MOST_THREADS, len(texts) // _TEXTS_PER_THREAD)
        try:
            model = self._loaded()
            if threads < 2:
                return unit_rows([model.vector(text) for text in texts])
            with ThreadPoolExecutor(threads, thread_name_prefix="router-embed") as pool:
                return unit_rows(list(pool.map(model.vector, texts)))
        except Exception as error:  # The errors of onnxruntime and tokenizers have no narrower root.
            raise self._failure(error) from None

    def _loaded(self) -> "_OnnxModel":
        with self._lock:
            if self._model is None:
                self._model = _OnnxModel(self._files, self._pooling)
            return self._model

    def _failure(self, error: Exception) -> ModelUnavailable:
        cause = str(error).strip().partition("\n")[0]
        return ModelUnavailable(
            f"The embedding model {self.name} cannot be run: {cause}",
            hint=f"Replace the files in {self._files.tokenizer.parent}, or name another `search.model`. "
            "Search works by words meanwhile.",
        )


class _OnnxModel:
    def __init__(self, files: ModelFiles, pooling: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        self._pooling = pooling
        self._tokenizer = Tokenizer.from_file(str(files.tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        # Each run stays on its caller's thread, so there is no pool to spin or to wake.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(files.weights), options, providers=["CPUExecutionProvider"])
        self._inputs = {
            node.name: np.int32 if "int32" in node.type else np.int64 for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in outputs if name in ("last_hidden_state", "token_embeddings")), outputs[0])

    def vector(self, text: str) -> NDArray[np.float32]:
        tokens = self._tokenizer.encode(readable(text))
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        given["position_ids"] = list(range(len(tokens.ids)))
        feed = {name: np.array([given[name]], kind) for name, kind in self._inputs.items() if name in given}
        states: NDArray[np.float32] = self._session.run([self._output], feed)[0][0]
        if states.ndim == 1:  # The model pools by itself.
            return states
        pooled: NDArray[np.float32] = (
            states.mean(axis=0) if self._pooling == "mean" else states[0 if self._pooling == "cls" else -1]
        )
        return pooled


def read_pooling(name: str, file: Path | None) -> str:
    """Return `mean`, `cls` or `lasttoken`, as the model's sentence-transformers file says. Raises ModelUnavailable."""
    try:
        config = json.loads(file.read_bytes()) if file else {}
    except (OSError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise ModelUnavailable(
            f"The embedding model {name} cannot be run: {file} cannot be read as a JSON object.",
            hint="Replace the files of the model, or name another `search.model`. Search works by words meanwhile.",
        )
    # Newer files name the modes, and older ones have a flag for each.
    flags = [flag for flag, is_set in config.items() if flag.startswith("pooling_mode_") and is_set]
    named = config.get("pooling_mode") or [_POOLING_BY_FLAG.get(flag, flag) for flag in flags] or "mean"
    modes = " and ".join(map(str, named)) if isinstance(named, list) else str(named)
    if modes not in _POOLING_BY_FLAG.values():
        raise ModelUnavailable(
            f"The embedding model {name} pools its tokens by {modes}, which the router does not run.",
            hint="Name a `search.model` that pools by the mean, the first token or the last; or serve this one from "
            "an endpoint, with `search.base_url`. Search works by words meanwhile.",
        )
    return modes


def _digest(file: Path, notes: Path) -> str:
    """Return the file's SHA-256, and save it so that a new process need not read the weights again."""
    file = file.resolve()
    if file.parent.name == "blobs" and _SHA256.fullmatch(file.name):  # The hub's cache names large files by it.
        return file.name
    status = file.stat()
    note = notes / model_key(str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with suppress(OSError, ValueError):
        if _SHA256.fullmatch(digest := note.read_text("ascii")):
            return digest
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    with suppress(OSError):
        notes.mkdir(parents=True, exist_ok=True)
        note.write_text(digest, "ascii")
    return digest


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0
    """Gemini leaves it out when it is 0."""


class _EmbeddingsReply(msgspec.Struct):
    data: list[_Embedding]


class EndpointEmbedder:
    """Calls an embeddings endpoint. No error quotes a reply, because endpoints echo the key that they refuse."""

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
        headers = self._headers()
        return np.concatenate([self._read(self._send(batch, headers), len(batch)) for batch in batches(texts, _BATCH)])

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
            items = sorted(msgspec.json.decode(body, type=_EmbeddingsReply).data, key=lambda item: item.index)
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


def model_key(*facts: object) -> str:
    """Hash everything that decides a model's vectors into one name."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def unit_rows(vectors: ArrayLike) -> NDArray[np.float32]:
    """Scale rows to length one. Raises ValueError unless they are finite, equally long, and not all zeros."""
    rows = np.asarray(vectors)
    if rows.ndim != 2 or rows.dtype.kind not in "fi":
        raise ValueError("the vectors are not rows of numbers")
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("a vector is zero or not finite")
    units: NDArray[np.float32] = (rows / lengths).astype(np.float32)
    return units


def readable(text: str) -> str:
    """Cut a text to far more than ranking needs, and replace lone surrogates, which tokenizers refuse."""
    return text[:4000].encode(errors="replace").decode()
