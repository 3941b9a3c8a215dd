"""SigLIP's image tower and BERT, as functions of their weights.

transformers takes longer to import than these take to load and to run on a photo, and it would load
SigLIP's text tower too. The tests hold both to its results.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    heads: int
    epsilon: float
    seen: dict[str, Tensor] | None = None
    """If given, it receives what each linear map was last applied to."""

    @classmethod
    def read(cls, folder: Path, prefix: str, config: Any, device: str, dtype: str) -> "Weights":
        """Map the tensors under `prefix`. The defaults are SigLIP's, whose config omits them."""
        with safe_open(folder / "model.safetensors", "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            kind = getattr(torch, dtype)
            tensors = {n.removeprefix(prefix): file.get_tensor(n).to(device, kind) for n in names}
        return cls(
            tensors, config.get("num_attention_heads", 12), config.get("layer_norm_eps", 1e-6)
        )

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def layers(self, stem: str) -> list[str]:
        numbers = {
            int(n.removeprefix(stem).split(".")[0]) for n in self.tensors if n.startswith(stem)
        }
        return [f"{stem}{number}" for number in sorted(numbers)]

    def linear(self, name: str, x: Tensor) -> Tensor:
        if self.seen is not None:
            self.seen[name] = x.flatten(0, 1)
        return functional.linear(x, *self.pair(name))

    def norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.pair(name), self.epsilon)

    def attend(self, *parts: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map queries, keys and values [n, tokens, width] to [n, queries, width]."""
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        return mixed.transpose(1, 2).flatten(2)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def tanh_gelu(x: Tensor) -> Tensor:
    """On a CPU as x * sigmoid(2u): there, torch's tanh takes a tenth of the tower's time."""
    if (x.device.type, x.dtype) != ("cpu", torch.float32):
        return functional.gelu(x, approximate="tanh")
    scale = 2 * math.sqrt(2 / math.pi)
    return (
        torch.addcmul(x.new_tensor(scale), x, x, value=0.044715 * scale).mul_(x).sigmoid_().mul_(x)
    )


def siglip_patches(w: Weights, pixels: Tensor) -> Tensor:
    """Map [n, 3, side, side] to [n, patches, width]."""
    kernel, bias = w.pair("embeddings.patch_embedding")
    patches = functional.conv2d(pixels, kernel, bias, kernel.shape[-1]).flatten(2).transpose(1, 2)
    return (patches + w.tensors["embeddings.position_embedding.weight"]).contiguous()


def siglip_layers(w: Weights, x: Tensor) -> Tensor:
    for layer in w.layers("encoder.layers."):
        normed = w.norm(f"{layer}.layer_norm1", x)
        mixed = w.attend(*(w.linear(f"{layer}.self_attn.{part}_proj", normed) for part in "qkv"))
        x = x + w.linear(f"{layer}.self_attn.out_proj", mixed)
        x = x + _mlp(w, f"{layer}.mlp", w.norm(f"{layer}.layer_norm2", x))
    return x


def siglip_pool(w: Weights, states: Tensor) -> Tensor:
    """Map the last layer's states to [n, width], by the attention of one learnt query."""
    x = w.norm("post_layernorm", states)
    matrices, biases = (
        w.tensors[f"head.attention.in_proj_{n}"].chunk(3) for n in ("weight", "bias")
    )
    inputs = (w.tensors["head.probe"].expand(len(x), -1, -1), x, x)
    x = w.linear(
        "head.attention.out_proj", w.attend(*map(functional.linear, inputs, matrices, biases))
    )
    return (x + _mlp(w, "head.mlp", w.norm("head.layernorm", x)))[:, 0]


def _mlp(w: Weights, name: str, x: Tensor) -> Tensor:
    return w.linear(f"{name}.fc2", tanh_gelu(w.linear(f"{name}.fc1", x)))


def bert_sum(w: Weights, tokens: Tensor, real: Tensor) -> Tensor:
    """Map `tokens` [n, length] to the sum [n, width] of the last states of the `real` ones."""
    word, place, kind = (
        w.tensors[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = w.norm("embeddings.LayerNorm", word[tokens] + kind[0] + place[: tokens.shape[1]])
    for layer in w.layers("encoder.layer."):
        parts = (w.linear(f"{layer}.attention.self.{n}", x) for n in ("query", "key", "value"))
        mixed = w.linear(
            f"{layer}.attention.output.dense", w.attend(*parts, mask=real[:, None, None])
        )
        x = w.norm(f"{layer}.attention.output.LayerNorm", x + mixed)
        wide = functional.gelu(w.linear(f"{layer}.intermediate.dense", x))
        x = w.norm(f"{layer}.output.LayerNorm", x + w.linear(f"{layer}.output.dense", wide))
    return (x.float() * real[..., None]).sum(dim=1)
