"""Runs a released ViECap checkpoint (Fei et al. 2023): the paper's decoder for MeaCap-InvLM."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cutline.captioners.base import Scored
from cutline.captioners.search import beam_search
from cutline.errors import CutlineError, UsageError
from cutline.formats.tensors import read_tensors
from cutline.models.hub import quiet_loading

TOKENIZER = "openai-community/gpt2"

# A state dict does not record these.
_MAPPER_HEADS, _GPT2_HEAD_WIDTH = 8, 64
_PADDING, _SOFT = -1, -2
_STALE_BUFFERS = (".attn.bias", ".attn.masked_bias")
_RENAMED = {"attn.project": "self_attn.out_proj", "mlp.fc1": "linear1", "mlp.fc2": "linear2"}


class Mapper(nn.Module):
    """Turns a CLIP vector into a soft prompt. Its shape and weights are the checkpoint's."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        width = weights["prefix_const"].shape[1]
        hidden = len(weights["transformer.layers.0.mlp.fc1.weight"])
        projected, features = weights["linear.weight"].shape
        self.linear = nn.Linear(features, projected)
        self.prefix_const = nn.Parameter(weights["prefix_const"].clone())
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, _MAPPER_HEADS, hidden, 0.0, batch_first=True, norm_first=True
                )
                for name in weights
                if name.endswith("norm1.weight")
            )
        )
        self.load_state_dict(_as_torch_layers(weights))

    def forward(self, vectors: Tensor) -> Tensor:
        """[images, features] -> [images, prompt length, width]"""
        length, width = self.prefix_const.shape
        projected = self.linear(vectors).unflatten(1, (-1, width))
        constants = self.prefix_const.expand(len(vectors), length, width)
        outputs: Tensor = self.layers(torch.cat([projected, constants], dim=1))
        return outputs[:, -length:]


class ViECap:
    def __init__(self, path: Path, mapper: Mapper, gpt: Any, tokenizer: Any) -> None:
        self.path, self.mapper, self.gpt, self.tokenizer = path, mapper, gpt, tokenizer
        # End-of-text was never trained: a caption ends at "." or " .".
        self._stops = [tokenizer.encode(stop, add_special_tokens=False) for stop in (".", " .")]

    @torch.inference_mode()
    def generate(
        self, vectors: Tensor, concepts: Sequence[Sequence[str]], beams: int, max_tokens: int
    ) -> list[list[Scored]]:
        """Return n-best lists for unit image vectors, scored by mean log-probability."""
        if vectors.shape[1] != self.mapper.linear.in_features:
            raise UsageError(
                f"{self.path} reads vectors of {self.mapper.linear.in_features} values, and the "
                f"encoder makes {vectors.shape[1]}. Set encoder.name to the CLIP it was trained on."
            )
        stops = list(dict.fromkeys(tokens[-1] for tokens in self._stops))
        found = beam_search(
            _Gpt2Stepper(self.gpt, *self._prompts(vectors, concepts), stops),
            beams=beams,
            max_tokens=max_tokens,
            stop=stops[0],
            length_penalty=1.0,
            logit_filter=lambda history, log_probs: self._filter(history, log_probs, stops[0]),
        )
        return [
            [Scored(self.tokenizer.decode(list(h.tokens)).strip(), h.score(1.0)) for h in best]
            for best in found
        ]

    def _prompts(self, vectors: Tensor, concepts: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """Return soft then hard prompts [images, length, width], left-padded, and their mask."""
        table = self.gpt.get_input_embeddings().weight
        soft = self.mapper(vectors.to(table))
        rows = [
            torch.tensor([_SOFT] * soft.shape[1] + self.tokenizer.encode(hard_prompt(own)))
            for own in concepts
        ]
        ids = nn.utils.rnn.pad_sequence(rows, True, _PADDING, "left").to(table.device)
        prompts = table[ids.clamp(min=0)]
        prompts[ids == _SOFT] = soft.flatten(0, 1)
        return prompts, (ids != _PADDING).long()

    def _filter(self, history: Tensor, log_probs: Tensor, stop: int) -> Tensor:
        banned = [self.tokenizer.eos_token_id, *([] if history.shape[1] else [stop])]
        return log_probs.index_fill(1, history.new_tensor(banned), -torch.inf)


class _Gpt2Stepper:
    def __init__(self, gpt: Any, prompts: Tensor, mask: Tensor, stops: list[int]) -> None:
        self._gpt, self._prompts, self._mask, self._stops = gpt, prompts, mask, stops
        self._cache: Any = None

    def start(self) -> Tensor:
        return self._feed(self._prompts)

    def advance(self, rows: Tensor, tokens: Tensor) -> Tensor:
        self._cache.reorder_cache(rows)
        self._mask = nn.functional.pad(self._mask[rows], (0, 1), value=1)
        return self._feed(self._gpt.get_input_embeddings()(tokens[:, None]))

    def _feed(self, embedded: Tensor) -> Tensor:
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
        output = self._gpt(
            inputs_embeds=embedded,
            attention_mask=self._mask,
            position_ids=positions[:, -embedded.shape[1] :],
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        log_probs: Tensor = output.logits[:, -1].float().log_softmax(dim=1)
        # The search knows one stop token, which gets the probability of both.
        stopping = log_probs[:, self._stops].logsumexp(dim=1)
        log_probs[:, self._stops] = -torch.inf
        log_probs[:, self._stops[0]] = stopping
        return log_probs


def hard_prompt(concepts: Sequence[str]) -> str:
    return f"There are {', '.join(concepts) or 'something'} in image."


def load_viecap(path: Path, device: str = "cpu") -> ViECap:
    """Load a checkpoint's weights, with GPT-2's tokenizer from beside it or else from the hub.

    It runs in float32: beam search would drop what overflowed, and nothing would say so.
    """
    quiet_loading()
    weights = read_tensors(path)
    try:
        if not isinstance(weights, Mapping):
            raise TypeError("it holds no state dict")
        mapper, gpt = Mapper(_under("mapping_network.", weights)), _gpt2(_under("gpt.", weights))
    except (KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise UsageError(
            f"{path} is no ViECap checkpoint, with `gpt.*` and `mapping_network.*` weights.\n"
            "Name one such as coco_prefix-0014.pt, or a model from `cutline train invlm`."
        ) from error
    tokenizer = _tokenizer(path.parent)
    if len(tokenizer) != gpt.config.vocab_size:
        raise UsageError(
            f"{path} has {gpt.config.vocab_size:,} tokens, and its tokenizer {len(tokenizer):,}. "
            "Put its own vocab.json and merges.txt beside it."
        )
    return ViECap(path, mapper.to(device).eval(), gpt.to(device).eval(), tokenizer)


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in weights.items() if name.startswith(prefix)}


def _as_torch_layers(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the mapper's weights for torch's own layer, which fuses queries, keys and values."""
    renamed: dict[str, Tensor] = {}
    for name, tensor in weights.items():
        new = name.removeprefix("transformer.")
        if name.endswith("attn.to_queries.weight"):
            fused = torch.cat([tensor, weights[name.replace("to_queries", "to_keys_values")]])
            stem = new.replace("attn.to_queries.weight", "self_attn.in_proj_")
            renamed |= {f"{stem}weight": fused, f"{stem}bias": fused.new_zeros(len(fused))}
        elif not name.endswith("attn.to_keys_values.weight"):
            for theirs, ours in _RENAMED.items():
                new = new.replace(theirs, ours)
            renamed[new] = tensor
    return renamed


def _gpt2(weights: Mapping[str, Tensor]) -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    vocabulary, width = weights["transformer.wte.weight"].shape
    config = GPT2Config(
        vocab_size=vocabulary,
        n_embd=width,
        n_positions=len(weights["transformer.wpe.weight"]),
        n_layer=sum(name.endswith("ln_1.weight") for name in weights),
        n_head=max(1, width // _GPT2_HEAD_WIDTH),
    )
    gpt = GPT2LMHeadModel(config)
    kept = {name: t for name, t in weights.items() if not name.endswith(_STALE_BUFFERS)}
    gpt.load_state_dict({"lm_head.weight": weights["transformer.wte.weight"], **kept})
    return gpt


def _tokenizer(folder: Path) -> Any:
    from transformers import GPT2Tokenizer

    beside = (folder / "vocab.json").is_file() and (folder / "merges.txt").is_file()
    try:
        return GPT2Tokenizer.from_pretrained(folder if beside else TOKENIZER)
    except Exception as error:  # The hub's client raises its own, httpx's and the system's errors.
        raise CutlineError(
            f"GPT-2's tokenizer could not be read from {folder if beside else TOKENIZER}.\n"
            f"Check your connection, or put its vocab.json and merges.txt in {folder}."
        ) from error
