"""Finds a pretrained model's files: in a local folder, in the cache, or on the hub."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import CutlineError, UsageError
from ..hashing import folder_digest
from ..progress import notice

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    revision: str
    """The hub's commit, or a hash of a local folder's files."""


def locate(name: str) -> ModelFiles:
    """Return a model's files, downloading them only if they are not on disk."""
    local = Path(name).expanduser()
    if name and local.is_dir():
        if not (local / "config.json").is_file():
            raise UsageError(f"{local} holds no config.json. Name a model's own folder.")
        stamp = tuple((p.name, p.stat().st_mtime_ns) for p in sorted(local.iterdir()))
        return ModelFiles(name, local, _local_revision(local.resolve(), stamp))
    if not name or local.is_absolute() or name.startswith("."):
        raise UsageError(f"There is no model folder {name!r}. Name a folder or a hub model.")
    folder = _cached(name) or _download(name)
    return ModelFiles(name, folder, folder.name)


def quiet_loading() -> None:
    """Turn off the bars that transformers draws while it reads weights."""
    from transformers.utils import logging

    logging.disable_progress_bar()


@cache
def _local_revision(folder: Path, stamp: object) -> str:
    return folder_digest(folder)


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if _has_weights(folder) and not _unfinished(folder).exists() else None


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def _unfinished(snapshot: Path) -> Path:
    """A marker that outlives an interrupted download, whose snapshot may look complete."""
    return snapshot.parents[1] / ".cutline-downloading"


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        folder = Path(hf_hub_download(name, "config.json")).parent
        notice(f"Downloading {name} (needed once).")
        _unfinished(folder).touch()
        for weights in ("*.safetensors", "pytorch_model*.bin"):
            patterns = [*_SMALL_FILES, weights]
            snapshot_download(name, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
            if _has_weights(folder):
                _unfinished(folder).unlink(missing_ok=True)
                return folder
        cause = "it has no PyTorch weights"
    except Exception as error:  # The hub's client raises its own, httpx's and the system's errors.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:120]
    raise CutlineError(
        f"The model {name!r} could not be downloaded ({cause}).\n"
        "Check its name and your connection, or give the path of a local folder that holds it."
    )
