"""`hf:MODEL`: any image-to-text model that transformers loads."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from safetensors import SafetensorError
from torch import Tensor

from cutline.configs.settings import AUTOMATIC
from cutline.configs.vision import HubSettings
from cutline.errors import CutlineError, PhotoError, UsageError
from cutline.language.answers import tidy_answer
from cutline.language.words import first_sentence_end
from cutline.models.devices import float_type, has_fast_bfloat16, resolve_device
from cutline.models.hub import quiet_loading

from .base import Caption, Evidence, ImageBatch, Scored
from .plan import Plan
from .vlm.writer import OVERFLOW, Answer, Limits

CHAT_PROMPT = "Write a short caption for this photo."

# These model types continue a task's name, and cannot start without one.
_TASK_PROMPTS = {"florence2": "<CAPTION>", "paligemma": "caption en"}
_TILING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "split_image")
_CPU_STEP, _GPU_STEP = 8, 32


def load(plan: Plan) -> "HubCaptioner":
    return HubCaptioner(plan.model_names[0], plan.models[0], plan.settings.hub, plan)


def load_decoder(plan: Plan) -> "HubCaptioner":
    """Load the chat model that `--model` names."""
    assert plan.decoder
    settings = HubSettings(tiles=(plan.settings.vision.tiles or 1) > 1)
    return HubCaptioner(plan.decoder.name, plan.decoder.folder, settings, plan)


def _dtype(plan: Plan, device: str) -> Any:
    """Models that were trained in bfloat16, as most chat models were, overflow in float16."""
    is_ours = plan.precision == "float16" and plan.settings.encoder.precision in AUTOMATIC
    if is_ours and has_fast_bfloat16(device):
        return torch.bfloat16
    return getattr(torch, float_type(plan.precision))


class HubCaptioner:
    def __init__(self, name: str, folder: Path, settings: HubSettings, plan: Plan) -> None:
        from transformers import AutoModelForImageTextToText

        quiet_loading()
        self._name, self._settings = name, settings
        device = resolve_device(plan.settings.run.device)
        try:
            self._kind = _model_type(name, folder)
            self._processor, self._tokenizer = _load_processor(folder, self._kind, settings.tiles)
            self._prompt = self._choose_prompt(name)
            model = AutoModelForImageTextToText.from_pretrained(
                folder, trust_remote_code=False, dtype=_dtype(plan, device)
            )
        except (ImportError, OSError, ValueError, SafetensorError) as error:
            cause = " ".join(str(error).split()).replace(str(folder), "it")[:200]
            raise CutlineError(
                f"transformers cannot load {name}: {cause}\n"
                "Install any package that it asks for, or complete the model's folder."
            ) from error
        self._model = model.to(device).eval()

    def caption(self, batch: ImageBatch) -> list[Caption | PhotoError]:
        found = self.answer(batch.pictures, [self._prompt] * len(batch.pictures), self._settings)
        return list(map(self._caption, found))

    def _caption(self, answer: Answer) -> Caption | PhotoError:
        likelihood = answer.likelihood
        if math.isnan(likelihood or 0):
            return PhotoError(OVERFLOW)
        text = tidy_answer(answer.text, self._settings.one_sentence, answer.finished)
        scored = () if likelihood is None else (Scored(text, math.exp(likelihood)),)
        return Caption(text, evidence=Evidence(alternatives=scored))

    def write(
        self, pictures: Sequence[Image], requests: Sequence[Sequence[str]], limits: Limits
    ) -> list[list[Answer]]:
        """Serve as the decoder of `good` and `best`, with one prompt for each picture."""
        settings = HubSettings(max_tokens=limits.tokens, one_sentence=limits.one_sentence)
        # No word of a user's may pass for one of the model's own marks.
        prompts = [self._chat(asked.replace("<", " ")) for (asked,) in requests]
        written, step = [], _CPU_STEP if self._model.device.type == "cpu" else _GPU_STEP
        for start in range(0, len(pictures), step):
            part = slice(start, start + step)
            written += [[one] for one in self.answer(pictures[part], prompts[part], settings)]
        return written

    @torch.inference_mode()
    def answer(
        self, pictures: Sequence[Image], prompts: Sequence[str | None], settings: HubSettings
    ) -> list[Answer]:
        inputs = self._inputs(pictures, prompts).to(self._model.device, self._model.dtype)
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
        ends = self._model.generation_config.eos_token_id or []
        finished = watch.stopped(sequences, settings.max_tokens, ends)
        scores = watch.likelihoods(sequences)
        return list(map(Answer, watch.answers(sequences), finished, scores))

    def _choose_prompt(self, name: str) -> str | None:
        prompt = self._settings.prompt
        if self._kind == "vision-encoder-decoder" and prompt:
            raise UsageError(f"{name} takes no prompt. Leave hub.prompt unset.")
        if not getattr(self._processor, "chat_template", None):
            return prompt or _TASK_PROMPTS.get(self._kind)
        return self._chat(prompt or CHAT_PROMPT)

    def _chat(self, prompt: str) -> str:
        if not getattr(self._processor, "chat_template", None):
            raise UsageError(f"{self._name} is no chat model. Use --captioner hf:{self._name}.")
        turn = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
        options = {"add_generation_prompt": True}
        if "enable_thinking" in str(self._processor.chat_template):  # Or transformers warns.
            options["enable_thinking"] = False
        text = str(self._processor.apply_chat_template(turn, **options))
        # A template that always thinks would spend the whole limit on it.
        return f"{text}\n</think>\n\n" if text.rstrip().endswith("<think>") else text

    def _inputs(self, pictures: Sequence[Image], prompts: Sequence[str | None]) -> Any:
        if prompts[0] is None:
            return self._processor(images=list(pictures), return_tensors="pt")
        chat = bool(getattr(self._processor, "chat_template", None))
        start = self._tokenizer.bos_token
        inputs = self._processor(
            images=[[picture] for picture in pictures] if chat else list(pictures),
            text=list(prompts),
            padding=True,
            add_special_tokens=not (chat and start and prompts[0].startswith(start)),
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
        ended = [bool(first_sentence_end(text.lstrip())) for text in self.answers(sequences)]
        return torch.tensor(ended, device=sequences.device)

    def answers(self, sequences: Tensor) -> list[str]:
        written = sequences[:, self._start :].tolist()
        return list(self._tokenizer.batch_decode(written, skip_special_tokens=True))

    def stopped(self, sequences: Tensor, limit: int, ends: int | list[int]) -> list[bool]:
        """Whether each answer came to its end within the limit."""
        written = sequences[:, self._start :]
        marks = torch.cat([written.new_tensor(ends).flatten(), self._special(written)])
        return list((torch.isin(written, marks).any(dim=1) | (written.shape[1] < limit)).tolist())

    def likelihoods(self, sequences: Tensor) -> list[float | None]:
        """The mean log-probability of the words that greedy decoding chose. NaN is an overflow."""
        written, best = sequences[:, self._start :], torch.stack(self._best, dim=1)
        if len(best) > len(written):  # Beams, whose rows are not those of the answers.
            overflowed = best.view(len(written), -1).isnan().any(dim=1)
            return [math.nan if own else None for own in overflowed.tolist()]
        real = ~torch.isin(written, self._special(written))
        totals = (best[:, : real.shape[1]] * real).sum(dim=1)
        return list((totals / real.sum(dim=1).clamp(min=1)).tolist())

    def _special(self, like: Tensor) -> Tensor:
        return like.new_tensor(self._tokenizer.all_special_ids)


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
        return AutoImageProcessor.from_pretrained(
            folder, trust_remote_code=False
        ), AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    processor.tokenizer.padding_side = "left"
    pictures = processor.image_processor
    for switch in _TILING_SWITCHES:
        if not tiles and hasattr(pictures, switch):
            setattr(pictures, switch, False)
    if not tiles and kind in ("idefics3", "smolvlm"):
        pictures.do_resize = False  # Or it enlarges for tiling, only to shrink again to one tile.
    return processor, processor.tokenizer
