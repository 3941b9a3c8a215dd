"""What the exports that write a file for each photo share: their rows, notes and outcomes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from duckdb import DuckDBPyConnection as Connection

from cutline.formats.locations import cause_of, label, local_path, unlabel
from cutline.formats.metadata.authorship import Written
from cutline.formats.metadata.xmp import as_xml
from cutline.formats.text import clean_text
from cutline.progress import progress
from cutline.storage.schema.people import SIDECARS
from cutline.storage.workspace import Workspace

from .keywords import ExportedKeywords
from .outputs import Refused, check_not_foreign, sweep
from .selection import count

BATCH = 1024

# The chosen photos, the rejected ones that there is work on, and those with only alt text to give.
_ITEMS = """CREATE TEMPORARY TABLE to_export AS
WITH written AS (FROM raw.sidecars WHERE kind = if($kind = 'txt', 'txt', 'xmp')),
passed_over AS (FROM raw.sidecars WHERE kind = 'overwritten' AND $kind <> 'txt'),
lineages AS (
    SELECT path, list(list_append(broader, term) ORDER BY vocabulary, rank) AS lineages
    FROM raw.given_keywords WHERE len(broader) > 0 GROUP BY path
),
touched AS (
    SELECT item, max(entry) AS entry FROM raw.assigned WHERE action NOT LIKE '%_alt_text'
    GROUP BY item
),
disowned AS (
    SELECT DISTINCT unnest(raw.without(namesakes, owners)) AS item FROM (
        FROM raw.sidecar_readings SEMI JOIN (FROM raw.sidecar_readings WHERE len(owners) > 0)
        USING (sidecar) QUALIFY row_number() OVER (PARTITION BY sidecar ORDER BY entry DESC) = 1
    ) WHERE stamp IS NOT NULL AND len(owners) > 0 AND $kind = 'xmp'
)
SELECT path, sha256, caption, if(winner = 'restored', 'review', source) AS source,
    if(status = 'unreviewed', machine_caption, NULL) AS machine_caption, maker, keywords,
    [l FOR l IN coalesce(lineages, []) IF lower(l[-1]) IN [lower(t) FOR t IN keywords]] AS lineages,
    coalesce(own_keywords, []) AS peoples_keywords, coalesce(keyword_paths, []) AS keyword_paths,
    coalesce(takeout, []) AS takeout, embedded,
    -- Alt text that is in the photo's files already is no reason to give it a sidecar.
    if($kind = 'txt' OR $kind = 'xmp' AND is_files_alt_text, NULL, alt_text) AS alt_text,
    alt_status <> 'unreviewed' AS is_alt_reviewed, coalesce(is_alt_only, false) AS is_alt_only,
    coalesce(ours.texts, []) AS ours, coalesce(theirs.texts, []) AS overwritten,
    coalesce(caption IN (sidecar, embedded), false) AS is_quoted,
    list_sort([t FOR t IN coalesce(corrected, []) IF t <> caption AND winner = 'review'])
        AS corrected,
    list_sort(coalesce(rejected, [])) AS rejected, coalesce(removed, []) AS removed,
    coalesce(caption IN erased AND erased_at > coalesce(touched.entry, ''), false) AS is_erased,
    coalesce(flag = 'replaced', false) AS is_replaced, disowned.item IS NOT NULL AS is_disowned
FROM (
    FROM chosen UNION ALL BY NAME FROM selected WHERE status = 'rejected'
    UNION ALL BY NAME SELECT * REPLACE (NULL AS caption, own_keywords AS keywords),
        true AS is_alt_only
    FROM selected ANTI JOIN chosen USING (path)
    WHERE has_own_alt_text AND status <> 'rejected' AND $kind <> 'txt'
) c
LEFT JOIN raw.exported('written') ours ON ours.item = c.item
LEFT JOIN raw.exported('passed_over') theirs ON theirs.item = c.item
LEFT JOIN touched ON touched.item = c.item
LEFT JOIN disowned ON disowned.item = c.item
LEFT JOIN lineages USING (path)
WHERE caption IS NOT NULL OR ours.texts IS NOT NULL OR len(removed) > 0 OR $kind = 'embedded'
    OR $kind = 'xmp' AND (has_own_alt_text OR $takes_rejected AND len(keywords) > 0)"""
_BY_FOLDER = "FROM to_export ORDER BY regexp_replace(path, '[^/]*$', ''), path"
REPLACED = "Another picture has taken this photo's place. Review it first."
ERASED = "Someone deleted this description from the sidecar. Approve it again to put it back."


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
    is_revised: bool = field(default=True, repr=False, compare=False)
    """False if every photo was as the last export left it, and so was skipped."""


@dataclass(frozen=True)
class PerPhotoJob:
    workspace: Workspace
    kind: str
    naming: str
    root: str
    output: Path | None
    """A folder that stands in for `root`; None to write beside the photos."""
    overwrite: bool
    dry_run: bool
    takes_rejected: bool
    """Whether a photo whose caption was rejected still gets its keywords."""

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

    def listing(self, folder: Path) -> set[str]:
        """Name what a folder holds, and remove what a killed export left half-written there."""
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        if not self.dry_run:
            sweep(folder, names)
        return names


@dataclass(frozen=True)
class ExportItem:
    """A photo, and what is to be said of it."""

    path: str
    sha256: str
    caption: str | None
    """None if it was rejected, or if `is_alt_only`."""
    alt_text: str | None
    is_alt_reviewed: bool
    is_alt_only: bool
    """Whether its caption is not among those asked for, and so stays in its files as it is."""
    source: str
    machine_caption: str | None
    """What `--overwrite` puts in place of a person's text that review has not reached."""
    maker: str
    keywords: list[str]
    lineages: list[list[str]]
    peoples_keywords: list[str]
    keyword_paths: list[str]
    takeout: list[str]
    """The descriptions in its Google Takeout files."""
    embedded: str | None
    """The description inside it, as the last run found it."""
    ours: list[str]
    """What earlier exports wrote for it."""
    overwritten: list[str]
    """Texts inside the photo that an earlier `--overwrite` passed over."""
    is_quoted: bool
    """Whether a person wrote the caption in a sidecar or the photo, where it stays theirs."""
    corrected: list[str]
    """The texts that the caption was written to replace."""
    rejected: list[str]
    removed: list[str]
    """The keywords that review removed, in lower case."""
    is_erased: bool
    is_replaced: bool
    is_disowned: bool
    """Whether this is `a.jpg`, and `a.xmp` is known to be about another picture of that name."""

    @property
    def credit(self) -> str | None:
        return self.maker if self.source == "machine" else None

    @property
    def reviewed_alt_text(self) -> str | None:
        """Where no caption of ours is written, only alt text that a person has passed is."""
        return self.alt_text if self.is_alt_reviewed else None

    @property
    def terms(self) -> ExportedKeywords:
        peoples, paths = self.peoples_keywords, self.keyword_paths
        return ExportedKeywords(self.keywords, peoples, paths, self.lineages, self.removed)

    @property
    def elsewhere(self) -> list[str]:
        """People's descriptions whose home is no XMP sidecar."""
        return [*self.takeout, self.embedded] if self.embedded else self.takeout

    def theirs(self, written: Written, is_sidecar: bool = True) -> str:
        """A comment stays where it is, so it holds back only the machine's caption."""
        replaceable = {*self.ours, *self.corrected, *(written.copied if is_sidecar else ())}
        if self.source not in ("machine", "embedded"):
            replaceable.update(written.comments)
        return next((text for text in written.descriptions if text not in replaceable), "")

    def note(self, kind: str, text: str) -> dict[str, str]:
        """A row for the table `sidecars`."""
        return {"kind": kind, "path": self.path, "sha256": self.sha256, "caption": text}


@dataclass(frozen=True)
class PhotoOutcome:
    path: str
    verdict: Literal["written", "unchanged", "kept", "refused", "withdrawn", "passed"]
    detail: str = ""
    is_skipped: bool = False

    @classmethod
    def of_error(cls, path: str, error: Exception) -> "PhotoOutcome":
        is_system = isinstance(error, OSError)
        reason = f"Its file cannot be written: {cause_of(error)}." if is_system else str(error)
        return cls(path, "refused", label(reason))


@dataclass(frozen=True)
class PhotoPlan:
    """What is to be written for one photo, and the rows for `sidecars` that say so."""

    outcome: PhotoOutcome
    writes: Sequence[tuple[Path, Callable[[], None]]] = ()
    notes: Sequence[dict[str, str]] = ()

    def write(self) -> PhotoOutcome:
        try:
            for _, write in self.writes:
                write()
        except (Refused, OSError) as error:
            return PhotoOutcome.of_error(self.outcome.path, error)
        return self.outcome


def carry_out(
    job: PerPhotoJob, plans: Sequence[PhotoPlan], pool: Executor | None = None
) -> list[PhotoOutcome]:
    if job.dry_run:
        return [plan.outcome for plan in plans]
    # The texts are recorded first, so that an interruption disowns none of them.
    SIDECARS.append(job.workspace, [note for plan in plans for note in plan.notes])
    return list((pool.map if pool else map)(PhotoPlan.write, plans))


Writer = Callable[[PerPhotoJob, Connection, Iterator[ExportItem]], Iterator[PhotoOutcome]]
"""Gives one outcome for each item."""


def export_each(job: PerPhotoJob, connection: Connection, write: Writer) -> Exported:
    """Hand the photos of the table `chosen` to `write`, by folder, and add up what came of it."""
    connection.execute(_ITEMS, {"kind": job.kind, "takes_rejected": job.takes_rejected})
    counts: Counter[str] = Counter()
    details: dict[str, dict[str, str]] = {"kept": {}, "refused": {}}
    is_revised = False
    with progress("Exporting", count(connection, "to_export")) as advance:
        for outcome in write(job, connection, _items(job, connection)):
            is_revised |= not outcome.is_skipped
            counts[outcome.verdict] += 1
            if outcome.verdict in details:
                details[outcome.verdict][outcome.path] = outcome.detail
            advance(1)
    written, unchanged, withdrawn = (counts[v] for v in ("written", "unchanged", "withdrawn"))
    kept, refused = details.values()
    return Exported(written, unchanged, kept, refused, withdrawn, is_revised=is_revised)


def _items(job: PerPhotoJob, connection: Connection) -> Iterator[ExportItem]:
    for batch in connection.sql(_BY_FOLDER).to_arrow_reader(BATCH):
        for item in (ExportItem(**row) for row in batch.to_pylist()):
            is_in_file = item.source in ("sidecar", "embedded") and job.kind != "txt"
            gives_way = job.overwrite or item.caption in item.overwritten
            if is_in_file and gives_way and item.machine_caption and item.caption:
                item = replace(
                    item, caption=item.machine_caption, source="machine", is_quoted=False
                )
            caption, alt_text = (t and clean_text(as_xml(t)) for t in (item.caption, item.alt_text))
            is_clean = (caption, alt_text) == (item.caption, item.alt_text)
            yield item if is_clean else replace(item, caption=caption, alt_text=alt_text)
