"""Reads a vocabulary as people have one: a list, an indented outline, a table or SKOS."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import UsageError
from .columns import Column, Row
from .delimited import find_header
from .skos import read_skos, skos_syntax
from .tables import delimiters_of, head_lines, read_table, table_kind, table_lines
from .text import clean_text, is_fence
from .workbooks import is_workbook

MAX_TERMS = 100_000
MAX_LETTERS = 200

_TERM = Column(
    "term",
    (
        "terms",
        "prefLabel",
        "keyword",
        "keywords",
        "label",
        "subject",
        "subjects",
        "heading",
        "name",
    ),
)
_COLUMNS = (
    _TERM,
    Column("id", ("identifier", "uri"), required=False),
    Column("synonyms", ("synonym", "used_for", "altLabel", "uf"), required=False, many=True),
    Column("broader", ("broader_terms", "broader_term", "parent", "bt"), required=False, many=True),
)
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Term:
    label: str
    id: str = ""
    synonyms: tuple[str, ...] = ()
    broader: tuple[str, ...] = ()
    """By label or id."""


def read_terms(path: Path, column: str | None = None) -> list[Term]:
    """Return a file's terms, each once. `column` names a table's column of terms."""
    terms: dict[str, Term] = {}
    labels: dict[str, str] = {}
    for term in _entries(path, column):
        if len(term.label) > MAX_LETTERS:
            raise UsageError(
                f"{path}: {term.label[:40]!r}... is over {MAX_LETTERS} characters long. "
                "Put each term on a line of its own."
            )
        first = terms.setdefault(_key(term.label), term)
        if first is not term:
            terms[_key(term.label)] = replace(
                first,
                synonyms=first.synonyms + term.synonyms,
                broader=first.broader + term.broader,
            )
        labels[term.id] = first.label
        if len(terms) > MAX_TERMS:
            raise UsageError(f"{path} has over {MAX_TERMS:,} terms. Keep the branches you need.")
    if not terms:
        raise UsageError(f"{path} holds no terms. Give one a line, a column `term`, or SKOS.")
    # A broader term that is never listed is a term all the same.
    for name in [name for term in terms.values() for name in term.broader if name not in labels]:
        terms.setdefault(_key(name), Term(name))
    return [
        replace(
            term,
            synonyms=_once(term.synonyms),
            broader=_once(labels.get(n) or terms[_key(n)].label for n in term.broader),
        )
        for term in terms.values()
    ]


def _key(label: str) -> str:
    """Catalogues close a heading with a full stop in one place, and not in another."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _entries(path: Path, column: str | None) -> Iterator[Term]:
    columns = (Column(column), *_COLUMNS[1:]) if column else _COLUMNS
    if table_kind(path) == "text" and not column:
        lines = head_lines(path)
        if syntax := skos_syntax(path, "".join(lines)):
            return (Term(*concept) for concept in read_skos(path, syntax))
        if not _has_header(path, lines):
            return _outline(path)
    return (term for row in read_table(path, columns) for term in _of_row(row, column or "term"))


def _has_header(path: Path, lines: list[str]) -> bool:
    """A list may hold the term "Label", but only a table starts with it or has more beside it."""
    header = find_header(lines, _COLUMNS, delimiters_of(path))
    first = next((number for number, line in enumerate(lines, 1) if line.strip()), 0)
    if header and (len(header.names) > 1 or header.line == first):
        return True
    names = re.split("[,;\t]", lines[first - 1]) if first else []
    if sum(bool(column.find(names)) for column in _COLUMNS[1:]) > 1:
        return True  # It lacks only its column of terms, as the table reader will say.
    # Rows of several cells without that header get the table reader's error.
    marks = "\t" if is_workbook(path) else ",;\t" if path.suffix.lower() in _TABLES else ""
    filled = [line.strip() for line in lines if line.strip() and not line.startswith('"')]
    return bool(filled) and any(all(m in line.strip(m) for line in filled) for m in marks)


def _of_row(row: Row, column: str) -> Iterator[Term]:
    synonyms, broader = (
        tuple(part.strip() for text in _cells(row, name) for part in text if part.strip())
        for name in ("synonyms", "broader")
    )
    if label := row.text(column):
        yield Term(label, row.text("id"), synonyms, broader)


def _cells(row: Row, name: str) -> list[list[str]]:
    """Commas belong to terms, as in "Fountains, Ablution". `Row.texts` would strip a <guide>."""
    cell = row.cells.get(name)
    values = cell if isinstance(cell, list) else [cell]
    return [re.split("[|;]", replace(row, cells={name: value}).text(name)) for value in values]


def _outline(path: Path) -> Iterator[Term]:
    """Indentation makes a term narrower. Lightroom writes {synonyms} and [guide terms] so."""
    above: list[tuple[int, str]] = []
    for line in table_lines(path):
        label = re.sub(r'^[-*\u2022] |^"(?=.*",*$)|"?,*$', "", clean_text(line))
        if not label or label.startswith("#") or is_fence(label):
            continue
        depth = len(re.split(r"\S", line.expandtabs(4), maxsplit=1)[0])
        while above and above[-1][0] >= depth:
            above.pop()
        if above and re.fullmatch(r"\{.+\}", label):
            yield Term(above[-1][1], synonyms=(label[1:-1],))
        else:
            label = re.sub(r"^\[(.+)\]$", r"<\1>", label)
            yield Term(label, broader=(above[-1][1],) if above else ())
            above.append((depth, label))


def _once(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
