"""What exporting stores: the texts that it wrote, so that it can tell them from a person's."""

import pyarrow as pa

from ..tables import Table

SIDECARS = Table(
    "sidecars",
    pa.schema(
        [
            # txt, xmp or catalogue; or `overwritten`, for a person's text that a sidecar
            # was told to hide; or `copy`, for the path and hash of a file from `export embedded`.
            ("kind", pa.string()),
            ("path", pa.string()),  # The photo's.
            ("sha256", pa.string()),
            ("caption", pa.string()),
        ]
    ),
    ("kind", "path", "sha256", "caption"),
)
