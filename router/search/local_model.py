"""Embeddings from an ONNX model in this process."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from router.model.errors import ModelUnavailable
from router.search.embedding import model_key, readable, unit_rows
from router.search.model_files import ModelFiles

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


class LocalEmbedder:
    """Runs one text at a time: an int8 model scales its numbers by the batch, so a batch would change each vector."""

    def __init__(self, name: str, files: ModelFiles, digests: Path) -> None:
        self.name = name
        self._files = files
        self._lock = threading.Lock()
        self._model: _Model | None = None
        self._pooling = read_pooling(name, files.pooling)
        try:
            # A large model keeps its numbers beside the graph, in a file such as model.onnx_data.
            parts = [files.tokenizer, *sorted(files.weights.parent.glob(f"{files.weights.name}*"))]
            self.key = model_key("onnx", self._pooling, _MOST_TOKENS, *(_digest(part, digests) for part in parts))
        except (OSError, ValueError) as error:
            raise self._failure(error) from None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, 0), np.float32)
        threads = min(_cores(), _MOST_THREADS, len(texts) // _TEXTS_PER_THREAD)
        try:
            model = self._loaded()
            if threads < 2:
                return unit_rows([model.vector(text) for text in texts])
            with ThreadPoolExecutor(threads, thread_name_prefix="router-embed") as pool:
                return unit_rows(list(pool.map(model.vector, texts)))
        except Exception as error:  # The errors of onnxruntime and tokenizers have no narrower root.
            raise self._failure(error) from None

    def _loaded(self) -> "_Model":
        with self._lock:
            if self._model is None:
                self._model = _Model(self._files, self._pooling)
            return self._model

    def _failure(self, error: Exception) -> ModelUnavailable:
        cause = str(error).strip().partition("\n")[0]
        return ModelUnavailable(
            f"The embedding model {self.name} cannot be run: {cause}",
            hint=f"Replace the files in {self._files.tokenizer.parent}, or name another `search.model`. "
            "Search works by words meanwhile.",
        )


class _Model:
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
        self._inputs = {one.name: np.int32 if "int32" in one.type else np.int64 for one in self._session.get_inputs()}
        outputs = [one.name for one in self._session.get_outputs()]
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
    """`mean`, `cls` or `lasttoken`, as the model's sentence-transformers file says. Raises ModelUnavailable."""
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
    """The file's SHA-256, noted so that a new process need not read the weights to know them."""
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
