"""Times the review app over synthetic photos, through HTTP.

python benchmarks/review_scale.py --photos 100000

Three people are at work, and each holds a photo or a page. The vocabulary has 40,000 terms.
Each photo has evidence, eight keywords and a 768-wide vector. A tenth have a description inside
them, and a fifth have been decided. No picture is fetched, as the rows have no files.
CPU time is that of the server and its clients together, and says more on a busy machine.
"""

import hashlib
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import typer
from measuring import hardware, seconds

from cutline.archive.changes import Scope, changes_table
from cutline.archive.items import place_items
from cutline.archive.progress import review_progress
from cutline.formats.vocabularies.terms import Term
from cutline.keywords.store import StoredVocabulary, folder_of
from cutline.keywords.vocabulary import Vocabulary
from cutline.models.spec import vector_recipes
from cutline.review.app.server import serving
from cutline.review.decisions.changes import Change, record
from cutline.review.decisions.states import deciding, states_of
from cutline.storage.runs import Run
from cutline.storage.schema.captions import RESULTS
from cutline.storage.schema.described import KEYWORD_LISTS
from cutline.storage.schema.people import EMBEDDED
from cutline.storage.schema.stages import RUN_STAGES
from cutline.storage.upkeep import maintain
from cutline.storage.vectors import VectorStore
from cutline.storage.workspace import Workspace

_SHARD, _TERMS = 10_000, 40_000
_WORDS = np.array([f"word{number}" for number in range(2000)])
_ENCODER = {"name": "synthetic", "revision": "1"}


def fill(home: Workspace, photos: int, decided: float = 0.2) -> None:
    run = Run("archive", "first", "recipe", "scope", ["/archive"], {}, {"encoder": _ENCODER})
    random, approved = np.random.default_rng(0), []
    sentences = [" ".join(words) for words in random.choice(_WORDS, (min(photos, 50_000), 9))]
    scored = [{"text": text, "score": 0.1} for text in sentences]
    terms = [{"term": str(word), "score": 0.5, "broader": []} for word in _WORDS]
    for first in range(0, photos, _SHARD):
        numbers = range(first, min(photos, first + _SHARD))
        paths = [f"/archive/roll-{n // 500:04}/IMG_{n:07}.jpg" for n in numbers]
        hashes = [hashlib.sha256(path.encode()).hexdigest() for path in paths]
        results, keywords, inside = [], [], []
        for path, sha256 in zip(paths, hashes, strict=True):
            own, *near = (scored[at] for at in random.integers(len(scored), size=22))
            row = {"recipe": run.recipe, "sha256": sha256, "run_id": run.run_id}
            made = {"caption": own["text"], "confidence": random.random()}
            results.append(row | made | {"retrieved": near[:16], "alternatives": near[16:]})
            keywords.append(row | {"terms": [terms[at] for at in random.integers(2000, size=8)]})
            written = [near[0]["text"]] if random.random() < 0.1 else []
            inside.append(row | {"picture": sha256[:32], "descriptions": written, "keywords": []})
            if random.random() < decided:
                approved.append(path)
        for table, rows in ((RESULTS, results), (KEYWORD_LISTS, keywords), (EMBEDDED, inside)):
            table.append(home, rows, run.recipe)
        VectorStore(home.vectors / vector_recipes(**_ENCODER)[0]).add(
            hashes, random.normal(size=(len(hashes), 768))
        )
        seen = [(path, "image", "1", key, None) for path, key in zip(paths, hashes, strict=True)]
        Scope(run.scope, archive=True).record(home, run.run_id, changes_table(seen))
    RUN_STAGES.append(home, [{"run_id": run.run_id, "stage": "keywords:own", "recipe": run.recipe}])
    run.ended("completed").save(home)
    place_items(home)
    with deciding(home) as rows:
        states = states_of(rows, approved, "path").values()
        record(home, rows, [Change(s.item, s.version, "approve") for s in states], "benchmark")
    maintain(home)


def shown(page: httpx.Response) -> dict[str, str]:
    """By id, the version of each photo that a page offers for a decision."""
    found = re.findall(r'data-id="(\w+)" data-version="(\w+)"', page.raise_for_status().text)
    assert found, page.url
    return dict(found)


def save_vocabulary(home: Workspace) -> None:
    names = (" ".join(words) for words in np.random.default_rng(0).choice(_WORDS, (2 * _TERMS, 3)))
    terms = [Term(label, synonyms=(other,)) for label, other in zip(names, names, strict=True)]
    stored = StoredVocabulary("own", folder_of(home) / "own.parquet")
    stored.save(Vocabulary(terms, [0] * len(terms)))


def join(url: str, name: str) -> httpx.Client:
    origin = url.partition("/?")[0]
    options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
    client = httpx.Client(base_url=origin, headers={"Origin": origin}, **options)
    client.get(url, follow_redirects=False)
    shown(client.post("/", data={"name": name}))
    return client


def steps(people: list[httpx.Client]) -> dict[str, Callable[[int], object]]:
    client = people[0]
    ids = list(shown(people[1].get("/grid")))
    current = {}

    def decide(person: httpx.Client, status: str = "todo", **verdict: object) -> None:
        photo = current.get((person, status)) or shown(person.get("/", params={"status": status}))
        verdict |= {"photos": photo, "for_alt_text": [*photo] if status == "alt" else []}
        person.post("/decide", json={"action": "approve"} | verdict).raise_for_status()
        current[person, status] = shown(person.get(f"/?status={status}&after={min(photo)}"))

    def together(_: int) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(decide, people))

    def draft(n: int) -> None:
        typed = {"photo": ids[0], "name": "", "field": "caption", "text": "A dog", "at": n}
        client.post("/drafts", json={f"{n + 1}": typed, f"{n}": None}).raise_for_status()

    def complete(n: int) -> None:
        found = client.get("/terms", params={"typed": f"word{n + 1}"[: n + 1], "photo": ids[0]})
        assert found.json()["terms"]

    def reject_page(_: int) -> None:
        verdict = {"photos": shown(client.get("/grid?page=9")), "action": "reject"}
        client.post("/decide", json=verdict).raise_for_status()
        shown(client.get("/grid?page=9"))

    return {
        "The queue's first screen": lambda n: shown(client.get("/")),
        "A page of the grid": lambda n: shown(client.get(f"/grid?page={1 + 50 * n}")),
        "Filter by status": lambda n: shown(client.get(f"/grid?status=approved&page={n}")),
        "Filter by folder": lambda n: shown(client.get(f"/grid?folder=/archive/roll-{n % 6:04}")),
        "Filter by keyword": lambda n: shown(client.get(f"/grid?keyword=word{n}")),
        "Filter by two words": lambda n: client.get(
            f"/grid?words=word{n}+word12"
        ).raise_for_status(),
        "The queue, by a word that every photo has": lambda n: shown(client.get("/?words=img")),
        "Filter by likeness": lambda n: shown(client.get(f"/grid?like={ids[n]}")),
        "Complete a keyword": complete,
        "Keep a draft": draft,
        "Approve, and load the next photo": lambda n: decide(client),
        "The same, with a keyword that is no term": lambda n: decide(client, add_keywords=["x"]),
        "All three approve at the same moment, until the last": together,
        "Write alt text, and load the next photo": lambda n: decide(client, "alt", alt_text="A."),
        "Load 48, reject them, and load the next 48": reject_page,
    }


def main(photos: int = 100_000, repeats: int = 20, workspace: Path | None = None) -> None:
    """A `workspace` is filled once and kept, for timing it again."""
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        home = Workspace(workspace or Path(scratch))
        if not home.marker.exists():
            fill(home.create(), photos)
            save_vocabulary(home)
        began = time.perf_counter()
        with serving(workspace=home.root) as url:
            print(f"The link is printed after {time.perf_counter() - began:.1f} s.")
            began, people = time.perf_counter(), [join(url, "A")]
            print(f"Its first screen takes {time.perf_counter() - began:.2f} s.")
            people += [join(url, "B"), join(url, "C")]
            print("| Step | Median, s | Slowest, s | Mean CPU, s |")
            for name, step in steps(people).items():
                cpu = time.process_time()
                took = [seconds(lambda n=n, step=step: step(n)) for n in range(repeats)]
                cpu = (time.process_time() - cpu) / repeats
                print(f"| {name} | {median(took):.2f} | {max(took):.2f} | {cpu:.2f} |", flush=True)
        cpu = time.process_time()
        took = seconds(lambda: review_progress(home))
        print(
            f"Counting progress takes {took:.2f} s, and {time.process_time() - cpu:.2f} s of CPU."
        )


if __name__ == "__main__":
    typer.run(main)
