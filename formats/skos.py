"""Reads the concepts of a SKOS thesaurus, in RDF/XML, Turtle or N-Triples."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .text import clean_text, read_text

MAX_BYTES = 100 << 20

_SYNTAX = {".rdf": "xml", ".owl": "xml", ".xml": "xml", ".ttl": "turtle", ".nt": "turtle"}


def skos_syntax(path: Path, head: str) -> str | None:
    """Name the syntax of a file that starts with `head`, if it is RDF."""
    if re.match(r"\s*<(\?xml|!DOCTYPE|!--|rdf:RDF)", head):
        return "xml"
    if re.search(r"^\s*(@prefix |PREFIX \S*: *<|<\w+:\S+> <\w+:)", head, re.MULTILINE):
        return "turtle"
    return _SYNTAX.get(path.suffix.lower())


def read_skos(
    path: Path, syntax: str
) -> Iterator[tuple[str, str, tuple[str, ...], tuple[str, ...]]]:
    """Yield each concept's label, URI, other labels and broader concepts' URIs.

    The label is the English one where there is one, since the encoders know English best.
    """
    from rdflib import OWL, SKOS, Graph, Literal

    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB. Keep the branches you need.")
    # `read_text` has decoded it, so XML's own word on its encoding no longer holds.
    text = re.sub(r"\A\s*<\?xml[^>]*\?>", "", read_text(path, MAX_BYTES))
    try:
        graph = Graph().parse(data=text, format=syntax)
    except Exception as error:  # Its parsers raise SAX's errors, assertions and their own.
        cause = clean_text(str(error))[:160]
        raise UsageError(f"{path} is not sound RDF ({cause}). Export it again.") from None

    def preferred(concept: Any) -> str:
        labels = [x for x in graph.objects(concept, SKOS.prefLabel) if isinstance(x, Literal)]
        best = min(labels, key=lambda x: (not (x.language or "en").startswith("en"), x), default="")
        return clean_text(str(best))

    schemes = {
        s for kind in ("ConceptScheme", "Collection") for s in graph.subjects(None, SKOS[kind])
    }
    passed_over = schemes | set(graph.subjects(OWL.deprecated, Literal(True)))
    found = sorted(set(graph.subjects(SKOS.prefLabel)) - passed_over, key=str)
    labels = {concept: label for concept in found if (label := preferred(concept))}
    for concept, label in labels.items():
        kinds = (SKOS.prefLabel, SKOS.altLabel, SKOS.hiddenLabel)
        others = {clean_text(str(x)) for kind in kinds for x in graph.objects(concept, kind)}
        above = {*graph.objects(concept, SKOS.broader), *graph.subjects(SKOS.narrower, concept)}
        broader = sorted(str(one) for one in above if one in labels and labels[one] != label)
        yield label, str(concept), tuple(sorted(others - {label, ""})), tuple(broader)
