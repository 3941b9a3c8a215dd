"""What people wrote and decided: in the photo, in a sidecar, in a catalogue, and in review."""

import pyarrow as pa

from cutline.storage.tables import TIME, Table, log_table, stage_table

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())

# Here and below, `descriptions` leaves out a camera's boilerplate and what bears Cutline's mark.
EMBEDDED = stage_table(
    "embedded",
    [
        ("picture", _TEXT),  # A hash that writing metadata into the file leaves as it is.
        ("descriptions", _TEXTS),
        ("keywords", _TEXTS),
        ("paths", _TEXTS),  # As Places|Italy. Null in the rows of format 2, which read less.
        ("taken", _TEXT),  # As formats/dates.py gives it.
        ("digitized", _TEXT),
        ("alt_text", _TEXT),
    ],
)

# An item is one file of a collection. It gets an entry when it is first found, moves or is saved.
ITEM_PLACES = log_table(
    "item_places",
    [
        *((name, _TEXT) for name in ("item", "path", "sha256")),
        ("displaced", _TEXT),  # The item whose path it took, if people had described that one.
        ("withheld", _TEXTS),  # What the path's sidecars said then, which is not about this one.
    ],
)

# The items that an entry is about, beside its own. Those of format 2, which kept people's work by
# image, have none of their own.
ENTRY_ITEMS = Table(
    "entry_items",
    pa.schema(
        [
            *((name, _TEXT) for name in ("entry", "item", "sha256")),
            *((name, _TEXTS) for name in ("keywords", "texts")),  # As in `decisions`.
        ]
    ),
    ("entry", "item"),
)

# A sidecar gets an entry whenever it is found changed, or to be named for other photos.
SIDECAR_READINGS = log_table(
    "sidecar_readings",
    [
        ("sidecar", _TEXT),
        ("stamp", _TEXT),  # Null once it has gone.
        ("descriptions", _TEXTS),
        ("keywords", _TEXTS),
        ("changed_at", _TEXT),  # When its descriptions were last found changed. Sorts as `entry`.
        ("erased", _TEXTS),  # The descriptions that it had, if it now has none.
        ("deleted_keywords", pa.list_(pa.struct([("term", _TEXT), ("at", _TEXT)]))),
        ("namesakes", _TEXTS),  # The items that it is named for, if they are or were several.
        ("owners", _TEXTS),  # Those of them that it describes.
        ("paths", _TEXTS),
        ("taken", _TEXT),
        ("digitized", _TEXT),
        ("copied", _TEXTS),  # What bears the mark of having been copied into it by an export.
        ("photos", _TEXTS),  # For Google Takeout's JSON, the paths that its photo may have.
        ("alt_text", _TEXT),
    ],
)

# An entry without a path withdraws the catalogue's earlier ones: its item's, or with none, all.
CATALOGUE_ROWS = log_table(
    "catalogue_rows",
    [
        *((name, _TEXT) for name in ("catalogue", "path", "sha256")),
        ("picture", _TEXT),  # Format 2 alone wrote it.
        *((name, _TEXT) for name in ("description", "title", "place", "date")),
        ("keywords", _TEXTS),
        ("item", _TEXT),
        ("record", _TEXT),  # Shared by the files of one row, and of its parent's other children.
    ],
)

# Rows whose photos no run has found yet. An entry without names withdraws the earlier ones of its
# catalogue and folder, or with no folder, all of that catalogue's.
WAITING_ROWS = log_table(
    "waiting_rows",
    [
        *((name, _TEXT) for name in ("catalogue", "under")),
        *((name, _TEXT) for name in ("description", "title", "place", "date", "record")),
        ("keywords", _TEXTS),
        ("names", pa.list_(pa.struct([("column", _TEXT), ("claim", pa.int8()), ("cell", _TEXT)]))),
    ],
)

DECISIONS = log_table(
    "decisions",
    [
        ("sha256", _TEXT),
        ("path", _TEXT),
        ("action", _TEXT),  # The view `decisions` lists them.
        ("caption", _TEXT),  # As approved, written or rejected.
        ("author", _TEXT),
        ("decided_at", TIME),
        ("keyword", _TEXT),
        ("replaced", _TEXT),  # The text that an edit took the place of.
        ("undoes", _TEXT),  # An earlier entry.
        ("picture", _TEXT),  # Format 2 alone wrote it.
        ("item", _TEXT),
        ("keywords", _TEXTS),  # As the person saw them.
        ("texts", _TEXTS),  # Every description that the item had then. Any other is newer.
        ("source", _TEXT),  # The caption's, as it was. `file` for a keyword removed from one.
        ("alt_text", _TEXT),  # As the person saw it or wrote it.
        ("is_note", pa.bool_()),  # Whether the caption is from a catalogue or a file, if retouched.
    ],
)

# The rules of `cutline replace`. One gets another entry when it is undone, or its folder moves.
REPLACEMENTS = log_table(
    "replacements",
    [
        ("rule", pa.int64()),
        *((name, _TEXT) for name in ("old", "new")),
        ("is_keyword", pa.bool_()),
        ("folders", _TEXTS),
        ("forms", pa.list_(_TEXTS)),  # Pairs: each way to write `old`, and what it becomes.
        ("undone", pa.bool_()),
        ("author", _TEXT),
        ("decided_at", TIME),
    ],
)

# The texts that exports wrote, so that they can be told from a person's.
SIDECARS = Table(
    "sidecars",
    pa.schema(
        [
            # txt, xmp, catalogue or `catalogue alt text`; or `overwritten`, for a person's text
            # that a sidecar was told to hide; or `copy`, for the path and hash of a file from
            # `export embedded`; or `keyword`, for a person's that was copied into a sidecar.
            ("kind", pa.string()),
            ("path", pa.string()),  # The photo's.
            ("sha256", pa.string()),
            ("caption", pa.string()),
        ]
    ),
    ("kind", "path", "sha256", "caption"),
)

# How each photo stood when its sidecars were last brought up to date, so that it can be skipped.
SIDECAR_STATES = log_table(
    "sidecar_states",
    [
        ("path", pa.string()),  # The photo's.
        ("target", pa.string()),  # A hash of the kind of export, and of where it wrote.
        ("state", pa.string()),  # A hash of what there was to say, and of the files' stamps.
        ("kept", pa.string()),  # The text or the reason, if that was the outcome.
    ],
)
