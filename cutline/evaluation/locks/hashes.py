"""Hashes all that a benchmark reads, and describes the software that runs it."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution, version
from json import loads
from pathlib import Path

import numpy as np

import cutline
from cutline import starter
from cutline.configs.plugins import CAPTIONERS, installed
from cutline.evaluation.benchmarks.inputs import ON_PHOTOS, Inputs
from cutline.evaluation.benchmarks.needs import HUB, LOCAL, MEMORY, STARTER
from cutline.evaluation.benchmarks.plan import BenchmarkPlan
from cutline.formats.datasets import Dataset
from cutline.formats.locations import label
from cutline.hashing import digest, file_sha256, folder_digest
from cutline.models.devices import run_device
from cutline.models.hub import locate, weight_files
from cutline.progress import progress
from cutline.storage.runs import environment

Hashes = dict[str, str | int]
"""Of one input: by what was hashed or counted."""

_PACKAGES = ("numpy", "onnxruntime", "pycocoevalcap", "safetensors", "scipy", "tokenizers")


@dataclass(frozen=True)
class Used:
    """What a benchmark reads, beside the models and memories that it makes."""

    files: list[str]
    """Corpora, vectors, imported captions, and local models."""
    captions: dict[str, Dataset]
    photos: dict[str, Dataset]
    hub: list[str]
    starter: list[str]


def find_used(plan: BenchmarkPlan, inputs: Inputs) -> Used:
    config, photos = plan.config, dict[str, Dataset]()
    sources = [source for name in inputs.memories for source in config.memories[name].sources]
    files = [*(config.memories[name].vectors for name in inputs.memories)]
    memories = {need.name for need in inputs.needs if need.kind == MEMORY}
    for model, (spec, _) in inputs.models.items():
        sources += (one for one in spec.sources if model.kind in ON_PHOTOS or one not in memories)
        name = spec.sources[0]
        if model.kind in ON_PHOTOS:
            photos[name] = plan.datasets[name]
        if model.kind == "nic":
            from cutline.training.nic import validation_split  # It imports torch.

            if held_out := validation_split(photos[name], config.datasets[name].path):
                photos[f"{name}/validation"] = held_out
    for cell in plan.cells:
        row = cell.row
        files += [row.file, row.photos if isinstance(row.photos, str) else None]
        sources += filter(None, [cell.declared, row.train])
        if cell.captions_photos or row.baseline == "nearest" or plan.suite.encoders:
            photos[cell.dataset] = cell.data
        if row.baseline == "nearest" and row.train:
            photos[row.train] = plan.datasets[row.train]
    captions = {name: plan.datasets[name] for name in sources if name in config.datasets}
    files += [*(config.datasets[name].vectors for name in captions)]
    files += (name for name in sources if name not in captions)

    def named(kind: str) -> list[str]:
        return sorted({need.name for need in inputs.needs.values() if need.kind == kind})

    files = [*dict.fromkeys([*files, *named(LOCAL)])]
    return Used([*filter(None, files)], captions, photos, named(HUB), named(STARTER))


def text_hashes(used: Used, name_of: Callable[[str], str]) -> dict[str, Hashes]:
    """All but the photos and the hub's models, which take longer. `name_of` names a file."""
    found = {name_of(file): _of_path(Path(file)) for file in used.files}
    for name, data in used.captions.items():
        found[f"the captions of {name}"] = {
            label(data.source.name): file_sha256(data.source),
            "photos in the split": len(data.references),
            "their names": _of_lines(map(label, data.references)),
        }
    for kind in used.starter:
        folder = starter.MEMORY if kind == MEMORY else starter.MODELS / kind
        found[f"the starter's {kind}"] = {"hash": folder_digest(folder)}
    return found


def hub_hashes(used: Used) -> dict[str, Hashes]:
    """This downloads what is not on disk."""
    found: dict[str, Hashes] = {}
    for files in map(locate, used.hub):
        weights = {path.name: file_sha256(path) for path in sorted(weight_files(files.folder))}
        found[files.name] = {"revision": files.revision, **weights}
    return found


def photo_hashes(used: Used) -> tuple[dict[str, Hashes], dict[str, list[str]]]:
    """Return one hash for each set of photos, and under the same name a line for each photo."""
    paths, hashes = {one.path for data in used.photos.values() for one in data.photos}, {}
    with progress("Hashing photos", len(paths)) as advance:
        for path in paths:
            hashes[path] = "unreadable"
            with suppress(OSError):
                hashes[path] = file_sha256(path)
            advance(1)
    lines = {
        f"the photos of {name}": [f"{hashes[one.path]}  {label(one.name)}" for one in data.photos]
        for name, data in used.photos.items()
    }
    return {k: {"files": len(own), "sha256": _of_lines(own)} for k, own in lines.items()}, lines


def _of_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def _of_path(path: Path) -> Hashes:
    """A model may have parts in folders of their own. Its README and its origin do not count."""
    if not path.is_dir():
        return {"sha256": file_sha256(path)} if path.is_file() else {}
    files = (file for pattern in ("[!.]*", "[!.]*/[!.]*") for file in sorted(path.glob(pattern)))
    return {
        label(file.relative_to(path)): file_sha256(file)
        for file in files
        if file.is_file() and file.suffix != ".md" and file.parent != path / "origin"
    }


def software(plan: BenchmarkPlan) -> dict[str, str]:
    """What may change a score although the inputs are the same."""
    found, own = environment(), installed(CAPTIONERS)
    versions: dict[str, str] = found["packages"]
    plugins = (own[name].dist for cell in plan.cells if (name := cell.settings.captioner) in own)
    versions |= {plugin.name: plugin.version for plugin in plugins if plugin}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    instructions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    return {
        "cutline": versions.pop("cutline"),
        "commit": _commit(),
        "code": digest(sorted(_code())),
        **versions,
        "platform": found["platform"],
        "processor": " ".join(instructions) or "basic",
        "device": run_device(plan.base.run),
    }


def _commit() -> str:
    """That of the checkout which is running, or of the one that pip installed from."""
    if ((checkout := Path(cutline.__file__).parents[1]) / "prefect.yaml").is_file():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(command, cwd=checkout, capture_output=True, check=True, text=True)
            return done.stdout.strip()
    with suppress(PackageNotFoundError, KeyError):
        source = loads(distribution("cutline").read_text("direct_url.json") or "{}")
        return str(source["vcs_info"]["commit_id"])
    return "unknown"


def _code() -> Iterator[tuple[str, str]]:
    """The package's source, which tells two copies apart where no commit is known."""
    package = Path(cutline.__file__).parent
    for folder, _, names in os.walk(package, followlinks=True):
        for path in (Path(folder, name) for name in names if name.endswith(".py")):
            yield path.relative_to(package).as_posix(), file_sha256(path)
