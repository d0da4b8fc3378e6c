"""Embeddings in SQL, by model and by the hash of their text."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from router.store import tables
from router.store.database import Database, insert_if_absent

_BATCH = 500


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


class VectorCache:
    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model

    def get(self, texts: Iterable[str]) -> dict[str, NDArray[np.float16]]:
        """Those of the texts that have been embedded."""
        table, by_hash = tables.vectors, {text_hash(text): text for text in texts}
        query = select(table.c.text_hash, table.c.vector).where(table.c.model == self._model)
        with self._database.read() as connection:
            return {
                by_hash[digest]: np.frombuffer(vector, dtype="<f2")
                for batch in batches(list(by_hash), _BATCH)
                for digest, vector in connection.execute(query.where(table.c.text_hash.in_(batch)))
            }

    def put(self, texts: Sequence[str], vectors: NDArray[np.float32]) -> None:
        rows = [
            {"model": self._model, "text_hash": text_hash(text), "vector": vector.astype("<f2").tobytes()}
            for text, vector in zip(texts, vectors, strict=True)
        ]
        with self._database.write() as connection:
            connection.execute(insert_if_absent(connection, tables.vectors), rows)

    def dimensions(self) -> int:
        """The length of the stored vectors; 0 if there are none."""
        query = select(tables.vectors.c.vector).where(tables.vectors.c.model == self._model).limit(1)
        with self._database.read() as connection:
            return len(np.frombuffer(connection.scalar(query) or b"", dtype="<f2"))

    def count(self) -> int:
        with self._database.read() as connection:
            return connection.execute(select(func.count()).where(tables.vectors.c.model == self._model)).scalar_one()


def batches(items: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))
