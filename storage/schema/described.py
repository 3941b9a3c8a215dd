"""What is said of a photo beside its caption: keywords, text, facts, copies and scores."""

import pyarrow as pa

from cutline.storage.tables import Table, log_table, stage_table

_TEXT = pa.string()
_KEYWORD = pa.struct(
    [("term", pa.string()), ("score", pa.float64()), ("broader", pa.list_(pa.string()))]
)

KEYWORD_LISTS = stage_table("keyword_lists", [("terms", pa.list_(_KEYWORD))])

# `text` is null if the picture was not worth reading, and empty if nothing was found in it.
TEXTS = stage_table(
    "texts", [("text", pa.string()), ("heading", pa.string()), ("certainty", pa.float64())]
)

FACTS = stage_table(
    "facts",
    [
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("taken_at", pa.timestamp("us")),  # Format 2 alone wrote it. See `embedded`.
        ("sketch", pa.binary()),
        ("pages", pa.int32()),
        ("thumbnails", pa.list_(pa.binary())),  # Of each page, or of the first alone.
    ],
)

# A log of changes. `twin` is the least hash of the image's group, and null once it has none.
NEAR_COPIES = log_table("near_copies", [("sha256", pa.string()), ("twin", pa.string())])


# `encoder` is the recipe of the image vectors.
_SCORED = [("encoder", _TEXT), ("caption", _TEXT), ("score", pa.float64())]

MACHINE_SCORES = stage_table("machine_scores", _SCORED)

# A text beside a photo can change while the photo does not, so the text is part of the key.
TEXT_SCORES = Table(
    "text_scores", pa.schema([("sha256", _TEXT), *_SCORED]), ("encoder", "sha256", "caption")
)

# A photo gets an entry when its companion says something new. `stamp` is its zip's or tar's.
COMPANION_READINGS = log_table(
    "companion_readings", [(name, _TEXT) for name in ("path", "stamp", "file", "caption", "reason")]
)
