from collections import Counter
from itertools import product

import pytest
import torch

from cutline.captioners.search import beam_search, sample

STOP, SIZE = 0, 4


def next_token(image, prefix):
    """A random language model, in which every image and prefix has its own distribution."""
    seed = int("".join(map(str, (image + 1, 9, *prefix))))
    logits = torch.randn(SIZE, generator=torch.Generator().manual_seed(seed))
    return (1.5 * logits).log_softmax(dim=0)


def log_probability(image, tokens):
    ended = (*tokens, STOP)
    return sum(float(next_token(image, ended[:at])[token]) for at, token in enumerate(ended))


def sentences(max_tokens):
    return [s for length in range(max_tokens + 1) for s in product(range(1, SIZE), repeat=length)]


class Stepper:
    def __init__(self, images):
        self.rows = [(image, ()) for image in images]

    def start(self):
        return torch.stack([next_token(*row) for row in self.rows])

    def advance(self, rows, tokens):
        kept = (self.rows[row] for row in rows)
        self.rows = [(i, (*said, int(t))) for (i, said), t in zip(kept, tokens, strict=True)]
        return self.start()


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_a_wide_enough_beam_equals_exhaustive_search(length_penalty):
    every = sentences(4)
    found = beam_search(
        Stepper(range(3)), beams=len(every), max_tokens=4, stop=STOP, length_penalty=length_penalty
    )
    for image, hypotheses in enumerate(found):
        scores = {s: log_probability(image, s) / (len(s) + 1) ** length_penalty for s in every}
        assert [h.tokens for h in hypotheses] == sorted(every, key=scores.get, reverse=True)
        assert {h.tokens: h.score(length_penalty) for h in hypotheses} == pytest.approx(
            scores, abs=1e-4
        )


def test_a_beam_of_one_equals_greedy_decoding():
    found = beam_search(Stepper(range(40)), beams=1, max_tokens=6, stop=STOP)
    for image, (hypothesis,) in enumerate(found):
        greedy = ()
        while len(greedy) < 6 and (token := int(next_token(image, greedy).argmax())) != STOP:
            greedy += (token,)
        assert hypothesis.tokens == greedy
    assert {len(best.tokens) for (best,) in found} >= {0, 1, 6}


def test_a_narrow_beam_gives_true_scores_whatever_else_is_in_the_batch():
    together = beam_search(Stepper(range(8)), beams=3, max_tokens=5, stop=STOP)
    for image, hypotheses in enumerate(together):
        assert [hypotheses] == beam_search(Stepper([image]), beams=3, max_tokens=5, stop=STOP)
        assert len({h.tokens for h in hypotheses}) == 3
        for h in hypotheses:
            assert h.log_probability == pytest.approx(log_probability(image, h.tokens), abs=1e-4)


def test_a_filter_sees_each_prefix_and_its_bans_hold():
    def no_repeats(history, log_probs):
        return log_probs.scatter(1, history, -torch.inf)

    (found,) = beam_search(Stepper([0]), beams=99, max_tokens=4, stop=STOP, logit_filter=no_repeats)
    assert {h.tokens for h in found} == {s for s in sentences(4) if len(set(s)) == len(s)}


def test_samples_follow_the_models_distribution():
    uniforms = torch.rand(3000, 2, generator=torch.Generator().manual_seed(0))
    drawn = sample(Stepper([1] * 3000), uniforms=uniforms, stop=STOP)
    counts = Counter(h.tokens for h in drawn)
    for tokens in sentences(1):
        expected = float(torch.tensor(log_probability(1, tokens)).exp())
        assert counts[tokens] / 3000 == pytest.approx(expected, abs=0.03)
    assert drawn[0].log_probability == pytest.approx(log_probability(1, drawn[0].tokens), abs=1e-4)


def test_cold_sampling_is_greedy():
    uniforms = torch.rand(10, 5, generator=torch.Generator().manual_seed(0))
    drawn = sample(Stepper(range(10)), uniforms=uniforms, stop=STOP, temperature=1e-4)
    greedy = beam_search(Stepper(range(10)), beams=1, max_tokens=5, stop=STOP)
    assert [h.tokens for h in drawn] == [best.tokens for (best,) in greedy]
