"""Vectors of terms and probes. Each is shipped, or embedded once in a workspace."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .. import starter
from ..encoders.hub import is_same_model
from ..encoders.spec import EncoderSpec
from ..errors import UsageError
from ..hashing import digest
from ..progress import progress
from ..storage.shards import ShardStore
from ..storage.workspace import Workspace
from ..vectors import Vectors, normalise, quantise
from .shelf import FOLDER, folder_of

SCHEMA = pa.schema([("text", pa.string()), ("embedding", pa.binary())])  # int8
_SHARD_ROWS = 512


def has_shipped_vectors(encoder: EncoderSpec) -> bool:
    """They come from the encoder that all of the starter was made with."""
    bundled = json.loads(starter.IMAGE_CENTRE.read_text(encoding="utf-8"))
    return is_same_model(encoder.name, bundled["encoder"], bundled["weights"])


def check_encoder(encoder: EncoderSpec, need: str) -> None:
    if encoder.family == "resnet":
        raise UsageError(
            f"{need} needs an encoder that also embeds text, and {encoder.name} does not. "
            "Use a SigLIP or CLIP encoder."
        )


def text_vectors(texts: Sequence[str], encoder: EncoderSpec, workspace: Workspace) -> Vectors:
    """Return unit vectors [texts, width]. Embedding that is stopped goes on where it was."""
    shipped = sorted(FOLDER.glob("vectors-*.parquet")) if has_shipped_vectors(encoder) else []
    found = _among((pq.ParquetFile(path).read() for path in shipped), texts)
    if wanted := [text for text in dict.fromkeys(texts) if text not in found]:
        key = digest([encoder.name, encoder.revision])
        store = ShardStore(folder_of(workspace.create()) / "vectors" / key, SCHEMA, ("text",))
        with workspace.lock(f"terms-{key}"):
            found |= _among(store.scan(), wanted)
            found |= _embed([text for text in wanted if text not in found], encoder, store)
    flat = np.frombuffer(b"".join(found[text] for text in texts), np.int8)
    return normalise(flat.reshape(len(texts), -1))


def _among(tables: Iterable[pa.Table], texts: Sequence[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    wanted = pa.array(texts, pa.string())
    for table in tables:
        rows = table.filter(pc.is_in(table["text"], wanted))
        found |= zip(rows["text"].to_pylist(), rows["embedding"].to_pylist(), strict=True)
    return found


def _embed(texts: list[str], encoder: EncoderSpec, store: ShardStore) -> dict[str, bytes]:
    if not texts:
        return {}
    from ..encoders.texts import load_text_encoder

    found: dict[str, bytes] = {}
    with progress("Embedding terms", len(texts)) as advance:
        for start in range(0, len(texts), _SHARD_ROWS):
            part = texts[start : start + _SHARD_ROWS]
            vectors = [row.tobytes() for row in quantise(load_text_encoder(encoder).embed(part))]
            store.write(pa.table([part, vectors], schema=SCHEMA))
            found |= zip(part, vectors, strict=True)
            advance(len(part))
    return found
