"""Gives each CPU core pictures of its own, which is quicker than sharing every matrix product."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def across_cores(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], most: int
) -> list[Result]:
    """Call `work` on even parts of at most `most` items, and return the results in order."""
    cores = torch.get_num_threads()
    lanes = min(cores, len(items))
    count = min(len(items), lanes * math.ceil(len(items) / (lanes * most)))
    edges = (len(items) * part // count for part in range(count + 1))
    parts = [items[start:stop] for start, stop in pairwise(edges)]
    if lanes == 1:
        return [work(part) for part in parts]
    # A new thread takes its share of cores from this setting when it first asks for it.
    torch.set_num_threads(cores // lanes)
    try:
        with ThreadPoolExecutor(lanes, initializer=torch.get_num_threads) as pool:
            return list(pool.map(work, parts))
    finally:
        torch.set_num_threads(cores)
