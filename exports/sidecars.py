"""Writes a caption beside its photo, as `.txt` or `.xmp`, without destroying anyone's work."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..formats.signatures import HEAD_BYTES, claimed_kind, image_kind
from ..formats.text import clean_text, first_bytes, read_text
from ..formats.xmp import NotXmp, read_description, with_description
from ..storage.atomic import atomic_path

NAMINGS = ("stem", "full")
"""photo.xmp, as Lightroom and trainers expect; photo.jpg.xmp, as darktable and digiKam do."""


class Refused(Exception):
    """A sidecar cannot be written. The message says why, and what would help."""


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
            if image_kind(first_bytes(path, HEAD_BYTES)):
                raise Refused(f"{path} is itself an image. Rename it.")
            if not _is_xmp(path):
                return cls(path, clean_text(read_text(path)), b"")
            data = path.read_bytes()
            return cls(path, clean_text(read_description(data)), data)
        except NotXmp as error:
            raise Refused(f"{path} is left alone: {error}. Repair or remove it.") from None
        except UsageError as error:
            raise Refused(str(error)) from None

    def write(self, caption: str) -> None:
        """Replace the file whole, keeping its permissions, its owner and any link to it."""
        data = (
            with_description(self.data, caption) if _is_xmp(self.path) else f"{caption}\n".encode()
        )
        before = self.path.stat() if self.path.exists() else None
        if before and not before.st_mode & 0o222:
            raise Refused(f"{self.path} is read-only. Make it writable.")
        with atomic_path(self.path.resolve()) as temporary:
            temporary.write_bytes(data)
            if before:
                # Network drives often refuse these, and Windows has no owners to set.
                with suppress(OSError, AttributeError):
                    temporary.chmod(stat.S_IMODE(before.st_mode))
                    os.chown(temporary, before.st_uid, before.st_gid)


class SidecarNames:
    """Names the sidecars of one folder's photos, and knows which photos would share one."""

    def __init__(
        self, suffix: str, naming: str, photos: Iterable[str], neighbours: Collection[str]
    ) -> None:
        """`photos` have captions. Among their `neighbours` may be others, such as RAW files."""
        self._suffix, self._naming = suffix, naming
        self._present = set(neighbours)
        self._owners: dict[str, list[str]] = defaultdict(list)
        for photo in sorted({*photos, *filter(claimed_kind, neighbours)}):
            self._owners[self._base(photo).casefold()].append(photo)

    def name(self, photo: str) -> str:
        """Return a photo's sidecar, which may already be there as `.XMP`."""
        base = self._base(photo)
        lower, upper = base + self._suffix, base + self._suffix.upper()
        # Letter case is ignored, as it is on the Windows and macOS machines that share a drive.
        rivals = [other for other in self._owners[base.casefold()] if other != photo]
        if rivals:
            cure = "Use --naming full" if self._naming == "stem" else "Rename one"
            raise Refused(f"It would share {lower} with {', '.join(rivals[:3])}. {cure}.")
        return upper if upper in self._present and lower not in self._present else lower

    def _base(self, photo: str) -> str:
        return photo if self._naming == "full" else photo.rpartition(".")[0] or photo


def _is_xmp(path: Path) -> bool:
    return path.suffix.lower() == ".xmp"
