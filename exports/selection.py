"""Chooses the captions that an export covers, as SQL."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from ..errors import UsageError, unknown_name
from ..formats.locations import is_url, label

_COLUMNS = "path, sha256, caption, confidence, captioner, memory, model, recipe, run_id"


def under_label(under: str | Path | None) -> str:
    """Return the label of a folder, container or URL, without a final slash."""
    if under is None or is_url(str(under)):
        return label(under or "").rstrip("/")
    return label(Path(under).expanduser().resolve()).rstrip("/")


UNDER = "($under = '' OR starts_with(path, $under || '/') OR starts_with(path, $under || '!/'))"
"""The condition that a row's `path` lies in the parameter `under`."""


@dataclass(frozen=True)
class Selection:
    captioner: str | None = None
    run: str | None = None
    """One run's captions, even a benchmark's, in place of the archive's current ones."""
    under: str = ""
    min_confidence: float | None = None

    def choose(self, connection: Connection, one_each: bool) -> int:
        """Fill the temporary table `chosen`, and count it. `one_each` keeps a photo's latest."""
        view = "run_captions" if self.run else "captions"
        latest = "row_number() OVER (PARTITION BY path ORDER BY started_at DESC) = 1"
        # Confidence is judged last, so that a doubtful caption is not replaced by an older one.
        connection.execute(
            f"""CREATE TEMPORARY TABLE chosen AS FROM (
                SELECT {_COLUMNS} FROM {view}
                JOIN (SELECT run_id, started_at FROM runs) USING (run_id)
                WHERE {UNDER} AND captioner = coalesce($captioner, captioner)
                    AND run_id = coalesce($run, run_id)
                {f"QUALIFY {latest}" if one_each else ""}
            ) WHERE $min_confidence IS NULL OR confidence >= $min_confidence""",
            vars(self),
        )
        count: int = connection.execute("SELECT count(*) FROM chosen").fetchall()[0][0]
        if not count:
            raise self._nothing(connection, view)
        return count

    def root(self, connection: Connection) -> str:
        """The folder that names are relative to: `under`, else the deepest that holds them all."""
        first, last = connection.execute("SELECT min(path), max(path) FROM chosen").fetchall()[0]
        if self.under:
            return str(first[: first.index("/", len(self.under)) + 1])
        pairs = zip(first.split("/")[:-1], last.split("/")[:-1], strict=False)
        return "".join(f"{part}/" for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _nothing(self, connection: Connection, view: str) -> UsageError:
        if self.run and not connection.execute("FROM runs WHERE run_id = ?", [self.run]).fetchall():
            return UsageError(f'Unknown run {self.run!r}. List them: cutline sql "FROM runs"')
        used = [
            name
            for (name,) in connection.execute(f"SELECT DISTINCT captioner FROM {view}").fetchall()
        ]
        if not used:
            return UsageError(
                "This workspace has no captions yet. Run `cutline caption PATH` first."
            )
        if self.captioner and self.captioner not in used:
            return unknown_name("captioner", self.captioner, used)
        given = {key.replace("_", "-"): v for key, v in vars(self).items() if v not in (None, "")}
        filters = " ".join(f"--{key} {value}" for key, value in given.items())
        return UsageError(f"No caption matches {filters}. Widen that, or caption more photos.")
