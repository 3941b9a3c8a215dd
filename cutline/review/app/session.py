"""What the pages read and the decisions that they send, apart from HTTP."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import duckdb

from cutline.archive.items import people_lock, place_items
from cutline.errors import CutlineError, UsageError
from cutline.keywords.completion import Completion, complete, prepare, remarks_on, vocabularies_of
from cutline.review.catalogues.joining import join_ahead
from cutline.review.decisions import log
from cutline.review.decisions.changes import Recorded, record, undo
from cutline.review.decisions.states import states_of
from cutline.searching.search import Shard, like_image
from cutline.storage.schema.people import DECISIONS
from cutline.storage.tables import declared_tables
from cutline.storage.vectors import archive_vectors
from cutline.storage.workspace import Workspace

from .drafts import Draft, Drafts
from .requests import Decide, Undo
from .snapshot import Filters, Snapshot
from .team import Holds

_LOOK_SECONDS = 2.0
_LOCK_SECONDS = 20
_CHOICES = 300


class Stale(Exception):
    """No photo is any longer as the page showed it."""

    def __init__(self, first: Mapping[str, str]) -> None:
        self.first = first


@dataclass(frozen=True)
class DecisionResult:
    """What came of a decision or an undo. It counts files, as the pages' tabs do."""

    entries: list[str]
    photos: int
    """How many changed."""
    unchanged: int = 0
    conflicts: list[str] = field(default_factory=list)
    """The ids of those that had changed since the page showed them, and were left alone."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By its path within the archive, why it was left alone."""
    first: dict[str, str] = field(default_factory=dict)
    """By the id of a conflict, the other person who had decided on it meanwhile."""
    remarks: list[str] = field(default_factory=list)
    """On added keywords that are not in the vocabulary."""


class ReviewSession:
    """Shared by all who review. `author` is whoever started the app."""

    def __init__(self, workspace: Workspace, author: str | None) -> None:
        self.workspace, self.author = workspace, log.author_or_user(author)
        self.drafts, self.holds = Drafts(workspace), Holds()
        self._turn, self._writer = threading.RLock(), threading.Lock()
        self._loader = ThreadPoolExecutor(1)
        self._vectors: Future[list[Shard]]
        self._load()

    @contextmanager
    def reading(self, filters: Filters | None = None) -> Iterator[Snapshot]:
        """Yield the snapshot, with every decision so far and the table `alike` for `filters`.

        Only its caller may use `holds` meanwhile.
        """
        alike = None
        if filters and filters.like:
            with self.reading() as snapshot:
                found = snapshot.rows("FROM items WHERE id = $id", {"id": filters.like})
            example = found[0]["sha256"] if found else ""
            alike = example, like_image(self._vectors.result(), example)
        with self._turn:
            self._snapshot.catch_up()
            if alike:
                self._snapshot.set_likeness(*alike)
            yield self._snapshot

    def decide(self, person: str, asked: Decide) -> DecisionResult:
        with self._deciding() as snapshot:
            states = states_of(snapshot.rows, asked.photos)
            passed = {
                item: reason
                for item, state in states.items()
                if (reason := asked.why_passed_over(state))
            }
            wanted = [asked.change(i, states.get(i)) for i in asked.photos if i not in passed]
            done = record(self.workspace, snapshot.rows, wanted, person, asked.duplicates, states)
            first = _who_was_first(snapshot, person, done.conflicts, asked.since)
            added = [one for one in done.decisions if one.action == "add_keyword"]
            names = vocabularies_of(snapshot.rows, {one.path for one in added})
        skipped = {states[item].path: reason for item, reason in passed.items()} | done.skipped
        remarks = remarks_on([one.keyword or "" for one in added], self.workspace, names)
        return replace(self._outcome(done, len(asked.photos), skipped, first), remarks=remarks)

    def undo(self, person: str, asked: Undo) -> DecisionResult:
        """Each person undoes only their own decisions."""
        with self._deciding() as snapshot:
            rows = snapshot.rows(
                "SELECT item, author, list(entry) AS entries FROM raw.assigned WHERE entry IN "
                "(FROM unnest($entries)) AND $item IN ('', item) GROUP BY ALL",
                {"entries": asked.entries, "item": asked.photo},
            )
            if other := next((row["author"] for row in rows if row["author"] != person), None):
                raise UsageError(f"{other} decided that. Make a new decision in its place.")
            wanted = {row["item"]: row["entries"] for row in rows}
            done = undo(self.workspace, snapshot.rows, wanted, person)
            first = _who_was_first(snapshot, person, done.conflicts, max(asked.entries))
        return self._outcome(done, len(wanted), {}, first)

    def keep_drafts(self, person: str, changes: Mapping[str, Draft | None]) -> list[str]:
        """Return the ids of those that were dropped, since their photo has been forgotten."""
        with self._writing():
            photos = {draft.photo for draft in changes.values() if draft and draft.photo}
            with self.reading() as snapshot:
                known = snapshot.rows(
                    "FROM known WHERE item IN (FROM unnest($ids::VARCHAR[]))", {"ids": [*photos]}
                )
            gone = photos - {row["item"] for row in known}
            dropped = [name for name, draft in changes.items() if draft and draft.photo in gone]
            self.drafts.change(person, {**changes, **dict.fromkeys(dropped)})
        return dropped

    def hold(self, person: str, photos: Sequence[str]) -> list[str]:
        """Hold these photos for longer. Return the other people who have any of them by now."""
        with self.reading() as snapshot:
            rows = snapshot.rows(
                "SELECT object FROM places WHERE id IN (FROM unnest($ids::VARCHAR[]))",
                {"ids": photos},
            )
            objects, held = {row["object"] for row in rows}, self.holds.of_others(person)
            self.holds.take(person, objects)
        return sorted({held[one] for one in objects & held.keys()})

    def people(self) -> list[str]:
        """Whoever started the app, and then all who have decided anything."""
        with self.reading() as snapshot:
            rows = snapshot.rows("SELECT DISTINCT author FROM raw.assigned ORDER BY author")
        return list(dict.fromkeys([self.author, *(row["author"] for row in rows)]))

    def complete(self, typed: str, photo: str) -> tuple[list[Completion], str | None]:
        """Return the photo's vocabularies' terms, then others in use, and a remark on `typed`."""
        with self.reading() as snapshot:
            found = snapshot.rows("SELECT path FROM places WHERE id = $id", {"id": photo})
            names = vocabularies_of(snapshot.rows, [row["path"] for row in found])
        return complete(typed, self.workspace, names, self.keywords)

    def _outcome(
        self, done: Recorded, asked: int, skipped: Mapping[str, str], first: dict[str, str]
    ) -> DecisionResult:
        if done.conflicts and len(done.conflicts) == asked:
            raise Stale(first)
        return DecisionResult(
            [decision.entry for decision in done.decisions],
            len({decision.item for decision in done.decisions}),
            len(done.unchanged),
            done.conflicts,
            {path.removeprefix(f"{self.root}/"): reason for path, reason in skipped.items()},
            first,
        )

    def paths_of(self, sha256: str) -> list[str]:
        with self.reading() as snapshot:
            rows = snapshot.rows("SELECT path FROM places WHERE sha256 = $x", {"x": sha256})
        return [row["path"] for row in rows]

    def watch(self, stop: threading.Event) -> None:
        """Follow captioning runs and imports, and merge the log's shards, until told to stop."""
        pause = _LOOK_SECONDS
        while not stop.wait(pause):
            began = time.monotonic()
            # Whatever is in the way, such as a full disk, is tried again; the pages go on.
            with suppress(OSError, CutlineError, duckdb.Error):
                if self._other_shards() != self._loaded:
                    self._load()
                with self.workspace.lock("upkeep").acquire(timeout=0):
                    DECISIONS.store(self.workspace).compact()
            pause = max(_LOOK_SECONDS, 10 * (time.monotonic() - began))
        self._loader.shutdown(cancel_futures=True)

    def _load(self) -> None:
        with suppress(OSError):  # A workspace that cannot be written can still be looked through.
            place_items(self.workspace)
            join_ahead(self.workspace)
        shards, snapshot = self._other_shards(), Snapshot(self.workspace)
        folders = snapshot.rows("SELECT folder, count(*) AS count FROM places GROUP BY ALL")
        keywords = snapshot.rows(
            "SELECT term FROM (SELECT unnest(keywords) AS term FROM items) "
            f"GROUP BY term ORDER BY count(*) DESC, term LIMIT {_CHOICES}"
        )
        vocabularies = snapshot.rows("SELECT DISTINCT vocabulary FROM raw.vocabularies")
        with self._turn:
            self._snapshot, self._loaded = snapshot, shards
            self.root, self.folders = _folder_choices({r["folder"]: r["count"] for r in folders})
            self.keywords = sorted((row["term"] for row in keywords), key=str.lower)
            self._vectors = self._loader.submit(self._latest_vectors)
        self._loader.submit(prepare, self.workspace, [row["vocabulary"] for row in vocabularies])

    def _latest_vectors(self) -> list[Shard]:
        return [shard for space in archive_vectors(self.workspace)[:1] for shard in space.scan()]

    def _other_shards(self) -> set[str]:
        tables = (t for t in declared_tables(self.workspace) if t.name != DECISIONS.name)
        return {
            name for t in tables for store in t.stores(self.workspace) for name in store.names()
        }

    @contextmanager
    def _writing(self) -> Iterator[None]:
        # Threads take turns first, since waiting for the file's lock is done by polling.
        with self._writer, people_lock(self.workspace).acquire(timeout=_LOCK_SECONDS):
            yield

    @contextmanager
    def _deciding(self) -> Iterator[Snapshot]:
        with self._writing(), self.reading() as snapshot:
            yield snapshot


def _who_was_first(
    snapshot: Snapshot, person: str, items: Sequence[str], since: str
) -> dict[str, str]:
    """By item, the first other person to have decided on it after the entry `since`."""
    rows = items and snapshot.rows(
        """SELECT item, arg_min(author, entry) AS author FROM raw.assigned
        WHERE item IN (FROM unnest($items)) AND entry > $since AND author <> $person
        GROUP BY item""",
        {"items": items, "since": since, "person": person},
    )
    return {row["item"]: row["author"] for row in rows or ()}


def _folder_choices(counts: Mapping[str, int]) -> tuple[str, list[str]]:
    """Return the folder that holds every photo, and those within it, the shallowest first."""
    totals: Counter[str] = Counter()
    for folder, count in counts.items():
        parts = folder.split("/")
        totals.update({"/".join(parts[:depth]): count for depth in range(1, len(parts) + 1)})
    everything = sum(counts.values())
    root = max((f for f, count in totals.items() if count == everything), key=len, default="")
    inner = sorted((f for f in totals if len(f) > len(root)), key=lambda f: (f.count("/"), f))
    return root, inner
