"""Our own way of running SmolVLM, against transformers' with the real weights."""

import pytest
import torch
import transformers

from cutline import starter
from cutline.captioners.qualities import DECODER
from cutline.captioners.vision.smol import SmolWriter
from cutline.captioners.vision.writer import Limits, Request
from cutline.encoders.hub import locate
from cutline.formats.images import decode_image

PROMPTS = ["Describe this image in one short sentence.", "Describe its colours."]


@pytest.mark.real_models(DECODER)
def test_candidates_that_share_a_picture_are_what_transformers_writes_for_each():
    files = locate(DECODER)
    picture = decode_image((starter.PHOTOS / "coffee.jpg").read_bytes()).resize((512, 512))
    with torch.inference_mode():
        writer = SmolWriter(files, "cpu", "float32")
        (seen,) = writer.see([picture])
        asked = [[Request(prompt) for prompt in PROMPTS], [Request(PROMPTS[0], "A")]]
        ours = writer.answer([seen, seen.flip(1)], asked, Limits(8, False))[0]
    processor = transformers.AutoProcessor.from_pretrained(files.folder, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(files.folder, dtype="float32")
    parts = [{"type": "image"}, {"type": "text", "text": PROMPTS[1]}]
    turn = processor.apply_chat_template(
        [{"role": "user", "content": parts}], add_generation_prompt=True
    )
    inputs = processor(text=turn, images=[picture], return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=8)[0, inputs.input_ids.shape[1] :]
    assert ours[1].text == processor.decode(written, skip_special_tokens=True).strip()
    assert ours[0].text != ours[1].text
