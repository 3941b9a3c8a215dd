"""Copies a memory into the package as the starter, and stores the encoder's mean image vector.

python scripts/pack_starter.py MEMORY [--photos FOLDER]
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from cutline import starter
from cutline.encoders.hub import weights_digest
from cutline.encoders.images import ImageEncoder
from cutline.encoders.spec import encoder_spec
from cutline.formats.images import decode_image
from cutline.memory.derive import index_folder
from cutline.memory.statistics import STATISTICS
from cutline.storage.memories import StoredMemory, find_memory
from cutline.storage.workspace import Workspace


def pack_memory(memory: StoredMemory) -> None:
    """Leave out the index and the Sentence-BERT vectors, which are cheap to make."""
    rows = memory.shards.read().sort_by("key")
    at = rows.schema.get_field_index("sentence_embedding")
    rows = rows.set_column(at, rows.field(at), pa.nulls(len(rows), pa.binary()))
    shutil.rmtree(starter.MEMORY, ignore_errors=True)
    starter.MEMORY.mkdir()
    pq.write_table(
        rows, starter.SENTENCES, compression="zstd", compression_level=19, use_dictionary=False
    )
    shutil.copy(index_folder(memory) / STATISTICS, starter.MEMORY)
    manifest = replace(memory.manifest, sources=("model-written", "sampled"))
    StoredMemory(starter.NAME, starter.MEMORY, manifest).save_manifest()


def pack_image_centre(encoder_name: str, photos: list[Path]) -> None:
    encoder = ImageEncoder(encoder_spec(encoder_name))
    pictures = (decode_image(path.read_bytes(), encoder.framing.side) for path in photos)
    mean = np.mean([encoder.embed([picture])[0] for picture in pictures], axis=0)
    centre = {
        "encoder": encoder_name,
        "weights": weights_digest(encoder.spec.folder),
        "mean": [round(value, 5) for value in mean.tolist()],
    }
    starter.IMAGE_CENTRE.write_text(json.dumps(centre) + "\n", encoding="utf-8")


def main(name: str, photos: Path | None = None) -> None:
    memory = find_memory(Workspace.open(), name)
    pack_memory(memory)
    if photos:
        pack_image_centre(memory.manifest.encoder, sorted(photos.glob("*.jpg")))


if __name__ == "__main__":
    typer.run(main)
