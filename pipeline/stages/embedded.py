"""What people wrote inside a photo's file, and the hash that lets a decision follow its picture."""

from collections.abc import Sequence

from ...formats.embedded import picture_hash, read_embedded
from ...storage.schema.people import EMBEDDED
from ..stage import Compute, Photo, Reads, Row, Stage


class Embedded(Stage):
    table = EMBEDDED
    reads = Reads(data=True)

    def load(self) -> Compute:
        return _rows


def _rows(photos: Sequence[Photo]) -> list[Row]:
    return [{"picture": picture_hash(p.data), **vars(read_embedded(p.data))} for p in photos]
