"""Reads, hashes and decodes files on several threads or processes, ahead of the model."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from PIL.Image import Image

from ..archive.changes import Pending
from ..encoders.pixels import Framing, decode_framed
from ..formats import images
from ..formats.locations import Reader, cause_of, split_member

_CHUNK_BYTES = 8 << 20
_IDLE_SECONDS = 60


@dataclass(frozen=True)
class Photo:
    """What a file turned out to be."""

    file: Pending
    state: str
    sha256: str | None = None
    picture: Image | None = None
    reason: str | None = None
    unread: bool = False
    """The fault lay in reading and not in the content, so it may pass."""


@dataclass(frozen=True)
class PhotoLoader:
    reader: Reader
    needs_picture: Callable[[str], bool]
    """Whether the image of this hash has to be decoded."""
    framing: Framing | None
    """The encoder's input. Without one, pictures keep their shape."""
    threads: int
    ahead: int
    processes: bool = False
    """Whether each thread decodes in a process of its own: threads alone cannot feed a GPU."""

    def load(self, files: Iterable[Pending]) -> Iterator[Photo]:
        """Yield a photo for each file, in order."""
        pool = ThreadPoolExecutor(self.threads)
        queue: deque[Future[Photo]] = deque()
        try:
            for file in files:
                # Members are read here, in order: a compressed tar file cannot seek backwards.
                data = self._read(file) if split_member(file.path)[1] else None
                queue.append(pool.submit(self._decode, file, data))
                if len(queue) > self.ahead:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, file: Pending) -> bytes | Photo:
        if file.sha256 and not self.needs_picture(file.sha256):
            return Photo(file, "image", file.sha256)
        try:
            with self.reader.open(file.path) as stream:
                head = stream.read(images.HEAD_BYTES)
                if not images.looks_like_image(file.path, head):
                    return Photo(file, "skipped", reason="not an image")
                data = bytearray(head)
                while len(data) <= images.MAX_FILE_BYTES and (part := stream.read(_CHUNK_BYTES)):
                    data += part
                return bytes(data)
        except Exception as error:  # The system's, a decompressor's or an fsspec back end's.
            return Photo(file, "failed", reason=f"cannot be read: {cause_of(error)}", unread=True)

    def _decode(self, file: Pending, data: bytes | Photo | None) -> Photo:
        data = self._read(file) if data is None else data
        if isinstance(data, Photo):
            return data
        sha256 = hashlib.sha256(data).hexdigest()
        if not self.needs_picture(sha256):
            return Photo(file, "image", sha256)
        try:
            return Photo(file, "image", sha256, self._picture(data, file.path))
        except images.NotAnImage as error:
            return Photo(file, "skipped", reason=str(error))
        except images.UnreadableImage as error:
            return Photo(file, "failed", reason=str(error))

    def _picture(self, data: bytes, name: str) -> Image:
        if not self.processes:
            return decode_framed(data, self.framing, name)
        # Unlike multiprocessing, loky does not run the user's script again in every process.
        from loky import get_reusable_executor

        pool = get_reusable_executor(self.threads, timeout=_IDLE_SECONDS)
        picture: Image = pool.submit(decode_framed, data, self.framing, name).result()
        return picture
