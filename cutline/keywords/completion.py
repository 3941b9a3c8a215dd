"""Completes a keyword that a person types, and points out one that their vocabulary lacks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, zip_longest
from typing import Any

from cutline.errors import CutlineError
from cutline.language.stems import plain_words
from cutline.storage.workspace import Workspace

from .store import StoredVocabulary, list_vocabularies

_MOST = 8


@dataclass(frozen=True)
class Completion:
    term: str
    note: str
    """The synonym that led to it, or else its broader term."""


class _TermList:
    """A vocabulary, as someone who types needs it."""

    def __init__(self, stored: StoredVocabulary) -> None:
        self.name, self._vocabulary = stored.name, stored.load()
        self._spellings = {label.casefold() for label in self._vocabulary.labels}

    def __contains__(self, typed: str) -> bool:
        """A subdivided heading, as "Mines--Idaho", counts as its first part does."""
        heading = typed.partition("--")[0].strip()
        return not self._spellings.isdisjoint({typed.casefold(), heading.casefold()})

    def preferred(self, typed: str) -> str | None:
        """The term that a synonym, or another form of the word, stands for."""
        term = self._vocabulary.find([typed], as_written=True)
        return None if term is None else self._vocabulary.labels[term]

    def complete(self, typed: str) -> list[Completion]:
        """Terms with a name that has a word beginning with each word typed. The closest lead."""
        starts, whole = [f" {word}" for word in plain_words(typed)], _searchable(typed)
        found = self._names
        for start in starts:
            found = [name for name in found if start in name[0]]
        found = sorted(
            found if starts else [],
            key=lambda name: (name[0] != whole, not name[0].startswith(whole)),
        )
        best: dict[str, Completion] = {}
        for _, synonym, term in found:
            label, above = self._vocabulary.labels[term], self._vocabulary.lineage(term)
            note = f"for “{synonym}”" if synonym else "".join(above[-1:])
            best.setdefault(label, Completion(label, note))
            if len(best) == _MOST:
                break
        return list(best.values())

    @cached_property
    def _names(self) -> list[tuple[str, str, int]]:
        """Each name as searched, as written if it is a synonym, and its term. The likely lead."""
        names = [
            (_searchable(synonym or term.label), synonym, at)
            for at, term in enumerate(self._vocabulary.terms)
            if not self._vocabulary.is_guide(at)
            for synonym in ("", *term.synonyms, *term.translations)
        ]
        mentions = self._vocabulary.mentions
        return sorted(names, key=lambda name: (bool(name[1]), -mentions[name[2]], len(name[0])))


def vocabularies_of(
    rows: Callable[[str, Mapping[str, object]], list[dict[str, Any]]], paths: Collection[str]
) -> list[str]:
    """Name the vocabularies that these photos get their keywords from. `rows` answers a query."""
    sql = "SELECT DISTINCT vocabulary FROM raw.vocabularies WHERE path IN (FROM unnest($paths))"
    return [row["vocabulary"] for row in rows(sql, {"paths": list(paths)})] if paths else []


def complete(
    typed: str, home: Workspace, vocabularies: Collection[str], in_use: Sequence[str]
) -> tuple[list[Completion], str | None]:
    """Return terms of the vocabularies, then others `in_use`, and a remark if they have none."""
    lists, start = _term_lists(home, vocabularies), _searchable(typed)
    offered = chain.from_iterable(zip_longest(*(one.complete(typed) for one in lists)))
    own = {one.term.casefold(): one for one in offered if one}
    others = [
        Completion(term, "in use, not in the vocabulary" if lists else "in use")
        for term in in_use
        if start and start in _searchable(term) and not any(term in one for one in lists)
    ]
    return [*own.values(), *others][:_MOST], None if own else _remark(typed, lists)


def prepare(home: Workspace, vocabularies: Collection[str]) -> None:
    """Build the indexes before anyone types, which takes seconds for a large vocabulary."""
    for one in _term_lists(home, vocabularies):
        one.complete("?")
        one.preferred("?")


def remarks_on(terms: Iterable[str], home: Workspace, vocabularies: Collection[str]) -> list[str]:
    """Point out each keyword that none of the vocabularies has, and the term to use if any."""
    lists = _term_lists(home, vocabularies)
    return [
        remark for term in dict.fromkeys(map(str.strip, terms)) if (remark := _remark(term, lists))
    ]


def _remark(typed: str, lists: Sequence[_TermList]) -> str | None:
    if not (typed and lists) or any(typed in one for one in lists):
        return None
    preferred = next(filter(None, (one.preferred(typed) for one in lists)), None)
    remark = f"“{typed}” is not in the vocabulary {' or '.join(one.name for one in lists)}"
    return f"{remark}, which has “{preferred}”." if preferred else f"{remark}."


def _term_lists(home: Workspace, names: Collection[str]) -> list[_TermList]:
    found = []
    for stored in (one for one in list_vocabularies(home) if one.name in names):
        with suppress(CutlineError, OSError):  # A damaged vocabulary must not stop a review.
            found.append(_loaded(stored, stored.path.stat().st_mtime_ns))
    return found


@lru_cache(maxsize=8)
def _loaded(stored: StoredVocabulary, _changed_at: int) -> _TermList:
    return _TermList(stored)


def _searchable(text: str) -> str:
    return "".join(f" {word}" for word in plain_words(text))
