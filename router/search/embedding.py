"""What local and remote embedding models have in common: the form of their keys and vectors."""

import hashlib
import json

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Passage(str):
    """Text from the catalog. Any other text is a query, which some models embed differently."""

    __slots__ = ()


def model_key(*facts: object) -> str:
    """A name for everything that decides a model's vectors."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def unit_rows(vectors: ArrayLike) -> NDArray[np.float32]:
    """Raises ValueError unless these are rows of finite numbers, equally long, and none all zeros."""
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
    """Cut far beyond what ranking needs, and without lone surrogates, which tokenizers refuse."""
    return text[:4000].encode(errors="replace").decode()
