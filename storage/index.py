"""FAISS indexes over a memory's vectors: exact when small, approximate and mapped when large."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..encoders.vectors import Vectors, normalise

EXACT_UP_TO = 100_000

_CHUNK = 32_768
_TRAINING_ROWS_PER_LIST = 64
_PROBED_SHARE = 1 / 8


class VectorIndex:
    """Finds the rows with the largest inner product."""

    def __init__(self, index: Any) -> None:
        self._index = index

    @classmethod
    def build(cls, rows: NDArray[np.int8], exact: bool | None = None) -> "VectorIndex":
        faiss = _faiss()
        count, width = rows.shape
        if count <= EXACT_UP_TO if exact is None else exact:
            index, centre = faiss.IndexFlatIP(width), np.zeros(width, np.float32)
        else:
            lists = max(1, min(round(2 * math.sqrt(count)), count // _TRAINING_ROWS_PER_LIST))
            sample = normalise(rows[:: max(1, count // (lists * _TRAINING_ROWS_PER_LIST))])
            # Text vectors share a large offset. Removing it changes no ranking, and lets the
            # lists follow the directions in which image queries differ.
            centre = sample.mean(axis=0)
            index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
            index.cp.niter = 10
            index.train(sample - centre)
            index.nprobe = min(lists, max(16, round(lists * _PROBED_SHARE)))
        for at in range(0, count, _CHUNK):
            index.add(normalise(rows[at : at + _CHUNK]) - centre)
        return cls(index)

    @classmethod
    def open(cls, path: Path) -> "VectorIndex":
        faiss = _faiss()
        return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY))

    def save(self, path: Path) -> None:
        faiss = _faiss()
        # Through Python's own file, so that a full disk is an OSError and any path works.
        with path.open("wb") as stream:
            faiss.write_index(self._index, faiss.PyCallbackIOWriter(stream.write))

    def search(self, queries: Vectors, count: int) -> NDArray[np.int64]:
        """Return row numbers [queries, count], or all rows if there are fewer."""
        faiss = _faiss()
        count = min(count, self._index.ntotal)
        found: NDArray[np.int64] = self._index.search(queries, count)[1]
        # FAISS pads with -1 when the probed lists hold too few rows.
        if (short := (found < 0).any(axis=1)).any():
            everywhere = faiss.SearchParametersIVF(nprobe=self._index.nlist)
            found[short] = self._index.search(queries[short], count, params=everywhere)[1]
        return found


def _faiss() -> Any:
    """Imported late, as it is slow to load; and untyped, as its stubs lack parts that we use."""
    import faiss

    return faiss
