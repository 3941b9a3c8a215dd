"""Metrics that look at the photo: CLIP-S and RefCLIP-S (Hessel et al. 2021), and BLIP2-S."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from cutline.evaluation.samples import Sample
from cutline.formats.images import open_photo
from cutline.models.hub import quiet_loading
from cutline.models.pixels import Framing
from cutline.models.spec import EncoderSpec
from cutline.models.texts import load_text_encoder
from cutline.progress import progress
from cutline.vectors import Vectors

from .measurement import Floats, UnavailableError

_WEIGHT = 2.5
_BATCH = 8


def clip_scores(
    samples: Sequence[Sample], images: Vectors, spec: EncoderSpec, prefix: str, referenced: bool
) -> Floats:
    """2.5 max(0, cos) of caption and photo, by CLIP or SigLIP.

    If `referenced`, the harmonic mean of that and the caption's cosine to its nearest reference.
    """
    embed = load_text_encoder(spec).embed
    own = embed([prefix + sample.caption for sample in samples])
    visual = _WEIGHT * np.maximum(0, (images * own).sum(axis=1))
    if not referenced:
        return np.asarray(visual, np.float64)
    counts = [len(sample.references) for sample in samples]
    theirs = embed([prefix + text for sample in samples for text in sample.references])
    cosines = (np.repeat(own, counts, axis=0) * theirs).sum(axis=1)
    nearest = np.maximum(0, np.maximum.reduceat(cosines, np.cumsum([0, *counts[:-1]])))
    return np.asarray(2 * visual * nearest / np.maximum(visual + nearest, 1e-12), np.float64)


@torch.inference_mode()
def blip2_scores(samples: Sequence[Sample], spec: EncoderSpec) -> list[float]:
    """Twice the cosine of each caption to the nearest of BLIP-2's query vectors for its photo."""
    (tokenizer, model), framing, scores = _load(spec), Framing.of(spec), []
    with progress("BLIP2-S", len(samples)) as advance:
        for at in range(0, len(samples), _BATCH):
            batch = samples[at : at + _BATCH]
            pixels = torch.from_numpy(np.stack([_pixels(sample, framing) for sample in batch]))
            captions = [sample.caption for sample in batch]
            tokens = tokenizer(
                captions, padding=True, truncation=True, max_length=64, return_tensors="pt"
            ).to(model.device)
            cosines = model(
                pixel_values=pixels.permute(0, 3, 1, 2).to(model.device, model.dtype),
                input_ids=tokens["input_ids"],
                attention_mask=tokens["attention_mask"],
                use_image_text_matching_head=False,
            ).logits_per_image
            scores += (2 * cosines.diagonal().float()).tolist()
            advance(len(batch))
    return scores


def _pixels(sample: Sample, framing: Framing) -> Any:
    if (picture := open_photo(sample.path, sample.sha256, framing.side)) is None:
        raise UnavailableError(f"{sample.path} is gone, changed or unreadable.")
    return (framing.fit(picture) / 255 - framing.mean) / framing.std


@lru_cache(maxsize=1)
def _load(spec: EncoderSpec) -> tuple[Any, Any]:
    from transformers import AutoTokenizer, Blip2ForImageTextRetrieval

    quiet_loading()
    dtype = getattr(torch, spec.dtype)
    model = Blip2ForImageTextRetrieval.from_pretrained(spec.folder, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(spec.folder, trust_remote_code=False)
    return tokenizer, model.to(spec.device).eval()
