"""Writes the report: one HTML page, which loads nothing and runs only its own script."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cutline.archive.progress import review_progress
from cutline.errors import UsageError
from cutline.evaluation.leaderboard import (
    benchmark_boards,
    latest_records,
    other_boards,
    run_boards,
)
from cutline.evaluation.leaks import leak_warnings
from cutline.evaluation.metrics.measurement import TITLES
from cutline.evaluation.runs import find_run_ids, name_runs
from cutline.evaluation.trials.results import TrialResult, graded_trials
from cutline.formats.locations import below, shared_folder, without_folders
from cutline.formats.remote import output_path
from cutline.searching.words import PLAIN
from cutline.storage.atomic import write_text
from cutline.storage.database import connect
from cutline.storage.exported import record_export
from cutline.storage.workspace import Workspace

from . import plots, terms
from .gallery import (
    Card,
    Collection,
    archive_collection,
    board_collection,
    choose_cards,
    read_evidence,
    runs_collection,
    thumbnails,
)
from .ranking import Ranking, rank

Evidence = Mapping[tuple[str, str], Mapping[str, Any]]
_FOLDER = Path(__file__).parent


def write_report(
    output: str | Path,
    runs: Sequence[str] = (),
    photos: int = 1000,
    workspace: str | Path | None = None,
) -> Path:
    """Report on these runs and benchmarks, or on all. `photos` get thumbnails and evidence."""
    home, target = Workspace.open(workspace), output_path(output)
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise UsageError(f"{target} is no HTML file. Give --output a name such as report.html.")
    latest = latest_records(home, "benchmark")
    known = latest_records(home, "benchmark_id") | latest
    records = [known[name] for name in dict.fromkeys(runs or latest) if name in known]
    run_ids = [find_run_ids(home, [name])[0] for name in runs if name not in known]
    names = name_runs(home, list(dict.fromkeys(run_ids)))
    boards = [board for record in records for board in benchmark_boards(home, record)]
    boards += run_boards(home, names) if runs else other_boards(home)
    rankings = [rank(home, board) for board in boards]
    with connect(home) as database:
        collections = [runs_collection(database, names) if runs else archive_collection(database)]
        collections += [
            board_collection(database, one) for one in rankings if one.board.benchmark or not runs
        ]
        collections = [collection for collection in collections if collection.cards]
        chosen = choose_cards(collections, photos)
        shown = (c for own in collections for card in own.cards for c in card.captions.values())
        recipes = {caption.recipe for caption in shown if caption.recipe}
        evidence = read_evidence(database, list(chosen), list(recipes))
    trials, progress = ([], []) if runs else (graded_trials(home), review_progress(home))
    if not (boards or collections or trials):
        raise UsageError(f"{home.root} has no captions to report. Run `cutline caption` first.")
    pictures = thumbnails(list(chosen.values()))
    record_export(home, "report", target)
    write_text(target, render_page(rankings, collections, pictures, evidence, trials, progress))
    return target


def render_page(
    rankings: Sequence[Ranking],
    collections: Sequence[Collection],
    thumbnails: Mapping[str, str],
    evidence: Evidence,
    trials: Sequence[TrialResult] = (),
    progress: Sequence[Mapping[str, Any]] = (),
) -> str:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: without_folders(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    parts = ["tables.js", *(["search.js", "page.js"] if collections else [])]
    script = "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in parts)
    places = {sha256: at for at, sha256 in enumerate(thumbnails)}
    return environment.get_template("page.html").render(
        rankings=rankings,
        trials=trials,
        progress=progress,
        leak_warnings=leak_warnings,
        titles=TITLES,
        plots=plots,
        terms=terms,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        gallery={
            "thumbnails": list(thumbnails.values()),
            "hints": terms.EVIDENCE,
            "plain": PLAIN,
            "collections": [_collection(one, places, evidence) for one in collections],
        },
    )


def _collection(
    collection: Collection, places: Mapping[str, int], evidence: Evidence
) -> dict[str, Any]:
    """Names leave out the folder that holds them all, which every search would match."""
    root = shared_folder([card.name for card in collection.cards])
    labels = _labels({by for card in collection.cards for by in card.captions})
    return {
        "title": without_folders(collection.title),
        "metric": collection.metric,
        "total": collection.total,
        "photos": [_card(card, root, labels, places, evidence) for card in collection.cards],
    }


def _labels(captioners: set[str]) -> dict[str, str]:
    """Two models may differ only in their folders, which are not shown."""
    labels, uses = {}, Counter[str]()
    for captioner in sorted(captioners):
        uses[short := without_folders(captioner)] += 1
        labels[captioner] = short if uses[short] == 1 else f"{short} ({uses[short]})"
    return labels


def _card(
    card: Card, root: str, labels: Mapping[str, str], places: Mapping[str, int], evidence: Evidence
) -> dict[str, Any]:
    captions = [
        _filled(
            by=labels[captioner],
            text=shown.text,
            status=shown.status,
            score=shown.score,
            fit=shown.fit,
            confidence=shown.confidence,
            evidence=evidence.get((shown.recipe or "", card.sha256 or "")) or None,
        )
        for captioner, shown in card.captions.items()
    ]
    return _filled(
        name=below(card.name, root),
        unlocated=card.sha256 is None or None,
        keywords=card.keywords or None,
        text=card.text,
        thumbnail=places.get(card.sha256 or ""),
        references=card.references or None,
        disagreement=card.disagreement,
        captions=captions,
    )


def _filled(**fields: object) -> dict[str, Any]:
    """Leave out what is missing, and digits that no one reads, since a page may hold many cards."""
    present = {
        name: value for name, value in fields.items() if value is not None and value == value
    }
    return {name: round(v, 3) if isinstance(v, float) else v for name, v in present.items()}
