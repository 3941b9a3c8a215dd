"""What overflows in half precision is made again in float32, and is never a success as it is."""

import shutil

import archives
import numpy as np
import pytest
import torch
from miniatures import photo
from safetensors.torch import load_file, save_file

import cutline
from cutline.captioners.base import Caption
from cutline.captioners.registry import BUILT_IN
from cutline.errors import CutlineError
from cutline.models.images import ImageEncoder
from cutline.models.spec import encoder_spec
from cutline.models.texts import SentenceEncoder, TextEncoder


def scaled(encoder, folder, factor):
    """A copy of the encoder whose last layers give `factor` times as much."""
    weights = load_file(shutil.copytree(encoder, folder / "scaled") / "model.safetensors")
    for name in ("vision_model.head.mlp.fc2.weight", "text_model.head.weight"):
        weights[name] *= factor
    save_file(weights, folder / "scaled" / "model.safetensors")
    return str(folder / "scaled")


@pytest.mark.parametrize(
    ("encoder", "items"), [(ImageEncoder, [photo(1), photo(2)]), (TextEncoder, ["a dog", "a cat"])]
)
def test_vectors_that_overflow_are_made_in_float32(miniature, tmp_path, encoder, items):
    name = scaled(miniature.encoder, tmp_path, 1e7)
    half, full = (encoder(encoder_spec(name, kind, "cpu")) for kind in ("float16", "float32"))
    assert not half._features(items).isfinite().any()
    np.testing.assert_allclose(half.embed(items), full.embed(items), atol=1e-6)


def test_sentence_vectors_that_overflow_are_made_in_float32(miniature, tmp_path):
    folder = shutil.copytree(miniature.sentences, tmp_path / "scaled")
    weights = {name: one.clone() for name, one in load_file(folder / "model.safetensors").items()}
    weights["encoder.layer.0.output.dense.weight"] *= 1e9
    save_file(weights, folder / "model.safetensors")
    half, full = (SentenceEncoder(str(folder), "cpu", kind) for kind in ("float16", "float32"))
    assert not np.isfinite(half._features(["a dog"])).any()
    np.testing.assert_allclose(half.embed(["a dog"]), full.embed(["a dog"]), atol=1e-6)


@pytest.fixture
def describe(miniature, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "echo", archives.ECHO)
    monkeypatch.setitem(BUILT_IN, "echo-pictures", archives.PICTURES)
    pictures = [photo(seed) for seed in range(3)]
    return lambda *pairs: cutline.describe(pictures, config=miniature.config, overrides=pairs)


def test_weights_that_give_nan_in_any_precision_fail_the_run(describe, miniature, tmp_path):
    name = scaled(miniature.encoder, tmp_path, torch.nan)
    with pytest.raises(CutlineError, match="not finite"):
        describe(f"encoder.name={name}", "encoder.precision=float16")
    with pytest.raises(CutlineError, match="not finite"):
        TextEncoder(encoder_spec(name)).embed(["a dog"])


@pytest.mark.parametrize("captioner", ["echo", "echo-pictures"])
@pytest.mark.parametrize("spoilt", [Caption(" "), Caption("!!!!", float("nan"))])
@pytest.mark.parametrize("in_float32", ["is sound", "is no better", "does not fit"])
def test_a_spoilt_caption_is_written_again(describe, monkeypatch, captioner, spoilt, in_float32):
    loaded = []

    class Overflowing:
        def __init__(self, plan):
            self.precision = (plan.encoder or plan.settings.encoder).precision
            loaded.append(self.precision)
            if self.precision == "float32" and in_float32 == "does not fit":
                raise torch.OutOfMemoryError("CUDA out of memory.")

        def caption(self, batch):
            mended = self.precision == "float32" and in_float32 == "is sound"
            sound = [Caption(self.precision)] * len(batch.sha256)
            return sound if mended else [*sound[1:], spoilt]

    monkeypatch.setattr(archives, "Echo", Overflowing)
    *others, last = describe(f"captioner={captioner}", "encoder.precision=float16")

    assert [one.caption.text for one in others] == ["float16"] * 2
    assert loaded == ["float16", "float32"]
    if in_float32 == "is sound":
        assert (last.caption.text, last.failure) == ("float32", None)
    else:
        assert last.caption is None and last.failure.endswith(("is empty", "not finite"))
