"""Thumbnails and evidence, which are too large to give for every photo of a large run."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, zip_longest
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from ..formats.previews import open_photo
from ..progress import progress
from .boards import fetch
from .gallery import Card, Collection

_SIDE = 240


def choose_cards(collections: Sequence[Collection], most: int) -> dict[str, Card]:
    """Pick photos, by hash, from the front of every order in turn: those that are seen first."""
    orders = [order[:most] for collection in collections for order in collection.front_pages()]
    chosen: dict[str, Card] = {}
    for card in chain.from_iterable(zip_longest(*orders)):
        if card and card.sha256 and len(chosen) < most:
            chosen.setdefault(card.sha256, card)
    return chosen


def thumbnails(cards: Sequence[Card]) -> dict[str, str]:
    """Map each hash to a data URL, which is empty if the file is gone or has changed."""
    found = {}
    with progress("Thumbnails", len(cards)) as advance, ThreadPoolExecutor(4) as pool:
        for card, url in zip(cards, pool.map(_thumbnail, cards), strict=True):
            found[str(card.sha256)] = url
            advance(1)
    return found


def read_evidence(
    database: Connection, sha256: Sequence[str], recipes: Sequence[str]
) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the first few items of each kind of evidence, by recipe and hash."""
    rows = fetch(
        database,
        """SELECT recipe, sha256, concepts AS "Concepts",
            [entry.text FOR entry IN retrieved[:5]] AS "Retrieved",
            [trim(concat_ws(' ', t.subject, t.predicate, t.object)) FOR t IN triplets[:8]]
                AS "Triplets",
            [entry.text FOR entry IN alternatives[:4]] AS "Alternatives"
        FROM stored.results
        WHERE sha256 IN (FROM unnest(?::VARCHAR[])) AND recipe IN (FROM unnest(?::VARCHAR[]))""",
        list(sha256),
        list(recipes),
    )
    keys = [(row.pop("recipe"), row.pop("sha256")) for row in rows]
    return {key: {k: v for k, v in row.items() if v} for key, row in zip(keys, rows, strict=True)}


def _thumbnail(card: Card) -> str:
    if (picture := open_photo(card.path, card.sha256, _SIDE)) is None:
        return ""
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=65)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
