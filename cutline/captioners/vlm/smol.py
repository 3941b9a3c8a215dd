"""SmolVLM, run so that a picture and its prompts are encoded once for all of its candidates."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, product
from operator import methodcaller
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cutline.hashing import folder_digest
from cutline.language.words import first_sentence_end
from cutline.models.devices import across_cores
from cutline.models.hub import ModelFiles
from cutline.models.images import sample_pictures
from cutline.models.int8 import siglip_layers_at
from cutline.models.llama import Llama, Step
from cutline.models.towers import Weights, read_json, siglip_patches

from .adapter import adapted_by
from .writer import Answer, Limits

_AROUND = "<fake_token_around_image>"
_CPU_STEP, _GPU_STEP = 16, 256
_TYPICAL = (
    "Describe this image in one short sentence. It may show: a market, an old engine, 2 ferns. "
    "A black-and-white photograph of three people standing beside a wooden cart in a narrow street,"
    ' under a sign that reads "Open". The sky is pale, and a dog lies on the steps of a church.'
)
"""The text on which int8's scales are fitted."""


@dataclass
class _Branch:
    """One candidate, as it is written."""

    path: list[int]
    """The slots of its prompt."""
    written: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    finished: bool = False


class ChatFormat:
    """SmolVLM's turns, as tokens."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.image, self.end = self._encode("<image><end_of_utterance>")

    def turn(self, visual: Tensor, prompt: str) -> list[int]:
        """The user's turn, with a place for each of `visual` [views, tokens, width]."""
        view, grid = "<image>" * visual.shape[1], range(1, round((len(visual) - 1) ** 0.5) + 1)
        rows = ("".join(f"{_AROUND}<row_{r}_col_{c}>{view}" for c in grid) + "\n" for r in grid)
        picture = "".join(rows) + "\n" * bool(grid) + f"{_AROUND}<global-img>{view}{_AROUND}"
        return self._encode(
            f"<|im_start|>User:{picture}{_plain(prompt)}<end_of_utterance>\nAssistant:"
        )

    def reply(self, text: str) -> list[int]:
        return [*self._encode(f" {_plain(text)}"), self.end]

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def _plain(text: str) -> str:
    """No word of a user's may pass for one of the model's own marks."""
    return text.replace("<", " ")


class SmolWriter:
    def __init__(
        self,
        files: ModelFiles,
        device: str,
        precision: str,
        tiles: int = 1,
        adapter: Path | None = None,
    ) -> None:
        """With `tiles` over 1, it also reads that many by that many enlarged parts."""
        config, self._device, self._tiles = read_json(files.folder / "config.json"), device, tiles
        vision, text = config["vision_config"], config["text_config"]
        self._side, self._fold = vision["image_size"], config["scale_factor"]
        self._format = ChatFormat(files.folder)
        self._tokenizer = self._format.tokenizer
        self._vision = Weights.read(files.folder, "model.vision_model.", vision, device, precision)
        joiner = Weights.read(files.folder, "model.connector.", {}, device, precision)
        self._projection = joiner["modality_projection.proj.weight"]
        samples = sample_pictures()[::3]
        self._layers = siglip_layers_at(
            precision, self._vision, f"{files.revision}-vision", lambda: self._patches(samples)
        )
        weights = Weights.read(
            files.folder,
            ("model.text_model.", "lm_head."),
            text,
            device,
            precision,
            adapted_by(adapter),
        )
        theta = text.get("rope_theta") or text["rope_parameters"]["rope_theta"]
        self._llama = Llama(weights, text["num_key_value_heads"], theta)
        self._int8 = precision == "int8"

        def exercise() -> None:
            self._prefill([self._tokens([p]) for p in samples], [[_TYPICAL]] * len(samples), 0)

        if self._int8:
            variant = folder_digest(adapter) if adapter else "text"
            self._llama.quantise(f"{files.revision}-{variant}", exercise)

    def write(
        self, pictures: Sequence[Image.Image], requests: Sequence[Sequence[str]], limits: Limits
    ) -> list[list[Answer]]:
        @torch.inference_mode()
        def part(places: Sequence[int]) -> list[list[Answer]]:
            seen = self.see([pictures[at] for at in places])
            return self.answer(seen, [requests[at] for at in places], limits)

        on_cpu = self._device == "cpu"
        step = max(1, (_CPU_STEP if on_cpu else _GPU_STEP) // self._tiles**2)
        parts = across_cores(part, range(len(pictures)), step, self._int8, spread=on_cpu)
        return [answers for found in parts for answers in found]

    def see(self, pictures: Sequence[Image.Image]) -> list[Tensor]:
        """Return each picture's visual tokens [views, tokens, width]. The whole comes last."""
        views = [self._views(picture) for picture in pictures]
        flat, step = [view for own in views for view in own], 1 if self._device == "cpu" else 64
        tokens = torch.cat([self._tokens(flat[at : at + step]) for at in range(0, len(flat), step)])
        return list(tokens.split([len(own) for own in views]))

    def answer(
        self, seen: Sequence[Tensor], requests: Sequence[Sequence[str]], limits: Limits
    ) -> list[list[Answer]]:
        """Decode greedily. Each step gives every unfinished candidate one more token."""
        branches, log_probs, cache, used = self._prefill(seen, requests, limits.tokens)
        width = max(map(len, branches))
        sees = torch.zeros(len(seen), width, cache.shape[4], dtype=torch.bool)
        positions = torch.zeros(len(seen), width, dtype=torch.long)
        open_ = [(r, c, branch) for r, own in enumerate(branches) for c, branch in enumerate(own)]
        for row, column, branch in open_:
            sees[row, column, branch.path], positions[row, column] = True, len(branch.path)
        for count in range(limits.tokens):
            best, tokens = log_probs.max(dim=1)
            for (_, _, branch), score, token in zip(
                open_, best.tolist(), tokens.tolist(), strict=True
            ):
                branch.written.append(token)
                branch.scores.append(score)
                ended = limits.one_sentence and first_sentence_end(self._text(branch) + " ")
                branch.finished = token == self._format.end or bool(ended)
            tokens = tokens[[not branch.finished for _, _, branch in open_]]
            if (
                not (open_ := [one for one in open_ if not one[2].finished])
                or count + 1 == limits.tokens
            ):
                break
            live, slots = torch.zeros_like(positions, dtype=torch.bool), torch.zeros_like(positions)
            places = []
            for row, column, _ in open_:
                places.append((row, column, used[row]))
                used[row] += 1
            rows, columns, taken = torch.tensor(places).T
            live[rows, columns] = sees[rows, columns, taken] = True
            slots[rows, columns] = taken
            fields = live, positions + count, slots, sees[..., : max(used)]
            step = Step(*(t.to(self._device) for t in fields))
            log_probs = self._llama.log_probs(
                self._llama.forward(self._llama.embed(tokens), step, cache)
            )
        return [[self._answer(branch) for branch in own] for own in branches]

    def _answer(self, branch: _Branch) -> Answer:
        pieces = [self._tokenizer.decode([token]) for token in branch.written]
        tokens = tuple(zip(pieces, branch.scores, strict=True))
        return Answer(self._text(branch), branch.finished, fmean(branch.scores), tokens)

    def _prefill(
        self, seen: Sequence[Tensor], requests: Sequence[Sequence[str]], room: int
    ) -> tuple[list[list[_Branch]], Tensor, Tensor, list[int]]:
        """Return the branches, their next log-probabilities, the cache and each photo's use."""
        trees = [self._tree(visual, asked) for visual, asked in zip(seen, requests, strict=True)]
        tokens = pad_sequence([torch.tensor(own) for own, _ in trees], True, -1)
        branches, slots = [own for _, own in trees], tokens.shape[1]
        sees = torch.eye(slots, dtype=torch.bool).repeat(len(trees), 1, 1)
        for row, own in enumerate(branches):
            for path in (torch.tensor(branch.path) for branch in own):
                sees[row, path[:, None], path] = torch.ones(
                    len(path), len(path), dtype=torch.bool
                ).tril()
        live = tokens >= 0
        flat = tokens[live].to(self._device)
        x = self._llama.embed(flat)
        x[flat == self._format.image] = torch.cat(list(seen)).flatten(0, 1)
        cache = self._llama.cache(len(trees), slots + room * max(map(len, branches)), x)
        fields = live, sees.sum(dim=2) - 1, torch.arange(slots).expand_as(live), sees
        step = Step(*(t.to(self._device) for t in fields))
        states = self._llama.prefill(x, step, cache)
        used = live.sum(dim=1).tolist()
        starts = [0, *accumulate(used)]
        last = [starts[row] + branch.path[-1] for row, own in enumerate(branches) for branch in own]
        return branches, self._llama.log_probs(states[last]), cache, used

    def _tree(self, visual: Tensor, requests: Sequence[str]) -> tuple[list[int], list[_Branch]]:
        """Lay a photo's requests out as a tree, in which equal beginnings share their slots."""
        slots: dict[tuple[int, int], int] = {}
        branches = []
        for request in requests:
            path = [-1]
            for token in self._format.turn(visual, request):
                path.append(slots.setdefault((path[-1], token), len(slots)))
            branches.append(_Branch(path[1:]))
        return [token for _, token in slots], branches

    def _text(self, branch: _Branch) -> str:
        return str(self._tokenizer.decode(branch.written)).strip()

    def _views(self, picture: Image.Image) -> list[Image.Image]:
        count = self._tiles if max(picture.size) > self._side else 1
        width, height = picture.width // count, picture.height // count
        corners = product(range(count), repeat=2) if count > 1 and width and height else ()
        parts = [
            picture.crop((c * width, r * height, (c + 1) * width, (r + 1) * height))
            for r, c in corners
        ]
        return [*parts, picture]

    def _patches(self, views: Sequence[Image.Image]) -> Tensor:
        resize = methodcaller("resize", (self._side, self._side), Image.Resampling.LANCZOS)
        with ThreadPoolExecutor() as pool:  # One core resizes more slowly than a GPU sees.
            pixels = np.stack([np.asarray(view) for view in pool.map(resize, views)])
        scaled = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1
        return siglip_patches(self._vision, scaled.to(self._vision.dtype))

    def _tokens(self, views: Sequence[Image.Image]) -> Tensor:
        """Fold each square of neighbouring patches into one token [views, tokens, width]."""
        states = self._vision.norm("post_layernorm", self._layers(self._patches(views)))
        side, fold = round(states.shape[1] ** 0.5) // self._fold, self._fold
        squares = states.view(len(views), side, fold, side, -1).transpose(2, 3).flatten(3)
        return squares.flatten(1, 2) @ self._projection.T


def is_smol(folder: Path) -> bool:
    """Whether a model is laid out as the small SmolVLMs are. Others run through transformers."""
    config = read_json(folder / "config.json")
    text = config.get("text_config", {})
    plain = text.get("model_type") == "llama" and not text.get("rope_scaling")
    whole = all((folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
    return (
        config.get("model_type") == "idefics3"
        and config.get("scale_factor") == 4
        and plain
        and whole
    )
