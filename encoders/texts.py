"""Embeds sentences: into the image-text encoder's space, and with Sentence-BERT."""

from collections.abc import Sequence
from functools import lru_cache

import torch

from ..errors import UsageError
from ..vectors import Vectors, normalise
from .hub import locate, quiet_loading
from .images import load_pretrained
from .spec import EncoderSpec


class TextEncoder:
    """The text tower of SigLIP or CLIP."""

    def __init__(self, spec: EncoderSpec) -> None:
        from transformers import AutoTokenizer

        if spec.family == "resnet":
            raise UsageError(f"{spec.name} cannot embed text. Use a SigLIP or CLIP encoder.")
        self.spec = spec
        self._model = load_pretrained(spec)
        self._tokenizer = AutoTokenizer.from_pretrained(spec.folder)

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors [texts, width] for one or more sentences."""
        step = 16 if self.spec.device == "cpu" else 1024
        parts = [self._features(texts[at : at + step]) for at in range(0, len(texts), step)]
        return normalise(torch.cat(parts).float().cpu().numpy())

    def _features(self, texts: Sequence[str]) -> torch.Tensor:
        # SigLIP was trained on full-length padding with no mask, and pools the last position.
        siglip = self.spec.family == "siglip"
        tokens = self._tokenizer(
            list(texts),
            padding="max_length" if siglip else "longest",
            max_length=self._model.config.text_config.max_position_embeddings,
            truncation=True,
            return_attention_mask=not siglip,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(self.spec.device)
        pooled: torch.Tensor = self._model.get_text_features(**tokens).pooler_output
        return pooled


class SentenceEncoder:
    """Sentence-BERT."""

    def __init__(self, name: str, device: str, precision: str = "float32") -> None:
        from sentence_transformers import SentenceTransformer

        quiet_loading()
        self._model = SentenceTransformer(str(locate(name).folder), device=device)
        self._model.to(getattr(torch, precision))
        self._batch = 64 if device == "cpu" else 1024

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors [texts, width] for one or more sentences."""
        found = self._model.encode(
            list(texts), batch_size=self._batch, convert_to_tensor=True, show_progress_bar=False
        )
        return normalise(found.float().cpu().numpy())


@lru_cache(maxsize=2)
def load_text_encoder(spec: EncoderSpec) -> TextEncoder:
    return TextEncoder(spec)


@lru_cache(maxsize=2)
def load_sentence_encoder(name: str, device: str, precision: str = "float32") -> SentenceEncoder:
    return SentenceEncoder(name, device, precision)
