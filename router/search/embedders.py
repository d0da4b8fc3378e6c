"""The embedding model that the settings name."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from router.config.settings import SearchSettings
from router.search.embedding import Passage, model_key
from router.search.endpoint_model import EndpointEmbedder
from router.search.local_model import LocalEmbedder
from router.search.model_files import locate
from router.transport import Transport

_E5 = re.compile(r"(?!.*(instruct|mistral))(.*[-_.])?e5[-_](small|base|large)", re.IGNORECASE)
"""The instruction-tuned e5 models take a task of the user's wording before a query, and nothing before a passage."""


class Embedder(Protocol):
    """Turns texts into vectors. Safe to share between threads."""

    name: str
    """The model, as it is shown to users."""
    key: str
    """Identifies its vectors: the same on every replica, new when the model changes, and safe as a folder name."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row of unit length for each text, or shape (0, 0) for none. Raises ModelUnavailable."""
        ...


class PrefixedEmbedder:
    """A model that was trained with one prefix before queries and another before passages."""

    def __init__(self, model: Embedder, query_prefix: str, passage_prefix: str) -> None:
        self._model = model
        self._query_prefix = query_prefix
        self._passage_prefix = passage_prefix
        self.name = model.name
        # Only passages are stored, and those made with another prefix, or none, must not be mixed with these.
        self.key = model_key(model.key, passage_prefix) if passage_prefix else model.key

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._model.embed(
            [(self._passage_prefix if isinstance(text, Passage) else self._query_prefix) + text for text in texts]
        )


def load_embedder(
    settings: SearchSettings, *, home: Path, transport: Transport, api_key: Callable[[], str | None], download: bool
) -> Embedder | None:
    """None if the model is switched off. Raises ModelUnavailable.

    Only a download uses the network here. Weights are loaded, and an endpoint is reached, by the first `embed`.
    """
    if settings.model.strip().lower() == "none":
        return None
    model: Embedder
    if settings.base_url:
        model = EndpointEmbedder(settings.model, settings.base_url, transport, api_key, settings.timeout_s)
    else:
        files = locate(settings.model, home, download=download, network=transport.network if download else None)
        model = LocalEmbedder(settings.model, files, home / "cache" / "digests")
    prefixes = _prefixes(settings)
    return PrefixedEmbedder(model, *prefixes) if any(prefixes) else model


def _prefixes(settings: SearchSettings) -> tuple[str, str]:
    """What goes before a query and before a passage. An e5 model's files do not say, so its name must."""
    query, passage = ("query: ", "passage: ") if _E5.match(Path(settings.model).name) else ("", "")
    return (
        query if settings.query_prefix is None else settings.query_prefix,
        passage if settings.passage_prefix is None else settings.passage_prefix,
    )
