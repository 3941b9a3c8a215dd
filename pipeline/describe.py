"""A quick look at a few photos: no Prefect, and nothing stored."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from ..captioners.base import Caption, ImageBatch
from ..captioners.plan import Plan, load_captioner, plan_captioning
from ..configs.load import load_settings
from ..configs.settings import Settings
from ..encoders.pixels import Framing, decode_framed
from ..errors import UsageError
from ..formats.images import MAX_FILE_BYTES, NotAnImage, UnreadableImage
from ..storage.workspace import Workspace
from ..vectors import normalise, quantise


@dataclass(frozen=True)
class Description:
    """A photo's caption, or the reason that it has none."""

    path: Path
    caption: Caption | None = None
    failure: str | None = None


def describe(
    images: Sequence[str | Path],
    captioner: str | None = None,
    memory: Sequence[str] | None = None,
    model: Sequence[str] | None = None,
    workspace: str | Path | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> list[Description]:
    """Caption image files, in the order given."""
    paths = [Path(p).expanduser() for p in ([images] if isinstance(images, str | Path) else images)]
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name photos, or use `cutline caption` on it.")
        if not path.is_file():
            raise UsageError(f"{path} does not exist. Check its spelling.")
    settings = load_settings(
        Settings, config, overrides, captioner=captioner, memory=memory, model=model
    )
    return list(_describe(paths, plan_captioning(settings, Workspace.open(workspace))))


def _describe(paths: Sequence[Path], plan: Plan) -> Iterator[Description]:
    framing = Framing.of(plan.encoder) if plan.encoder else None
    size, captioner = plan.settings.run.batch_on(plan.device), None
    for at in range(0, len(paths), size):
        decoded = [(path, _decode(path, framing)) for path in paths[at : at + size]]
        captions: list[Caption] = []
        if readable := [found for _, found in decoded if not isinstance(found, str)]:
            captioner = captioner or load_captioner(plan)
            captions = captioner.caption(_batch(readable, plan))
        for path, found in decoded:
            failed = isinstance(found, str)
            yield (
                Description(path, failure=str(found))
                if failed
                else Description(path, captions.pop(0))
            )


def _decode(path: Path, framing: Framing | None) -> tuple[str, Image] | str:
    """Return a file's hash and picture, or the reason that it cannot be read."""
    try:
        with path.open("rb") as stream:
            data = stream.read(min(path.stat().st_size, MAX_FILE_BYTES) + 1)
        return hashlib.sha256(data).hexdigest(), decode_framed(data, framing, path.name)
    except NotAnImage:
        return "not an image"
    except UnreadableImage as error:
        return str(error)
    except OSError as error:
        return error.strerror or str(error)


def _batch(decoded: Sequence[tuple[str, Image]], plan: Plan) -> ImageBatch:
    hashes, pictures = zip(*decoded, strict=True)
    if plan.encoder is None:
        return ImageBatch(hashes, np.zeros((len(hashes), 0), np.float32), pictures)
    from ..encoders.images import load_image_encoder

    # Rounded as the workspace rounds them, so that `caption` gives the same words.
    return ImageBatch(hashes, normalise(quantise(load_image_encoder(plan.encoder).embed(pictures))))
