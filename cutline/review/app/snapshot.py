"""An in-memory copy of `photos` that takes in each decision, and the filters that narrow it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import urlencode

import pyarrow as pa

from cutline.review.decisions.changes import can_undo, standing_entries
from cutline.review.decisions.states import rows_of
from cutline.searching.words import WordQuery, words_sql, written_sql
from cutline.storage.database import connect, open_database
from cutline.storage.kept_out import KeptOut
from cutline.storage.schema.people import DECISIONS
from cutline.storage.tables import schema_sql
from cutline.storage.workspace import Workspace

# Decisions read the same names here as they do in the workspace.
_COPIED = {
    "raw.undecided": "FROM raw.undecided WHERE is_placed",
    "raw.assigned": "FROM raw.assigned",
    "raw.vocabularies": "FROM raw.vocabularies",
    "raw.replacements": "FROM raw.replacements",
    "objects": "FROM raw.objects",
    "known": "SELECT DISTINCT item, sha256 FROM raw.item_places",
    "duplicates": "SELECT path, group_id FROM duplicates",
    "catalogue": "SELECT path, title, place, date FROM catalogue",
    "evidence": """SELECT recipe, sha256, caption, concepts, alternatives,
        retrieved[:16] AS retrieved, captioner, model
        FROM raw.results JOIN (
            SELECT recipe, any_value(captioner) AS captioner, any_value(model) AS model
            FROM runs WHERE kind = 'archive' GROUP BY recipe
        ) USING (recipe)""",
    # What people said of each picture whose path another has taken.
    "displaced": """SELECT item, coalesce(if(action = 'reject', NULL, decided_caption), description)
            AS caption
        FROM (SELECT DISTINCT displaced AS item FROM raw.placed)
        LEFT JOIN raw.decided USING (item) LEFT JOIN raw.records USING (item)""",
}
# Least trustworthy first: in doubt, no caption, the machine's by confidence, what people wrote.
# Nothing vouches for a caption without a confidence, so it comes before those that have one.
# The files of one object stay together, at the place of the least trustworthy.
_PLACES = """CREATE TABLE places AS
WITH ranked AS (
    SELECT item AS id, path, sha256, regexp_replace(path, '/[^/]*$', '') AS folder, group_id, title,
        place, date, coalesce(object, item) AS object, row_number() OVER (
            ORDER BY doubt IS NULL, coalesce(catalogue, sidecar, embedded) IS NOT NULL,
                machine_caption IS NOT NULL, confidence NULLS FIRST, path
        ) AS trust
    FROM raw.undecided LEFT JOIN duplicates USING (path) LEFT JOIN catalogue USING (path)
    LEFT JOIN objects USING (item)
),
grouped AS (
    SELECT * REPLACE (min(trust) OVER own AS trust), count(*) OVER own AS sides,
        row_number() OVER (own ORDER BY parse_filename(path, true), path) AS side
    FROM ranked WINDOW own AS (PARTITION BY object)
)
SELECT * EXCLUDE (trust), row_number() OVER (ORDER BY trust, side) AS position FROM grouped"""
_ITEMS = f"""SELECT p.*, places.* EXCLUDE (path, sha256),
    raw.review_state(flag, status, source) AS state,
    state <> 'todo' AND alt_status = 'unreviewed' AS needs_alt_text,
    [lower(term) FOR term IN keywords] AS terms,
    {words_sql(written_sql("shown", "places"))} AS words
FROM focus.raw.reviewed p JOIN places USING (path)"""
_ALIKE = """CREATE OR REPLACE TABLE alike AS SELECT sha256, row_number() OVER (
    ORDER BY sha256 <> $example, score DESC, sha256
) AS likeness FROM (
    SELECT sha256, max(score) AS score FROM given SEMI JOIN places USING (sha256) GROUP BY sha256
    ORDER BY sha256 <> $example, score DESC, sha256 LIMIT 200
)"""
_FOCUS = """CREATE OR REPLACE TABLE focus.raw.undecided AS FROM raw.undecided {0};
CREATE OR REPLACE TABLE focus.raw.assigned AS FROM raw.assigned {0}"""
STATES = {
    "todo": "To review",
    "alt": "Alt text",
    "approved": "Approved",
    "edited": "Edited",
    "rejected": "Rejected",
    "people": "By people",
    "all": "All",
}
"""The tabs. A photo whose alt text alone waits is under the first two, and under its caption's."""
_FORGET = """CREATE OR REPLACE TABLE gone AS SELECT item FROM known ANTI JOIN given USING (sha256);
DELETE FROM places WHERE id IN (FROM gone);
""" + ";".join(
    f"DELETE FROM {table} WHERE item IN (FROM gone)"
    for table in ("items", "known", "displaced", "raw.undecided")
)


class Snapshot:
    """One thread at a time may use it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._last_takedown = workspace, ""
        self._log = DECISIONS.store(workspace)
        self._shards = set(self._log.names())
        self._db = db = open_database(":memory:")
        db.execute("CREATE SCHEMA raw; ATTACH ':memory:' AS focus; CREATE SCHEMA focus.raw")
        with connect(workspace) as source:
            for name, sql in _COPIED.items():
                self._run(f"CREATE TABLE {name} AS FROM given", source.sql(sql).to_arrow_table())
            self.uncompared: int = source.execute("FROM raw.uncompared").fetchall()[0][0]
        # The workspace's own rules are run on the items in `focus`, so precedence is stated once.
        decided, reviewed = schema_sql("13_decided.sql"), schema_sql("14_reviewed.sql")
        db.execute(_FOCUS.format(""))
        db.execute(f"USE focus; {decided}; {reviewed}; USE memory; {decided}")
        db.execute(schema_sql("12_replacements.sql") + schema_sql("14_state.sql"))
        db.execute(f"{_PLACES}; CREATE TABLE items AS {_ITEMS} ORDER BY position")
        db.execute("CREATE VIEW raw.reviewed AS FROM items")

    def rows(self, sql: str, values: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        """Query `items`, which has each row of `photos` and what the pages need beside it."""
        return rows_of(self._db, sql, values or {})

    def keep(self, name: str, sql: str, values: Mapping[str, object]) -> None:
        """Put a query's rows in the table `name`, for the queries that follow."""
        self._db.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}", values)

    def catch_up(self) -> None:
        """Take in the takedowns and the decisions that any process has recorded since."""
        if (kept_out := KeptOut.of(self._workspace)).last != self._last_takedown:
            images = self._db.sql("SELECT sha256 FROM known").to_arrow_table()
            self._run(_FORGET, kept_out.admitted(images))
            self._last_takedown = kept_out.last
        if len(unread := self._unread()):
            # A merged shard has entries that are known, and those of format 2 have no item.
            self._run(
                "CREATE OR REPLACE TABLE touched AS SELECT DISTINCT * "
                "FROM given ANTI JOIN raw.assigned USING (entry) WHERE item IS NOT NULL",
                unread,
            )
            self._db.execute(
                f"""INSERT INTO raw.assigned BY NAME FROM touched;
                {_FOCUS.format("SEMI JOIN touched USING (item)")};
                BEGIN; DELETE FROM items WHERE item IN (SELECT item FROM touched);
                INSERT INTO items {_ITEMS}; COMMIT"""
            )

    def history(self, item: str, person: str) -> list[dict[str, Any]]:
        """Return an item's entries, newest first, and whether `person` can undo each."""
        standing = standing_entries(self.rows, [item])[item]
        entries = self.rows("FROM raw.applied WHERE item = $x ORDER BY entry DESC", {"x": item})
        for entry in entries:
            is_own = entry["author"] == person and not entry["undone"]
            entry["can_undo"] = is_own and can_undo(standing, [entry["entry"]])
        return entries

    def replaced(self, texts: list[str], path: str) -> list[str]:
        """The machine's texts for a photo, as the rules of `cutline replace` leave them."""
        sql = """SELECT raw.replaced_words(said, $path, rules) AS text
            FROM unnest($texts) WITH ORDINALITY AS given(said, place),
                raw.rule_list('raw.rules', false) ORDER BY place"""
        return [row["text"] for row in self.rows(sql, {"texts": texts, "path": path})]

    def last_entry(self) -> str:
        return str(self.rows("SELECT max(entry) AS entry FROM raw.assigned")[0]["entry"] or "")

    def set_likeness(self, example: str, scores: pa.Table) -> None:
        """Fill the table `alike`, in which a lower `likeness` is more like the image `example`."""
        self._run(_ALIKE, scores, example=example)

    def _unread(self) -> pa.Table:
        parts = [self._log.schema.empty_table()]
        while names := set(self._log.names()) - self._shards:  # Again, as a merge may be under way.
            self._shards |= names
            read = (self._log.read_shard(self._log.folder / name) for name in sorted(names))
            parts += [rows for rows in read if rows is not None]
        return pa.concat_tables(parts)

    def _run(self, sql: str, given: pa.Table, **values: object) -> None:
        self._db.register("given", given)
        self._db.execute(sql, values)
        self._db.unregister("given")


@dataclass(frozen=True)
class Filters:
    status: str = "todo"
    folder: str = ""
    keyword: str = ""
    words: str = ""
    like: str = ""
    """A photo's id: show those that look like it, the most alike first."""
    twins: str = ""
    """A photo's id: show it and its duplicates."""
    sides: str = ""
    """A photo's id: show all the files of its object."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Filters":
        given = {f.name: query[f.name].strip() for f in fields(cls) if query.get(f.name)}
        status = given.pop("status", "").replace("unreviewed", "todo")
        return cls(status if status in STATES else "todo", **given)

    @property
    def is_narrowed(self) -> bool:
        return self != Filters(self.status)

    @property
    def is_dealt(self) -> bool:
        """Whether it lists work to be done, of which each person gets their own."""
        return self.status in ("todo", "alt")

    def is_for_alt_text(self, item: Mapping[str, Any]) -> bool:
        """Whether Approve and Reject leave this photo's caption alone, as it needs no review."""
        return self.is_dealt and item["state"] != "todo" and not item["alt_follows"]

    def instead(self, **others: str) -> "Filters":
        """For a link that starts a new search, whose results the present filters would hide."""
        return Filters(**{"status": self.status} | others)

    def url(self, page: str, /, **changes: object) -> str:
        values = {name: value for name, value in (vars(self) | changes).items() if value}
        if values.get("status") == "todo":
            del values["status"]
        return f"{page}?{urlencode(values)}" if values else page

    def sql(self) -> tuple[str, dict[str, object]]:
        """Return a query of the items that pass all but `status`, each with its `rank`."""
        conditions, values = ["true"], dict[str, object]()
        for name, condition in {
            "folder": "starts_with(path, $folder || '/')",
            "keyword": "list_contains(terms, lower($keyword))",
            "twins": "group_id = (SELECT group_id FROM items WHERE id = $twins)",
            "sides": "object = (SELECT object FROM items WHERE id = $sides)",
        }.items():
            if value := getattr(self, name):
                conditions.append(condition)
                values[name] = value
        if self.words:
            condition, words = WordQuery.of(self.words).sql()
            conditions.append(condition)
            values |= words
        source = "position AS rank FROM items"
        if self.like:
            source = "(likeness << 32) + position AS rank FROM items JOIN alike USING (sha256)"
        return f"SELECT items.*, {source} WHERE {' AND '.join(conditions)}", values
