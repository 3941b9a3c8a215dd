"""A memory's vectors in a .npy file, read without keeping them in the process."""

import os
import sys
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

_MAPPED_BYTES = 128 << 20


class Rows(Protocol):
    """An int8 matrix that can be indexed by a slice, or by an array of row numbers."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, at: Any, /) -> NDArray[np.int8]: ...


def open_rows(path: Path) -> Rows:
    """Map a small file. Scattered reads would make a large one's whole mapping resident."""
    mapped = np.load(path, mmap_mode="r")
    if mapped.nbytes <= _MAPPED_BYTES or sys.platform == "win32":  # It has no `os.pread`.
        return np.asarray(mapped)
    return _FileRows(path, mapped.offset, mapped.shape)


class _FileRows:
    def __init__(self, path: Path, offset: int, shape: tuple[int, ...]) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._offset = offset
        self.shape = shape

    def __del__(self) -> None:
        os.close(self._descriptor)

    def __getitem__(self, at: slice | NDArray[np.int64]) -> NDArray[np.int8]:
        if sys.platform == "win32":
            raise AssertionError("Windows maps its files.")
        count, width = self.shape
        numbers = np.arange(*at.indices(count)) if isinstance(at, slice) else at
        starts = (self._offset + numbers * width).tolist()
        data = bytearray().join([os.pread(self._descriptor, width, start) for start in starts])
        return np.frombuffer(data, np.int8).reshape(len(starts), width)
