import pytest
import torch

from cutline.encoders.cores import across_cores


@pytest.fixture
def four_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("items", "sizes", "cores"),
    [(1, [1], 4), (2, [1, 1], 2), (6, [1, 2, 1, 2], 1), (12, [3] * 4, 1), (16, [2] * 8, 1)],
)
def test_items_are_shared_evenly_and_come_back_in_order(four_cores, items, sizes, cores):
    found = across_cores(lambda part: (part, torch.get_num_threads()), range(items), most=3)
    assert [item for part, _ in found for item in part] == list(range(items))
    assert [(len(part), threads) for part, threads in found] == [(n, cores) for n in sizes]
    assert torch.get_num_threads() == 4


def test_a_failure_is_raised_and_the_cores_are_given_back(four_cores):
    with pytest.raises(ZeroDivisionError):
        across_cores(lambda part: 1 / part[0], range(8), most=2)
    assert torch.get_num_threads() == 4
