"""The stage `keywords:VOCABULARY`: a picture's terms, from its vector and its caption."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from cutline.configs.section import Section, bounded
from cutline.hashing import digest, file_sha256
from cutline.keywords.choosing import Chooser, EvidenceWeights
from cutline.keywords.example_store import ExampleStore, examples_of
from cutline.keywords.probes import Probes
from cutline.keywords.store import check_encoder, find_vocabulary, has_shipped_vectors, text_vectors
from cutline.language.blocking import block_list
from cutline.models.spec import EncoderSpec
from cutline.pipeline.stage import Compute, Photo, Reads, Row, Setup, Stage
from cutline.storage.schema.described import KEYWORD_LISTS
from cutline.storage.schema.stages import DROPPED_STAGES, RUN_STAGES
from cutline.storage.workspace import Workspace

from .embed import unit_vectors

_DEFAULT = "keywords:general"


@dataclass(frozen=True)
class KeywordSettings(Section):
    threshold: float = bounded(0.5, gt=0, lt=1)
    """The least score of a keyword. Raise it for fewer and surer terms."""
    limit: int = bounded(12, ge=1)
    """The most terms from one vocabulary."""
    learn: Literal["auto", "always", "never"] = "auto"
    """When to take in people's terms, which makes every photo's keywords again. `auto` waits for
    one changed term in every 1,000 photos."""


def default_keywords(encoder: EncoderSpec | None) -> list[str]:
    """What the bare name `keywords` stands for: `general`, where that costs no embedding."""
    return [_DEFAULT] if encoder and has_shipped_vectors(encoder) else []


def vocabulary_stages(keywords: str | Sequence[str] | None) -> list[str]:
    """The stages that `--keywords` stands for."""
    given = [keywords] if isinstance(keywords, str) else keywords or ()
    return [f"keywords:{name.strip()}" for text in given for name in text.split(",")]


def drop_other_vocabularies(home: Workspace, run_id: str, stages: Sequence[Stage]) -> None:
    """Once this run is complete, its photos no longer have those vocabularies' terms."""
    used = set(RUN_STAGES.store(home).read()["stage"].to_pylist()) - {one.name for one in stages}
    dropped = sorted(name for name in used if is_named(name, "keywords"))
    DROPPED_STAGES.append(home, [{"run_id": run_id, "stage": name} for name in dropped])


def is_named(stage: str, name: str) -> bool:
    """Whether `--without NAME` means this stage."""
    return name in (stage, stage.partition(":")[0]) or (stage, name) == ("keywords", _DEFAULT)


class KeywordStage(Stage):
    table = KEYWORD_LISTS
    settings = KeywordSettings
    version = 2
    reads = Reads(stages=("embed",), optional=("caption",))

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stored = find_vocabulary(setup.argument, setup.workspace)
        self.blocked = block_list(setup.workspace)

    def recipe_from(self, inputs: Sequence[str]) -> str:
        """`learn` is left out: it shapes rows only through the snapshot of examples."""
        check_encoder(self.setup.encoder, "--keywords")
        options = [self.options.threshold, self.options.limit, vars(EvidenceWeights())]
        made_from = [file_sha256(self.stored.path), self.blocked.digest]
        snapshot = self.snapshot and self.snapshot.name
        return digest([self.name, self.version, options, made_from, snapshot, inputs])

    @cached_property
    def snapshot(self) -> Path | None:
        store = ExampleStore(self.setup.workspace, self.stored, self.setup.encoder)
        learn = self.options.learn
        return None if learn == "never" else store.current(eager=learn == "always")

    def load(self) -> Compute:
        embed = partial(text_vectors, encoder=self.setup.encoder, workspace=self.setup.workspace)
        vocabulary = self.stored.load()
        examples = examples_of(self.snapshot, vocabulary) if self.snapshot else None
        vectors = embed(vocabulary.sentences)
        senses = embed(vocabulary.sense_sentences) if vocabulary.namesakes else None
        chooser = Chooser(vocabulary, vectors, Probes(embed), self.blocked, examples, senses=senses)
        choose = partial(chooser.choose, threshold=self.options.threshold, limit=self.options.limit)

        def keywords(photos: Sequence[Photo]) -> list[Row]:
            rows: list[Row] = []
            for photo, image in zip(photos, unit_vectors(photos), strict=True):
                said = photo.rows.get("caption", {})
                retrieved = [one["text"] for one in said.get("retrieved") or ()]
                chosen = choose(image, said.get("caption", ""), retrieved, photo.sha256)
                rows.append({"terms": [vars(keyword) for keyword in chosen]})
            return rows

        return keywords
