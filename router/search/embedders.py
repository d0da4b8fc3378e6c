"""The embedding model that the settings name."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from router.model.settings import SearchSettings
from router.search.endpoint_model import EndpointEmbedder
from router.search.local_model import LocalEmbedder
from router.search.model_files import locate
from router.transport import Transport


class Embedder(Protocol):
    """Turns texts into vectors. Safe to share between threads."""

    name: str
    """The model, as it is shown to users."""
    key: str
    """Identifies its vectors: the same on every replica, new when the model changes, and safe as a folder name."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row of unit length for each text, or shape (0, 0) for none. Raises ModelUnavailable."""
        ...


def load_embedder(
    settings: SearchSettings, *, home: Path, transport: Transport, api_key: Callable[[], str | None], download: bool
) -> Embedder | None:
    """None if the model is switched off. Raises ModelUnavailable.

    Only a download uses the network here. Weights are loaded, and an endpoint is reached, by the first `embed`.
    """
    if settings.model.strip().lower() == "none":
        return None
    if settings.base_url:
        return EndpointEmbedder(settings.model, settings.base_url, transport, api_key, settings.timeout_s)
    return LocalEmbedder(settings.model, locate(settings.model, home, download=download), home / "cache" / "digests")
