"""The one training loop: seeded, resumable, and keeping the weights that validate best."""

import math
import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn, optim

from cutline.configs.training import FitSettings
from cutline.errors import CutlineError
from cutline.models.devices import has_fast_bfloat16, if_memory_runs_out, resolve_device
from cutline.progress import notice, progress
from cutline.storage.atomic import atomic_path

_WARM_UP = 0.03
_SMALLEST_MUON_SIDE = 16
Indices = NDArray[np.int64]
_CHECKPOINT_SECONDS = 60.0
_BATCHES_SORTED_TOGETHER = 16


class Float32Muon(optim.Muon):
    """torch's Muon always works in bfloat16, which takes seconds a step where it is emulated."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate, kept = group["lr"], group["momentum"]
            for matrix in (p for p in group["params"] if p.grad is not None):
                average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                update = matrix.grad.lerp(average.lerp_(matrix.grad, 1 - kept), kept)
                tall = update.shape[0] > update.shape[1]
                x = (update.T if tall else update) / update.norm().clamp_min(group["eps"])
                a, b, c = group["ns_coefficients"]
                for _ in range(group["ns_steps"]):
                    gram = x @ x.T
                    x = a * x + (b * gram + c * gram @ gram) @ x
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.sub_(x.T if tall else x, alpha=rate * 0.2 * max(x.shape) ** 0.5)


def build_optimizers(model: nn.Module, settings: FitSettings) -> list[optim.Optimizer]:
    """Muon takes the hidden matrices and leaves the rest to AdamW; the others take everything."""
    rate, decay = settings.learning_rate, settings.weight_decay
    parameters = [p for p in model.parameters() if p.requires_grad]
    if settings.optimizer == "sgd":
        return [optim.SGD(parameters, lr=rate, weight_decay=decay)]
    tables = {id(m.weight) for m in model.modules() if isinstance(m, nn.Embedding)}
    hidden = {
        id(p): p
        for p in parameters
        if settings.optimizer == "muon"
        and p.ndim == 2
        and min(p.shape) >= _SMALLEST_MUON_SIDE
        and id(p) not in tables
    }
    rest = [p for p in parameters if id(p) not in hidden]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizers: list[optim.Optimizer] = [optim.AdamW(groups, rate, (0.9, 0.98), fused=True)]
    if hidden:
        matrices = list(hidden.values())
        kind = optim.Muon if has_fast_bfloat16(str(matrices[0].device)) else Float32Muon
        optimizers.append(kind(matrices, rate, decay, adjust_lr_fn="match_rms_adamw"))
    return optimizers


def rate_factor(step: int, steps: int, settings: FitSettings) -> float:
    """Return the share of the full learning rate to use at this step."""
    if settings.schedule == "constant":
        return 1.0
    return min(
        (step + 1) / max(1.0, _WARM_UP * steps), (steps - step) / (steps * (1 - _WARM_UP)), 1
    )


class Objective(Protocol):
    """A model and its examples. Examples are known to the loop only by their index."""

    @property
    def model(self) -> nn.Module: ...

    def lengths(self, epoch: int) -> Sequence[int]:
        """Return every example's length in this epoch, so that batches need little padding."""
        ...

    def loss(self, examples: Indices, epoch: int) -> Tensor:
        """Return the examples' mean loss. torch's generator has been seeded for this step."""
        ...


@dataclass(frozen=True)
class Fitted:
    examples: int
    validation_loss: float
    history: tuple[tuple[int, float], ...]
    """(examples seen, validation loss) at each validation."""


def hold_out(count: int, seed: int = 0, most: int = 1000) -> tuple[Indices, Indices]:
    """Split examples into training and validation. A handful serve as both."""
    order = np.random.default_rng(seed).permutation(count)
    held = min(most, count // 20)
    return (np.sort(order[held:]), np.sort(order[:held])) if held else (order, order)


@if_memory_runs_out("in training", "or lower fit.batch_size")
def fit(
    objective: Objective,
    training: Indices,
    validation: Indices,
    settings: FitSettings,
    checkpoint: Path,
) -> Fitted:
    """Train `objective.model` in place, going on from `checkpoint` if it exists.

    Every step's batch and random numbers follow from the seed and the step's number, so a
    resumed run ends with the same weights as an undisturbed one. The caller deletes the
    checkpoint once it has saved the model.
    """
    device = resolve_device(settings.device)
    model = objective.model.to(device)
    optimizers = build_optimizers(model, settings)
    per_epoch = math.ceil(len(training) / settings.batch_size)
    steps = max(1, round(settings.epochs * per_epoch))
    validate_at = {
        math.ceil(steps * (n + 1) / settings.validations) for n in range(settings.validations)
    }
    half = settings.precision == "bfloat16" or (
        settings.precision == "auto" and has_fast_bfloat16(device)
    )
    state = _resume(checkpoint, model, optimizers)
    saved, batches = time.monotonic(), list[Indices]()

    with progress("Training", steps, state["step"]) as advance:
        for step in range(state["step"], steps):
            epoch, position = divmod(step, per_epoch)
            if position == 0 or not batches:
                batches = _batches(training, objective.lengths(epoch), settings, epoch)
            torch.manual_seed(settings.seed * 1_000_003 + step)
            model.train()
            with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=half):
                loss = objective.loss(batches[position], epoch)
            _update(model, optimizers, loss, rate_factor(step, steps, settings), settings)
            state["step"], state["examples"] = step + 1, state["examples"] + len(batches[position])

            if step + 1 in validate_at:
                _keep_if_best(state, model, _validation_loss(objective, validation, settings))
            if step + 1 in validate_at or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                _save(checkpoint, state, model, optimizers)
                saved = time.monotonic()
            advance(1)

    model.load_state_dict(state["best"])
    model.eval()
    history = tuple((seen, loss) for seen, loss in state["history"])
    return Fitted(state["examples"], min(loss for _, loss in history), history)


def _batches(
    examples: Indices, lengths: Sequence[int], settings: FitSettings, epoch: int
) -> list[Indices]:
    random = np.random.default_rng([settings.seed, epoch])
    shuffled, sizes = random.permutation(examples), np.asarray(lengths)
    pool = settings.batch_size * _BATCHES_SORTED_TOGETHER
    pools = [shuffled[at : at + pool] for at in range(0, len(shuffled), pool)]
    ordered = np.concatenate([part[np.argsort(sizes[part], kind="stable")] for part in pools])
    starts = random.permutation(np.arange(0, len(ordered), settings.batch_size))
    return [ordered[at : at + settings.batch_size] for at in starts]


def _update(
    model: nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    loss: Tensor,
    factor: float,
    settings: FitSettings,
) -> None:
    if not loss.isfinite():
        raise CutlineError("Training diverged. Lower fit.learning_rate and train again.")
    loss.backward()
    if settings.clip:
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = settings.learning_rate * factor
        optimizer.step()
    model.zero_grad()


@torch.no_grad()
def _validation_loss(objective: Objective, examples: Indices, settings: FitSettings) -> float:
    objective.model.eval()
    torch.manual_seed(settings.seed)
    parts = np.array_split(examples, math.ceil(len(examples) / settings.batch_size))
    return sum(objective.loss(part, 0).item() * len(part) for part in parts) / len(examples)


def _keep_if_best(state: dict[str, Any], model: nn.Module, loss: float) -> None:
    notice(f"Validation loss {loss:.4f} after {state['examples']:,} examples.")
    if all(loss < earlier for _, earlier in state["history"]):
        state["best"] = {name: value.cpu().clone() for name, value in model.state_dict().items()}
    state["history"].append((state["examples"], loss))


def _save(
    path: Path, state: dict[str, Any], model: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> None:
    moments = [optimizer.state_dict() for optimizer in optimizers]
    with atomic_path(path) as temporary:
        torch.save({"state": state, "model": model.state_dict(), "optimizers": moments}, temporary)


def _resume(
    path: Path, model: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> dict[str, Any]:
    if not path.exists():
        return {"step": 0, "examples": 0, "history": [], "best": {}}
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise CutlineError(f"The checkpoint {path} is damaged. Delete it to start over.") from error
    model.load_state_dict(saved["model"])
    for optimizer, moments in zip(optimizers, saved["optimizers"], strict=True):
        optimizer.load_state_dict(moments)
    state: dict[str, Any] = saved["state"]
    notice(f"Resuming after {state['examples']:,} examples.")
    return state
