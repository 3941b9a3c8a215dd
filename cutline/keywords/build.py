"""Build a vocabulary: a file -> terms -> their languages -> their mentions -> their vectors."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from cutline import starter
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.errors import UsageError
from cutline.formats.remote import local_copy
from cutline.formats.vocabularies import read_terms
from cutline.formats.vocabularies.terms import ENGLISH, FOREIGN, Term, language_of, spelling
from cutline.language.stems import stem, stems
from cutline.models.spec import encoder_spec
from cutline.progress import notice
from cutline.storage.workspace import Workspace, check_name

from .store import FOLDER, SHIPPED, StoredVocabulary, check_encoder, folder_of, text_vectors
from .vocabulary import Vocabulary

_LEAST_SHARE, _BRANCH_SHARE = 0.5, 0.75
_BRANCH_TERMS = 4
_WORD = re.compile(r"[^\W\d_]+")


def build_vocabulary(
    name: str,
    file: str | Path,
    *,
    column: str | None = None,
    language: str | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
) -> StoredVocabulary:
    """Make a vocabulary from a file, or replace it. Only new terms are embedded.

    `language` is that of the labels for which the file names none. Without it, that is guessed.
    """
    if check_name("vocabulary", name).lower() in SHIPPED:
        raise UsageError(f"The name {name!r} belongs to a vocabulary that ships. Choose another.")
    home, settings = Workspace.open(workspace), load_settings(Settings, config, overrides)
    path = local_copy(file)
    vocabulary = counted(with_languages(read_terms(path, column), language, path), path)
    encoder = encoder_spec(settings.encoder.name, settings.encoder.precision, settings.run)
    check_encoder(encoder, "A vocabulary")
    text_vectors([*vocabulary.sentences, *vocabulary.sense_sentences], encoder, home, quick=True)
    stored = StoredVocabulary(name, folder_of(home.create()) / f"{name}.parquet")
    stored.save(vocabulary)
    return stored


def counted(terms: Sequence[Term], source: object) -> Vocabulary:
    """Check the terms, and count the starter's sentences that name each."""
    vocabulary = Vocabulary(terms)
    vocabulary.check(source)
    sentences = pq.read_table(starter.SENTENCES, columns=["text"])["text"].to_pylist()
    counts = Counter(term for sentence in sentences for term in vocabulary.named_in(sentence))
    return Vocabulary(terms, [counts[term] for term in range(len(terms))])


def with_languages(terms: Sequence[Term], language: str | None, source: Path) -> list[Term]:
    """Mark the terms that are not English, and warn if most have no English name."""
    if language is None:
        foreign = _seem_foreign(terms, source)
    elif re.fullmatch("[a-z]{2,3}", code := language_of(language)):
        foreign = {at for at, term in enumerate(terms) if not term.language and code != ENGLISH}
    else:
        raise UsageError(f"--language cannot be {language!r}. Give a code, such as en or fr.")
    marked = [
        replace(term, language=FOREIGN, synonyms=(), translations=term.synonyms + term.translations)
        if at in foreign
        else term
        for at, term in enumerate(terms)
    ]
    things = {stems(x) for x in pq.read_table(starter.GENERAL)["label"].to_pylist()}
    for at, term in enumerate(marked):
        if not term.has_english and stems(term.label) in things:
            marked[at] = replace(term, looks_english=True)
    nameless = [term.label for term in marked if not term.has_english]
    is_guess = bool(foreign) and language is None
    if is_guess or 2 * len(nameless) > len(terms):
        notice(
            f"Warning: {len(nameless):,} of the {len(terms):,} terms of {source} "
            f"{'seem to ' * is_guess}have no English label, such as {nameless[0][:40]!r}. The "
            "encoder, the captions and the block list are English, so such terms are found "
            "less surely, may be taken for English words, and are not blocked. Add English labels: "
            "in a table, as a column `english`."
            + " If they are English, add --language en."
            * is_guess
        )
    return marked


def _seem_foreign(terms: Sequence[Term], source: Path) -> set[int]:
    """One word proves nothing, as "coin" shows. So the whole decides, or else a branch."""
    shares = {
        at: sum(word.isascii() and stem(word) in _english_words() for word in words) / len(words)
        for at, term in enumerate(terms)
        if not term.language and (words := _WORD.findall(spelling(term.label)))
    }
    if sum(shares.values()) > _LEAST_SHARE * len(shares):
        return set()
    # A photographer's list may be mostly names of people and places, with its things in English.
    (vocabulary := Vocabulary(terms)).check(source)
    branches = {at: {at, *vocabulary.ancestors(at)} for at in shares}
    sizes = Counter(top for tops in branches.values() for top in tops)
    known = dict.fromkeys(sizes, 0.0)
    for at, tops in branches.items():
        for top in tops:
            known[top] += shares[at]
    english = {t for t, n in sizes.items() if n >= _BRANCH_TERMS and known[t] >= _BRANCH_SHARE * n}
    return {at for at, tops in branches.items() if english.isdisjoint(tops)}


@cache
def _english_words() -> frozenset[str]:
    """The stems of the starter's sentences, its parser's words, and the vocabularies that ship."""
    texts = pq.read_table(starter.SENTENCES, columns=["text"])["text"].to_pylist()
    texts += json.loads((starter.MODELS / "parser" / "vocabulary.json").read_bytes())["words"]
    for name in SHIPPED:
        terms = pq.read_table(FOLDER / f"{name}.parquet", columns=["label", "synonyms"])
        texts += [*terms["label"].to_pylist(), *map(" ".join, terms["synonyms"].to_pylist())]
    return frozenset(stems(" ".join(texts)))
