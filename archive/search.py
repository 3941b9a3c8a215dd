"""Search: a sentence -> its vector -> the stored image vectors nearest to it -> their photos."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ..encoders.spec import EncoderSpec, encoder_spec
from ..errors import CutlineError, UsageError, unknown_name
from ..formats.text import clean_text
from ..hashing import digest
from ..storage.database import connect
from ..storage.runs import find_runs
from ..storage.vectors import VectorStore
from ..storage.workspace import Workspace
from .under import UNDER, under_label

_SCORES = pa.schema([("sha256", pa.string()), ("score", pa.float32())])
_BEST = f"""
WITH best AS (
    SELECT path, sha256, max(score) AS score FROM files JOIN nearness USING (sha256)
    WHERE {UNDER}
    GROUP BY ALL ORDER BY score DESC, path LIMIT $limit
)
SELECT score, path, caption, best.sha256 FROM best LEFT JOIN photos USING (path)
ORDER BY score DESC, path
"""


@dataclass(frozen=True)
class Hit:
    score: float
    """The cosine between the sentence and the photo."""
    path: str
    caption: str | None
    sha256: str


def search(
    text: str,
    limit: int = 10,
    *,
    under: str | Path | None = None,
    encoder: str | None = None,
    workspace: str | Path | None = None,
) -> list[Hit]:
    """Return the archive's photos that best match `text`, best first. No photo is read."""
    if not (sentence := clean_text(text)):
        raise UsageError('There is nothing to search for. Try: cutline search "a dog on a beach"')
    if limit < 1:
        raise UsageError(f"--limit cannot be {limit}. Ask for at least 1 photo.")
    home = Workspace.open(workspace)
    spec, stores = _stored_vectors(home, encoder)
    from ..encoders.texts import load_text_encoder

    wanted = load_text_encoder(spec).embed([sentence])[0]
    scores = [
        pa.record_batch([hashes, vectors @ wanted], schema=_SCORES)
        for store in stores
        for hashes, vectors in store.scan()
    ]
    with connect(home) as connection:
        connection.register("nearness", pa.Table.from_batches(scores, _SCORES))
        found = connection.execute(_BEST, {"under": under_label(under), "limit": min(limit, 2**31)})
        hits = [Hit(*row) for row in found.fetchall()]
    if not hits:
        raise UsageError(f"No photo in {under or 'the archive'} has a vector. Caption it first.")
    return hits


def _stored_vectors(home: Workspace, name: str | None) -> tuple[EncoderSpec, list[VectorStore]]:
    """Find the archive's latest image-text encoder, and its vectors at any precision."""
    runs = reversed(find_runs(home, "kind = 'archive'"))
    used = [made for run in runs if (made := run.provenance["ingredients"].get("encoder"))]
    names = list(dict.fromkeys(made["name"] for made in used))
    if name and names and name not in names:
        raise unknown_name("encoder", name, names)
    for candidate in [name] if name and names else names:
        # One sentence is embedded before a GPU would have started.
        spec = encoder_spec(candidate, device="cpu")
        if spec.family != "resnet":
            recipes = {digest(made) for made in used if made["revision"] == spec.revision}
            if not recipes:
                raise CutlineError(
                    f"{candidate} has changed since it embedded the photos. Caption them again."
                )
            return spec, [VectorStore(home.vectors / recipe) for recipe in sorted(recipes)]
    raise UsageError(
        f"{home.root} has no image-text vectors to search.\n"
        "Run `cutline caption PATH` with the default captioner, which stores them."
    )
