"""The stage `embed`: a picture's vector."""

from collections.abc import Sequence

from PIL import Image

from cutline.models.pixels import Framing
from cutline.models.spec import EncoderSpec, vector_recipes
from cutline.pipeline.stage import Compute, Photo, Reads, Row, Setup, Stage
from cutline.storage.shards import ShardStore
from cutline.storage.vectors import vector_shards
from cutline.vectors import Vectors, as_matrix, normalise, quantise


class EmbedStage(Stage):
    """Its rows lie outside SQL, in `vectors/`."""

    def __init__(self, setup: Setup, encoder: EncoderSpec | None = None) -> None:
        super().__init__(setup)
        self.encoder = encoder or setup.encoder
        framing = Framing.of(self.encoder)
        self.reads = Reads(picture=framing.side, fit=framing.frame)
        if not setup.exact:
            recipes = vector_recipes(self.encoder.name, self.encoder.revision)
            self.accepted = [recipe for recipe in recipes if self.store(recipe).names()]

    def recipe_from(self, inputs: Sequence[str]) -> str:
        return self.encoder.recipe

    def store(self, recipe: str) -> ShardStore:
        return vector_shards(self.setup.workspace.vectors / recipe)

    def load(self) -> Compute:
        from cutline.models.images import load_image_encoder

        encoder, fit = load_image_encoder(self.encoder), Framing.of(self.encoder).fit

        def embed(photos: Sequence[Photo]) -> list[Row]:
            vectors = encoder.embed([fit(photo.picture) for photo in photos if photo.picture])
            return [{"embedding": vector.tobytes()} for vector in quantise(vectors)]

        return embed

    def blank(self, like: Photo) -> Photo:
        return Photo("0" * 64, picture=Image.new("RGB", (256, 256), "grey"))


def unit_vectors(photos: Sequence[Photo]) -> Vectors:
    """Return [photos, width]. They are rounded as stored, so fresh ones act as stored ones do."""
    return normalise(as_matrix([photo.rows["embed"]["embedding"] for photo in photos]))
