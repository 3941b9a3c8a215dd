"""Files that appear whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cutline.errors import CutlineError
from cutline.formats.remote import is_remote, upload


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `target` if the block succeeds."""
    hidden = f".{uuid.uuid4().hex}.tmp"
    if is_remote(target):
        with TemporaryDirectory(prefix="cutline-") as scratch:
            yield Path(scratch, hidden)
            upload(Path(scratch, hidden), target)
        return
    temporary = target.with_name(hidden)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
        with suppress(OSError):  # Windows cannot open a folder, and some drives cannot sync one.
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CutlineError(
            f"There is no room to write in {target.parent} ({os.strerror(error.errno)}).\n"
            "Free some space and run this again: what was finished is kept."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(target: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(target) as temporary:
        temporary.write_text(text, encoding="utf-8")
