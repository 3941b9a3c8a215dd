"""What a takedown leaves behind, and the exports that it must name as out of its reach."""

import pyarrow as pa

from cutline.storage.tables import TIME, Table, log_table

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())

# `added` and `removed` are salted digests: see storage/kept_out.py. Only what a person asked for
# has an `action`.
FORGOTTEN = log_table(
    "forgotten",
    [
        ("action", _TEXT),
        ("photos", pa.int64()),
        ("author", _TEXT),
        ("decided_at", TIME),
        ("salt", _TEXT),
        ("added", _TEXTS),
        ("removed", _TEXTS),
    ],
)

EXPORTS = Table(
    "exports",
    pa.schema([("kind", _TEXT), ("destination", _TEXT), ("first_at", TIME)]),
    ("kind", "destination"),
)
