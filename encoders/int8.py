"""Runs the layers of a SigLIP image tower in int8 on a CPU, through ONNX Runtime."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from platformdirs import user_cache_path
from torch import Tensor

from .towers import Weights, siglip_layers, siglip_patches

_VERSION = 1


class Int8Layers:
    """A picture goes through the layers alone, on one core, so its batch cannot matter."""

    def __init__(self, weights: Weights, revision: str, sample: Callable[[], Tensor]) -> None:
        """`sample` gives typical pixels [n, 3, side, side]. The graph fitted on them is cached."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        start = partial(
            onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"]
        )
        cached = user_cache_path("cutline") / f"int8-{_VERSION}-{revision}.onnx"
        try:
            self._session = start(cached.read_bytes())
        except Exception:  # It is missing, or ONNX Runtime finds it damaged.
            self._session = start(graph := _fitted(weights, sample()))
            with suppress(OSError):
                cached.parent.mkdir(parents=True, exist_ok=True)
                (partial_file := cached.with_suffix(f".{uuid.uuid4().hex}")).write_bytes(graph)
                partial_file.replace(cached)

    def __call__(self, patches: Tensor) -> Tensor:
        """Map [n, patches, width] to the last layer's states."""
        states = (self._session.run(None, {"states": one.numpy()})[0] for one in patches.split(1))
        return torch.cat([torch.from_numpy(one) for one in states])


@torch.inference_mode()
def _fitted(weights: Weights, sample: Tensor) -> bytes:
    from .int8_graph import layers_graph

    inputs: dict[str, Tensor] = {}
    states = siglip_layers(replace(weights, seen=inputs), siglip_patches(weights, sample))
    return layers_graph(weights, inputs, *states.shape[1:])
