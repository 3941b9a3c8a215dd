"""Writes a caption beside its photo, as `.txt` or `.xmp`, without destroying anyone's work."""

import os
import stat
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cutline.errors import UsageError
from cutline.formats.metadata.xmp import MAX_BYTES, NotXmp, read_description, with_description
from cutline.formats.remote import is_remote, local_copy
from cutline.formats.signatures import HEAD_BYTES, RAW, claimed_kind, image_kind
from cutline.formats.text import clean_text, first_bytes, read_text
from cutline.storage.atomic import atomic_path

from .outputs import Refused, check_not_foreign

NAMINGS = ("stem", "full")
"""photo.xmp, as Lightroom and trainers expect; photo.jpg.xmp, as darktable and digiKam do."""


@dataclass(frozen=True)
class Sidecar:
    path: Path
    text: str
    """The caption that it holds now, if it exists."""
    data: bytes

    @classmethod
    def read(cls, path: Path) -> "Sidecar":
        if not path.exists():
            return cls(path, "", b"")
        try:
            file = local_copy(path) if is_remote(path) else path
            if image_kind(first_bytes(file, HEAD_BYTES)):
                raise Refused(f"{path} is itself an image. Rename it.")
            if not _is_xmp(path):
                return cls(path, clean_text(read_text(file)), b"")
            data = first_bytes(file, min(file.stat().st_size, MAX_BYTES + 1))
            return cls(path, clean_text(read_description(data)), data)
        except NotXmp as error:
            raise Refused(f"{path} is left alone: {error}. Repair or remove it.") from None
        except UsageError as error:
            raise Refused(str(error)) from None

    def write(self, caption: str) -> None:
        is_xmp = _is_xmp(self.path)
        self.replace(with_description(self.data, caption) if is_xmp else f"{caption}\n".encode())

    def replace(self, data: bytes) -> None:
        """Replace the file whole, keeping its permissions, its owner and any link to it.

        With no data, remove it.
        """
        before = self.path.stat() if not is_remote(self.path) and self.path.exists() else None
        if before and not before.st_mode & 0o222:
            raise Refused(f"{self.path} is read-only. Make it writable.")
        if self.path.is_symlink():
            check_not_foreign(self.path)
        elif not data:
            self.path.unlink(missing_ok=True)
            return
        with atomic_path(self.path.resolve()) as temporary:
            temporary.write_bytes(data)
            if before:
                # Network drives often refuse these, and Windows has no owners to set.
                with suppress(OSError):
                    temporary.chmod(stat.S_IMODE(before.st_mode))
                    if sys.platform != "win32":
                        os.chown(temporary, before.st_uid, before.st_gid)


class SidecarNames:
    """Names the sidecars of one folder's photos, so that no two are written to one file.

    Of `a.cr2` and `a.jpg`, the RAW file has `a.xmp`, which Lightroom reads for it alone, and the
    JPEG has `a.txt`, since trainers read no RAW files. The other one goes by its full name.
    """

    def __init__(
        self,
        suffix: str,
        naming: str,
        photos: Collection[str],
        neighbours: Collection[str],
        disowned: Collection[str],
    ) -> None:
        """`photos` are being exported. The `disowned` among them have no claim to `a.xmp`."""
        self._suffix, self._naming, self._disowned = suffix, naming, set(disowned)
        self.photos = photos
        self._present: dict[str, list[str]] = defaultdict(list)
        for name in sorted(neighbours, reverse=True):  # a.xmp comes before a.XMP.
            self._present[_folded(name)].append(name)
        self._claims: dict[str, set[str]] = defaultdict(set)
        for photo in {*photos, *filter(claimed_kind, neighbours)}:
            for form in NAMINGS:
                self._claims[self._key(photo, form)].add(photo)

    def name(self, photo: str) -> str:
        """Return a photo's sidecar, which may already be there as `.XMP`."""
        naming = self._naming
        # Programs that take a JPEG's XMP sidecar know its full name. Trainers know only a.txt.
        if (owner := self.owner(photo, naming)) != photo and (owner or self._suffix == ".xmp"):
            naming = "full"
        new = self._new(photo, naming)
        if self.owner(photo, naming) != photo:
            rivals = sorted(self._claims[_folded(new)] - {photo})
            cure = "Use --naming full" if self.owner(photo, "full") == photo else "Rename one"
            raise Refused(f"It would share {new} with {', '.join(rivals[:3])}. {cure}.")
        found = self._present[_folded(new)]
        return new if new in found or not found else found[0]

    def existing(self, photo: str) -> dict[str, bool]:
        """Return its sidecars under either naming, and whether each is shared, and so only read."""
        return {
            name: self.owner(photo, form) != photo
            for form in sorted(NAMINGS, key=lambda form: form != self._naming)
            for name in self._present[self._key(photo, form)]
        }

    def owner(self, photo: str, naming: str = "stem") -> str | None:
        """Return the photo for which the sidecar of this name is written, if there is one."""
        claims = self._claims[self._key(photo, naming)]
        if len(claims) > 1 and naming == "stem":
            wants_raw = self._suffix == ".xmp"
            claims = {one for one in claims if (claimed_kind(one) == RAW) == wants_raw}
            claims -= self._disowned
        return next(iter(claims)) if len(claims) == 1 else None

    def _key(self, photo: str, naming: str) -> str:
        return _folded(self._new(photo, naming))

    def _new(self, photo: str, naming: str) -> str:
        return (photo if naming == "full" else photo.rpartition(".")[0] or photo) + self._suffix


def _folded(name: str) -> str:
    """Letter case and Unicode form are ignored, as on the Macs that share a drive."""
    return unicodedata.normalize("NFC", name).casefold()


def _is_xmp(path: Path) -> bool:
    return path.suffix.lower() == ".xmp"
