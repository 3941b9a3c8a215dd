"""`hf:MODEL`: any image-to-text model that transformers loads."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from safetensors import SafetensorError
from torch import Tensor

from ..configs.hub import HubSettings
from ..encoders.devices import float_type, resolve_device, resolve_precision
from ..encoders.hub import quiet_loading
from ..errors import CutlineError, UsageError
from ..language.fluency import SMALL_WORDS
from ..language.words import as_caption
from .base import Caption, ImageBatch
from .plan import Plan

CHAT_PROMPT = "Write a short caption for this photo."

# These model types continue a task's name, and cannot start without one.
_TASK_PROMPTS = {"florence2": "<CAPTION>", "paligemma": "caption en"}
_TILING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "split_image")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt))(?<!\bMrs)[.!?][\"\u201d]?(?=\s)|(?<=\S)(?=\n)"
)


def load(plan: Plan) -> "HubCaptioner":
    device = resolve_device(plan.settings.run.device)
    precision = float_type(resolve_precision(plan.settings.encoder.precision, device))
    return HubCaptioner(plan.model_names[0], plan.models[0], plan.settings.hub, device, precision)


class HubCaptioner:
    def __init__(
        self, name: str, folder: Path, settings: HubSettings, device: str, precision: str
    ) -> None:
        from transformers import AutoModelForImageTextToText

        quiet_loading()
        self._settings = settings
        try:
            self._kind = _model_type(name, folder)
            self._processor, self._tokenizer = _load_processor(folder, self._kind, settings.tiles)
            self._prompt = self._choose_prompt(name)
            dtype = getattr(torch, precision)
            model = AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
        except (ImportError, OSError, ValueError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:200]
            raise CutlineError(
                f"transformers cannot load {name}: {cause}\n"
                "Install any package that it asks for, or complete the model's folder."
            ) from error
        self._model = model.to(device).eval()

    @torch.inference_mode()
    def caption(self, batch: ImageBatch) -> list[Caption]:
        settings = self._settings
        inputs = self._inputs(batch.pictures).to(self._model.device, self._model.dtype)
        watch = _Watch(self._tokenizer)
        sequences = self._model.generate(
            **inputs,
            do_sample=False,
            num_beams=settings.beams,
            num_return_sequences=1,
            max_new_tokens=settings.max_tokens,
            return_dict_in_generate=False,
            logits_processor=[watch.record],
            stopping_criteria=[watch.sentence_ended] if settings.one_sentence else [],
        )
        texts = [tidy_answer(text, settings.one_sentence) for text in watch.answers(sequences)]
        if settings.beams > 1:
            return [Caption(text) for text in texts]
        return list(map(Caption, texts, watch.confidences(sequences)))

    def _choose_prompt(self, name: str) -> str | None:
        prompt = self._settings.prompt
        if self._kind == "vision-encoder-decoder" and prompt:
            raise UsageError(f"{name} takes no prompt. Leave hub.prompt unset.")
        if not getattr(self._processor, "chat_template", None):
            return prompt or _TASK_PROMPTS.get(self._kind)
        content = [{"type": "image"}, {"type": "text", "text": prompt or CHAT_PROMPT}]
        turn = [{"role": "user", "content": content}]
        return str(self._processor.apply_chat_template(turn, add_generation_prompt=True))

    def _inputs(self, pictures: Sequence[Image]) -> Any:
        if self._prompt is None:
            return self._processor(images=list(pictures), return_tensors="pt")
        chat = bool(getattr(self._processor, "chat_template", None))
        start = self._tokenizer.bos_token
        inputs = self._processor(
            images=[[picture] for picture in pictures] if chat else list(pictures),
            text=[self._prompt] * len(pictures),
            padding=True,
            add_special_tokens=not (chat and start and self._prompt.startswith(start)),
            return_tensors="pt",
        )
        if self._kind == "git":  # Its tokenizer closes the prompt, which the model must continue.
            for key in ("input_ids", "attention_mask"):
                inputs[key] = inputs[key][:, :-1]
        return inputs


class _Watch:
    """Follows one call of `generate`, whose output may or may not begin with the prompt."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._start = 0
        self._best: list[Tensor] = []

    def record(self, sequences: Tensor, scores: Tensor) -> Tensor:
        if not self._best:
            self._start = sequences.shape[1]
        self._best.append(scores.log_softmax(dim=1).amax(dim=1))
        return scores

    def sentence_ended(self, sequences: Tensor, scores: object, **_: object) -> Tensor:
        ended = [bool(_SENTENCE_END.search(text.lstrip())) for text in self.answers(sequences)]
        return torch.tensor(ended, device=sequences.device)

    def answers(self, sequences: Tensor) -> list[str]:
        written = sequences[:, self._start :]
        return list(self._tokenizer.batch_decode(written, skip_special_tokens=True))

    def confidences(self, sequences: Tensor) -> list[float]:
        """The geometric mean of the probabilities of the words that greedy decoding chose."""
        written = sequences[:, self._start :]
        real = ~torch.isin(written, written.new_tensor(self._tokenizer.all_special_ids))
        totals = (torch.stack(self._best, dim=1)[:, : real.shape[1]] * real).sum(dim=1)
        return (totals / real.sum(dim=1)).exp().nan_to_num(0).tolist()


def tidy_answer(text: str, one_sentence: bool) -> str:
    """Make a caption of a model's answer, which the token limit may have cut off."""
    text = text.strip()
    if one_sentence and (end := _SENTENCE_END.search(text)):
        text = text[: end.end()]
    if text.startswith('"') and '"' not in text[1:-1]:
        text = text.strip('"')
    kept = text.split()
    while len(kept) > 1 and kept[-1].lower() in SMALL_WORDS:
        kept.pop()
    return " ".join(kept) if text.endswith('."') else as_caption(" ".join(kept))


def _model_type(name: str, folder: Path) -> str:
    from transformers import PreTrainedConfig
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    kind = str(PreTrainedConfig.get_config_dict(folder)[0].get("model_type"))
    if kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise UsageError(
            f"{name} is a {kind} model, which transformers cannot run as an image-to-text model.\n"
            "Name one that it can, such as hf:HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    return kind


def _load_processor(folder: Path, kind: str, tiles: bool) -> tuple[Any, Any]:
    """Return what makes the model's inputs, and its tokenizer."""
    from transformers import AutoImageProcessor, AutoProcessor, AutoTokenizer

    if kind == "vision-encoder-decoder":
        return AutoImageProcessor.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder)
    processor.tokenizer.padding_side = "left"
    pictures = processor.image_processor
    for switch in _TILING_SWITCHES:
        if not tiles and hasattr(pictures, switch):
            setattr(pictures, switch, False)
    if not tiles and kind in ("idefics3", "smolvlm"):
        pictures.do_resize = False  # Or it enlarges for tiling, only to shrink again to one tile.
    return processor, processor.tokenizer
