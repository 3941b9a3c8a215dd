"""Chooses the captions that an export covers, as SQL."""

from dataclasses import dataclass
from itertools import takewhile

from duckdb import DuckDBPyConnection as Connection

from ..archive.under import UNDER, under_label
from ..errors import UsageError, unknown_name

__all__ = ["UNDER", "Selection", "under_label"]

_COLUMNS = "path, sha256, caption, confidence, captioner, memory, model, recipe, run_id"


@dataclass(frozen=True)
class Selection:
    captioner: str | None = None
    run: str | None = None
    """One run's captions, even a benchmark's, in place of the archive's current ones."""
    under: str = ""
    min_confidence: float | None = None

    def choose(self, connection: Connection, one_each: bool) -> int:
        """Fill the temporary table `chosen`, and count it.

        Without `one_each`, a photo outside any saved archive has a row for each captioner.
        """
        view = source = "run_captions" if self.run else "captions"
        if not (self.run or self.captioner):
            source = f"(SELECT {_COLUMNS} FROM photos WHERE caption IS NOT NULL"
            others = f"""UNION ALL SELECT {_COLUMNS} FROM captions c WHERE EXISTS (
                FROM photos p
                WHERE p.path = c.path AND archive IS NULL AND p.captioner <> c.captioner
            )"""
            source += ")" if one_each else f" {others})"
        connection.execute(
            f"""CREATE TEMPORARY TABLE chosen AS SELECT {_COLUMNS} FROM {source}
            WHERE {UNDER} AND ($captioner IS NULL OR captioner = $captioner)
                AND ($run IS NULL OR run_id = $run)
                AND ($min_confidence IS NULL OR confidence >= $min_confidence)""",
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
