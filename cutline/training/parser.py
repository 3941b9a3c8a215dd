"""Trains the built-in parser on captions with scene graphs, in FACTUAL's layout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils.rnn import pad_sequence

from cutline.configs.training import ParserTraining
from cutline.language import parsers
from cutline.language.graphs import ATTRIBUTE, SceneGraph
from cutline.language.parsers import Span, Tagger, TaggerVocabulary
from cutline.language.words import find_phrase, pieces
from cutline.models.hub import locate, quiet_loading
from cutline.storage.models import ModelCard

from .job import TrainingJob
from .loop import Indices, fit, hold_out

_IGNORED = -100
_MIN_WORD_COUNT = 3
_MIN_PREDICATE_COUNT = 4
# How often a word loses its learned vector, and its fixed one too, as unseen words will.
_HIDE_LEARNED, _HIDE_BOTH = 0.2, 0.04


@dataclass(frozen=True)
class Example:
    features: Tensor
    tags: Tensor
    pairs: list[tuple[Span, Span]]
    predicates: list[int]


class ParserObjective:
    def __init__(self, model: Tagger, graphs: Sequence[tuple[list[str], SceneGraph]]) -> None:
        self.model = model
        self._labels = {name: at for at, name in enumerate(model.vocabulary.predicates)}
        self._examples = [self._align(words, graph) for words, graph in graphs]

    def lengths(self, epoch: int) -> list[int]:
        return [len(example.tags) for example in self._examples]

    def loss(self, examples: Indices, epoch: int) -> Tensor:
        batch = [self._examples[index] for index in examples]
        features = [_hide_words(e.features) if self.model.training else e.features for e in batch]
        states = self.model.encode(features)
        tags = pad_sequence([e.tags for e in batch], True, _IGNORED).to(states.device)
        loss = cross_entropy(self.model.tags(states).flatten(0, 1), tags.flatten())
        pairs = [(row, a, b) for row, e in enumerate(batch) for a, b in e.pairs]
        labels = tags.new_tensor([label for e in batch for label in e.predicates])
        related = cross_entropy(self.model.relate(states, pairs), labels, reduction="sum")
        return loss + related / max(1, len(pairs))

    def _align(self, words: list[str], graph: SceneGraph) -> Example:
        """Find the graph's phrases in the sentence. A phrase that is not there is left out."""
        tags = [parsers.OUTSIDE] * len(words)
        names: dict[Span, str] = {}
        phrases = [(node, False) for node in graph.nodes] + [(a, True) for _, a in graph.attributes]
        for phrase, attribute in sorted(phrases, key=lambda item: -len(item[0])):
            wanted, at = pieces(phrase), -1
            while (found := find_phrase(wanted, words, at + 1)) is not None:
                at, end = found, found + len(wanted)
                if not any(tags[at:end]):
                    first = parsers.BEGIN_ATTRIBUTE if attribute else parsers.BEGIN_NODE
                    tags[at:end] = [first] + [first + 1] * (len(wanted) - 1)
                    names[Span(at, end, attribute)] = phrase
        edges = {(t.subject, t.object): t.predicate for t in graph.triplets}
        pairs = parsers.candidate_pairs(list(names))
        labels = [self._labels.get(edges.get((names[a], names[b]), ""), _IGNORED) for a, b in pairs]
        return Example(self.model.features(words), torch.tensor(tags), pairs, labels)


def train_parser(
    job: TrainingJob[ParserTraining], parsed: Sequence[tuple[str, SceneGraph]]
) -> ModelCard:
    graphs = [(words[: parsers.MAX_WORDS], g) for text, g in parsed if (words := pieces(text))]
    pretrained = _word_vectors(job.settings.word_vectors)
    counts = Counter(word for sentence, _ in graphs for word in sentence)
    learned = ["", *(word for word, count in counts.most_common() if count >= _MIN_WORD_COUNT)]
    predicates = Counter(t.predicate for _, graph in graphs for t in graph.triplets)
    common = (name for name, count in predicates.most_common() if count >= _MIN_PREDICATE_COUNT)
    vocabulary = TaggerVocabulary(
        list(dict.fromkeys([*learned, *pretrained])),
        len(learned),
        list(dict.fromkeys(["", ATTRIBUTE, *common])),
    )
    torch.manual_seed(job.settings.fit.seed)
    model = Tagger(vocabulary)
    blank = torch.zeros(parsers.WORD_WIDTH)
    model.fixed.weight.copy_(torch.stack([pretrained.get(w, blank) for w in vocabulary.words]))
    objective = ParserObjective(model, graphs)
    fitted = fit(objective, *hold_out(len(graphs)), job.settings.fit, job.checkpoint)
    with job.publish(card := job.card(fitted)) as folder:
        model.save(folder, job.settings.int8)
    return card


def _hide_words(features: Tensor) -> Tensor:
    limits = torch.tensor([_HIDE_BOTH, _HIDE_LEARNED, 0, 0])
    return features.masked_fill(torch.rand(len(features), 1) < limits, parsers.UNKNOWN)


def _word_vectors(name: str) -> dict[str, Tensor]:
    """Return the leading principal components of a BERT model's whole-word embeddings."""
    from transformers import AutoModel, AutoTokenizer

    quiet_loading()
    folder = locate(name).folder
    table = (
        AutoModel.from_pretrained(folder, trust_remote_code=False)
        .get_input_embeddings()
        .weight.detach()
    )
    ids = sorted(AutoTokenizer.from_pretrained(folder, trust_remote_code=False).get_vocab().items())
    whole = {word: index for word, index in ids if word.isascii() and word.isalpha()}
    rows = table[list(whole.values())]
    rows = rows - rows.mean(dim=0)
    axes = torch.linalg.svd(rows, full_matrices=False).Vh[: parsers.WORD_WIDTH]
    small = torch.zeros(len(rows), parsers.WORD_WIDTH)
    small[:, : len(axes)] = normalize(rows @ axes.T) * parsers.WORD_WIDTH**0.5
    return dict(zip(whole, small, strict=True))
