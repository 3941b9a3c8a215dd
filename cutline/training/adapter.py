"""Trains a low-rank adapter (LoRA, Hu et al. 2021) on SmolVLM's top layers, from captioned photos.

Each prompt holds what `good` is told of that photo, as MeaCap prompts its InvLM with concepts.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from cutline.captioners.vlm.adapter import adapter_prompts
from cutline.captioners.vlm.hints import Hints, noun_phrases
from cutline.captioners.vlm.smol import ChatFormat
from cutline.configs.training import AdapterTraining
from cutline.errors import UsageError
from cutline.language.particulars import QUOTE, as_read
from cutline.models.devices import has_fast_bfloat16, resolve_device
from cutline.models.hub import ModelFiles, locate, quiet_loading
from cutline.storage.atomic import atomic_path
from cutline.storage.models import ModelCard
from cutline.storage.weights import save_weights

from .job import TrainingJob
from .loop import Indices, fit, hold_out

_SCALE = 2.0
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w'-]+(?: [A-Z][\w'-]+)*|\b\d{4}\b")
_PROMPT_SHARES = (0.5, 0.25, 0.25)
"""Of the first prompt, the second, and the rest together."""
_TOLD_THE_SUBJECT = 0.15
"""So that it learns to use the words of a user's memory."""


@dataclass(frozen=True)
class Example:
    visual: Tensor
    """[views, tokens, width]"""
    hints: Hints
    captions: Sequence[str] = ()

    def save(self, path: Path) -> None:
        with atomic_path(path) as temporary:
            hints = {"hints": json.dumps(asdict(self.hints))}
            temporary.write_bytes(save({"visual": self.visual.half().cpu()}, hints))

    @classmethod
    def read(cls, path: Path, captions: Sequence[str]) -> "Example":
        """Keep the captions that quote what OCR read, or else those that quote nothing."""
        with safe_open(path, "pt") as file:
            visual, hints = file.get_tensor("visual"), Hints(**json.loads(file.metadata()["hints"]))
        read = [as_read(text, hints.heading) for text in captions]
        usable = [text for text in read if text]
        return cls(visual, hints, [text for text in usable if QUOTE.search(text)] or usable)

    def draw(self, random: np.random.Generator) -> tuple[str, str]:
        """Return a prompt and a caption. Names cannot be seen, so the prompt's record has them."""
        caption = self.captions[int(random.integers(len(self.captions)))]
        said = QUOTE.sub("", caption)
        hints = replace(self.hints, catalogued=", ".join(_NAME.findall(said)))
        subject = "".join(noun_phrases(said)[:1])
        is_whole = subject and re.search(rf"\b{re.escape(subject)}\b(?! of)", said.lower())
        if is_whole and random.random() < _TOLD_THE_SUBJECT:
            return adapter_prompts(replace(hints, users_subject=subject))[0], caption
        prompts = adapter_prompts(hints)
        choices = [prompts[:1], prompts[1:2], prompts[2:]][random.choice(3, p=_PROMPT_SHARES)]
        return str(random.choice(choices or prompts)), caption


class LowRank(nn.Module):
    """Adds its product to what a frozen linear map gives."""

    def __init__(self, adapted: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(adapted.in_features, rank) / adapted.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(adapted.out_features, rank))
        adapted.register_forward_hook(lambda _, given, result: result + self(given[0]))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.down.to(x.dtype) @ (_SCALE * self.up).to(x.dtype).T


class AdapterObjective:
    def __init__(
        self, decoder: ModelFiles, examples: Sequence[Example], settings: AdapterTraining
    ) -> None:
        from transformers import AutoModelForImageTextToText

        quiet_loading()
        self._examples, self._seed = examples, settings.fit.seed
        self._format, device = ChatFormat(decoder.folder), resolve_device(settings.fit.device)
        half = settings.fit.precision != "float32" and has_fast_bfloat16(device)
        whole = AutoModelForImageTextToText.from_pretrained(
            decoder.folder,
            trust_remote_code=False,
            dtype=torch.bfloat16 if half else torch.float32,
            attn_implementation="eager",  # Its backward pass is the quicker on short texts.
        ).requires_grad_(False)
        self._text, self._head = whole.model.text_model.to(device), whole.lm_head.to(device)
        torch.manual_seed(self._seed)
        self.model = nn.ModuleDict(
            {
                f"layers/{number}/{name.replace('.', '/')}": LowRank(module, settings.rank)
                for number, layer in [*enumerate(self._text.layers)][-settings.layers :]
                for name, module in layer.named_modules()
                if isinstance(module, nn.Linear)
            }
        )

    def lengths(self, epoch: int) -> list[int]:
        return [sum(map(len, self._tokens(at, epoch))) for at in range(len(self._examples))]

    def loss(self, examples: Indices, epoch: int) -> Tensor:
        """The cross-entropy of the captions' tokens alone."""
        pairs, device = [self._tokens(at, epoch) for at in examples], self._head.weight.device
        tokens = pad_sequence([torch.tensor(asked + said) for asked, said in pairs], True)
        is_said = pad_sequence(
            [torch.arange(len(asked + said)) >= len(asked) for asked, said in pairs], True
        )
        tokens, is_said = tokens.to(device), is_said[:, 1:].to(device)
        x = self._text.embed_tokens(tokens[:, :-1])
        visual = [self._examples[at].visual.flatten(0, 1).to(x) for at in examples]
        x[tokens[:, :-1] == self._format.image] = torch.cat(visual)
        states = self._text(inputs_embeds=x, use_cache=False).last_hidden_state
        logits = self._head(states[is_said]).float()
        return nn.functional.cross_entropy(logits, tokens[:, 1:][is_said])

    def _tokens(self, at: int, epoch: int) -> tuple[list[int], list[int]]:
        example = self._examples[at]
        prompt, caption = example.draw(np.random.default_rng([self._seed, epoch, at]))
        return self._format.turn(example.visual, prompt), self._format.reply(caption)


def train_adapter(job: TrainingJob[AdapterTraining], examples: Sequence[Example]) -> ModelCard:
    if not (examples := [example for example in examples if example.captions]):
        raise UsageError("No photo could be read that has a caption to learn from.")
    decoder = locate(job.settings.decoder)
    objective = AdapterObjective(decoder, examples, job.settings)
    fitted = fit(objective, *hold_out(len(examples)), job.settings.fit, job.checkpoint)
    for name, weight in objective.model.named_parameters():
        weight.data *= _SCALE if name.endswith(".up") else 1
    card = job.card(fitted, decoder=decoder.name, photos=len(examples))
    with job.publish(card) as folder:
        save_weights(objective.model, folder, int8=True)
    return card
