"""What people wrote and decided: in the photo, in a sidecar, in a catalogue, and in review."""

import pyarrow as pa

from ..tables import TIME, log_table, stage_table

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())

# Here and below, `descriptions` leaves out a camera's boilerplate and what bears Cutline's mark.
EMBEDDED = stage_table(
    "embedded",
    [
        ("picture", _TEXT),  # A hash that writing metadata into the file leaves as it is.
        ("descriptions", _TEXTS),
        ("keywords", _TEXTS),
    ],
)

# A sidecar gets an entry whenever it is found changed.
SIDECAR_READINGS = log_table(
    "sidecar_readings",
    [
        ("sidecar", _TEXT),
        ("stamp", _TEXT),  # Null once it has gone.
        ("descriptions", _TEXTS),
        ("keywords", _TEXTS),
    ],
)

# An entry without a path withdraws the catalogue's earlier ones.
CATALOGUE_ROWS = log_table(
    "catalogue_rows",
    [
        *((name, _TEXT) for name in ("catalogue", "path", "sha256", "picture")),
        *((name, _TEXT) for name in ("description", "title", "place", "date")),
        ("keywords", _TEXTS),
    ],
)

DECISIONS = log_table(
    "decisions",
    [
        ("sha256", _TEXT),
        ("path", _TEXT),
        ("action", _TEXT),  # approve, edit, reject, add_keyword, remove_keyword or undo
        ("caption", _TEXT),  # As approved, written or rejected.
        ("author", _TEXT),
        ("decided_at", TIME),
        ("keyword", _TEXT),
        ("replaced", _TEXT),  # The caption that an edit took the place of.
        ("undoes", _TEXT),  # An earlier entry.
        ("picture", _TEXT),  # As in `embedded`, for a photo that had no row there.
    ],
)
