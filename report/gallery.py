"""The report's photos: each with every captioner's caption, and its references."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from ..language.fluency import SMALL_WORDS
from ..language.words import words
from ..metrics.names import LOWER_IS_BETTER, TITLES
from .boards import Board, fetch

MOST_PHOTOS = 100_000
"""A collection's captions are all in the page, so that all can be searched, up to this many."""


@dataclass(frozen=True, slots=True)
class Shown:
    text: str
    confidence: float | None
    score: float | None
    recipe: str | None


@dataclass(slots=True)
class Card:
    name: str
    path: str | None = None
    sha256: str | None = None
    references: Sequence[str] = ()
    captions: dict[str, Shown] = field(default_factory=dict)

    @property
    def disagreement(self) -> float | None:
        """The share of content words that two captions do not have in common, over all pairs."""
        if len(self.captions) < 2:
            return None
        sets = [set(words(shown.text)) - SMALL_WORDS for shown in self.captions.values()]
        return fmean(len(a ^ b) / (len(a | b) or 1) for a, b in combinations(sets, 2))

    def mean(self, measure: str) -> float | None:
        values = [v for c in self.captions.values() if (v := getattr(c, measure)) is not None]
        return fmean(values) if values else None


@dataclass(frozen=True)
class Collection:
    title: str
    metric: str
    cards: Sequence[Card]
    total: int

    def front_pages(self) -> Iterator[Sequence[Card]]:
        """Yield the cards in each order that a reader is likely to start from."""
        yield self.cards
        for values in (
            [card.mean("confidence") for card in self.cards],
            [card.mean("score") for card in self.cards],
            [card.disagreement for card in self.cards],
        ):
            ranked = sorted((value, at) for at, value in enumerate(values) if value is not None)
            yield [self.cards[at] for _, at in ranked]
            yield [self.cards[at] for _, at in reversed(ranked)]


def archive_collection(database: Connection) -> Collection:
    """The archive's current captions."""
    rows = fetch(database, "SELECT DISTINCT run_id, captioner FROM captions ORDER BY captioner")
    names = {row["run_id"]: row["captioner"] for row in rows}
    return _collect(database, "Archive", "captions", names, None, "cider")


def runs_collection(database: Connection, runs: Sequence[str]) -> Collection:
    rows = fetch(database, "SELECT run_id, captioner FROM runs WHERE run_id IN ?", list(runs))
    captioners = {row["run_id"]: row["captioner"] for row in rows}
    names = _told_apart({run: captioners[run] for run in runs})
    return _collect(database, "Chosen runs", "run_captions", names, None, "cider")


def board_collection(database: Connection, board: Board) -> Collection:
    """People's captions are on each card already, as its references."""
    names = _told_apart(
        {r.run_id: r.name for r in board.standings if r.captioner != "human" or r.imported}
    )
    metric = "cider" if board.lead in LOWER_IS_BETTER else board.lead
    return _collect(database, board.title, "run_captions", names, board.dataset, metric)


def _told_apart(names: Mapping[str, str]) -> dict[str, str]:
    uses = Counter(names.values())
    return {run: name if uses[name] == 1 else f"{name} ({run})" for run, name in names.items()}


def _collect(
    database: Connection,
    title: str,
    view: str,
    names: Mapping[str, str],
    dataset: str | None,
    metric: str,
) -> Collection:
    """Join the runs' own captions to their scored ones. With a `dataset`, keep just the scored."""
    rows = (
        fetch(
            database,
            f"""WITH scored AS (
            SELECT c.*, s.value AS score
            FROM (FROM scored_captions WHERE run_id IN $1 AND dataset = coalesce($2, dataset)) c
            LEFT JOIN (FROM image_scores WHERE run_id IN $1 AND metric = $3) s
                USING (run_id, dataset, image)
            QUALIFY row_number() OVER (PARTITION BY run_id, image ORDER BY dataset) = 1
        ),
        joined AS (
            SELECT run_id, path, confidence, recipe, score, reference_captions,
                coalesce(s.sha256, m.sha256) AS sha256, coalesce(m.caption, s.caption) AS caption,
                coalesce(max(image) OVER (PARTITION BY coalesce(path, image)), path) AS name
            FROM (FROM {view} WHERE run_id IN $1) m FULL JOIN scored s USING (run_id, path)
            WHERE CASE WHEN $2 IS NOT NULL THEN s.caption IS NOT NULL
                ELSE m.caption IS NOT NULL OR NOT $4 END
        )
        SELECT *, (SELECT count(DISTINCT name) FROM joined) AS total FROM joined
        QUALIFY dense_rank() OVER (ORDER BY name) <= {MOST_PHOTOS}
        ORDER BY name, list_position($1, run_id)""",
            list(names),
            dataset,
            metric,
            view == "captions",
        )
        if names
        else []
    )
    cards: dict[str, Card] = {}
    for row in rows:
        _add(cards.setdefault(row["name"], Card(row["name"])), names[row["run_id"]], row)
    return Collection(title, TITLES[metric], list(cards.values()), rows[0]["total"] if rows else 0)


def _add(card: Card, captioner: str, row: Mapping[str, Any]) -> None:
    if row["path"]:
        card.path, card.sha256 = row["path"], row["sha256"]
    card.references = row["reference_captions"] or card.references
    card.captions[captioner] = Shown(row["caption"], row["confidence"], row["score"], row["recipe"])
