"""Takes shards of files to stored vectors and captions. One worker serves a whole run."""

import os
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL.Image import Image

from ..archive.changes import Pending, Scope, changes_table
from ..archive.sources import is_reachable
from ..captioners.base import Captioner, Evidence, ImageBatch
from ..captioners.plan import Plan, load_captioner
from ..configs.run import RunSettings
from ..encoders.devices import run_device
from ..encoders.pixels import Framing
from ..encoders.spec import EncoderSpec
from ..errors import CutlineError
from ..formats.locations import Reader, cause_of, label
from ..progress import notice
from ..storage.keys import KeyIndex
from ..storage.schema.captions import RESULTS
from ..storage.vectors import CHECKED_SAMPLE, VectorStore
from ..storage.workspace import Workspace
from ..vectors import Vectors
from .batches import Batcher, batched
from .isolation import caption_each
from .reading import Photo, PhotoLoader

if TYPE_CHECKING:
    from ..encoders.images import ImageEncoder

Advance = Callable[[int], None]
Tally = defaultdict[str, float]
"""Counts and seconds, named as the fields of a `Run`."""

_Outcomes = dict[str, dict[str, object] | Exception]
"""By hash, an image's row of results, or the error that the captioner raised on it."""


@dataclass(frozen=True)
class Job:
    """What all of a run's shards share. It pickles, and holds no weights."""

    workspace: Workspace = field(compare=False)
    scope: Scope = field(compare=False)
    run: RunSettings = field(compare=False)
    encoder: EncoderSpec | None = field(compare=False)
    plan: Plan | None = field(default=None, compare=False)
    """None if only vectors are wanted."""
    folders: tuple[str, ...] = field(default=(), compare=False)
    run_id: str | None = None
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    @property
    def device(self) -> str:
        return run_device(self.run)


class Worker:
    """Loads each model when a shard first needs it, so a run with nothing new loads none."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._recipe = job.plan.recipe if job.plan else ""
        self._results = KeyIndex(RESULTS.store(job.workspace, self._recipe)) if job.plan else None
        self._vectors = VectorStore.of(job.workspace, job.encoder) if job.encoder else None
        self._offers = self._vectors.unchecked_imports() if self._vectors else []
        self._batcher = Batcher(job.run.batch_on(job.device))
        cores = job.run.worker_cpus if job.run.ray else os.cpu_count() or 1
        self.loader = PhotoLoader(
            Reader(),
            self._needs_picture,
            Framing.of(job.encoder) if job.encoder else None,
            threads=job.run.decoders or min(16, max(4, cores)),
            ahead=self._batcher.size,
            processes=job.device.startswith("cuda"),
        )

    def process(self, files: Sequence[Pending], advance: Advance) -> Tally:
        """Store vectors, then captions, then what each file is. A stop between them loses none."""
        for index in (self._results, self._vectors.index if self._vectors else None):
            if index is not None:
                index.refresh()
        tally: Tally = defaultdict(float)
        photos: list[Photo] = []
        fresh: dict[str, Vectors] = {}
        done: _Outcomes = {}
        waiting: dict[str, int] = {}  # Images to caption from vectors, and the progress they owe.
        for batch in batched(self.loader.load(files), self._batcher.size):
            pictures = {p.sha256: p.picture for p in batch if p.sha256 and p.picture}
            owed = 0
            if self._vectors:
                fresh |= self._embed({k: v for k, v in pictures.items() if k not in fresh}, tally)
                for key in (photo.sha256 for photo in batch):
                    if key and key not in waiting and self._lacks_caption(key):
                        waiting[key] = int(key not in fresh)
                        owed += waiting[key]
            elif new := {key: picture for key, picture in pictures.items() if key not in done}:
                for outcomes in self._batcher.map(partial(self._caption, new, tally), list(new)):
                    done |= outcomes
            photos += [replace(photo, picture=None) for photo in batch]
            advance(len(batch) - owed)
        if self._vectors:
            self._vectors.add(list(fresh), np.array(list(fresh.values())))
            # Even fresh vectors are read back, so a caption cannot depend on which they were.
            stored = self._vectors.get(waiting)
            if len(stored) < len(waiting):
                raise OSError("Stored vectors turned out to be damaged, and must be made again.")
            for outcomes in self._batcher.map(partial(self._caption, stored, tally), list(waiting)):
                done |= outcomes
                advance(sum(waiting[key] for key in outcomes))
        rows = [row for row in done.values() if isinstance(row, dict)]
        errors = {key: error for key, error in done.items() if isinstance(error, Exception)}
        if len(errors) > 1 and not (rows or self._results):  # It has never captioned anything.
            raise next(iter(errors.values()))
        RESULTS.append(self.job.workspace, rows, self._recipe)
        photos = [self._failed(p, e) if (e := errors.get(p.sha256 or "")) else p for p in photos]
        tally["images_new"] = len(rows)
        tally["images_reused"] = sum(photo.state == "image" for photo in photos) - len(rows)
        self._record(photos, tally)
        return tally

    @cached_property
    def _encoder(self) -> "ImageEncoder":
        from ..encoders.images import load_image_encoder

        assert self.job.encoder
        return load_image_encoder(self.job.encoder)

    @cached_property
    def _captioner(self) -> Captioner:
        assert self.job.plan
        return load_captioner(self.job.plan)

    def _lacks_caption(self, sha256: str) -> bool:
        return self._results is not None and sha256 not in self._results

    def _needs_picture(self, sha256: str) -> bool:
        return sha256 not in self._vectors.index if self._vectors else self._lacks_caption(sha256)

    def _embed(self, pictures: dict[str, Image], tally: Tally) -> dict[str, Vectors]:
        """Embed the pictures that have no vector, once any offered ones have been checked."""
        assert self._vectors
        for unchecked in list(self._offers):
            if sample := [key for key in pictures if key in unchecked.index][:CHECKED_SAMPLE]:
                self._offers.remove(unchecked)
                own = self._encoder.embed([pictures[key] for key in sample])
                if not self._vectors.accept_if_agreeing(unchecked, sample, own):
                    notice(
                        f"Imported vectors disagree with {self._encoder.spec.name}, and were "
                        "dropped. Their photos are embedded afresh."
                    )
        keys = [key for key in pictures if self._needs_picture(key)]
        if not keys:
            return {}
        encoder, start = self._encoder, time.perf_counter()
        vectors = np.concatenate([*self._batcher.map(encoder.embed, [pictures[k] for k in keys])])
        tally["embedding_seconds"] += time.perf_counter() - start
        tally["images_embedded"] += len(keys)
        return dict(zip(keys, vectors, strict=True))

    def _caption(self, inputs: Mapping[str, Any], tally: Tally, keys: Sequence[str]) -> _Outcomes:
        """`inputs` are vectors if the job has an encoder, and pictures if not."""
        given = [inputs[key] for key in keys]
        if self._vectors:
            batch = ImageBatch(keys, np.stack(given))
        else:
            batch = ImageBatch(keys, np.empty((len(keys), 0), np.float32), given)
        captioner, start = self._captioner, time.perf_counter()
        captions = caption_each(captioner, batch)
        seconds = time.perf_counter() - start
        tally["captioning_seconds"] += seconds
        shared = {"recipe": self._recipe, "run_id": self.job.run_id}
        return {
            key: caption
            if isinstance(caption, Exception)
            else _as_columns(caption.evidence)
            | shared
            | {"sha256": key, "caption": caption.text, "confidence": caption.confidence}
            | {"seconds": seconds / len(captions)}
            for key, caption in captions.items()
        }

    def _failed(self, photo: Photo, error: Exception) -> Photo:
        """The hash keeps other captioners' captions, and the recipe tells a survey whose it is."""
        cause = label(f"{type(error).__name__}: {cause_of(error)}")
        reason = f"the captioner failed on it ({cause}; recipe {self._recipe})"
        return replace(photo, state="failed", reason=reason)

    def _record(self, photos: Sequence[Photo], tally: Tally) -> None:
        unread = [photo.file.path for photo in photos if photo.unread]
        for folder in self.job.folders if unread else ():
            if any(path.startswith(f"{folder}/") for path in unread) and not is_reachable(folder):
                raise CutlineError(
                    f"{folder} became unreachable during the run.\n"
                    "Run this again when it is back: what was finished is kept."
                )
        news = [p for p in photos if (p.sha256, p.reason) != (p.file.sha256, p.file.reason)]
        rows = [
            (p.file.path, p.state, "" if p.unread else p.file.stamp, p.sha256, p.reason)
            for p in news
        ]
        self.job.scope.record(self.job.workspace, self.job.run_id, changes_table(rows))
        tally["images_failed"] = sum(photo.state == "failed" for photo in photos)
        tally["newly_failed"] = sum(photo.state == "failed" for photo in news)
        tally["files_skipped"] = sum(photo.state == "skipped" for photo in photos)


def _as_columns(evidence: Evidence) -> dict[str, object]:
    """Like `asdict`, whose deep copies take a millisecond a photo."""
    return {
        name: [item if isinstance(item, str) else vars(item) for item in items]
        for name, items in vars(evidence).items()
    }
