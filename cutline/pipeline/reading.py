"""Reads, hashes and decodes files on several threads and processes, ahead of the models."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from PIL.Image import Image

from cutline.archive.changes import Pending
from cutline.formats import images
from cutline.formats.images.orientation import sidecar_orientation
from cutline.formats.locations import Reader, cause_of, split_member

from .decoders import DecodeRequest, Decoders, fitted, start_ahead
from .stage import Reads

HELD_BYTES = 256 << 20
"""For stages that read files' bytes, about this many wait in line, and as many make a batch."""

_MOST_BYTES = 1 << 30
_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class InMemory(Pending):
    """A file that has been read already, or the `reason` that it could not be."""

    data: bytes = b""
    orientation: int | None = None


@dataclass(frozen=True)
class Opened:
    """What a file turned out to be."""

    file: Pending
    state: str
    sha256: str | None = None
    data: bytes = b""
    pictures: Mapping[str, Image] = field(default_factory=dict)
    """By stage."""
    reason: str | None = None
    unread: bool = False
    """The fault lay in reading and not in the content, so it may pass."""
    orientation: int | None = None
    """The turn that a sidecar gives it."""


@dataclass(frozen=True)
class PhotoLoader:
    reader: Reader
    wanted: Callable[[str], Mapping[str, Reads]]
    """By stage, what has to be read of the image with this hash."""
    threads: int
    ahead: int
    seconds: float = 120
    """How long a file may take to decode."""

    def warm_up(self, photos: int, wanted: Mapping[str, Reads]) -> None:
        """Start the decoders' processes, so that the first of that many photos need not wait."""
        fits = [reads.fit for reads in wanted.values() if reads.picture]
        if fits:
            start_ahead(min(photos, self.threads), [f.__module__ for f in fits if _is_ours(f)])

    def load(self, files: Iterable[Pending]) -> Iterator[Opened]:
        """Yield what each file is, in order."""
        pool, decoders = ThreadPoolExecutor(self.threads), Decoders()
        queue: deque[tuple[Future[Opened], int]] = deque()
        held = 0
        try:
            for file in files:
                # Members are read here, in order: a compressed tar file cannot seek backwards.
                in_order = isinstance(file, InMemory) or split_member(file.path)[1]
                data = self._read(file) if in_order else None
                size = len(data) if isinstance(data, bytes) else stamped_size(file)
                queue.append((pool.submit(self._decode, decoders, file, data), size))
                held += size
                while len(queue) > self._room(held):
                    future, size = queue.popleft()
                    held -= size
                    yield future.result()
            while queue:
                yield queue.popleft()[0].result()
        finally:
            decoders.stop()
            pool.shutdown(cancel_futures=True)

    def _room(self, held: int) -> int:
        """How many files may wait in line, if those that do have this many bytes."""
        return self.ahead if held < HELD_BYTES else self.threads if held < _MOST_BYTES else 0

    def _read(self, file: Pending) -> bytes | Opened:
        if isinstance(file, InMemory):
            return Opened(file, "failed", reason=file.reason) if file.reason else file.data
        if file.sha256 and not any(r.data or r.picture for r in self.wanted(file.sha256).values()):
            return Opened(file, "image", file.sha256)
        try:
            with self.reader.open(file.path) as stream:
                head = stream.read(images.HEAD_BYTES)
                if not images.looks_like_image(file.path, head):
                    return Opened(file, "skipped", reason="not an image")
                images.check_file_size(self.reader.size(file.path, stream))
                data = bytearray(head)
                while len(data) <= images.MAX_FILE_BYTES and (part := stream.read(_CHUNK_BYTES)):
                    data += part
                images.check_file_size(len(data))
                return bytes(data)
        except images.UnreadableImage as error:
            return Opened(file, "failed", reason=str(error))
        except Exception as error:  # The system's, a decompressor's or an fsspec back end's.
            return Opened(file, "failed", reason=f"cannot be read: {cause_of(error)}", unread=True)

    def _decode(self, decoders: Decoders, file: Pending, data: bytes | Opened | None) -> Opened:
        data = self._read(file) if data is None else data
        if isinstance(data, Opened):
            return data
        held = file if isinstance(file, InMemory) else None
        sha256 = (held and held.sha256) or hashlib.sha256(data).hexdigest()
        turn = held.orientation if held else sidecar_orientation(file.path)
        wanted = self.wanted(sha256)
        viewers = {name: reads for name, reads in wanted.items() if reads.picture}
        try:
            pictures = self._pictures(decoders, data, file.path, turn, viewers) if viewers else {}
        except images.NotAnImage as error:
            return Opened(file, "skipped", reason=str(error))
        except images.UnreadableImage as error:
            return Opened(file, "failed", reason=str(error))
        kept = data if any(reads.data for reads in wanted.values()) else b""
        return Opened(file, "image", sha256, kept, pictures, orientation=turn)

    def _pictures(
        self,
        decoders: Decoders,
        data: bytes,
        name: str,
        turn: int | None,
        viewers: Mapping[str, Reads],
    ) -> dict[str, Image]:
        side = max(reads.picture or 0 for reads in viewers.values())
        fits = {stage: reads.fit for stage, reads in viewers.items()}
        request = DecodeRequest(side, name, turn, fits, self.seconds)
        if all(fit is None or _is_ours(fit) for fit in fits.values()):
            return decoders.decode(data, request)
        return fitted(decoders.decode(data, replace(request, fits={"": None}))[""], fits)


def _is_ours(fit: object) -> bool:
    """Cutline's own fits run in the decoder's process. A plug-in's might bring torch into each."""
    return getattr(fit, "__module__", "") in (
        "cutline.models.pixels",
        "cutline.archive.sketches",
    )


def stamped_size(file: Pending) -> int:
    """A stamp starts with its file's size."""
    return int(found[0]) if (found := re.match(r"\d+", file.stamp)) else 0
