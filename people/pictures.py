"""Hashes the pictures of photos that were last scanned before the stage `embedded` existed."""

import hashlib
from collections.abc import Mapping

import pyarrow as pa

from ..formats.embedded import picture_hash
from ..formats.locations import Reader
from ..storage.database import query
from ..storage.workspace import Workspace


def missing_pictures(workspace: Workspace, paths: Mapping[str, str]) -> dict[str, str | None]:
    """Given paths by SHA-256, return the picture hashes that the workspace lacks."""
    asked = pa.table({"sha256": pa.array(paths, pa.string())})
    lacking = query(workspace, "FROM asked ANTI JOIN raw.pictures USING (sha256)", asked=asked)
    return read_pictures({key: paths[key] for key in lacking["sha256"].to_pylist()})


def read_pictures(paths: Mapping[str, str]) -> dict[str, str | None]:
    """A photo that is offline or has changed is left out."""
    found = {}
    with Reader() as reader:
        for sha256, path in sorted(paths.items(), key=lambda item: item[1]):
            try:
                with reader.open(path) as stream:
                    data = stream.read()
            except Exception:  # The system's, a decompressor's or an fsspec back end's.
                continue
            if hashlib.sha256(data).hexdigest() == sha256:
                found[sha256] = picture_hash(data)
    return found
