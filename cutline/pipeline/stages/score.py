"""The stage `score`: how well a caption fits its photo, by the image-text encoder alone."""

from collections.abc import Sequence

import numpy as np

from cutline.archive.originals import read_originals
from cutline.pipeline.stage import Compute, Photo, Reads, Row, Stage
from cutline.progress import progress
from cutline.storage.database import query
from cutline.storage.runs import Run
from cutline.storage.schema.described import MACHINE_SCORES, TEXT_SCORES
from cutline.storage.vectors import EncoderVectors
from cutline.vectors import Vectors

from .embed import unit_vectors

# In the order of paths, in which their vectors were stored.
_UNSCORED = """WITH texts AS (
    SELECT path, sha256, unnest([caption, machine_caption, original_caption]) AS caption
    FROM caption_scores WHERE path IN (SELECT path FROM raw.sightings WHERE scope = $scope)
),
encoders AS (SELECT path, encoder FROM latest.machine_scores WHERE list_contains($recipes, recipe))
SELECT encoder, sha256, caption FROM texts JOIN encoders USING (path)
ANTI JOIN raw.pair_scores USING (encoder, sha256, caption)
WHERE caption IS NOT NULL GROUP BY encoder, sha256, caption ORDER BY min(path), caption"""
_BATCH = 1024


class ScoreStage(Stage):
    """Its rows score the machine's captions. `finish` scores what people wrote."""

    table = MACHINE_SCORES
    reads = Reads(stages=("embed", "caption"))

    def load(self) -> Compute:
        from cutline.models.texts import load_text_encoder

        load_text_encoder(self.setup.encoder)

        def score(photos: Sequence[Photo]) -> list[Row]:
            return self._rows(unit_vectors(photos), [p.rows["caption"]["caption"] for p in photos])

        return score

    def finish(self, run: Run) -> None:
        home, encoder, scope = self.setup.workspace, self.setup.encoder, run.scope
        read_originals(home, scope=scope)
        pairs = query(home, _UNSCORED, {"scope": scope, "recipes": self.recipes})
        store = EncoderVectors.of(home, encoder.name, encoder.revision)
        with progress("Scoring the photos' own captions", len(pairs)) as advance:
            for batch in pairs.to_batches(_BATCH):
                vectors = store.get(batch["sha256"].to_pylist())
                if known := [pair for pair in batch.to_pylist() if pair["sha256"] in vectors]:
                    images = np.stack([vectors[pair["sha256"]] for pair in known])
                    scored = self._rows(images, [pair["caption"] for pair in known])
                    rows = [{**row, **pair} for pair, row in zip(known, scored, strict=True)]
                    TEXT_SCORES.append(home, rows, encoder.recipe)
                advance(len(batch))

    def _rows(self, images: Vectors, captions: Sequence[str]) -> list[Row]:
        """The cosine of each of [pairs, width] unit vectors with its caption's."""
        from cutline.models.texts import load_text_encoder

        distinct, places = np.unique(np.array(captions, object), return_inverse=True)
        cosines = (
            images * load_text_encoder(self.setup.encoder).embed(list(distinct))[places]
        ).sum(1)
        return [
            {"encoder": self.setup.encoder.recipe, "caption": caption, "score": round(cosine, 4)}
            for caption, cosine in zip(captions, cosines.tolist(), strict=True)
        ]
