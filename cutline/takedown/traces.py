"""All that a takedown is to remove. It is written down first, since erasing destroys the links."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from cutline.errors import CutlineError
from cutline.formats.locations import label
from cutline.formats.metadata.xmp import as_xml
from cutline.formats.signatures import claimed_kind
from cutline.formats.text import clean_text
from cutline.pipeline.keeping_out import path_keys
from cutline.review.catalogues.forgotten import is_forgotten
from cutline.storage.atomic import write_text
from cutline.storage.database import connect
from cutline.storage.kept_out import KeptOut, Key, beside, unfinished
from cutline.storage.workspace import Workspace

from .photos import Photos
from .sentences import Sentences, find_sentences
from .sidecars import Sidecars, plan_sidecars

_IS_OWN = "sha256 IN (FROM hashes)"
# An export copies a person's text from an XMP sidecar to a text file, and it stays theirs there.
_NOTES = f"""WITH notes AS (FROM raw.sidecars WHERE kind = $kind AND {_IS_OWN})
SELECT DISTINCT path, unnest(texts) FROM raw.exported('notes') JOIN raw.item_places USING (item)
WHERE {_IS_OWN}"""
_RECORDS = f"""SELECT record FROM raw.catalogue_rows WHERE record IS NOT NULL
GROUP BY record HAVING bool_and({_IS_OWN})"""
_WAITING = """SELECT entry, under, record, [one.cell FOR one IN names IF one.cell <> '']
FROM raw.waiting_rows WHERE names IS NOT NULL"""
# The sidecars that are theirs, though another photo has the name too, or only its start does.
_OWNED = """SELECT sidecar FROM raw.sidecar_readings
WHERE (len(owners) > 0 AND list_has_all($items::VARCHAR[], owners))
    OR list_has_any(photos, $places::VARCHAR[])"""
_UNHASHED = """SELECT path FROM raw.sightings WHERE sha256 IS NULL
UNION SELECT sidecar FROM raw.sidecar_readings"""
# What was noted by path alone while they had one that is now another photo's.
_WHILE_THERE = f"""WITH spans AS (
    SELECT path, entry AS since,
        coalesce(lead(entry) OVER (PARTITION BY path ORDER BY entry), '~') AS until
    FROM raw.item_places WHERE path IN (FROM unnest($shared::VARCHAR[])) QUALIFY {_IS_OWN}
),
noted AS (
    SELECT raw.stem(sidecar) AS name, entry, list_concat(descriptions, keywords, []) AS texts,
        entry = max(entry) OVER (PARTITION BY sidecar) AS stands FROM raw.sidecar_readings
    UNION ALL SELECT raw.folded(path), entry, [], false FROM raw.companion_readings
    UNION ALL SELECT raw.folded(path), entry, [], false FROM raw.sidecar_states
    UNION ALL SELECT raw.folded(path), entry, [], NULL FROM raw.item_places
)
SELECT entry, coalesce(bool_or(entry BETWEEN since AND until AND NOT stands), false), stands, texts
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
_RULES = f"""WITH reaching AS (
    SELECT rule FROM raw.replacements, raw.item_places WHERE raw.lies_in(path, folders)
    GROUP BY rule HAVING bool_and({_IS_OWN} AND NOT list_contains(folders, ''))
)
SELECT entry FROM raw.replacements SEMI JOIN reaching USING (rule)"""
_WORDED = f"""SELECT DISTINCT rule, new FROM raw.rules, (FROM raw.reviewed WHERE {_IS_OWN})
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


@dataclass(frozen=True)
class Traces:
    named: list[str]
    """The PATHs that were given."""
    photos: list[str]
    author: str
    ids: list[str]
    """Hashes, items, and the keys of rows that name neither."""
    places: list[str]
    """Every path that the photos have had."""
    paths: list[str]
    """Those of them, and of their sidecars and exported copies, that are no other photo's."""
    names: list[str]
    """Their file names, where no other photo has the same."""
    shared: list[str]
    """The `places` that other photos have or have had."""
    heirs: list[str]
    """The entries of those other photos, which may remember what a sidecar said before."""
    inherited: list[str]
    """What those sidecars said, and say no longer."""
    keys: list[Key]
    """What keeps them out."""
    sentences: Sentences

    def save(self, home: Workspace) -> None:
        write_text(unfinished(home), json.dumps(asdict(self)))

    @classmethod
    def load(cls, home: Workspace) -> "Traces | None":
        try:
            stored = json.loads(unfinished(home).read_bytes())
            return cls(**stored | {"sentences": Sentences(**stored["sentences"])})
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError):
            raise CutlineError(
                f"{unfinished(home)} is damaged. Delete it, and forget its photos again."
            ) from None


@dataclass(frozen=True)
class Beyond:
    """What concerns the photos, and is not in the workspace or not theirs alone."""

    sidecars: Sidecars
    copies: list[str]
    """Those that `export embedded` made."""
    sharing: dict[str, str]
    """By path, what another photo has in common with them."""
    rules: dict[int, str]
    """By rule of `cutline replace`, the words that it gave them, and may give others."""


def find_traces(home: Workspace, photos: Photos, author: str) -> tuple[Traces, Beyond]:
    places, items = sorted(photos.places - photos.held), sorted(photos.items)
    with connect(home) as connection:
        connection.register("hashes", pa.table([pa.array(photos.hashes, pa.string())], ["sha256"]))

        def rows(sql: str, **values: object) -> list[Any]:
            return connection.execute(sql, values).fetchall()

        def column(sql: str, **values: object) -> list[str]:
            return [row[0] for row in rows(sql, **values)]

        keys = list(_keys(KeptOut.of(home), photos))
        for kind in ("txt", "xmp"):
            keys += [
                (kind, path, clean_text(as_xml(text))) for path, text in rows(_NOTES, kind=kind)
            ]
        keys += [("record", record) for record in column(_RECORDS)]
        alongside = {*column(_OWNED, items=items, places=places), *photos.others}
        by_name = KeptOut.of(home).adding(keys)
        keys += [beside(path)[0] for path in alongside if not by_name.is_beside(path)]
        kept_out = KeptOut.of(home).adding(keys)
        ids = [*photos.hashes, *photos.pictures, *items]
        ids += column(f"SELECT key FROM raw.trial_captions WHERE {_IS_OWN} AND key IS NOT NULL")
        ids += [
            entry
            for entry, under, record, cells in rows(_WAITING)
            if any(is_forgotten(kept_out, cell, under, record) for cell in cells)
        ]
        ids += (gone := column(_RULES))
        rules = dict(sorted(rows(_WORDED, gone=gone)))
        noted = rows(_WHILE_THERE, shared=(shared := sorted(photos.places & photos.held)))
        ids += [entry for entry, is_theirs, _, _ in noted if is_theirs]
        inherited = {text for _, is_theirs, _, texts in noted if is_theirs for text in texts}
        inherited -= {text for _, _, stands, texts in noted if stands for text in texts}
        inherited |= {key[2] for key in keys if key[0] == "xmp"}
        copies = _copies(rows("SELECT path, sha256 FROM raw.sidecars WHERE kind = 'copy'"), photos)
        sidecars = plan_sidecars(photos.places, photos.held, kept_out)
        paths = {*places, *photos.others, *(path for path, _ in copies)}
        paths.update(label(sidecar.path) for sidecar, _ in sidecars.changes)
        paths.update(filter(kept_out.is_beside, column(_UNHASHED)))
        written = rows(_WRITTEN)
        texts = [text for text, _, is_own in written if is_own]
        standing = [text for text, is_alone, _ in written if not is_alone]
        described, sharing = column(_DESCRIBED), dict(reversed(rows(_SHARING, texts=texts)))
        names = {*map(_name, places), *column(f"SELECT image FROM raw.samples WHERE {_IS_OWN}")}
    traces = Traces(
        photos.named,
        list(photos.shown),
        author,
        sorted({*ids, *(sha256 for _, sha256 in copies)}),
        sorted(photos.places),
        sorted(paths),
        sorted(filter(claimed_kind, names - set(map(_name, photos.held)))),
        shared,
        [entry for entry, is_theirs, _, _ in noted if not is_theirs],
        sorted(inherited),
        sorted({*keys, *(("image", sha256) for _, sha256 in copies)}),
        find_sentences(home, photos.hashes, described, texts, standing),
    )
    return traces, Beyond(sidecars, sorted({path for path, _ in copies}), sharing, rules)


def _keys(kept_out: KeptOut, photos: Photos) -> Iterator[Key]:
    yield from (("image", sha256) for sha256 in photos.hashes)
    yield from (("picture", picture) for picture in photos.pictures)
    others = {key for path in photos.held for key in beside(path)}
    for path in photos.places - photos.held:
        # A path that the photo has left is free for another.
        left = () if path in photos.files else [("place", path)]
        yield from (key for key in path_keys(path) if key not in others and key not in left)
    yield from (kept_out.seen(path, file.stamp) for path, file in photos.files.items())


def _copies(notes: Iterable[tuple[str, str]], photos: Photos) -> list[tuple[str, str]]:
    """An exported copy is of the photo whose path ends most like its own."""
    names = set(map(_name, photos.places))
    notes = [(path, sha256) for path, sha256 in notes if _name(path) in names]
    if not notes:
        return []
    own, others = _endings(photos.places), _endings(p for p in photos.held if _name(p) in names)
    return [
        (path, sha256)
        for path, sha256 in notes
        if len((endings := _endings([path])) & own) >= len(endings & others)
    ]


def _endings(paths: Iterable[str]) -> set[tuple[str, ...]]:
    split = (path.split("/") for path in paths)
    return {tuple(parts[at:]) for parts in split for at in range(len(parts))}


def _name(path: str) -> str:
    return path.rpartition("/")[2]
