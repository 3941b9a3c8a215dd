"""Scene-graph parsers, our own and FACTUAL's, behind one that parses each sentence once."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from cutline.models.hub import kept_by_name, locate, quiet_loading
from cutline.models.sharing import is_feeder, shared
from cutline.storage.models import own_parser
from cutline.storage.weights import read_weights, save_weights

from .graphs import ATTRIBUTE, SceneGraph, read_graph
from .records import Triplet
from .words import pieces

OUTSIDE, BEGIN_NODE, INSIDE_NODE, BEGIN_ATTRIBUTE, INSIDE_ATTRIBUTE = range(5)
UNKNOWN = 0
WORD_WIDTH = 64
MAX_WORDS = 64
_ENDINGS = 2048
_HIDDEN = 128
Backend = Callable[[Sequence[str]], list[SceneGraph]]

_REMEMBERED = 300_000


@dataclass(frozen=True)
class TaggerVocabulary:
    words: Sequence[str]
    """Those with a fixed vector. The first `learned` also have a trained one."""
    learned: int
    predicates: Sequence[str]
    """The first is the empty string: no relation."""


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    attribute: bool


class Tagger(nn.Module):
    """The built-in parser: a BiLSTM that tags nodes and attributes, then labels pairs of them."""

    def __init__(self, vocabulary: TaggerVocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self._ids = {word: index for index, word in enumerate(vocabulary.words)}
        self.fixed = nn.Embedding(len(vocabulary.words), WORD_WIDTH).requires_grad_(False)
        self.learned = nn.Embedding(vocabulary.learned, 48)
        self.endings = nn.Embedding(_ENDINGS, 16)
        self.dropout = nn.Dropout(0.15)
        self.lstm = nn.LSTM(WORD_WIDTH + 48 + 32, _HIDDEN, 2, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(2 * _HIDDEN, 5)
        self.relations = nn.Sequential(
            nn.Linear(6 * _HIDDEN, 256), nn.GELU(), nn.Linear(256, len(vocabulary.predicates))
        )

    def features(self, words: Sequence[str]) -> Tensor:
        """Return [words, 4]: the ids of each word's fixed and learned vectors and two endings."""
        rows = []
        for word in words:
            known = self._ids.get(word, UNKNOWN)
            fixed = known or self._ids.get(word.removesuffix("s"), UNKNOWN)
            rows.append((fixed, known if known < self.vocabulary.learned else 0, *_endings(word)))
        return torch.tensor(rows)

    def encode(self, features: Sequence[Tensor]) -> Tensor:
        """Return the states [sentences, words, 2 * hidden]."""
        ids = pad_sequence(list(features), batch_first=True).to(self.tags.weight.device)
        parts = self.fixed(ids[..., 0]), self.learned(ids[..., 1]), self.endings(ids[..., 2:])
        inputs = self.dropout(torch.cat([part.flatten(2) for part in parts], dim=2))
        lengths = torch.tensor([len(rows) for rows in features])
        packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        states: Tensor = self.dropout(pad_packed_sequence(self.lstm(packed)[0], True)[0])
        return states

    def relate(self, states: Tensor, pairs: Sequence[tuple[int, Span, Span]]) -> Tensor:
        """Return predicate logits [pairs, predicates] for (sentence, subject, object) pairs."""
        ends = [(row, first.end - 1, second.end - 1) for row, first, second in pairs]
        row, first, second = torch.tensor(ends, dtype=torch.long).reshape(-1, 3).T
        subject, target = states[row, first], states[row, second]
        logits: Tensor = self.relations(torch.cat([subject, target, subject * target], dim=1))
        return logits

    @torch.inference_mode()
    def graphs(self, texts: Sequence[str]) -> list[SceneGraph]:
        sentences = [pieces(text)[:MAX_WORDS] or [","] for text in texts]
        states = self.encode([self.features(words) for words in sentences])
        tags = self.tags(states).argmax(dim=2).tolist()
        spans = [_spans(row, words) for row, words in zip(tags, sentences, strict=True)]
        pairs = [(row, *pair) for row, found in enumerate(spans) for pair in candidate_pairs(found)]

        def text(row: int, span: Span) -> str:
            return " ".join(sentences[row][span.start : span.end])

        triplets: list[list[Triplet]] = [[] for _ in texts]
        labels = self.relate(states, pairs).argmax(dim=1).tolist()
        for (row, subject, target), label in zip(pairs, labels, strict=True):
            predicate = self.vocabulary.predicates[label]
            if predicate and (predicate == ATTRIBUTE) == target.attribute:
                triplets[row].append(Triplet(text(row, subject), predicate, text(row, target)))
        graphs = []
        for row, found in enumerate(triplets):
            related = SceneGraph(tuple(found)).nodes
            nodes = (text(row, span) for span in spans[row] if not span.attribute)
            lone = [Triplet(node) for node in nodes if node not in related]
            graphs.append(SceneGraph(tuple(dict.fromkeys(found + lone))))
        return graphs

    def save(self, folder: Path, int8: bool) -> None:
        save_weights(self, folder, int8)
        text = json.dumps(asdict(self.vocabulary), separators=(",", ":"))
        (folder / "vocabulary.json").write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Tagger":
        fields = json.loads((folder / "vocabulary.json").read_text(encoding="utf-8"))
        tagger = cls(TaggerVocabulary(**fields))
        tagger.load_state_dict(read_weights(folder))
        return tagger.eval()


def candidate_pairs(spans: Sequence[Span]) -> list[tuple[Span, Span]]:
    """Return the ordered pairs that could be related: a node, then any other span."""
    return [pair for pair in permutations(spans, 2) if not pair[0].attribute]


@lru_cache(maxsize=100_000)
def _endings(word: str) -> tuple[int, ...]:
    return tuple(zlib.crc32(word[-size:].encode()) % _ENDINGS for size in (1, 3))


def _spans(tags: Sequence[int], words: Sequence[str]) -> list[Span]:
    spans: list[Span] = []
    for at, (word, tag) in enumerate(zip(words, tags, strict=False)):
        if tag == OUTSIDE or not word[0].isalnum():
            continue
        attribute = tag in (BEGIN_ATTRIBUTE, INSIDE_ATTRIBUTE)
        joins = bool(spans) and spans[-1].end == at and spans[-1].attribute == attribute
        start = spans.pop().start if joins and tag in (INSIDE_NODE, INSIDE_ATTRIBUTE) else at
        spans.append(Span(start, at + 1, attribute))
    return spans


class Parser:
    def __init__(self, backend: Backend, batch_size: int) -> None:
        self._backend = backend
        self._batch_size = batch_size
        self._graphs: dict[str, SceneGraph] = {}

    def parse(self, texts: Sequence[str]) -> list[SceneGraph]:
        """Return each sentence's graph, parsing only those that were not seen before."""
        if len(self._graphs) > _REMEMBERED:
            self._graphs = {}
        graphs = self._graphs
        new = sorted({text for text in texts if text not in graphs}, key=lambda t: (len(t), t))
        for at in range(0, len(new), self._batch_size):
            batch = new[at : at + self._batch_size]
            graphs.update(zip(batch, self._backend(batch), strict=True))
        return [graphs[text] for text in texts]


class Factual:
    """FACTUAL's sequence-to-sequence parser, such as lizhuang144/flan-t5-base-VG-factual-sg."""

    _PROMPT = "Generate Scene Graph: "
    _MAX_TOKENS = 128

    def __init__(self, folder: Path, device: str) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        quiet_loading()
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._model = (
            AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=False).to(device).eval()
        )

    @torch.inference_mode()
    def graphs(self, texts: Sequence[str]) -> list[SceneGraph]:
        inputs = self._tokenizer(
            [self._PROMPT + text for text in texts],
            padding=True,
            truncation=True,
            max_length=self._MAX_TOKENS,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(self._model.device)
        ids = self._model.generate(
            **inputs, max_new_tokens=self._MAX_TOKENS, num_beams=1, do_sample=False
        )
        return [
            read_graph(text) for text in self._tokenizer.batch_decode(ids, skip_special_tokens=True)
        ]


@kept_by_name
def load_parser(name: str = "builtin", device: str = "cpu") -> Parser:
    """Load `builtin`, a folder that `cutline train parser` wrote, or a FACTUAL model."""
    if folder := own_parser(name):
        # It is small, and much of its time is Python's, so each feeder runs its own.
        tagger = Tagger.load(folder).to("cpu" if is_feeder() else device)
        return Parser(tagger.graphs, batch_size=256)
    return Parser(shared(Factual, locate(name).folder, device).graphs, batch_size=32)
