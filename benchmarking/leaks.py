"""Checks each memory and training text of a benchmark for the captions of its test photos."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from ..formats.annotations import split_name
from ..formats.corpora import read_corpus
from ..formats.datasets import ALL, Dataset
from ..hashing import digest, file_sha256
from ..metrics.leaks import VERSION, Leak, find_leak
from ..storage.memories import StoredMemory
from ..storage.models import find_model, read_card
from ..storage.schema.scores import LEAKS
from ..storage.workspace import Workspace
from .inputs import CORPORA, ready_memory
from .plan import BenchmarkPlan, Cell


@dataclass(frozen=True)
class Text:
    name: str
    fingerprint: str
    sentences: Callable[[], Iterable[str]]


def check_leaks(plan: BenchmarkPlan, home: Workspace) -> list[str]:
    """Store each check in `leaks`, and return notes on what leaked or could not be checked."""
    notes, clean, absent = [], [], []
    pairs = (
        (cell.declared, source) for cell in plan.cells for source in _sources(cell, plan, home)
    )
    for dataset, source in dict.fromkeys(pairs):
        if (text := _text(source, plan, home)) is None:
            absent.append(source)
        elif (leak := check_leak(home, dataset, plan.datasets[dataset], text)).photos_leaked:
            notes.append(
                f"LEAK: {text.name} holds {leak.captions_leaked:,} captions of "
                f"{leak.photos_leaked:,} of the {leak.photos:,} photos in {dataset}, such as "
                f"{leak.example}. The scores of rows that use it are inflated."
            )
        else:
            clean.append(text.name)
    if absent:
        notes.append(f"Not at hand, so not checked for leaks: {', '.join(dict.fromkeys(absent))}.")
    if clean and not any(note.startswith("LEAK") for note in notes):
        notes.append(f"No test photo's captions were found in {', '.join(dict.fromkeys(clean))}.")
    return list(dict.fromkeys(notes))


def check_leak(home: Workspace, name: str, dataset: Dataset, text: Text) -> Leak:
    """Search one text, unless the same has been searched for the same captions."""
    check_id = digest([VERSION, name, dataset.references, text.name, text.fingerprint])
    for row in LEAKS.store(home).read().to_pylist():
        if row["check_id"] == check_id:
            return Leak(**{field: row[field] for field in Leak.__dataclass_fields__})
    others = (entry.caption for entry in dataset.everything if entry.name not in dataset.references)
    leak = find_leak(dataset.references, text.sentences(), others)
    LEAKS.append(
        home, [{"check_id": check_id, "dataset": name, "source": text.name} | asdict(leak)]
    )
    return leak


def _sources(cell: Cell, plan: BenchmarkPlan, home: Workspace) -> Iterator[str]:
    """Name the memories, files and data sets whose text a cell's captioner has seen."""
    yield from cell.memories
    if cell.row.train and cell.imported is None:
        yield cell.row.train
    for kind, name in cell.models:
        on_hub = "/" in name and not Path(name).exists()
        # The card is believed, not the config: an existing model may have learnt other text.
        card = None if on_hub else read_card(find_model(home, kind, name))
        for source in card.sources if card else [f"the training text of {name}"]:
            yield _located(source, plan, home)


def _located(source: str, plan: BenchmarkPlan, home: Workspace) -> str:
    """A card holds a file's bare name, or `folder:split`. Find what the config means by it."""
    config = plan.config
    for name, spec in config.datasets.items():
        stems = (Path(spec.path).name, Path(spec.path).name.partition(".")[0])
        if source in (
            f"{stem}:{split}" for stem in stems for split in (split_name(spec.split), ALL)
        ):
            return name
    files = [file for m in config.memories.values() for file in (m.vectors or "", *m.sources)]
    files += [file for own in config.trainings.values() for t in own.values() for file in t.sources]
    files += map(str, (home.root / CORPORA).glob("*.txt"))
    return next((file for file in files if Path(file).name == source), source)


def _text(source: str, plan: BenchmarkPlan, home: Workspace) -> Text | None:
    if memory := ready_memory(home, source):
        return Text(f"memory {source}", memory.manifest.fingerprint, partial(_remembered, memory))
    if source in plan.config.datasets:
        captions = [text for own in plan.datasets[source].references.values() for text in own]
        return Text(f"data set {source}", digest(captions), lambda: captions)
    if (path := Path(source)).is_absolute() and path.is_file():
        batches = partial(read_corpus, path)
        return Text(path.name, file_sha256(path), lambda: (t for b in batches() for t in b.texts))
    return None


def _remembered(memory: StoredMemory) -> Iterator[str]:
    for shard in memory.shards.scan(["text"]):
        yield from shard["text"].to_pylist()
