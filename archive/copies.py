"""Near copies: vectors -> their neighbours, by FAISS -> pairs whose sketches agree -> groups."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ..encoders.sketches import difference, outline
from ..progress import progress
from ..storage.index import load_faiss
from ..vectors import Vectors, normalise

Numbers = NDArray[np.int64]

LEAST_COSINE = 0.72
LEAST_OUTLINE = 0.7
MOST_DIFFERENCE = 0.56
COSINE_ALONE = 0.98
"""What it takes where a photo has no sketch."""

_NEIGHBOURS = 8
_EXACT_UP_TO = 20_000
_WIDTH, _PROBES, _TRAINING_PER_LIST = 128, 8, 40
_BATCH, _ALIGNED_AT_ONCE = 16_384, 128


def group_copies(vectors: NDArray[np.int8], sketches: NDArray[np.uint8]) -> Numbers:
    """Give each image the number of the first in its group. A sketch of zeros is a missing one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, search = len(vectors), _searcher(vectors)
    outlines = np.concatenate([outline(sketches[part]).astype("f2") for part in _parts(count)])
    is_sketched = np.asarray(sketches.any(axis=1))
    alike = []
    with progress("Finding neighbours", count if count > _EXACT_UP_TO else 0) as advance:
        for part in _parts(count):
            found = search(normalise(vectors[part]))
            own = np.repeat(np.arange(part.start, part.stop), found.shape[1])
            pairs = np.stack([own, found.ravel()], axis=1)
            pairs = pairs[(pairs[:, 1] >= 0) & (pairs[:, 0] != pairs[:, 1])]
            shapes = (outlines[pairs[:, 0]].astype("f4") * outlines[pairs[:, 1]]).sum(axis=1)
            pairs = pairs[(shapes >= LEAST_OUTLINE) | ~is_sketched[pairs].all(axis=1)]
            least = np.where(is_sketched[pairs].all(axis=1), LEAST_COSINE, COSINE_ALONE)
            alike.append(pairs[_cosines(vectors, pairs) >= least])
            advance(len(found))
    pairs = np.unique(np.sort(np.concatenate(alike), axis=1), axis=0)
    checked = is_sketched[pairs].all(axis=1)
    pairs = np.concatenate([pairs[~checked], _agreeing(sketches, pairs[checked])])
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]  # type: ignore[no-any-return]


def _searcher(vectors: NDArray[np.int8]) -> Callable[[Vectors], Numbers]:
    """An inverted file's lists grow with the root of the count, and so does a search's cost."""
    faiss = load_faiss()
    count, width = vectors.shape
    if count <= _EXACT_UP_TO:
        index = faiss.IndexFlatL2(width)
    else:
        lists, kept = round(2 * math.sqrt(count)), min(_WIDTH, width // 2 * 2)
        index = faiss.index_factory(width, f"PCAR{kept},IVF{lists},PQ{kept // 2}x4fs")
        # Images are in the order of their hashes, so the first are a fair sample.
        index.train(normalise(vectors[: lists * _TRAINING_PER_LIST]))
        faiss.extract_index_ivf(index).nprobe = _PROBES
    for part in _parts(count):
        index.add(normalise(vectors[part]))
    return lambda queries: index.search(queries, _NEIGHBOURS + 1)[1]


def _cosines(vectors: NDArray[np.int8], pairs: Numbers) -> NDArray[np.float32]:
    cosines = np.empty(len(pairs), np.float32)
    for part in _parts(len(pairs), 1024):
        first, second = (normalise(vectors[side]) for side in pairs[part].T)
        cosines[part] = np.einsum("ij,ij->i", first, second)
    return cosines


def _agreeing(sketches: NDArray[np.uint8], pairs: Numbers) -> Numbers:
    def agreeing(part: slice) -> Numbers:
        own = pairs[part]
        return own[difference(*(sketches[side] for side in own.T)) <= MOST_DIFFERENCE]

    kept, parts = [pairs[:0]], list(_parts(len(pairs), _ALIGNED_AT_ONCE))
    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress("Comparing", len(pairs) if len(pairs) > _BATCH else 0) as advance,
    ):
        for part, found in zip(parts, pool.map(agreeing, parts), strict=True):
            kept.append(found)
            advance(part.stop - part.start)
    return np.concatenate(kept)


def _parts(count: int, size: int = _BATCH) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
