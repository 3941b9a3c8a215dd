"""Times queries over synthetic caption rows, before and after a year of nightly runs.

python benchmarks/query_scale.py --sizes 1000000 --sizes 10000000

Half as many paths as rows are captioned by two captioners. Each night adds 100 photos.
"""

import json
import tempfile
from pathlib import Path
from statistics import median

import typer
from measuring import alone, hardware, seconds
from synthetic import record_run

import cutline
from cutline.storage.runs import Run
from cutline.storage.upkeep import maintain
from cutline.storage.workspace import Workspace


def photo(number: int) -> str:
    return f"/archive/{number // 50_000}/roll-{number // 500:05}/IMG_{number:07}.jpg"


def new_run(captioner: str) -> Run:
    return Run("archive", captioner, f"recipe-{captioner}", "scope", ["/archive"], {}, {})


def fill(home: Workspace, photos: int) -> None:
    paths = [photo(number) for number in range(photos)]
    record_run(home, new_run("first"), paths)
    record_run(home, new_run("second"), paths, sighted=False)
    captions = [{"image_id": n, "caption": f"a dog number {n}"} for n in range(100)]
    (made := home.root / "made.json").write_text(json.dumps(captions))
    (true := home.root / "true.json").write_text(json.dumps({"annotations": captions}))
    cutline.score(made, references=true, metrics=["cider"], workspace=home.root)


def queries(home: Workspace, photos: int) -> list[float]:
    """The median of five, each with its own connection, as `cutline sql` has."""

    def timed(sql: str, rows: int) -> float:
        def ask(number: int) -> None:
            found = cutline.sql(sql.format(photo(number)), workspace=home.root)
            assert len(found) == rows, found

        return median(seconds(lambda n=n: ask(photos * n // 6)) for n in range(1, 6))

    return [timed("FROM leaderboard", 1), timed("FROM captions WHERE path = '{}'", 2)]


def night(home: Workspace, first: int) -> float:
    paths = [photo(number) for number in range(first, first + 100)]
    return seconds(lambda: (record_run(home, new_run("first"), paths), maintain(home)))


def shard_sizes(home: Workspace) -> dict[Path, int]:
    return {path: path.stat().st_size for path in home.tables.rglob("*.parquet")}


def main(
    sizes: list[int] = (1_000_000, 10_000_000), nights: int = 365, scratch: Path | None = None
) -> None:
    print(hardware())
    print("| Rows | Nights | Leaderboard, s | Path, s | GB | A night, s | First shards rewritten |")
    for size in sizes:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            home, photos = Workspace(Path(folder)).create(), size // 2
            alone(fill, home, photos)
            loading, peak = alone(timed_tidy, home)
            print(f"Loading {size:,} rows into DuckDB took {loading:.0f} s and {peak:.1f} GB.")
            first = shard_sizes(home)
            for count, done in ((1, 0), (nights, 1)):
                took = median(night(home, photos + 100 * n) for n in range(done, count))
                kept = shard_sizes(home)
                rewritten = sum(n for path, n in first.items() if path not in kept)
                (board, path), peak = alone(queries, home, photos)
                print(
                    f"| {size:,} | {count} | {board:.2f} | {path:.2f} | {peak:.2f} | {took:.2f} "
                    f"| {rewritten / 1e6:.1f} of {sum(first.values()) / 1e6:.0f} MB |",
                    flush=True,
                )


def timed_tidy(home: Workspace) -> float:
    return seconds(lambda: maintain(home))


if __name__ == "__main__":
    typer.run(main)
