"""Runs SigLIP's image tower in int8 on a CPU, through ONNX Runtime."""

import os
from typing import Any

import torch
from torch import Tensor, nn

from .int8_graph import INPUT, layers_graph


class Int8Tower:
    """A picture goes through the layers alone, on one core, so its batch cannot matter."""

    @torch.inference_mode()
    def __init__(self, vision: Any, sample: Tensor) -> None:
        """`vision` is the float32 tower, and `sample` [n, 3, side, side] some typical pixels."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
        import onnxruntime

        self._vision = vision
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        tokens = vision.embeddings.num_patches
        graph = layers_graph(vision.encoder.layers, _linear_inputs(vision, sample), tokens)
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, pixels: Tensor) -> Tensor:
        """Map [n, 3, side, side] to pooled features [n, width]."""
        patches = self._vision.embeddings(pixels).contiguous()
        states = torch.cat([self._layers(one) for one in patches.split(1)])
        pooled: Tensor = self._vision.head(self._vision.post_layernorm(states))
        return pooled

    def _layers(self, patches: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {INPUT: patches.numpy()})[0])


def _linear_inputs(vision: Any, sample: Tensor) -> dict[nn.Module, Tensor]:
    inputs: dict[nn.Module, Tensor] = {}

    def record(module: nn.Module, given: tuple[Tensor, ...]) -> None:
        inputs[module] = given[0].flatten(0, 1)

    linears = [module for module in vision.encoder.modules() if isinstance(module, nn.Linear)]
    hooks = [module.register_forward_pre_hook(record) for module in linears]
    try:
        vision(pixel_values=sample)
    finally:
        for hook in hooks:
            hook.remove()
    return inputs
