"""What people wrote inside a photo's file, and the hash that lets a decision follow its picture."""

from ...formats.embedded import embedded_row
from ...storage.schema.people import EMBEDDED
from ..decoders import apart
from ..stage import Compute, Reads, Stage


class Embedded(Stage):
    table = EMBEDDED
    reads = Reads(data=True)

    def load(self) -> Compute:
        seconds = self.setup.settings.run.decode_seconds
        return lambda photos: apart(embedded_row, [photo.data for photo in photos], seconds)
