"""Finds a pretrained model's files: in a local folder, in the cache, or on the hub."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from cutline.errors import CutlineError, UsageError
from cutline.hashing import digest, file_sha256, folder_digest
from cutline.progress import notice

PINNED = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
}
"""The default models' commits. A revision is in the recipe, so a new one would redo every photo."""
_MEGABYTES = dict(zip(PINNED, (820, 90, 1020), strict=True))

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
_may_download = ContextVar("may_download", default=True)
_kept_by_name: list[Callable[[], None]] = []
Load = TypeVar("Load", bound=Callable[..., Any])
COPIES: dict[str, Path] = {}
"""On a cluster's worker: by a model's name in the run's settings, where it lies on this node."""


class NotOnDisk(CutlineError):
    """What `locate` raises in place of a download, within `without_downloads`."""


@contextmanager
def without_downloads() -> Iterator[None]:
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


@contextmanager
def pinned(revisions: Mapping[str, str]) -> Iterator[None]:
    """Use these commits of the hub's models. It holds for all threads, which load the models."""
    before = dict(PINNED)
    try:
        _pin(before | dict(revisions))
        yield
    finally:
        _pin(before)


def _pin(revisions: dict[str, str]) -> None:
    if revisions != PINNED:
        PINNED.clear()
        PINNED.update(revisions)
        for forget in _kept_by_name:
            forget()


def kept_by_name(load: Load) -> Load:
    """Keep the last two models that were loaded by name, while a name means the same revision."""
    kept = lru_cache(maxsize=2)(load)
    _kept_by_name.append(kept.cache_clear)
    return cast(Load, kept)


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    revision: str
    """The hub's commit, or a hash of a local folder's files."""


def as_folder(name: str) -> Path:
    """Where a model lies, if its name is that of a folder."""
    return COPIES.get(name) or Path(name).expanduser()


def locate(name: str) -> ModelFiles:
    """Return a model's files, downloading them only if they are not on disk."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Both are read on import.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    local = as_folder(name)
    if name and local.is_dir():
        if not (local / "config.json").is_file():
            raise UsageError(f"{local} holds no config.json. Name a model's own folder.")
        stamp = tuple((p.name, p.stat().st_mtime_ns) for p in sorted(local.iterdir()))
        return ModelFiles(name, local, _local_revision(local.resolve(), stamp))
    if not name or local.is_absolute() or name.startswith("."):
        raise UsageError(f"There is no model folder {name!r}. Name a folder or a hub model.")
    folder = _fetch(name)
    return ModelFiles(name, folder, folder.name)


def quiet_loading() -> None:
    """Turn off the bars that transformers draws while it reads weights."""
    from transformers.utils import logging

    logging.disable_progress_bar()


@cache
def _local_revision(folder: Path, stamp: object) -> str:
    return folder_digest(folder)


def weights_digest(folder: Path) -> str:
    """Hash a model's weights alone, which are the same in the hub's cache and in a copy."""
    return digest(sorted(_sha256(p.resolve(), p.stat().st_mtime_ns) for p in weight_files(folder)))


def is_same_model(name: str, recorded_name: str, recorded_weights: str) -> bool:
    """A hub model is known by its name, and a folder by its weights."""
    local = as_folder(name)
    if recorded_weights and local.is_dir():
        return weights_digest(local) == recorded_weights
    return name == recorded_name


@cache
def _sha256(path: Path, stamp: int) -> str:
    # The hub's cache names a large file by its SHA-256.
    return path.name if path.parent.name == "blobs" and len(path.name) == 64 else file_sha256(path)


def weight_files(folder: Path) -> list[Path]:
    return list(folder.glob("*.safetensors")) or list(folder.glob("pytorch_model*.bin"))


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=PINNED.get(name))
    except ValueError:
        return None
    return (
        Path(config).parent
        if isinstance(config, str) and weight_files(Path(config).parent)
        else None
    )


def _complete(snapshot: Path) -> Path:
    """Marks a snapshot that we fetched whole. Others may have weights and lack a tokenizer."""
    return snapshot.parents[1] / f".cutline-{snapshot.name}"


def _fetch(name: str) -> Path:
    """Return the hub model's snapshot, settling for an unchecked one if the hub is out of reach."""
    cached = _cached(name)
    if cached and (_complete(cached).exists() or not _may_download.get()):
        return cached
    if not _may_download.get():
        raise NotOnDisk(f"{name} is not on disk. The first run that needs it downloads it.")
    from huggingface_hub import hf_hub_download, snapshot_download

    revision = PINNED.get(name)
    try:
        if not cached:
            hf_hub_download(name, "config.json", revision=revision)
            size = f", {_MEGABYTES[name]:,} MB" if name in _MEGABYTES else ""
            notice(f"Downloading {name}{size}. It is needed once, and then works offline.")
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            patterns = [*_SMALL_FILES, weights]
            folder = Path(
                snapshot_download(
                    name,
                    revision=revision,
                    allow_patterns=patterns,
                    ignore_patterns=_OTHER_RUNTIMES,
                )
            )
            if weight_files(folder):
                _complete(folder).touch()
                return folder
        cause = "it has no PyTorch weights"
    except Exception as error:  # The hub's client raises its own, httpx's and the system's errors.
        if cached:
            return cached
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:120]
    at = f" at revision {revision[:12]}" if revision else ""
    raise CutlineError(
        f"The model {name!r}{at} could not be downloaded ({cause}).\n"
        "Check its name and your connection, or give the path of a local folder that holds it."
    )
