import numpy as np
import pytest

from cutline.encoders.vectors import normalise, quantise
from cutline.storage.index import VectorIndex


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    centres = random.normal(size=(60, 32))
    return quantise(
        3 + centres[random.integers(60, size=6000)] + random.normal(size=(6000, 32)) / 3
    )


def test_the_approximate_index_finds_the_exact_neighbours_from_its_file(rows, tmp_path):
    queries = normalise(np.random.default_rng(1).normal(size=(50, 32)))
    true = np.argsort(-queries @ normalise(rows).T)[:, :5]
    VectorIndex.build(rows, exact=False).save(tmp_path / "index")
    found = VectorIndex.open(tmp_path / "index").search(queries, 16)
    assert np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)]) > 0.95


@pytest.mark.parametrize("exact", [True, False])
def test_asking_for_more_than_there_is_returns_every_row_and_no_padding(rows, exact):
    found = VectorIndex.build(rows, exact).search(normalise(rows[:1]), 10_000)
    assert sorted(found[0]) == list(range(len(rows)))
