"""What the queue and the grid show."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cutline.captioners.base import Caption
from cutline.captioners.explanation import explain
from cutline.language.words import as_caption, words

from .session import ReviewSession
from .snapshot import STATES, Filters, Snapshot

Item = dict[str, Any]
"""A row of the snapshot's `items`."""

PAGE = 48
_UPCOMING = 6
_ALTERNATIVES = 5
_WRITERS = {
    "catalogue": "It is the description in your catalogue",
    "sidecar": "Someone wrote it in the photo's sidecar",
    "embedded": "Someone wrote it inside the photo's file",
}
_DOUBTS = ("replaced", "shared sidecar")
_SIDES = 4
_MATCHING = """SELECT position, state, needs_alt_text, rank, holder FROM ({0})
LEFT JOIN (
    SELECT unnest($objects::VARCHAR[]) AS object, unnest($holders::VARCHAR[]) AS holder
) USING (object)"""
_IS_UNDER = "({0} IN (state, 'all') OR needs_alt_text AND {0} IN ('todo', 'alt'))"
_LISTED = f"FROM matching WHERE {_IS_UNDER.format('$status')} AND holder IS NULL"
_COUNTS = f"""SELECT status, holder, sum(count)::BIGINT AS count
FROM (SELECT state, needs_alt_text, holder, count(*) AS count FROM matching GROUP BY ALL),
    unnest($tabs) AS tabs(status)
WHERE {_IS_UNDER.format("status")} GROUP BY ALL"""
_NOT_OF_OTHERS = f"""AND ({_IS_UNDER.format("$own")} OR position NOT IN (
    SELECT position FROM raw.assigned JOIN places ON id = item
    GROUP BY position HAVING arg_max(author, entry) <> $person
))"""


def neighbour(
    session: ReviewSession, person: str, filters: Filters, photo: str = "", forward: bool = True
) -> str | None:
    """Deal the queue's first photo, or the one after or before `photo`, and return its id.

    Going on wraps round, for those that were skipped. Going back also finds those that this
    person has decided.
    """
    with _matching(session, person, filters) as snapshot:
        if forward:
            found = _following(snapshot, filters, photo, 1)
        else:
            found = _preceding(snapshot, person, filters, photo)
        if found:
            session.holds.take(person, [found[0]["object"]])
    return found[0]["id"] if found else None


def queue(session: ReviewSession, person: str, filters: Filters, photo: str) -> dict[str, Any]:
    with _matching(session, person, filters) as snapshot:
        page = _common(session, person, snapshot, filters)
        found = snapshot.rows("FROM items WHERE id = $id", {"id": photo})
        session.holds.take(person, [row["object"] for row in found])
        if not found:
            return page
        item = found[0]
        # The run that made the text shown explains it, whatever has been run since.
        evidence = snapshot.rows(
            """FROM evidence WHERE sha256 IN ($sha256, $decided_sha256)
                AND (caption = $shown OR (sha256 = $sha256 AND recipe = $recipe))
            ORDER BY caption = $shown DESC, recipe = $recipe DESC LIMIT 1""",
            {name: item[name] for name in ("sha256", "decided_sha256", "shown", "recipe")},
        )
        displaced = snapshot.rows(
            "FROM displaced WHERE item = $item",
            {"item": item["displaced"] if item["flag"] == "replaced" else ""},
        )
        upcoming = _following(snapshot, filters, photo, _UPCOMING)
        twins = snapshot.rows(
            "SELECT sha256 FROM items WHERE group_id = $group AND id <> $id ORDER BY path LIMIT 4",
            {"group": item["group_id"], "id": photo},
        )
        copies = _copies(snapshot, found)
        sides = _sides(snapshot, item)
        history = snapshot.history(photo, person)
        made = Caption.from_row(evidence[0] | {"confidence": None}) if evidence else None
        others = [as_caption(one.text) for one in made.evidence.alternatives] if made else []
        mended, *others = snapshot.replaced([made.text if made else "", *others], item["path"])
    if made:  # A stored confidence may be on an older scale, which the views leave out.
        is_current = mended == item["machine_caption"]
        made = replace(made, confidence=item["confidence"] if is_current else None)
    why = explain(made, evidence[0]["captioner"], evidence[0]["model"]) if made else []
    earlier = [row["caption"] for row in displaced if row["caption"]]
    return page | {
        "item": item,
        "upcoming": [one for one in upcoming if one["id"] != photo],
        "twins": twins,
        "sides": sides,
        "copies": copies,
        "history": history,
        "for_alt_text": (for_alt_text := filters.is_for_alt_text(item)),
        "alternatives": _alternatives(item, earlier, others, for_alt_text),
        "why": why,
        "explained": made and made.text,
        "is_mended": made and mended != made.text,
        "writer": _WRITERS.get(item["source"]),
    }


def grid(
    session: ReviewSession, person: str, filters: Filters, place: Mapping[str, str]
) -> dict[str, Any]:
    """`place` has a `page`, or ids: `after`, `before`, or `first` and `last`.

    Pages are bounded by photos, so that a decision moves none from the next page onto this one.
    """
    with _matching(session, person, filters) as snapshot:
        page = _common(session, person, snapshot, filters)
        total = page["counts"][filters.status] - page["with_others"].total()

        def ahead_of(bound: str, itself: bool = False) -> int | None:
            if (rank := _rank(snapshot, filters, place.get(bound, ""))) is None:
                return None
            sql = f"SELECT count(*) AS count {_LISTED} AND rank < {rank + itself}"
            return int(snapshot.rows(sql, {"status": filters.status})[0]["count"])

        start, end = ahead_of("first"), ahead_of("last", itself=True)
        bounds = {name: place.get(name) for name in ("first", "last")}
        if start is None or end is None or not 0 <= end - start <= PAGE:
            start = _start(place, total, ahead_of("after", itself=True), ahead_of("before"))
            end, bounds = start + PAGE, {}
        items = _listed(
            snapshot, "items", f"ORDER BY rank LIMIT {end - start} OFFSET {start}", filters.status
        )
        copies = _copies(snapshot, items)
        if filters.is_dealt:
            session.holds.take(person, [item["object"] for item in items])
    if items and not bounds:
        bounds = {"first": items[0]["id"], "last": items[-1]["id"]}
    return page | {
        "items": items,
        "copies": copies,
        "total": total,
        "start": start,
        "bounds": bounds,
    }


@contextmanager
def _matching(session: ReviewSession, person: str, filters: Filters) -> Iterator[Snapshot]:
    """Fill the table `matching`, so that a page searches the photos once.

    It has a `holder` for each photo that is not dealt to this person.
    """
    sql, values = filters.sql()
    with session.reading(filters) as snapshot:
        held = session.holds.of_others(person) if filters.is_dealt else {}
        values |= {"objects": [*held], "holders": [*held.values()]}
        snapshot.keep("matching", _MATCHING.format(sql), values)
        yield snapshot


def _common(
    session: ReviewSession, person: str, snapshot: Snapshot, filters: Filters
) -> dict[str, Any]:
    counts, with_others = dict.fromkeys(STATES, 0), Counter[str]()
    for row in snapshot.rows(_COUNTS, {"tabs": [*STATES]}):
        counts[row["status"]] += row["count"]
        if row["holder"] and row["status"] == filters.status:
            with_others[row["holder"]] += row["count"]
    example = filters.like or filters.twins or filters.sides
    found = snapshot.rows("FROM items WHERE id = $id", {"id": example}) if example else []
    return {
        "session": session,
        "person": person,
        "held": session.holds.of_others(person),
        "with_others": with_others,
        "since": snapshot.last_entry(),
        "filters": filters,
        "counts": counts,
        "example": found[0] if found else None,
        "lacks_vector": bool(filters.like and found and not snapshot.rows("FROM alike LIMIT 1")),
        "uncompared": snapshot.uncompared,
    }


def _start(place: Mapping[str, str], total: int, after: int | None, before: int | None) -> int:
    """Return how many photos come before the page. One past the end is the last page."""
    if before is not None:
        return max(0, before - PAGE)
    if after is not None:
        return after if after < total else max(0, total - PAGE)
    asked = place.get("page", "")
    number = int(asked[:18]) if asked.isdecimal() else 1
    return PAGE * max(0, min(number - 1, (total - 1) // PAGE))


def _rank(snapshot: Snapshot, filters: Filters, photo: str) -> int | None:
    """A decision may have taken the photo out of the filter, but not out of the order."""
    sql, _ = Filters(like=filters.like).sql()
    found = photo and snapshot.rows(f"SELECT rank FROM ({sql}) WHERE id = $id", {"id": photo})
    return int(found[0]["rank"]) if found else None


def _following(snapshot: Snapshot, filters: Filters, photo: str, count: int) -> list[Item]:
    rank = _rank(snapshot, filters, photo) or -1
    order = f"ORDER BY rank <= {rank}, rank LIMIT {count}"
    return _listed(snapshot, "places", order, filters.status)


def _preceding(snapshot: Snapshot, person: str, filters: Filters, photo: str) -> list[Item]:
    order = f"AND rank < {_rank(snapshot, filters, photo) or -1} ORDER BY rank DESC LIMIT 1"
    if not filters.is_dealt:
        return _listed(snapshot, "places", order, filters.status)
    choice = f"{_NOT_OF_OTHERS} {order}"
    return _listed(snapshot, "places", choice, "all", own=filters.status, person=person)


def _sides(snapshot: Snapshot, item: Item) -> list[Item]:
    """The other files of its object, from the next one round."""
    sql = f"""FROM items WHERE object = $object AND side <> $side
        ORDER BY side < $side, side LIMIT {_SIDES}"""
    own = {name: item[name] for name in ("object", "side")}
    return snapshot.rows(sql, own) if item["sides"] > 1 else []


def _listed(snapshot: Snapshot, table: str, choice: str, status: str, **values: str) -> list[Item]:
    """`table` is `items`, or `places`, which has less of each photo and is quicker."""
    chosen = snapshot.rows(f"SELECT position {_LISTED} {choice}", {"status": status, **values})
    wanted = {"at": [row["position"] for row in chosen]}
    sql = f"FROM {table} WHERE position IN (FROM unnest($at::BIGINT[]))"
    return sorted(snapshot.rows(sql, wanted), key=lambda row: wanted["at"].index(row["position"]))


def _copies(snapshot: Snapshot, items: list[Item]) -> dict[str, int]:
    """By group, how many duplicates each of its photos has."""
    groups = [item["group_id"] for item in items if item["group_id"]]
    sql = "SELECT group_id, count(*) - 1 AS count FROM items WHERE group_id IN $groups GROUP BY ALL"
    rows = snapshot.rows(sql, {"groups": groups}) if groups else []
    return {row["group_id"]: row["count"] for row in rows}


def _alternatives(
    item: Item, earlier: list[str], others: list[str], for_alt_text: bool
) -> list[tuple[str, str]]:
    """Return each text that differs from the one shown, with its source."""
    offered = [(item[source], source) for source in _WRITERS]
    offered += [(text, "displaced") for text in earlier]
    # A sidecar's text that is withheld from this photo may be right for it after all.
    offered += [(text, "sidecar") for text in item["file_texts"] if item["flag"] in _DOUBTS]
    offered += [(text, "machine") for text in (item["machine_caption"], *others)]
    shown = (item["shown"], item["shown_alt_text"] if for_alt_text else None)
    found = {tuple(words(text or "")): ("", "") for text in shown}
    for text, source in offered:
        if text:
            found.setdefault(tuple(words(text)), (text, source))
    return [one for one in found.values() if one[0]][:_ALTERNATIVES]
