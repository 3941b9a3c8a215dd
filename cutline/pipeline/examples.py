"""Takes photos through the stages of `good`, and keeps what its decoder would have been given."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from cutline.archive.changes import Pending
from cutline.captioners.base import ImageBatch
from cutline.captioners.vlm.hints import HintFinder
from cutline.captioners.vlm.smol import SmolWriter
from cutline.configs.settings import Settings
from cutline.configs.training import AdapterTraining
from cutline.formats.datasets import DatasetPhoto
from cutline.formats.locations import label
from cutline.hashing import digest, file_sha256
from cutline.models.hub import locate
from cutline.progress import notice, progress
from cutline.storage.kept_out import KeptOut
from cutline.storage.models import checkpoint_folder
from cutline.storage.workspace import Workspace
from cutline.training.adapter import Example

from .captioning import captioning, plan_stages
from .executor import Executor
from .planning import with_inputs
from .stage import Compute, Photo, Row
from .stages.caption import CaptionStage


class _Collector(CaptionStage):
    """Stands in for the captioner, and keeps what that would have been given."""

    def __init__(self, caption: CaptionStage) -> None:
        super().__init__(caption.setup)
        self.batches: list[ImageBatch] = []

    def load(self) -> Compute:
        def keep(photos: Sequence[Photo]) -> list[Row]:
            self.batches.append(self.batch_of(photos))
            return [{} for _ in photos]

        return keep


def image_batches(caption: CaptionStage, paths: Sequence[Path]) -> Iterator[ImageBatch]:
    """Yield what a captioner would be given of these photos. Unreadable ones are left out."""
    collector = _Collector(caption)
    stages = [*with_inputs(caption)[:-1], collector]
    executor = Executor(stages, caption.plan.settings.run, stored=False)
    with progress("Reading photos", len(paths)) as advance:
        for files in executor.batches(Pending(label(path.absolute()), "") for path in paths):
            executor.compute(files)
            while collector.batches:
                yield collector.batches.pop(0)
            advance(len(files))


def read_examples(
    training: AdapterTraining, photos: Sequence[DatasetPhoto], home: Workspace
) -> list[Example]:
    """Each is kept with the checkpoints, for a training that resumes or has other settings."""
    settings = Settings(
        model=(training.decoder,),
        memory=training.memory,
        stages=("text",),
        encoder=training.encoder,
        run=training.run,
    )
    caption = captioning(plan_stages(settings, home, exact=False))
    plan = caption.plan
    shaping = [plan.ingredients[name] for name in ("encoder", "memories", "decoder")]
    folder = checkpoint_folder(home) / f"examples-{digest(shaping)}"
    files = {photo: folder / file_sha256(photo.path) for photo in photos}
    kept_out = KeptOut.of(home)
    files = {photo: file for photo, file in files.items() if ("image", file.name) not in kept_out}
    if left := [photo.path for photo, file in files.items() if not file.exists()]:
        decoder = locate(training.decoder)
        finder, writer = HintFinder(plan), SmolWriter(decoder, plan.device, plan.precision)
        for batch in image_batches(caption, left):
            with torch.inference_mode():
                seen = writer.see(batch.pictures)
            for key, visual, photo in zip(batch.sha256, seen, finder.find(batch), strict=True):
                Example(visual, photo.hints).save(folder / key)
    if unread := [photo.name for photo, file in files.items() if not file.exists()]:
        notice(f"Leaving out {len(unread):,} photos that could not be read, such as {unread[0]}.")
    return [Example.read(file, photo.captions) for photo, file in files.items() if file.exists()]
