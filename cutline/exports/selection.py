"""Which photos an export covers, and with which caption. It starts from `raw.reviewed`."""

from dataclasses import dataclass, fields
from itertools import takewhile

from duckdb import DuckDBPyConnection as Connection

from cutline.archive.sources import UNDER
from cutline.errors import UsageError, unknown_name
from cutline.progress import notice

STATUSES = {
    "approved": ("approved", "edited"),
    "edited": ("edited",),
    "unreviewed": ("unreviewed",),
}
CHOICES = ("current", "machine", "original", "best")
SCORE_COLUMNS = "score, machine_caption, machine_score, original_caption, original_score"

_SCORE_THEM = "Run `cutline caption PATH --stage score` first."
_MAKER = ("confidence", "captioner", "memory", "model", "recipe", "run_id")
# The maker's columns are null beside a person's text, and a doubtful caption is as good as none.
_SELECTED = f"""CREATE TEMPORARY TABLE selected AS
SELECT * REPLACE (
    {", ".join(f"if(caption = machine_caption, {name}, NULL) AS {name}" for name in _MAKER)},
    if($least IS NULL OR confidence >= $least, machine_caption, NULL) AS machine_caption,
    coalesce(keywords, []) AS keywords,
    if(alt_status <> 'unreviewed' OR $takes_unreviewed AND ($least IS NULL OR confidence >= $least),
        alt_text, NULL) AS alt_text
), concat_ws(', ', captioner, model) AS maker,
    -- Whether it is exported for its alt text, even if not for its caption.
    alt_action IS NOT NULL AND ($statuses IS NULL OR alt_text IS NULL
        OR alt_status IN $statuses::VARCHAR[]) AS has_own_alt_text
FROM ({{photos}}) WHERE {UNDER} AND ($archive IS NULL OR archive = $archive)"""
_CHOSEN = """CREATE TEMPORARY TABLE chosen AS FROM selected
WHERE caption IS NOT NULL AND ($1 IS NULL OR status IN $1::VARCHAR[])"""
_DOUBTFUL = """DELETE FROM chosen WHERE source = 'machine' AND machine_caption IS NULL
RETURNING confidence"""
# The photos as they would be, had this run or captioner been the last.
_INSTEAD = f"""WITH joined AS (
    SELECT p.* REPLACE (
        m.caption AS machine_caption,
        {", ".join(f"m.{name} AS {name}" for name in ("path", "sha256", *_MAKER))}
    ), p.source <> 'machine' AND ({{counts}}) AS is_persons
    FROM {{view}} m LEFT JOIN raw.reviewed p ON p.path = m.path AND p.sha256 = m.sha256
    WHERE ($captioner IS NULL OR m.captioner = $captioner) AND ($run IS NULL OR m.run_id = $run)
)
SELECT * REPLACE (
    if(is_persons, caption, machine_caption) AS caption, if(is_persons, decision, NULL) AS decision,
    if(is_persons, source, 'machine') AS source, if(is_persons, status, 'unreviewed') AS status,
    if(keeps_alt_text, alt_status, 'unreviewed') AS alt_status,
    if(keeps_alt_text, alt_text, raw.with_lettering(machine_caption, raw.lettering(sure_text)))
        AS alt_text
) FROM (
    SELECT *, alt_action IS NOT NULL OR list_contains(rejected, machine_caption)
        OR is_persons AND (is_reviewers OR alt_follows) AS keeps_alt_text
    FROM joined
)"""
_REPLACED = """(SELECT * REPLACE (raw.replaced_words(caption, path, rules) AS caption)
FROM {}, raw.rule_list('raw.rules', false))"""
# A table of one run is for comparing that run, so no rule applies, and review counts only where it
# judged those words.
_SAME_WORDS = """m.caption IN (p.caption, p.decided_caption) OR p.status = 'rejected' AND (
    list_contains(p.decided_texts, m.caption) OR list_contains(p.rejected, m.caption)
)"""
_BY_PICK = "CASE pick WHEN 'original' THEN {} WHEN 'machine' THEN {} ELSE {} END"
_SCORED = f"""CREATE OR REPLACE TEMPORARY TABLE chosen AS
WITH known AS MATERIALIZED (FROM raw.path_scores),
offered AS (
    SELECT c.*, s.score, m.score AS machine_score, o.score AS original_score,
        t.caption AS original_caption, t.source AS original_source,
        CASE WHEN c.source = 'review' THEN 'current' WHEN $choose <> 'best' THEN $choose
            WHEN o.score >= coalesce(m.score, -1) THEN 'original' ELSE 'machine' END AS pick
    FROM chosen c
    LEFT JOIN original_captions t ON t.path = c.path AND t.sha256 = c.sha256
    LEFT JOIN known s ON s.path = c.path AND s.sha256 = c.sha256 AND s.caption = c.caption
    LEFT JOIN known m ON m.path = c.path AND m.sha256 = c.sha256 AND m.caption = c.machine_caption
    LEFT JOIN known o ON o.path = t.path AND o.caption = t.caption
)
SELECT * REPLACE (
    {_BY_PICK.format("original_caption", "machine_caption", "caption")} AS caption,
    {_BY_PICK.format("original_source", "'machine'", "source")} AS source,
    {_BY_PICK.format("original_score", "machine_score", "score")} AS score,
    {", ".join(f"if(pick = 'original', NULL, {name}) AS {name}" for name in _MAKER)}
) FROM offered"""
_SCORE_COUNTS = """SELECT count(*), count(*) FILTER (caption IS NULL),
    count(*) FILTER (caption IS NOT NULL AND score IS NULL AND source <> 'review'),
    count(*) FILTER (score < $1 AND source <> 'review'), max(score)
FROM chosen"""
_ILL_FITTING = """DELETE FROM chosen
WHERE caption IS NULL OR $1 IS NOT NULL AND source <> 'review' AND coalesce(score < $1, true)"""
# Under --overwrite, the machine's caption takes the place of a person's, so it must pass too.
_NO_REPLACEMENT = """UPDATE chosen SET machine_caption = NULL,
    alt_text = if(alt_status = 'unreviewed' AND $1 IS NOT NULL, NULL, alt_text)
WHERE coalesce(machine_score < $1, true)"""


@dataclass(frozen=True)
class Selection:
    """The options of `export` that choose captions."""

    captioner: str | None = None
    run: str | None = None
    under: str = ""
    min_confidence: float | None = None
    status: str | None = None
    archive: str | None = None
    min_score: float | None = None
    choose: str = "current"

    def __post_init__(self) -> None:
        if self.status is not None and self.status not in STATUSES:
            raise unknown_name("status", self.status, STATUSES)
        if self.choose not in CHOICES:
            raise unknown_name("choice of caption", self.choose, CHOICES)
        if self.min_score is not None and not -1 <= self.min_score <= 1:
            raise UsageError(
                f"--min-score cannot be {self.min_score}. A score is a cosine, from -1 to 1."
            )

    @property
    def is_scored(self) -> bool:
        return self.min_score is not None or self.choose != "current"

    @property
    def takes_rejected(self) -> bool:
        """Whether the keywords of a photo whose caption was rejected are among what is asked."""
        return self == Selection(under=self.under, archive=self.archive)

    def apply(self, connection: Connection, per_photo: bool, allow_empty: bool) -> None:
        """Fill the temporary table `selected` with the photos, and `chosen` with those to export.

        `per_photo` is for exports that write a file for each photo.
        """
        photos = "FROM raw.reviewed"
        values: dict[str, object] = {"under": self.under, "archive": self.archive}
        values["least"] = self.min_confidence
        statuses = self.status and STATUSES[self.status]
        values |= {"statuses": statuses, "takes_unreviewed": takes_unreviewed(self.status)}
        if self.run or self.captioner:
            if self.run and not per_photo:
                photos = _INSTEAD.format(view=self._view, counts=_SAME_WORDS)
            else:
                photos = _INSTEAD.format(view=_REPLACED.format(self._view), counts="true")
            values |= {"run": self.run, "captioner": self.captioner}
        connection.execute(_SELECTED.format(photos=photos), values)
        connection.execute(_CHOSEN, [statuses])
        doubtful = connection.execute(_DOUBTFUL).fetchall()
        if unknown := doubtful.count((None,)):
            notice(
                f"{unknown:,} captions have no confidence, as their captioner gives none, and are "
                "left out. Drop --min-confidence, or review them."
            )
        # With everything rejected, an export that is left empty replaces the one that had them.
        excuse = "true" if allow_empty else "status = 'rejected' OR has_own_alt_text"
        if not (count(connection, "chosen") or count(connection, "selected", excuse)):
            raise self._nothing(connection)

    def apply_scores(self, connection: Connection, per_photo: bool) -> None:
        """Give `chosen` its `SCORE_COLUMNS`, and narrow it. What review passed always stays."""
        connection.execute(_SCORED, {"choose": self.choose})
        least, kind = [self.min_score], "an original" if self.choose == "original" else "a machine"
        [(total, bare, unscored, low, top)] = connection.execute(_SCORE_COUNTS, least).fetchall()
        if total and bare == total:
            raise UsageError(f"No photo has {kind} caption. Leave --choose out.")
        if unscored and top is None and (self.min_score is not None or self.choose == "best"):
            raise UsageError(f"None of these captions has a score. {_SCORE_THEM}")
        connection.execute(_ILL_FITTING, least)
        if per_photo:
            connection.execute(_NO_REPLACEMENT, least)
        if low and not count(connection, "chosen"):
            raise UsageError(
                f"No caption matches --min-score {self.min_score}. The highest score is {top}."
            )
        if bare:
            notice(f"Left out, for want of {kind} caption: {bare:,}.")
        if low:
            notice(f"Left out, for a score under {self.min_score}: {low:,} of {total:,}.")
        if unscored and self.min_score is not None:
            notice(f"Left out, for want of a score: {unscored:,}. {_SCORE_THEM}")

    def root(self, connection: Connection) -> str:
        """The folder that names are relative to: `under`, else the deepest that holds them all."""
        # Review and filters must not move it, or the next export would land somewhere else.
        [(first, last)] = connection.execute("SELECT min(path), max(path) FROM selected").fetchall()
        if self.under:
            return str(first[: first.index("/", len(self.under)) + 1])
        pairs = zip(first.split("/")[:-1], last.split("/")[:-1], strict=False)
        return "".join(f"{part}/" for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    @property
    def _view(self) -> str:
        return "run_captions" if self.run else "captions"

    def _nothing(self, connection: Connection) -> UsageError:
        if self.run and not connection.execute("FROM runs WHERE run_id = ?", [self.run]).fetchall():
            return UsageError(f'Unknown run {self.run!r}. List them: cutline sql "FROM runs"')
        found = connection.execute(f"SELECT DISTINCT captioner FROM {self._view}").fetchall()
        if not (used := [name for (name,) in found]):
            return UsageError(
                "This workspace has no captions yet. Run `cutline caption PATH` first."
            )
        if self.captioner and self.captioner not in used:
            return unknown_name("captioner", self.captioner, used)
        given = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        filters = " ".join(f"--{name.replace('_', '-')} {getattr(self, name)}" for name in given)
        return UsageError(f"No caption matches {filters}. Widen that, or caption more photos.")


def takes_unreviewed(status: str | None) -> bool:
    return status in (None, "unreviewed")


def count(connection: Connection, table: str, condition: str = "true") -> int:
    return int(
        connection.execute(f"SELECT count(*) FROM {table} WHERE {condition}").fetchall()[0][0]
    )
