"""The captions that people stand behind, each with its photo's vector."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..storage.database import query
from ..storage.workspace import Workspace
from ..vectors import Vectors
from .under import UNDER, under_label
from .vectors import spaces


@dataclass(frozen=True)
class Accepted:
    sha256: str
    caption: str
    photo: Vectors
    title: str


def accepted_captions(
    home: Workspace, encoder: str, archive: str | None, under: str | Path | None
) -> list[Accepted]:
    """Return the approved, edited and catalogue captions of photos that `encoder` has embedded."""
    rows = []
    if home.marker.exists():
        rows = query(
            home,
            "SELECT sha256, caption, coalesce(max(title), '') AS title "
            "FROM photos LEFT JOIN catalogue USING (path, sha256) "
            "WHERE source IN ('review', 'catalogue') "
            f"AND caption IS NOT NULL AND {UNDER} AND ($archive = '' OR archive = $archive) "
            "GROUP BY ALL ORDER BY ALL",
            {"under": under_label(under), "archive": archive or ""},
        ).to_pylist()
    if not rows:
        raise UsageError(
            "There is no approved, edited or catalogue caption to learn from. Make some with "
            "`cutline review`, `cutline decide` or `cutline catalogue import`."
        )
    vectors: dict[str, Vectors] = {}
    for space in (space for space in spaces(home) if space.encoder == encoder):
        vectors = space.get([row["sha256"] for row in rows]) | vectors
    if not vectors:
        raise UsageError(
            f"{encoder} has embedded none of the {len(rows):,} photos to learn from. Caption "
            "them with meacap-plus first, or name their encoder with --set encoder.name=NAME."
        )
    return [
        Accepted(row["sha256"], row["caption"], vectors[row["sha256"]], row["title"])
        for row in rows
        if row["sha256"] in vectors
    ]
