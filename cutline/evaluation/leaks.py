"""Searches the memories and training texts behind a score for the test photos' captions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from cutline.captioners.registry import find_captioner
from cutline.errors import UsageError
from cutline.formats.corpora import read_corpus
from cutline.formats.datasets import Dataset, load_dataset
from cutline.hashing import digest, file_sha256
from cutline.language.words import words
from cutline.storage.memories import find_memory
from cutline.storage.models import find_model, read_card
from cutline.storage.origins import read_origins
from cutline.storage.runs import find_runs
from cutline.storage.schema.scores import LEAKS
from cutline.storage.workspace import Workspace

VERSION = 1
CORPORA = "corpora"
"""The workspace's folder for the captions of data sets that serve as corpora."""

LONG_SENTENCE = 14
"""From this many words on, two people hardly ever write the same sentence by chance."""


@dataclass(frozen=True)
class Leak:
    photos: int
    photos_leaked: int
    captions_leaked: int
    captions_shared: int
    """Found in the text, and no leak: another photo was described in the same words."""
    example: str | None
    """One photo that has leaked."""


def find_leak(
    references: Mapping[str, Sequence[str]], text: Iterable[str], elsewhere: Iterable[str] = ()
) -> Leak:
    """A photo has leaked if the text holds a long caption of it, or most of its several captions.

    `elsewhere` holds the captions of the data set's other photos, which prove nothing.
    """
    captions = {photo: set(map(_key, own)) - {()} for photo, own in references.items()}
    wanted = set().union(*captions.values())
    present = wanted.intersection(map(_key, text))
    innocent = present.intersection(map(_key, elsewhere))
    leaked = []
    for photo, own in captions.items():
        found = (own & present) - innocent
        most = len(found) > max(1, len(own - innocent) / 2)
        if most or any(len(caption) >= LONG_SENTENCE for caption in found):
            leaked.append(photo)
    in_leaks = sum(len(captions[photo] & present) for photo in leaked)
    shared = sum(len(own & present) for own in captions.values()) - in_leaks
    return Leak(len(references), len(leaked), in_leaks, shared, min(leaked, default=None))


def _key(sentence: str) -> tuple[str, ...]:
    return tuple(words(sentence))


def leak_warnings(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if "LEAK: " in note]


@dataclass(frozen=True)
class _Text:
    name: str
    fingerprint: str
    sentences: Callable[[], Iterable[str]]


class LeakCheck:
    """Checks what captioners have seen against one data set, and stores each check in `leaks`."""

    def __init__(
        self, home: Workspace, name: str, dataset: Dataset, paths: Iterable[str] = ()
    ) -> None:
        """A model's card names its texts without their folders. `paths` is where they may be."""
        self._home, self._name, self._dataset = home, name, dataset
        known = [*(home.root.absolute() / CORPORA).glob("*.txt"), *map(Path, paths)]
        # Of several with one name, the tested file is the least likely to have been trained on.
        known = [dataset.source, *(path for path in known if path != dataset.source)]
        self._paths = {dataset.root.name: dataset.source}
        self._paths |= {path.name.partition(".")[0]: path for path in known}
        self._paths |= {name: path for path in known for name in (path.name, str(path))}
        self._columns: dict[str, str | None] = {}
        self._checked: dict[str, tuple[str, Leak | None]] = {}

    def of_run(self, run_id: str) -> list[str]:
        (run,) = find_runs(self._home, "run_id = ?", run_id)
        memories = list(dict.fromkeys(run.settings.get("memory", ()))) if run.memory else []
        used = run.provenance.get("ingredients", {}).get("memories", ())
        changed = [
            f"Memory {name} has changed since the run. It was checked as it is now."
            for name, fingerprint in zip(memories, used, strict=False)
            if (text := self._find(name)) and text.fingerprint != fingerprint
        ]
        kind, names = None, (run.settings.get("model") or [run.model]) if run.model else ()
        with suppress(UsageError):  # Its plug-in has been removed.
            kind = find_captioner(run.captioner).model
        models = [(kind, name) for name in names]
        if "adapter" in run.provenance.get("ingredients", {}):
            models.append(("adapter", run.settings["vision"]["adapter"]))
        return [*self.of_sources([*memories, *self.learnt(models)]), *changed]

    def learnt(self, models: Iterable[tuple[str | None, str]]) -> list[str]:
        """Name the texts of models, each a kind and a name, and of those that they started from."""
        sources, waiting = list[str](), list(models)
        for kind, name in waiting:
            folder = None
            with suppress(UsageError):  # It is on a hub, or has been removed.
                folder = find_model(self._home, kind, name) if kind else None
            if not (folder and (card := read_card(folder))):
                sources.append(f"the training text of {name}")
            elif origins := read_origins(folder):
                origin = origins[-1]
                sources += map(self._placed, card.sources, origin.sources)
                self._columns |= dict.fromkeys(origin.sources, origin.column)
                if origin.start and (kind, origin.start) not in waiting:
                    waiting.append((kind, origin.start))
            else:  # An older adapter's card says only `captions`, which any data set may be called.
                sources += [f"the training text of {name}"] if kind == "adapter" else card.sources
        return sources

    def _placed(self, source: str, path: str) -> str:
        """Name a card's source by the path that it was read from, if it is still there."""
        if not (Path(path).is_absolute() and Path(path).exists()):
            return source
        self._paths[path] = Path(path)
        return path if source == Path(path).name else f"{path}:{source.rpartition(':')[2]}"

    def of_sources(self, sources: Iterable[str]) -> list[str]:
        """Return notes on what leaked, or was clean, and on what could not be checked."""
        leaks = dict(map(self._check, sources))
        notes = [
            f"LEAK: {text} holds {leak.captions_leaked:,} captions of {leak.photos_leaked:,} of "
            f"the {leak.photos:,} photos in {self._name}, such as {leak.example}. "
            "The scores are inflated."
            for text, leak in leaks.items()
            if leak and leak.photos_leaked
        ]
        if not notes and (clean := [text for text, leak in leaks.items() if leak]):
            notes.append(f"No test photo's captions were found in {', '.join(clean)}.")
        if absent := [text for text, leak in leaks.items() if leak is None]:
            notes.append(f"Not at hand, so not checked for leaks: {', '.join(absent)}.")
        return notes

    def _check(self, source: str) -> tuple[str, Leak | None]:
        if source not in self._checked:
            text = self._find(source)
            self._checked[source] = (text.name, self._search(text)) if text else (source, None)
        return self._checked[source]

    def _find(self, source: str) -> _Text | None:
        """A source is a memory, a file's name, or a data set's `folder:split`."""
        with suppress(UsageError):
            memory = find_memory(self._home, source)
            return _Text(
                f"memory {source}",
                memory.manifest.fingerprint,
                lambda: (t for s in memory.shards.scan(["text"]) for t in s["text"].to_pylist()),
            )
        if (path := self._paths.get(source)) and path.is_file():
            column = self._columns.get(source)
            return _Text(
                path.name,
                file_sha256(path) + (column or ""),
                lambda: (text for batch in read_corpus(path, column) for text in batch.texts),
            )
        name, _, split = source.rpartition(":")
        if name in self._paths:
            with suppress(UsageError):
                captions = load_dataset(self._paths[name], split).captions
                return _Text(
                    f"data set {Path(name).name}:{split}", digest(captions), lambda: captions
                )
        return None

    def _search(self, text: _Text) -> Leak:
        """Search one text, unless the same has been searched for the same captions."""
        references = self._dataset.references
        check_id = digest([VERSION, self._name, references, text.name, text.fingerprint])
        for row in LEAKS.store(self._home).read().to_pylist():
            if row["check_id"] == check_id:
                return Leak(**{field: row[field] for field in Leak.__dataclass_fields__})
        others = (e.caption for e in self._dataset.everything if e.name not in references)
        leak = find_leak(references, text.sentences(), others)
        labels = {"check_id": check_id, "dataset": self._name, "source": text.name}
        LEAKS.append(self._home, [labels | asdict(leak)])
        return leak
