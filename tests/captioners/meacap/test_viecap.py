import shutil

import pytest
import torch
from miniatures import WIDTH
from released import tiny_viecap
from torch.nn import functional

from cutline.captioners.meacap.viecap import hard_prompt, load_viecap
from cutline.errors import UsageError

CONCEPTS = [["dog", "grass", "red bicycle"], [], ["cat"]]
VECTORS = functional.normalize(torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0)))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_viecap(tmp_path_factory.mktemp("viecap"))


@pytest.fixture(scope="module")
def viecap(checkpoint):
    return load_viecap(checkpoint)


def soft_prompt_by_hand(weights, vector):
    """The mapper as ViECap defines it, straight from the checkpoint's own names."""

    def linear(name, x):
        return functional.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def norm(name, x):
        return functional.layer_norm(x, [128], weights[f"{name}.weight"], weights[f"{name}.bias"])

    projected = linear("mapping_network.linear", vector).view(10, 128)
    x = torch.cat([projected, weights["mapping_network.prefix_const"]])
    for layer in (f"mapping_network.transformer.layers.{n}" for n in range(2)):
        normed = norm(f"{layer}.norm1", x)
        queries = linear(f"{layer}.attn.to_queries", normed).view(20, 8, 16)
        keys, values = linear(f"{layer}.attn.to_keys_values", normed).view(20, 2, 8, 16).unbind(1)
        attention = (torch.einsum("qhd,khd->hqk", queries, keys) / 4).softmax(dim=2)
        mixed = torch.einsum("hqk,khd->qhd", attention, values).flatten(1)
        x = x + linear(f"{layer}.attn.project", mixed)
        hidden = linear(f"{layer}.mlp.fc1", norm(f"{layer}.norm2", x)).relu()
        x = x + linear(f"{layer}.mlp.fc2", hidden)
    return x[10:]


@torch.no_grad()
def test_the_mapper_computes_what_the_released_layout_means(checkpoint, viecap):
    expected = soft_prompt_by_hand(torch.load(checkpoint), VECTORS[0])
    torch.testing.assert_close(viecap.mapper(VECTORS)[0], expected, atol=1e-3, rtol=1e-3)


def test_the_hard_prompt_follows_the_training_template():
    assert hard_prompt(["dog", "ball"]) == "There are dog, ball in image."
    assert hard_prompt([]) == "There are something in image."


@torch.no_grad()
def test_a_padded_cached_batch_decodes_as_plain_gpt2_does_after_soft_then_hard(viecap):
    table, tokenizer = viecap.gpt.transformer.wte.weight, viecap.tokenizer
    stops = tokenizer.encode(".") + tokenizer.encode(" .")
    found = viecap.generate(VECTORS, CONCEPTS, beams=1, max_tokens=4)
    for vector, concepts, (best,) in zip(VECTORS, CONCEPTS, found, strict=True):
        soft, hard = viecap.mapper(vector[None])[0], tokenizer.encode(hard_prompt(concepts))
        tokens, total = [], 0.0
        for step in range(5):
            embedded = torch.cat([soft, table[hard + tokens]])[None]
            log_probs = viecap.gpt(inputs_embeds=embedded).logits[0, -1].log_softmax(dim=0)
            tokens += [int(log_probs.argmax())] if step < 4 else []
            total += float(log_probs.max() if step < 4 else log_probs[stops].logsumexp(dim=0))
        assert best.text == tokenizer.decode(tokens).strip()
        assert best.score == pytest.approx(total / 5, abs=1e-4)


def test_n_best_lists_are_sorted_and_do_not_depend_on_the_batch(viecap):
    together = viecap.generate(VECTORS, CONCEPTS, beams=4, max_tokens=6)
    (alone,) = viecap.generate(VECTORS[1:2], CONCEPTS[1:2], beams=4, max_tokens=6)
    scores = [scored.score for scored in alone]
    assert len(alone) == 4 and scores == sorted(scores, reverse=True)
    assert [scored.text for scored in together[1]] == [scored.text for scored in alone]


def test_vectors_from_another_encoder_are_refused(viecap):
    with pytest.raises(UsageError, match="vectors of 64 values, and the encoder makes 7"):
        viecap.generate(torch.ones(1, 7), [[]], beams=1, max_tokens=2)


@pytest.mark.parametrize("missing", ["gpt.transformer.h.1.mlp.c_fc.bias", "mapping_network."])
def test_a_checkpoint_with_weights_missing_is_refused(checkpoint, tmp_path, missing):
    shutil.copytree(checkpoint.parent, tmp_path, dirs_exist_ok=True)
    weights = {key: t for key, t in torch.load(checkpoint).items() if not key.startswith(missing)}
    torch.save(weights, tmp_path / "partial.pt")
    with pytest.raises(UsageError, match=r"partial\.pt is no ViECap checkpoint"):
        load_viecap(tmp_path / "partial.pt")
