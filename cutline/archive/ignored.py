"""What a run leaves out: other programs' files, those that are no images, and `--exclude`'s."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cutline.errors import UsageError
from cutline.formats.locations import label
from cutline.formats.signatures import claimed_kind
from cutline.storage.runs import SKIPPED

from .sources import expand_braces, glob_regex

# Other programs' folders, which are neither scanned nor written to.
# Each pattern matches whole parts of a path, in any letter case.
_KINDS = {
    "library": r"[^/]+\.(photoslibrary|(migrated)?(photo|ap)library|apvault|lrlibrary|lrdata"
    r"|lrcat-data|cocatalog|imovielibrary|fcpbundle)|iphoto library|photo booth library",
    "trash": r"\.trash(es|-\d+)?|\.dtrash|\.trashed-\d+-[^/]*|\$recycle\.bin"
    r"|[#@.]recycle|\.recycle_?bin|recycler/s-1-[\d-]+|network trash folder"
    r"|\.local/share/trash|files_trashbin|\.globaltrash",
    "cache": r"@eadir|\.@__thumb|\.thumbnails|\.thumbs|\.cache/thumbnails|\.wdmc|\.photoprism"
    r"|\.ppstorage|\.picasaoriginals|\.stversions|\.stfolder|\.sync/archive|\.syncarchive"
    r"|\.dropbox\.cache|\.tmp\.drive(up|down)load|captureone/(cache|settings\d+)|\.bridgecachet?"
    r"|\.appledouble|__macosx|\.spotlight-v100|\.fseventsd|\.temporaryitems|\.ipynb_checkpoints"
    r"|\.documentrevisions-v100|\.git|system volume information|files_versions",
}
# These are passed over on the way down, but someone who names a folder inside one means it:
# data sets are downloaded to ~/.cache, and a snapshot holds still.
_UNLESS_NAMED = (
    r"\.cache|library/caches|\.sync|\.zfs|[#.~]snapshots?|@recently-snapshot|backups\.backupdb"
    r"|lost\+found|\._[^/]*|\.ds_store|(eh)?thumbs\.db|desktop\.ini|\.pending-\d+-[^/]*"
)
_FOREIGN = {
    kind: re.compile(rf"(?:^|/)(?:{pattern})(?=!?/|\Z)", re.IGNORECASE)
    for kind, pattern in _KINDS.items()
}
_IGNORED = re.compile(rf"(?:{'|'.join([*_KINDS.values(), _UNLESS_NAMED])})", re.IGNORECASE)
_PHOTOS = (".jpg", ".JPG", ".jpeg", ".png", ".tif", ".HEIC", ".xmp")
_SECOND_PARTS = re.compile(
    r"trash|thumbnails|archive|caches?|settings\d+|s-1-[\d-]+", re.IGNORECASE
)

_SUFFIXES = {
    "PDF": "pdf",
    "video": "3gp avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf vob webm wmv",
    "sound file": "aac aif aiff flac m4a mp3 ogg opus wav wma",
    "document": "doc docx epub htm html md odp odt ppt pptx rtf txt",
    "table": "csv ods parquet tsv xls xlsx",
    "vector drawing": "ai eps svg",
    "metadata file": "aae json jsonl xml yaml yml",
}
_SKIPPED_KINDS = {
    suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()
}
FORGOTTEN = f"{SKIPPED}forgotten photo"


def foreign_folder(path: str | os.PathLike[str]) -> str | None:
    """Say which "library", "trash" or "cache" of another program a local path lies in, if any.

    The answer reads as in "it lies in {answer}". Links are followed.
    """
    for form in (Path(path).absolute(), Path(os.path.realpath(path))):
        if found := foreign_part(form.as_posix()):
            return found
    return None


def foreign_part(location: str) -> str | None:
    """`foreign_folder` for any label, by its text alone."""
    for kind, pattern in _FOREIGN.items():
        if found := pattern.search(location.replace(os.sep, "/")):
            return f"another program's {kind} ({found[0].lstrip('/')})"
    return None


def is_ignored(folder: str, name: str) -> bool:
    """Whether a scan passes over this entry of a folder."""
    if name[0:1].isalnum() and name.endswith(_PHOTOS):  # Nearly all, and quicker to see so.
        return False
    if _IGNORED.fullmatch(name):
        return True
    if not _SECOND_PARTS.fullmatch(name):
        return False
    parts = [*folder.replace(os.sep, "/").split("/")[-2:], name]
    return any(_IGNORED.fullmatch("/".join(parts[at:])) for at in (-2, -3))


def has_ignored_part(inside: str) -> bool:
    """Whether a scan passes over any part of a path below its source."""
    folder, _, name = inside.rpartition("/")
    return is_ignored(folder, name) or (bool(folder) and _is_ignored_folder(folder))


_is_ignored_folder = lru_cache(maxsize=1024)(has_ignored_part)


def skipped_kind(path: str) -> str:
    """Name the count that a skipped file adds to."""
    return SKIPPED + _SKIPPED_KINDS.get(path.rpartition(".")[2].lower(), "other file")


def are_sidecars(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """What exports write beside photos: any XMP file, and a text file of a photo's name."""
    is_xmp, is_text = (pc.ends_with(paths, end, ignore_case=True) for end in (".xmp", ".txt"))
    if not pc.any(is_text).as_py():
        return is_xmp
    photos = paths.filter(pa.array([bool(claimed_kind(path)) for path in paths.to_pylist()]))
    names = pa.chunked_array([*photos.chunks, *_stems(photos).chunks], pa.string())
    return pc.or_(is_xmp, pc.and_(is_text, pc.is_in(_stems(paths), names)))


def _stems(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(paths, r"\.[^./]*$", "")


class Exclusions:
    """A glob matches the end of a path: a name, or several parts. What lies in a match goes too."""

    def __init__(self, globs: Sequence[str], roots: Sequence[str]) -> None:
        """The folders above all of `roots` do not count: `tmp` does not empty /tmp/photos."""
        forms = [form for glob in globs for form in _forms(glob)]
        self._ending = re.compile(rf"(?:^|/)(?:{'|'.join(forms)})\Z", re.DOTALL) if forms else None
        self._shared = os.path.commonprefix(list(roots)).rfind("/") + 1 if forms else 0  # noqa: RUF071

    def __bool__(self) -> bool:
        return self._ending is not None

    def names(self, location: str) -> bool:
        return bool(self._ending and self._ending.search(location))

    def covers(self, location: str) -> bool:
        """Whether a glob names this file, or a folder or container that holds it."""
        if not self._ending:
            return False
        ends = (end.start() for end in re.finditer(r"!?/|\Z", location))
        return any(self.names(location[:end]) for end in ends if end > self._shared)


def _forms(glob: str) -> list[str]:
    forms = []
    for written in dict.fromkeys([glob, *expand_braces(glob)]):
        path = os.path.expanduser(written)  # noqa: PTH111
        # A source's links are resolved, and so must these be.
        resolved = [os.path.realpath(path)] if os.path.isabs(path) or path[:2] == ".." else []  # noqa: PTH117
        for form in (label(own).removeprefix("./").rstrip("/") for own in (path, *resolved)):
            if not form:
                raise UsageError(f"--exclude {glob!r} names nothing. Give a name or a glob.")
            forms += [re.escape(form), glob_regex(form, f"--exclude {glob}")]
    return forms
