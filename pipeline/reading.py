"""Reads, hashes and decodes files on several threads or processes, ahead of the models."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from PIL.Image import Image

from ..archive.changes import Pending
from ..formats import images
from ..formats.locations import Reader, cause_of, split_member
from .stage import Reads

HELD_BYTES = 256 << 20
"""For stages that read files' bytes, about this many wait in line, and as many make a batch."""

_CHUNK_BYTES = 8 << 20
_IDLE_SECONDS = 60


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


@dataclass(frozen=True)
class PhotoLoader:
    reader: Reader
    wanted: Callable[[str], Mapping[str, Reads]]
    """By stage, what has to be read of the image with this hash."""
    threads: int
    ahead: int
    processes: bool = False
    """Whether each thread decodes in a process of its own: threads alone cannot feed a GPU."""

    def load(self, files: Iterable[Pending]) -> Iterator[Opened]:
        """Yield what each file is, in order."""
        pool = ThreadPoolExecutor(self.threads)
        queue: deque[tuple[Future[Opened], int]] = deque()
        held = 0
        try:
            for file in files:
                # Members are read here, in order: a compressed tar file cannot seek backwards.
                data = self._read(file) if split_member(file.path)[1] else None
                size = len(data) if isinstance(data, bytes) else _size(file)
                queue.append((pool.submit(self._decode, file, data), size))
                held += size
                while len(queue) > (self.ahead if held < HELD_BYTES else self.threads):
                    future, size = queue.popleft()
                    held -= size
                    yield future.result()
            while queue:
                yield queue.popleft()[0].result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, file: Pending) -> bytes | Opened:
        if file.sha256 and not any(r.data or r.picture for r in self.wanted(file.sha256).values()):
            return Opened(file, "image", file.sha256)
        try:
            with self.reader.open(file.path) as stream:
                head = stream.read(images.HEAD_BYTES)
                if not images.looks_like_image(file.path, head):
                    return Opened(file, "skipped", reason="not an image")
                data = bytearray(head)
                while len(data) <= images.MAX_FILE_BYTES and (part := stream.read(_CHUNK_BYTES)):
                    data += part
                return bytes(data)
        except Exception as error:  # The system's, a decompressor's or an fsspec back end's.
            return Opened(file, "failed", reason=f"cannot be read: {cause_of(error)}", unread=True)

    def _decode(self, file: Pending, data: bytes | Opened | None) -> Opened:
        data = self._read(file) if data is None else data
        if isinstance(data, Opened):
            return data
        sha256 = hashlib.sha256(data).hexdigest()
        wanted = self.wanted(sha256)
        viewers = {name: reads for name, reads in wanted.items() if reads.picture}
        try:
            pictures = self._pictures(data, file.path, viewers) if viewers else {}
        except images.NotAnImage as error:
            return Opened(file, "skipped", reason=str(error))
        except images.UnreadableImage as error:
            return Opened(file, "failed", reason=str(error))
        kept = data if any(reads.data for reads in wanted.values()) else b""
        return Opened(file, "image", sha256, kept, pictures)

    def _pictures(self, data: bytes, name: str, viewers: Mapping[str, Reads]) -> dict[str, Image]:
        if not self.processes:
            return _decode_once(data, name, viewers)
        # Unlike multiprocessing, loky does not run the user's script again in every process.
        from loky import get_reusable_executor

        pool = get_reusable_executor(self.threads, timeout=_IDLE_SECONDS)
        return dict(pool.submit(_decode_once, data, name, viewers).result())


def _decode_once(data: bytes, name: str, viewers: Mapping[str, Reads]) -> dict[str, Image]:
    picture = images.decode_image(data, max(r.picture or 0 for r in viewers.values()), name)
    return {stage: r.fit(picture) if r.fit else picture for stage, r in viewers.items()}


def _size(file: Pending) -> int:
    """A stamp starts with its file's size."""
    return int(found[0]) if (found := re.match(r"\d+", file.stamp)) else 0
