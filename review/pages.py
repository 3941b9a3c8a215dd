"""What the queue and the grid show."""

from typing import Any

from ..captioners.explanation import explain, stored_caption
from ..language.words import as_caption, words
from .desk import Desk, Item
from .filters import Filters
from .snapshot import Snapshot

PAGE = 48
_UPCOMING = 6
_ALTERNATIVES = 5
_WRITERS = {
    "catalogue": "It is the description in your catalogue",
    "sidecar": "Someone wrote it in the photo's sidecar",
    "embedded": "Someone wrote it inside the photo's file",
}


def neighbour(desk: Desk, filters: Filters, photo: str = "", forward: bool = True) -> str | None:
    """Return the id of the queue's first photo, or of the one after or before `photo`.

    Going on wraps round, for those that were skipped. Going back also finds those just decided.
    """
    with desk.reading(filters) as snapshot:
        status = "all" if filters.status == "todo" and not forward else filters.status
        found = _following(snapshot, filters, status, photo, forward, 1)
    return found[0]["id"] if found else None


def queue(desk: Desk, filters: Filters, photo: str) -> dict[str, Any]:
    with desk.reading(filters) as snapshot:
        page = _common(desk, snapshot, filters)
        if not (found := snapshot.rows("FROM items WHERE id = $id", {"id": photo})):
            return page
        item = found[0]
        evidence = snapshot.rows(
            "FROM whole.evidence WHERE sha256 = $sha256 AND recipe = $recipe LIMIT 1",
            {"sha256": item["sha256"], "recipe": item["recipe"]},
        )
        upcoming = _following(snapshot, filters, filters.status, photo, True, _UPCOMING)
        twins = snapshot.rows(
            "FROM items WHERE group_id = $group AND id <> $id ORDER BY path",
            {"group": item["group_id"], "id": photo},
        )
        history = snapshot.history(item["sha256"])
    made = stored_caption(evidence[0]) if evidence else None
    others = [as_caption(one.text) for one in made.evidence.alternatives] if made else []
    why = explain(made, item["captioner"], item["model"]) if made else []
    return page | {
        "item": item,
        "upcoming": [one for one in upcoming if one["id"] != photo],
        "twins": twins,
        "history": history,
        "alternatives": _distinct(item, [item["proposed"], item["machine_caption"], *others]),
        "why": why,
        "writer": _WRITERS.get(item["proposed_by"]),
    }


def grid(desk: Desk, filters: Filters, number: int) -> dict[str, Any]:
    with desk.reading(filters) as snapshot:
        page = _common(desk, snapshot, filters)
        pages = max(1, -(-page["counts"][filters.status] // PAGE))
        number = min(max(1, number), pages)
        sql, values = filters.sql()
        items = snapshot.rows(
            f"FROM ({sql}) WHERE $status IN (state, 'all') ORDER BY rank "
            f"LIMIT {PAGE} OFFSET {(number - 1) * PAGE}",
            values | {"status": filters.status},
        )
    return page | {"items": items, "number": number, "pages": pages}


def _common(desk: Desk, snapshot: Snapshot, filters: Filters) -> dict[str, Any]:
    sql, values = filters.sql()
    rows = snapshot.rows(f"SELECT state, count(*) AS count FROM ({sql}) GROUP BY state", values)
    counts = dict.fromkeys(("todo", "approved", "edited", "rejected", "people"), 0)
    counts |= {row["state"]: row["count"] for row in rows}
    example = filters.like or filters.twins
    found = snapshot.rows("FROM items WHERE id = $id", {"id": example}) if example else []
    return {
        "desk": desk,
        "filters": filters,
        "counts": counts | {"all": sum(counts.values())},
        "reviewed": counts["approved"] + counts["edited"] + counts["rejected"],
        "example": found[0] if found else None,
    }


def _following(
    snapshot: Snapshot, filters: Filters, status: str, photo: str, forward: bool, count: int
) -> list[Item]:
    sql, values = filters.sql()
    own = snapshot.rows(f"SELECT rank FROM ({sql}) WHERE id = $id", values | {"id": photo})
    # A decision may have taken the photo out of the filter, but not out of the order.
    if photo and not (own or filters.like):
        own = snapshot.rows("SELECT position AS rank FROM items WHERE id = $id", {"id": photo})
    order = "rank <= $rank, rank" if forward else "rank DESC"
    return snapshot.rows(
        f"SELECT id, sha256, path FROM ({sql}) WHERE $status IN (state, 'all') "
        f"AND ({forward} OR rank < $rank) ORDER BY {order} LIMIT {count}",
        values | {"status": status, "rank": own[0]["rank"] if own else -1},
    )


def _distinct(item: Item, texts: list[str | None]) -> list[str]:
    found = {tuple(words(item["caption"] or item["proposed"] or "")): ""}
    for text in filter(None, texts):
        found.setdefault(tuple(words(text)), text)
    return [text for text in found.values() if text][:_ALTERNATIVES]
