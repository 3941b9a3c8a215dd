"""Embeds sentences: into the image-text encoder's space, and with Sentence-BERT."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from cutline import starter
from cutline.errors import CutlineError, PhotoError, UsageError
from cutline.vectors import Vectors, normalise

from .devices import HALF, across_cores, batch_that_fits
from .hub import kept_by_name, locate, quiet_loading
from .images import finite_vectors, load_pretrained
from .int8 import siglip_layers_at
from .padding import Shortcut
from .sharing import shared
from .spec import EncoderSpec, is_plain_siglip
from .towers import Weights, bert_sum, read_json, siglip_head, siglip_tokens

_TEXT_BYTES = 2 << 20
"""About what a sentence takes of a card on its way through SigLIP's tower."""


class TextEncoder:
    """The text tower of SigLIP or CLIP. It runs in int8 only if it is `quick` and its spec is.

    CLIP's can cut sentences at `longest` tokens, short of its own limit.
    """

    def __init__(self, spec: EncoderSpec, quick: bool = False, longest: int | None = None) -> None:
        from transformers import AutoTokenizer

        if spec.family == "resnet":
            raise UsageError(f"{spec.name} cannot embed text. Use a SigLIP or CLIP encoder.")
        self.spec = spec
        self._tokenizer = AutoTokenizer.from_pretrained(spec.folder, trust_remote_code=False)
        config = read_json(spec.folder / "config.json").get("text_config", {})
        self._length = config.get("max_position_embeddings", 64 if spec.family == "siglip" else 77)
        if longest and spec.family == "clip":
            self._length = longest
        self._layers, self._lock = None, Lock()
        self._precision = precision = spec.precision if quick else spec.dtype
        if is_plain_siglip(spec.folder):
            self._weights = w = Weights.read(
                spec.folder, "text_model.", config, spec.device, precision
            )
            self._layers = siglip_layers_at(
                precision,
                w,
                f"{spec.revision}-text",
                lambda: siglip_tokens(w, self._tokens(_typical())["input_ids"]),
            )

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors [texts, width] for one or more sentences."""
        device = self.spec.device
        exact, on_cpu = self._precision == "int8", device == "cpu"
        # In int8 alone, as torch picks its kernels by the batch's size.
        step = 1 if exact else 16 if on_cpu else batch_that_fits(device, 1024, _TEXT_BYTES)
        spread = on_cpu and self._layers is not None
        return self._checked(across_cores(self._features, texts, step, exact, spread), texts)

    def shortcut(self, texts: Sequence[str]) -> Callable[[Sequence[str]], Vectors]:
        """Return what embeds any of these texts nearly as `embed` does, and quicker on a CPU.

        It pays for many short texts that begin alike.
        """
        if not self._layers or (self.spec.device, self._precision) != ("cpu", "float32"):
            return self.embed
        tokens = self._tokens(texts)["input_ids"]
        shortcut = Shortcut(self._weights, tokens, self._tokenizer.pad_token_id)
        row = {text: at for at, text in enumerate(texts)}
        return lambda some: self._checked([shortcut.features([row[text] for text in some])], some)

    def _checked(self, parts: list[torch.Tensor], texts: Sequence[str]) -> Vectors:
        try:
            return finite_vectors(torch.cat(parts), texts, self.spec, load_text_encoder)
        except PhotoError as error:  # No text does that to sound weights.
            raise CutlineError(f"{error}. Its files are damaged: fetch them again.") from None

    def _tokens(self, texts: Sequence[str]) -> Any:
        # SigLIP was trained on full-length padding with no mask, and pools the last position.
        siglip = self.spec.family == "siglip"
        if self._tokenizer.init_kwargs.get("do_lower_case"):  # SigLIP 2's tokenizer ignores it.
            texts = [text.lower() for text in texts]
        with self._lock:
            return self._tokenizer(
                list(texts),
                padding="max_length" if siglip else "longest",
                max_length=self._length,
                truncation=True,
                return_attention_mask=not siglip,
                return_token_type_ids=False,
                return_tensors="pt",
            ).to(self.spec.device)

    @torch.inference_mode()
    def _features(self, texts: Sequence[str]) -> torch.Tensor:
        tokens = self._tokens(texts)
        if self._layers is None:
            return torch.as_tensor(
                load_pretrained(self.spec).get_text_features(**tokens).pooler_output
            )
        last = self._layers(siglip_tokens(self._weights, tokens["input_ids"]))[:, -1]
        return siglip_head(self._weights, last)


def _typical() -> list[str]:
    return list(pq.read_table(starter.SENTENCES, columns=["text"])[0][::1000].to_pylist()[:21])


class SentenceEncoder:
    """Sentence-BERT. sentence-transformers is imported only for a model that is no plain BERT."""

    def __init__(self, name: str, device: str, precision: str = "float32") -> None:
        self._name, self._device, self._precision = name, device, precision
        self._batch = 64 if device == "cpu" else 1024
        folder, self._tokenizer = locate(name).folder, None
        if longest := _plain_bert_length(folder):
            self._bert = shared(_Bert, folder, device, precision)
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.enable_truncation(longest)
            self._tokenizer.enable_padding()
        else:
            self._model = shared(_sentence_transformer, folder, device, precision)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors [texts, width] for one or more sentences."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        parts = (order[at : at + self._batch] for at in range(0, len(texts), self._batch))
        found = np.concatenate([self._features([texts[at] for at in part]) for part in parts])
        if self._precision in HALF and not np.isfinite(found).all():
            return load_sentence_encoder(self._name, self._device).embed(texts)
        return normalise(found[np.argsort(order)])

    def _features(self, texts: list[str]) -> Vectors:
        if self._tokenizer is None:
            found = self._model.encode(texts, batch_size=len(texts), show_progress_bar=False)
            return np.asarray(found, np.float32)
        pairs = [(one.ids, one.attention_mask) for one in self._tokenizer.encode_batch(texts)]
        return self._bert.sums(np.array(pairs))


class _Bert:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        config, self._device = read_json(folder / "config.json"), device
        self._weights = Weights.read(folder, "", config, device, precision)

    @torch.inference_mode()
    def sums(self, pairs: NDArray[np.int64]) -> Vectors:
        """Map tokens and their mask [texts, 2, length] to [texts, width]."""
        tokens, real = torch.from_numpy(pairs).to(self._device).unbind(1)
        return bert_sum(self._weights, tokens, real.bool()).cpu().numpy()


def _sentence_transformer(folder: Path, device: str, precision: str) -> Any:
    from sentence_transformers import SentenceTransformer

    quiet_loading()
    return SentenceTransformer(str(folder), device=device).to(getattr(torch, precision))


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
def load_text_encoder(
    spec: EncoderSpec, quick: bool = False, longest: int | None = None
) -> TextEncoder:
    return shared(TextEncoder, spec, quick, longest)


@kept_by_name
def load_sentence_encoder(name: str, device: str, precision: str = "float32") -> SentenceEncoder:
    return SentenceEncoder(name, device, precision)
