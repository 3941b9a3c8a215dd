"""All that a takedown is to remove. It is written down first, since erasing destroys the links."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from pydantic import BaseModel

from cutline.errors import CutlineError
from cutline.formats.locations import label
from cutline.formats.metadata.xmp import as_xml
from cutline.formats.signatures import claimed_kind
from cutline.formats.text import clean_text
from cutline.review.catalogues.forgotten import catalogue_keys, is_forgotten
from cutline.storage.atomic import write_text
from cutline.storage.database import connect
from cutline.storage.kept_out import KeptOut, Key, sidecar_keys, unfinished
from cutline.storage.workspace import Workspace

from .photos import Photos
from .sentences import Sentences, find_sentences
from .sidecars import Sidecars, plan_sidecars

_IS_OWN = "sha256 IN (FROM hashes)"
# An export copies a person's text from an XMP sidecar to a text file, and it stays theirs there.
# A file may have been renamed or copied, with its sidecar, since the last run.
_EXPORTED = f"""WITH notes AS (FROM raw.sidecars WHERE kind = $kind AND {_IS_OWN}),
places AS (
    SELECT item, path FROM raw.item_places WHERE {_IS_OWN}
    UNION SELECT item, f.path FROM own_files f JOIN raw.item_places USING (sha256)
)
SELECT DISTINCT path, unnest(texts) FROM raw.exported('notes') JOIN places USING (item)"""
_COPIES = "SELECT path, sha256 FROM raw.sidecars WHERE kind = 'copy'"
_SAMPLE_NAMES = f"SELECT image FROM raw.samples WHERE {_IS_OWN}"
_TRIAL_KEYS = f"SELECT key FROM raw.trial_captions WHERE {_IS_OWN} AND key IS NOT NULL"
_RECORDS = f"""SELECT record FROM raw.catalogue_rows WHERE record IS NOT NULL
GROUP BY record HAVING bool_and({_IS_OWN})"""
_WAITING = """SELECT entry, under, record, [one.cell FOR one IN names IF one.cell <> '']
FROM raw.waiting_rows WHERE names IS NOT NULL"""
# The sidecars that are theirs, though another photo has the name too, or only its start does.
_OWN_SIDECARS = """SELECT sidecar FROM raw.sidecar_readings
WHERE (len(owners) > 0 AND list_has_all($items::VARCHAR[], owners))
    OR list_has_any(photos, $places::VARCHAR[])"""
_UNHASHED = """SELECT path FROM raw.sightings WHERE sha256 IS NULL
UNION SELECT sidecar FROM raw.sidecar_readings"""
# The entries of each path that is now another photo's: whether each was made while they had it,
# whether it is its sidecar's last reading, and what it says.
_AT_REUSED_PATHS = f"""WITH spans AS (
    SELECT path, entry AS since,
        coalesce(lead(entry) OVER (PARTITION BY path ORDER BY entry), '~') AS until
    FROM raw.item_places WHERE path IN (FROM unnest($reused::VARCHAR[])) QUALIFY {_IS_OWN}
),
noted AS (
    SELECT raw.stem(sidecar) AS name, entry, list_concat(descriptions, keywords, []) AS texts,
        entry = max(entry) OVER (PARTITION BY sidecar) AS is_last FROM raw.sidecar_readings
    UNION ALL SELECT raw.folded(path), entry, [], false FROM raw.companion_readings
    UNION ALL SELECT raw.folded(path), entry, [], false FROM raw.sidecar_states
    UNION ALL SELECT raw.folded(path), entry, [], NULL FROM raw.item_places
)
SELECT entry, coalesce(bool_or(entry BETWEEN since AND until AND NOT is_last), false),
    is_last, texts
FROM (SELECT *, unnest([raw.stem(path), raw.folded(path)]) AS name FROM spans)
JOIN noted USING (name) GROUP BY ALL"""
# What people wrote, and not the machine's captions that they approved.
_WRITTEN = f"""SELECT text, bool_and({_IS_OWN}) AS is_alone, bool_or({_IS_OWN}) FROM (
    SELECT sha256, caption AS text FROM raw.decisions WHERE action = 'edit'
    UNION ALL SELECT sha256, unnest([description, title]) FROM raw.catalogue_rows
    UNION ALL SELECT sha256, unnest(descriptions) FROM raw.embedded
    UNION ALL SELECT sha256, unnest(reference_captions) FROM raw.samples
    UNION ALL SELECT sha256, unnest(file_texts) FROM raw.written
    UNION ALL SELECT sha256, caption FROM raw.companion_readings JOIN raw.item_places USING (path)
) WHERE text <> '' AND sha256 IS NOT NULL GROUP BY text"""
# The rules of `cutline replace` that reach no other photo.
_OWN_RULES = f"""WITH reaching AS (
    SELECT rule FROM raw.replacements, raw.item_places WHERE raw.lies_in(path, folders)
    GROUP BY rule HAVING bool_and({_IS_OWN} AND NOT list_contains(folders, ''))
)
SELECT entry FROM raw.replacements SEMI JOIN reaching USING (rule)"""
# The other rules, if they gave the photos some words.
_SHARED_RULES = f"""SELECT DISTINCT rule, new FROM raw.rules, (FROM raw.reviewed WHERE {_IS_OWN})
WHERE raw.lies_in(path, folders) AND new <> '' AND NOT list_contains($gone::VARCHAR[], entry)
    AND contains(lower(concat_ws(' ', machine_caption, machine_keywords)), lower(new))"""
_DESCRIBED = f"""SELECT sha256 FROM raw.item_places WHERE {_IS_OWN} AND item IN (
    SELECT item FROM raw.assigned UNION SELECT item FROM raw.catalogue_rows
    UNION SELECT item FROM raw.entry_items
) UNION SELECT sha256 FROM raw.decisions WHERE {_IS_OWN}"""
_SHARING = f"""WITH objects AS (SELECT * FROM raw.objects JOIN raw.placed USING (item))
SELECT path, 'of the same object' FROM objects
WHERE object IN (SELECT object FROM objects WHERE {_IS_OWN}) AND NOT {_IS_OWN}
UNION ALL SELECT path, 'has the same words' FROM raw.reviewed WHERE NOT {_IS_OWN}
    AND list_has_any([catalogue, decided_caption] || coalesce(file_texts, []), $texts::VARCHAR[])"""


class Traces(BaseModel, frozen=True):
    named: set[str]
    """The PATHs that were given."""
    photos: list[str]
    author: str
    ids: set[str]
    """Hashes, items, and the keys of rows that name neither."""
    places: set[str]
    """Every path that the photos have had."""
    paths: set[str]
    """Those of them, and of their sidecars and exported copies, that are no other photo's."""
    names: set[str]
    """Their file names, where no other photo has the same."""
    reused: set[str]
    """The `places` that other photos have or have had."""
    others_entries: set[str]
    """Those photos' entries there, which may repeat what a sidecar said before."""
    old_texts: set[str]
    """What those sidecars said, and say no longer."""
    keys: set[Key]
    """What keeps them out."""
    sentences: Sentences

    def save(self, home: Workspace) -> None:
        write_text(unfinished(home), self.model_dump_json())

    @classmethod
    def load(cls, home: Workspace) -> "Traces | None":
        try:
            return cls.model_validate_json(unfinished(home).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise CutlineError(
                f"{unfinished(home)} is damaged. Delete it, and forget its photos again."
            ) from None


@dataclass(frozen=True)
class Related:
    """For the preview: what concerns the photos, and lies elsewhere or is not theirs alone."""

    sidecars: Sidecars
    copies: set[str]
    """Those that `export embedded` made."""
    sharing: dict[str, str]
    """By path, what another photo has in common with them."""
    rules: dict[int, str]
    """By rule of `cutline replace`, the words that it gave them, and may give others."""


def find_traces(
    home: Workspace, photos: Photos, named: set[str], author: str
) -> tuple[Traces, Related]:
    places, reused = photos.places - photos.others, photos.places & photos.others
    others_keys = {key for path in photos.others for key in sidecar_keys(path)}
    named_files = {p for p in photos.named_files if others_keys.isdisjoint(sidecar_keys(p))}
    with connect(home) as db:
        _register(db, "hashes", sha256=[*photos.hashes])
        files = photos.files
        _register(db, "own_files", path=[*files], sha256=[file.sha256 for file in files.values()])
        copies = _exported_copies(db, photos)

        keys = {*_keys(db, KeptOut.of(home), photos)} - others_keys
        keys |= {("image", sha256) for _, sha256 in copies}
        by_name = KeptOut.of(home).adding(keys)
        owned = _column(db, _OWN_SIDECARS, items=[*photos.items], places=[*places])
        keys |= {sidecar_keys(p)[0] for p in owned | named_files if not by_name.is_sidecar(p)}
        kept_out = KeptOut.of(home).adding(keys)

        sidecars = plan_sidecars(photos.places, reused, kept_out)
        paths = places | named_files | {path for path, _ in copies}
        paths.update(label(sidecar.path) for sidecar, _ in sidecars.changes)
        paths.update(filter(kept_out.is_sidecar, _column(db, _UNHASHED)))
        names = {*map(_name, places), *_column(db, _SAMPLE_NAMES)} - {*map(_name, photos.others)}

        own_entries, others_entries, old_texts = _at_reused_paths(db, reused)
        own_rules = _column(db, _OWN_RULES)
        ids = photos.hashes | photos.pictures | photos.items | {sha256 for _, sha256 in copies}
        ids |= own_entries | own_rules | _column(db, _TRIAL_KEYS) | {*_waiting_rows(db, kept_out)}

        written, described = _rows(db, _WRITTEN), _column(db, _DESCRIBED)
        own_texts = [text for text, _, is_own in written if is_own]
        others_texts = [text for text, is_alone, _ in written if not is_alone]
        sharing = dict(reversed(_rows(db, _SHARING, texts=own_texts)))  # The first reason counts.
        rules = dict(sorted(_rows(db, _SHARED_RULES, gone=[*own_rules])))
    traces = Traces(
        named=named,
        photos=list(photos.shown),
        author=author,
        ids=ids,
        places=photos.places,
        paths=paths,
        names=set(filter(claimed_kind, names)),
        reused=reused,
        others_entries=others_entries,
        old_texts=old_texts | {key[2] for key in keys if key[0] == "xmp"},
        keys=keys,
        sentences=find_sentences(home, photos.hashes, described, own_texts, others_texts),
    )
    return traces, Related(sidecars, {path for path, _ in copies}, sharing, rules)


def _keys(db: Connection, kept_out: KeptOut, photos: Photos) -> Iterator[Key]:
    yield from (("image", sha256) for sha256 in photos.hashes)
    yield from (("picture", picture) for picture in photos.pictures)
    yield from (("record", record) for record in _column(db, _RECORDS))
    for path, file in photos.files.items():  # A path that the photo has left is free for another.
        yield from (("place", path), kept_out.seen(path, file.stamp))
    for path in photos.places - photos.others:
        yield from (*sidecar_keys(path), *catalogue_keys(path))
    for kind in ("txt", "xmp"):
        for path, text in _rows(db, _EXPORTED, kind=kind):
            yield kind, path, clean_text(as_xml(text))


def _waiting_rows(db: Connection, kept_out: KeptOut) -> Iterator[str]:
    for entry, under, record, cells in _rows(db, _WAITING):
        if any(is_forgotten(kept_out, cell, under, record) for cell in cells):
            yield entry


def _at_reused_paths(db: Connection, reused: set[str]) -> tuple[set[str], set[str], set[str]]:
    """Return the photos' own entries there, other photos', and the texts of their own alone."""
    own, others, said, still_said = set[str](), set[str](), set[str](), set[str]()
    for entry, is_own, is_last, texts in _rows(db, _AT_REUSED_PATHS, reused=[*reused]):
        (own if is_own else others).add(entry)
        said.update(texts if is_own else ())
        still_said.update(texts if is_last else ())
    return own, others, said - still_said


def _exported_copies(db: Connection, photos: Photos) -> list[tuple[str, str]]:
    """Return their paths and hashes. A copy is of the photo whose path ends most like its own."""
    names = set(map(_name, photos.places))
    own = {end for path in photos.places for end in _endings(path)}
    others = {end for path in photos.others if _name(path) in names for end in _endings(path)}
    return [
        (path, sha256)
        for path, sha256 in _rows(db, _COPIES)
        if _name(path) in names and len(_endings(path) & own) >= len(_endings(path) & others)
    ]


def _endings(path: str) -> set[tuple[str, ...]]:
    parts = path.split("/")
    return {tuple(parts[at:]) for at in range(len(parts))}


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _register(db: Connection, name: str, **columns: list[Any]) -> None:
    db.register(name, pa.table({key: pa.array(own, pa.string()) for key, own in columns.items()}))


def _rows(db: Connection, sql: str, **values: object) -> list[Any]:
    return db.execute(sql, values).fetchall()


def _column(db: Connection, sql: str, **values: object) -> set[str]:
    return {row[0] for row in _rows(db, sql, **values)}
