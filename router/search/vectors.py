"""The vector index: files that grow by one API at a time, and are searched in two steps.

Comparing signs alone makes a shortlist in about a millisecond per 100,000 rows. Only the shortlist is then
read in full, at a byte a dimension.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from router.store import checksums

Floats = NDArray[np.float32]
_SHORTLIST = 1500


@dataclass
class RowRange:
    """Where one API's rows lie. An API whose texts are not all embedded yet is `pending`, and has none."""

    mark: str
    """The API's fingerprint when its rows were written."""
    start: int = 0
    rows: int = 0
    pending: bool = False


@dataclass
class VectorLayout:
    """The table of contents of the vector files, and the state of the catalog that they were made for."""

    fingerprint: str = ""
    basis: str = ""
    """The hash of the vocabulary."""
    cached: int = 0
    """How many vectors SQL held when pending APIs were last tried."""
    dimensions: int = 0
    generation: int = 0
    rows: int = 0
    apis: dict[str, RowRange] = field(default_factory=dict)


def _head(dimensions: int) -> np.dtype[Any]:
    """Return the layout of a row's header: the operation's key, the scale of its bytes, and its sign bits."""
    return np.dtype([("key", "<i8"), ("scale", "<f4"), ("signs", "<u8", (-(-dimensions // 64),))])


def _signs(vectors: Floats) -> NDArray[np.uint64]:
    padded = np.zeros((len(vectors), -(-vectors.shape[1] // 64) * 64), dtype=bool)
    padded[:, : vectors.shape[1]] = vectors > 0
    return np.packbits(padded, axis=1).view("<u8")


class VectorFiles:
    """Writes the vector files, under the index's lock. New rows count only after `save`. Damaged files are dropped."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if checksums.is_intact(folder):
            self.layout = msgspec.json.decode((folder / "layout.json").read_bytes(), type=VectorLayout)
        else:
            # The files are not overwritten, since other processes may have them mapped.
            checksums.discard(folder)
            folder.mkdir(parents=True)
            self.layout = VectorLayout()

    def add(self, api: str, mark: str, keys: Sequence[int], vectors: Floats) -> None:
        layout = self.layout
        layout.apis[api] = RowRange(mark, layout.rows, len(keys))
        if keys:
            layout.dimensions = vectors.shape[1]
            heads = np.zeros(len(keys), dtype=_head(layout.dimensions))
            scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / 127
            heads["key"], heads["scale"], heads["signs"] = keys, scales, _signs(vectors)
            self._append(heads, np.rint(vectors / scales[:, None]).astype(np.int8))

    def save(self) -> None:
        layout = self.layout
        if layout.rows > 2 * sum(extent.rows for extent in layout.apis.values()):
            self._compact()
        draft = self._folder / "layout.new"
        draft.write_bytes(msgspec.json.encode(layout))
        draft.replace(self._folder / "layout.json")
        for file in self._folder.glob("*.bin"):
            if file not in self._files():
                file.unlink()
        checksums.record(self._folder)

    def index(self) -> "VectorIndex | None":
        live = [
            np.arange(extent.start, extent.start + extent.rows) for extent in self.layout.apis.values() if extent.rows
        ]
        return VectorIndex(*self._arrays(), np.sort(np.concatenate(live))) if live else None

    def _files(self) -> tuple[Path, Path]:
        return (
            self._folder / f"heads-{self.layout.generation}.bin",
            self._folder / f"values-{self.layout.generation}.bin",
        )

    def _arrays(self) -> tuple[NDArray[Any], NDArray[np.int8]]:
        layout, (heads, values) = self.layout, self._files()
        return (
            np.asarray(np.memmap(heads, _head(layout.dimensions), "r", shape=(layout.rows,))),
            np.asarray(np.memmap(values, np.int8, "r", shape=(layout.rows, layout.dimensions))),
        )

    def _append(self, heads: NDArray[Any], values: NDArray[np.int8]) -> None:
        for path, array in zip(self._files(), (heads, values), strict=True):
            path.touch()
            with path.open("r+b") as file:
                # Past the named rows lies only what an interrupted update left.
                file.seek(self.layout.rows * array[:1].nbytes)
                file.write(array.tobytes())
        self.layout.rows += len(heads)

    def _compact(self) -> None:
        layout, (heads, values) = self.layout, self._arrays()
        layout.generation += 1
        layout.rows = 0
        for extent in layout.apis.values():
            part = slice(extent.start, extent.start + extent.rows)
            extent.start = layout.rows
            if extent.rows:
                self._append(heads[part], values[part])


class VectorIndex:
    """Searches one state of the vector files. An operation with several rows scores as its best row."""

    def __init__(self, heads: NDArray[Any], values: NDArray[np.int8], live: NDArray[np.int64]) -> None:
        self._rows = live[np.argsort(heads["key"][live], kind="stable")]
        ordered = heads[self._rows]
        self._keys, self._scales = np.ascontiguousarray(ordered["key"]), np.ascontiguousarray(ordered["scale"])
        self._signs = np.ascontiguousarray(ordered["signs"].T)
        self._values = values
        self.dimensions = values.shape[1]

    def nearest(self, query: Floats, count: int) -> list[int]:
        """Return the keys of the approximately nearest operations."""
        shortlist, wanted = np.arange(len(self._keys)), max(_SHORTLIST, count * 4)
        if len(shortlist) > wanted:
            distances = np.zeros(len(shortlist), dtype=np.uint16)
            for column, bits in zip(self._signs, _signs(query[None])[0], strict=True):
                distances += np.bitwise_count(column ^ bits)
            radius = np.searchsorted(np.cumsum(np.bincount(distances)), wanted)
            shortlist = np.concatenate(
                [np.flatnonzero(distances < radius), np.flatnonzero(distances == radius)[:wanted]]
            )
        best = shortlist[np.argsort(-self._scores(shortlist, query), kind="stable")[:count]]
        return list(dict.fromkeys(self._keys[best].tolist()))

    def similarities(self, query: Floats, keys: Sequence[int]) -> Floats:
        """Return each operation's similarity to the query, or NaN if it has no vector yet."""
        first, last = np.searchsorted(self._keys, keys), np.searchsorted(self._keys, keys, side="right")
        found = np.full(len(keys), np.nan, dtype=np.float32)
        for offset in range(int((last - first).max(initial=0))):
            has = first + offset < last
            found[has] = np.fmax(found[has], self._scores(first[has] + offset, query))
        return found

    def _scores(self, positions: NDArray[np.intp], query: Floats) -> Floats:
        # Not a matrix product: BLAS would start threads that cost more than they save here.
        products: Floats = np.einsum("ij,j->i", self._values[self._rows[positions]].astype(np.float32), query)
        products *= self._scales[positions]
        return products
