"""Batched beam search and sampling, for any decoder that can take one step at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Stepper(Protocol):
    """A decoder's state for a batch of images. It starts with one row an image."""

    def start(self) -> Tensor:
        """Return log-probabilities [images, vocabulary] of the first token."""
        ...

    def advance(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Keep the state's `rows` [n], feed each its token [n], and return [n, vocabulary]."""
        ...


LogitFilter = Callable[[Tensor, Tensor], Tensor]
"""Maps (tokens so far [n, length], log-probabilities [n, vocabulary]) to filtered ones."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]
    """Without the stop token."""
    log_probability: float
    """With the stop token."""

    def score(self, length_penalty: float) -> float:
        return float(self.log_probability / (len(self.tokens) + 1) ** length_penalty)


@torch.inference_mode()
def beam_search(
    stepper: Stepper,
    *,
    beams: int,
    max_tokens: int,
    stop: int,
    length_penalty: float = 0.0,
    logit_filter: LogitFilter | None = None,
) -> list[list[Hypothesis]]:
    """Return each image's best finished hypotheses, at most `beams`, best first.

    Each step keeps the best extensions of an image's live prefixes. One that ends with `stop`
    finishes, and narrows that image's beam by one, so a beam of 1 is greedy decoding. After
    `max_tokens` tokens only `stop` may follow. Scores are divided by length ** `length_penalty`.
    """
    log_probs = stepper.start()
    images, device = len(log_probs), log_probs.device
    finished: list[list[Hypothesis]] = [[] for _ in range(images)]
    owner = torch.arange(images, device=device)
    slot = torch.zeros_like(owner)
    room = torch.full_like(owner, beams)
    totals = torch.zeros(images, device=device)
    history = owner.new_empty((images, 0))
    for length in range(max_tokens + 1):
        log_probs = _allowed(history, log_probs, stop, length == max_tokens, logit_filter)
        width = min(beams, log_probs.shape[1])
        gains, choices = log_probs.topk(width)
        grid = totals.new_full((images, beams, width), -torch.inf)
        grid[owner, slot] = totals[:, None] + gains
        row_at = owner.new_zeros((images, beams))
        row_at[owner, slot] = torch.arange(len(owner), device=device)

        best, where = grid.flatten(1).topk(beams)
        kept = best.isfinite() & (torch.arange(beams, device=device) < room[:, None])
        owner, slot = kept.nonzero(as_tuple=True)
        rows = row_at[owner, where[owner, slot] // width]
        tokens, totals = choices[rows, where[owner, slot] % width], best[owner, slot]

        # By places: each use of a mask would wait for a GPU to count it.
        ended, going = (tokens == stop).nonzero()[:, 0], (tokens != stop).nonzero()[:, 0]
        if len(ended):
            _record(finished, owner[ended], history[rows[ended]], totals[ended])
            room -= torch.bincount(owner[ended], minlength=images)
        owner, slot, rows, tokens, totals = (t[going] for t in (owner, slot, rows, tokens, totals))
        if not len(rows):
            break
        history = torch.cat([history[rows], tokens[:, None]], dim=1)
        log_probs = stepper.advance(rows, tokens)
    return [sorted(found, key=lambda h: -h.score(length_penalty)) for found in finished]


@torch.inference_mode()
def sample(
    stepper: Stepper,
    *,
    uniforms: Tensor,
    stop: int,
    temperature: float = 1.0,
    logit_filter: LogitFilter | None = None,
) -> list[Hypothesis]:
    """Draw one sentence an image.

    `uniforms` [images, max_tokens] are each image's own random numbers in [0, 1), so that its
    sentence does not depend on the rest of the batch.
    """
    log_probs = stepper.start()
    images, max_tokens = uniforms.shape
    uniforms = uniforms.to(log_probs.device)
    finished: list[list[Hypothesis]] = [[] for _ in range(images)]
    owner = torch.arange(images, device=log_probs.device)
    totals = torch.zeros(images, device=log_probs.device)
    history = owner.new_empty((images, 0))
    for length in range(max_tokens + 1):
        log_probs = _allowed(history, log_probs, stop, length == max_tokens, logit_filter)
        if length == max_tokens:
            tokens = torch.full_like(owner, stop)
        else:
            cumulative = (log_probs / temperature).softmax(dim=1).cumsum(dim=1)
            drawn = uniforms[owner, length, None] * cumulative[:, -1:]
            tokens = torch.searchsorted(cumulative, drawn, right=True)[:, 0]
        totals = totals + log_probs.gather(1, tokens[:, None])[:, 0]
        ended = tokens == stop
        _record(finished, owner[ended], history[ended], totals[ended])
        rows = (~ended).nonzero()[:, 0]
        if not len(rows):
            break
        owner, totals = owner[rows], totals[rows]
        history = torch.cat([history[rows], tokens[rows, None]], dim=1)
        log_probs = stepper.advance(rows, tokens[rows])
    return [found[0] for found in finished]


def _allowed(
    history: Tensor, log_probs: Tensor, stop: int, last: bool, logit_filter: LogitFilter | None
) -> Tensor:
    if not last:
        return logit_filter(history, log_probs.float()) if logit_filter else log_probs.float()
    only_stop = torch.full_like(log_probs, -torch.inf, dtype=torch.float32)
    only_stop[:, stop] = log_probs[:, stop]
    return only_stop


def _record(
    finished: list[list[Hypothesis]], owner: Tensor, tokens: Tensor, totals: Tensor
) -> None:
    for image, row, total in zip(owner.tolist(), tokens.tolist(), totals.tolist(), strict=True):
        finished[image].append(Hypothesis(tuple(row), total))
