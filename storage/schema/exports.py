"""What exporting stores: the texts that it wrote, so that it can tell them from a person's."""

import pyarrow as pa

from ..tables import Table

SIDECARS = Table(
    "sidecars",
    pa.schema(
        [
            ("kind", pa.string()),  # txt or xmp
            ("path", pa.string()),  # The photo's.
            ("sha256", pa.string()),
            ("caption", pa.string()),
        ]
    ),
    ("kind", "path", "sha256", "caption"),
)
