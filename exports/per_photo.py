"""What the exports that write a file for each photo share: their rows, notes and outcomes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from duckdb import DuckDBPyConnection as Connection

from ..formats.authorship import Written
from ..formats.locations import cause_of, label, local_path, unlabel
from ..formats.text import clean_text
from ..formats.xmp import as_xml
from ..storage.workspace import Workspace
from .places import Refused, check_not_foreign

BATCH = 1024

# `ours` lists what earlier exports wrote under this name, or for this picture wherever it lay.
_ITEMS = """
WITH earlier AS (
    SELECT raw.stem(path) AS stem, sha256, caption, kind = 'overwritten' AS is_theirs
    FROM raw.sidecars WHERE kind IN $kinds
),
by_name AS (
    SELECT stem, list(DISTINCT caption) AS texts FROM earlier WHERE NOT is_theirs GROUP BY ALL
),
by_image AS (
    SELECT coalesce(twin.sha256, e.sha256) AS sha256,
        list(DISTINCT caption) FILTER (NOT is_theirs) AS texts,
        list(DISTINCT caption) FILTER (is_theirs) AS overwritten
    FROM earlier e
    LEFT JOIN raw.pictures p ON p.sha256 = e.sha256
    LEFT JOIN raw.pictures twin ON twin.picture = p.picture
    GROUP BY ALL
),
people AS (
    SELECT sha256, flatten(list([sidecar, embedded])) AS texts FROM raw.written
    WHERE coalesce(sidecar, embedded) IS NOT NULL GROUP BY sha256
),
lineages AS (
    SELECT path, list(list_append(broader, term) ORDER BY vocabulary, rank) AS lineages
    FROM keywords WHERE len(broader) > 0 GROUP BY path
)
SELECT c.path, c.sha256, caption, source, machine_caption, maker, keywords,
    [l FOR l IN coalesce(lineages, []) IF lower(l[-1]) IN [lower(k) FOR k IN keywords]] AS lineages,
    list_concat(by_name.texts, by_image.texts, []) AS ours,
    coalesce(overwritten, []) AS overwritten, coalesce(caption IN people.texts, false) AS is_quoted
FROM (FROM chosen UNION ALL FROM weighed WHERE status = 'rejected') c
LEFT JOIN by_name ON by_name.stem = raw.stem(c.path)
LEFT JOIN by_image ON by_image.sha256 = c.sha256
LEFT JOIN people ON people.sha256 = c.sha256
LEFT JOIN lineages ON lineages.path = c.path
WHERE caption IS NOT NULL OR len(ours) > 0 OR $copies
ORDER BY regexp_replace(c.path, '[^/]*$', ''), c.path
"""


@dataclass(frozen=True)
class Exported:
    """What an export did. Only a photo's own file can be unchanged, kept, refused or withdrawn."""

    written: int
    unchanged: int = 0
    kept: dict[str, str] = field(default_factory=dict)
    """By photo, the text that Cutline did not write, and left."""
    refused: dict[str, str] = field(default_factory=dict)
    """By photo, the reason that nothing could be written for it."""
    withdrawn: int = 0
    """Rejected captions that an earlier export wrote, and this one took back."""
    replaced: bool = False
    """Whether the one file took the place of another."""


@dataclass(frozen=True)
class SidecarJob:
    workspace: Workspace
    kind: str
    naming: str
    root: str
    output: Path | None
    """A folder that stands in for `root`; None to write beside the photos."""
    overwrite: bool
    dry_run: bool

    def folder(self, path: str) -> Path:
        """Return the folder in which a photo's file is written."""
        if self.output is None:
            if (local := local_path(path)) is None:
                raise Refused("It is in a zip, a tar or a bucket. Name a folder with --output.")
            check_not_foreign(local.parent)
            return local.parent
        parts = unlabel(path.removeprefix(self.root)).split("/")
        if any(".." in part.split("\\") for part in parts):
            raise Refused(f"Its name leads out of {self.output}. Unpack it, and caption it there.")
        check_not_foreign(folder := self.output.joinpath(*parts[:-1]))
        return folder


@dataclass(frozen=True)
class Item:
    """A photo, and what is to be said of it."""

    path: str
    sha256: str
    caption: str | None
    """None if it was rejected."""
    source: str
    machine_caption: str | None
    maker: str
    keywords: list[str]
    lineages: list[list[str]]
    ours: list[str]
    overwritten: list[str]
    """Texts inside the photo that an earlier `--overwrite` passed over."""
    is_quoted: bool
    """Whether a person wrote the caption in a sidecar or the photo, where it stays theirs."""

    @property
    def credit(self) -> str | None:
        return self.maker if self.source == "machine" else None

    def theirs(self, written: Written) -> str:
        return next((text for text in written.descriptions if text not in self.ours), "")

    def note(self, kind: str, text: str) -> dict[str, str]:
        """A row for the table `sidecars`."""
        return {"kind": kind, "path": self.path, "sha256": self.sha256, "caption": text}


@dataclass(frozen=True)
class Outcome:
    path: str
    verdict: Literal["written", "unchanged", "kept", "refused", "withdrawn", "passed"]
    detail: str = ""

    @classmethod
    def of_error(cls, path: str, error: Exception) -> "Outcome":
        is_system = isinstance(error, OSError)
        reason = f"Its file cannot be written: {cause_of(error)}." if is_system else str(error)
        return cls(path, "refused", label(reason))


def items(job: SidecarJob, connection: Connection) -> Iterator[Item]:
    """Yield the chosen photos, and the rejected ones that were exported before, by folder."""
    kinds = ["txt"] if job.kind == "txt" else ["xmp", "overwritten"]
    parameters = {"kinds": kinds, "copies": job.kind == "embedded"}
    for batch in connection.sql(_ITEMS, params=parameters).to_arrow_reader(BATCH):
        for item in (Item(**row) for row in batch.to_pylist()):
            is_in_file = item.source in ("sidecar", "embedded") and job.kind != "txt"
            gives_way = job.overwrite or item.caption in item.overwritten
            if is_in_file and gives_way and item.machine_caption:
                item = replace(
                    item, caption=item.machine_caption, source="machine", is_quoted=False
                )
            yield replace(item, caption=item.caption and clean_text(as_xml(item.caption)))


def tally(outcomes: Iterable[Outcome]) -> Exported:
    counts: Counter[str] = Counter()
    notes: dict[str, dict[str, str]] = {"kept": {}, "refused": {}}
    for outcome in outcomes:
        counts[outcome.verdict] += 1
        if outcome.verdict in notes:
            notes[outcome.verdict][outcome.path] = outcome.detail
    written, unchanged, withdrawn = (counts[v] for v in ("written", "unchanged", "withdrawn"))
    return Exported(written, unchanged, notes["kept"], notes["refused"], withdrawn)
