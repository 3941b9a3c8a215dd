"""A miniature set-up for tests of captioning, and a captioner that needs no model of its own."""

import hashlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from cutline.captioners.base import Caption, Evidence, Scored
from cutline.captioners.registry import Registration

ECHO = Registration("archives:Echo", judged=True)
PICTURES = Registration("archives:Echo", pictures=True, judged=True)
WATCHED = Registration("archives:Watched", judged=True)
MORTAL = Registration("archives:Mortal", judged=True)


class Echo:
    """Its caption is a hash of exactly what it was given."""

    def __init__(self, plan):
        pass

    def caption(self, batch):
        inputs = batch.pictures or batch.vectors
        texts = [hashlib.sha256(item.tobytes()).hexdigest()[:12] for item in inputs]
        return [Caption(text, 0.5, Evidence((Scored(text, 1.0),))) for text in texts]


class Watched(Echo):
    """Notes each process that loads it."""

    def __init__(self, plan):
        with Path(os.environ["WATCHED_LOADS"]).open("a") as log:
            log.write(f"{os.getpid()}\n")


class Mortal(Watched):
    """The first process that loads it is killed at work."""

    def caption(self, batch):
        if Path(os.environ["WATCHED_LOADS"]).read_text().split()[0] == str(os.getpid()):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().caption(batch)


@dataclass(frozen=True)
class Miniature:
    encoder: Path
    sentences: Path
    config: Path
    """Settings with both encoders, `echo` as the captioner, and shards of four."""


def damage(path: Path) -> None:
    """Overwrite some bytes in the middle of a file."""
    data = bytearray(path.read_bytes())
    middle = len(data) // 3
    data[middle : middle + 16] = bytes(byte ^ 0xFF for byte in data[middle : middle + 16])
    path.write_bytes(data)


def run_forked(*arguments):
    """Only the fork server imports `forked`, which is slow to import."""
    import forked

    forked.main(*arguments)


def wait_for(condition, seconds=300, pause=0.005):
    """Return the first true value of `condition`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value
