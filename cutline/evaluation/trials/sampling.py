"""Starts a trial: draws its sample, and stores what each set-up says of it."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from os.path import commonprefix
from pathlib import Path

from cutline.archive.changes import known_members
from cutline.archive.listing import list_sources
from cutline.archive.saved import by_choices
from cutline.archive.sources import Paths, check_sources
from cutline.configs.choices import Choices
from cutline.errors import CutlineError, UsageError
from cutline.formats.images import open_photo
from cutline.formats.locations import label, read_bytes
from cutline.formats.remote import local_copy
from cutline.formats.signatures import is_named_as_photo
from cutline.hashing import digest
from cutline.pipeline.choices import reminder, resolve
from cutline.progress import notice, progress
from cutline.storage.database import query
from cutline.storage.kept_out import KeptOut
from cutline.storage.runs import exclusive, now
from cutline.storage.schema.trials import TRIAL_CAPTIONS, TRIALS
from cutline.storage.workspace import Workspace

from .setups import Answer, Captioned, Imported, parse_options

Sample = Mapping[str, str]
"""Each photo's hash by its path, in the order drawn."""

_EARLIER = """SELECT sha256, caption, confidence, seconds FROM raw.trial_captions
WHERE recipe = $1 AND caption IS NOT NULL ORDER BY shard DESC"""


def start(
    home: Workspace,
    paths: Paths,
    choices: Choices,
    against: Sequence[str | Path],
    size: int,
    seed: int,
) -> str:
    """Return the trial's id, which is the same for the same sample and set-ups."""
    if size < 1:
        raise UsageError(f"--sample cannot be {size}. Give the number of photos to grade.")
    sources = check_sources(paths, home)
    (_, earlier, _), *others = by_choices(home, sources)
    if others and not choices.reset:
        raise UsageError("These paths were last given different options. Try each, or add --reset.")
    first = resolve(choices, earlier)
    if first.kept:
        notice(reminder(first.kept))
    listing = list_sources(sources, known_members(home), home.root, first.settings.run.exclude)
    kept_out = KeptOut.of(home)
    photos = [p for p in listing.files if is_named_as_photo(p) and not kept_out.holds_path(p)]
    if not (sample := _draw(photos, size, seed, kept_out)):
        raise UsageError(f"No photo in {sources[0]} can be read. Check the path.")

    captioned = partial(
        Captioned, home=home, scope=digest(sorted(map(str, sources))), photos=photos
    )
    own = " ".join(filter(None, [first.settings.captioner, first.settings.quality]))
    setups: dict[str, Captioned | Imported] = {own: captioned(first.settings)}
    for other in map(str, against):
        setups[label(other)] = (
            captioned(resolve(parse_options(other), first.chosen).settings)
            if other.lstrip().startswith("-")
            else Imported(local_copy(other), photos, list(sample))
        )
    trial = digest([sample, [(name, setup.recipe) for name, setup in setups.items()]])[:8]
    if not len(query(home, "FROM raw.trials WHERE trial = $1", [trial])):
        with exclusive(home.create(), "trial", trial):
            for name, setup in setups.items():
                _caption(home, trial, name, setup, sample)
            drawn = [{"path": path, "sha256": sha256} for path, sha256 in sample.items()]
            row = {"trial": trial, "created_at": now(), "setups": list(setups), "sample": drawn}
            TRIALS.append(home, [row | {"photos": len(photos)}])
    return trial


def _draw(photos: Sequence[str], size: int, seed: int, kept_out: KeptOut) -> Sample:
    """Identical files count once. In the order of a hash, a few new photos seldom change it."""
    sample: dict[str, str] = {}
    shared = commonprefix(photos).rfind("/") + 1  # noqa: RUF071  URLs too.
    for path in sorted(photos, key=lambda path: digest([seed, path[shared:]])):
        try:
            sha256 = hashlib.sha256(read_bytes(path)).hexdigest()
        except OSError:
            sha256 = ""
        if not open_photo(path, sha256, 64):
            notice(f"{path} cannot be read, so it is left out of the sample.")
        elif sha256 not in sample.values() and ("image", sha256) not in kept_out:
            sample[path] = sha256
        if len(sample) == size:
            break
    return sample


def _caption(
    home: Workspace, trial: str, name: str, setup: Captioned | Imported, sample: Sample
) -> None:
    """Captions are stored as they come, and an earlier trial's serve again, with their times."""

    def store(answers: Mapping[str, Answer]) -> None:
        common = {"trial": trial, "setup": name, "recipe": setup.recipe}
        rows = [
            common | vars(one) | {"sha256": sample[path], "key": _key(trial, sample[path], one)}
            for path, one in answers.items()
        ]
        TRIAL_CAPTIONS.append(home, rows)

    stored = query(home, _EARLIER, [setup.recipe]).to_pylist()
    earlier = {row.pop("sha256"): Answer(**row) for row in stored}
    store({path: earlier[sha256] for path, sha256 in sample.items() if sha256 in earlier})
    left, failed = [path for path in sample if sample[path] not in earlier], dict[str, Answer]()
    with progress(f"Captioning with {name}", len(left)) as advance:
        for answers in setup.answers(left):
            store({path: one for path, one in answers.items() if one.caption})
            failed |= {path: one for path, one in answers.items() if not one.caption}
            advance(len(answers))
    if len(failed) == len(sample):
        raise CutlineError(
            f"{name} failed on every photo. On {left[0]}: {failed[left[0]].failure}\n"
            "Mend that and run this again: what was finished is kept."
        )
    store(failed)


def _key(trial: str, sha256: str, answer: Answer) -> str | None:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return answer.caption and f"k{digest([trial, sha256, answer.caption])[:12]}"
