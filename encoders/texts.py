"""Embeds sentences: into the image-text encoder's space, and with Sentence-BERT."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from ..errors import UsageError
from ..vectors import Vectors, normalise
from .hub import locate, quiet_loading
from .images import load_pretrained
from .spec import EncoderSpec
from .towers import Weights, bert_sum, read_json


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
    """Sentence-BERT. sentence-transformers is imported only for a model that is no plain BERT."""

    def __init__(self, name: str, device: str, precision: str = "float32") -> None:
        folder, self._device = locate(name).folder, device
        self._batch = 64 if device == "cpu" else 1024
        self._model = None
        if longest := _plain_bert_length(folder):
            self._weights = Weights.read(
                folder, "", read_json(folder / "config.json"), device, precision
            )
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.enable_truncation(longest)
            self._tokenizer.enable_padding()
        else:
            from sentence_transformers import SentenceTransformer

            quiet_loading()
            self._model = SentenceTransformer(str(folder), device=device).to(
                getattr(torch, precision)
            )

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors [texts, width] for one or more sentences."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = (order[at : at + self._batch] for at in range(0, len(texts), self._batch))
        found = torch.cat([self._features([texts[at] for at in part]) for part in parts])
        return normalise(found.float().cpu().numpy()[np.argsort(order)])

    def _features(self, texts: list[str]) -> torch.Tensor:
        if self._model is not None:
            options = {"convert_to_tensor": True, "show_progress_bar": False}
            return torch.as_tensor(self._model.encode(texts, batch_size=len(texts), **options))
        pairs = [(one.ids, one.attention_mask) for one in self._tokenizer.encode_batch(texts)]
        tokens, real = torch.tensor(pairs, device=self._device).unbind(1)
        return bert_sum(self._weights, tokens, real.bool())


def _plain_bert_length(folder: Path) -> int | None:
    """Return the most tokens that a model reads, if it is only a BERT with mean pooling."""
    names = ("config", "modules", "1_Pooling/config", "sentence_bert_config")
    config, modules, pooling, own = (read_json(folder / f"{name}.json") for name in names)
    plain = (
        (config.get("architectures"), config.get("hidden_act")) == (["BertModel"], "gelu")
        and {module["path"] for module in modules} <= {"", "1_Pooling", "2_Normalize"}
        and [key for key, value in pooling.items() if value is True] == ["pooling_mode_mean_tokens"]
        and all((folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
    )
    return own.get("max_seq_length") if plain and not own.get("do_lower_case") else None


@lru_cache(maxsize=2)
def load_text_encoder(spec: EncoderSpec) -> TextEncoder:
    return TextEncoder(spec)


@lru_cache(maxsize=2)
def load_sentence_encoder(name: str, device: str, precision: str = "float32") -> SentenceEncoder:
    return SentenceEncoder(name, device, precision)
