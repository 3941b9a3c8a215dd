"""Builds a memory from corpora, or learns one from people's captions: text -> shards -> indexes."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from cutline.archive.saved import find_archive
from cutline.captioners.learned import LearnedSentences, SentenceFit
from cutline.captioners.registry import find_captioner
from cutline.configs.choices import Choices, Overrides
from cutline.configs.load import as_json, load_settings
from cutline.configs.run import RunSettings
from cutline.configs.settings import Settings, Style
from cutline.errors import UsageError
from cutline.formats.remote import local_copy
from cutline.memory.derive import index_folder, memory_lock
from cutline.memory.gather import (
    Encoders,
    MemorySummary,
    as_stored,
    check_sources,
    new_sentences,
    prepare_memory,
    stored_keys,
)
from cutline.memory.learning import (
    SHOWN,
    CaptionPreview,
    Learned,
    LearnedSentence,
    Photos,
    choose_sentences,
    drop_outdated,
)
from cutline.models.hub import locate
from cutline.models.spec import EncoderSpec
from cutline.pipeline.archives import set_archive
from cutline.pipeline.choices import resolve
from cutline.progress import progress
from cutline.storage.kept_out import KeptOut
from cutline.storage.memories import StoredMemory
from cutline.storage.origins import Origin, address, record_origin
from cutline.storage.runs import exclusive
from cutline.storage.workspace import Workspace
from cutline.tasks.memory import embed_learned, embed_sentences, index_memory

from .engine.cluster import check_ray
from .engine.display import name_run, publish
from .engine.runtime import flow
from .engine.workers import call_each

_SHARD, _PREVIEWED_AMONG = 512, 300


def build_memory(
    name: str,
    sources: Sequence[str | Path],
    column: str | None = None,
    *,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> MemorySummary:
    """Add the sentences in `sources` to the memory `name`, making it if need be."""
    settings = load_settings(Settings, config, overrides)
    given = [sources] if isinstance(sources, str | Path) else sources
    paths = [local_copy(source) for source in given]
    check_sources(paths, column, settings.encoder)
    check_ray(settings.run)
    memory, spec = prepare_memory(Workspace.open(workspace), name, settings)
    summary = _build(memory, paths, column, spec, settings)
    origin = Origin(tuple(map(address, paths)), {"encoder": as_json(settings.encoder)}, column)
    record_origin(memory.folder, origin, adds=True)
    return summary


@flow("build-memory")
def _build(
    memory: StoredMemory,
    sources: Sequence[Path],
    column: str | None,
    spec: EncoderSpec,
    settings: Settings,
) -> MemorySummary:
    """Embed the sentences that the memory lacks, then index it."""
    name_run(memory.name, sources=sources, column=column, encoder=settings.encoder.name)
    with memory_lock(memory):
        memory = as_stored(memory)
        memory.require_encoders(settings.encoder)
        memory.save_manifest()
        sentence_encoder = settings.encoder.sentences
        summary = embed_corpora(memory, sources, column, spec, sentence_encoder, settings.run)
        manifest = memory.manifest
        indexed = manifest.fingerprint and index_folder(memory).is_dir()
        if summary.added or not indexed or manifest.sentences != len(stored_keys(memory)):
            names = dict.fromkeys([*manifest.sources, *(source.name for source in sources)])
            memory = index_memory(memory, tuple(names))
    summary.sentences = memory.manifest.sentences
    publish("memory-summary", str(summary))
    return summary


def embed_corpora(
    memory: StoredMemory,
    sources: Sequence[Path],
    column: str | None,
    spec: EncoderSpec,
    sentence_encoder: str | None,
    run: RunSettings | None = None,
) -> MemorySummary:
    """Run one task for each shard of new sentences."""
    counts = MemorySummary(memory.name)
    encoders = partial(Encoders, spec, locate(sentence_encoder) if sentence_encoder else None)
    shards = (
        partial(embed_sentences, source=source, batch=batch)
        for source, batch in new_sentences(memory, sources, column, counts)
    )
    with progress("Embedding sentences", None) as advance:
        for rows in call_each(shards, encoders, run):
            memory.shards.write(rows)
            advance(len(rows))
    return counts


def learn(
    name: str,
    archive: str | None = None,
    under: str | Path | None = None,
    *,
    config: str | Path | None = None,
    overrides: Overrides = (),
    workspace: str | Path | None = None,
) -> Learned:
    """Make the memory `name` hold the approved, edited and catalogue captions as they now are.

    With `archive`, learn from that saved archive's photos, and add the memory to its settings.
    """
    home = Workspace.open(workspace)
    earlier = find_archive(home, archive).settings if archive else None
    standing = resolve(Choices(), earlier).settings
    if archive and not find_captioner(standing.captioner).memory:
        raise UsageError(f"The archive {archive} has {standing.captioner}, which takes no memory.")
    settings = resolve(Choices(config=config, overrides=overrides), earlier).settings
    photos = Photos(home, settings.encoder.name, archive, under)
    if not (accepted := photos.accepted()):
        photos.check_emptying(name)
    memory, spec = prepare_memory(home, name, settings, learned=True)
    fit = SentenceFit(spec, home)
    with exclusive(home, "learn", name):  # A takedown waits for this, or has just been.
        kept_out = KeptOut.of(home)
        accepted = [one for one in accepted if ("image", one.sha256) not in kept_out]
        chosen, left_out = choose_sentences(accepted, stored_keys(memory), fit.describing)
        memory, added, dropped = _learn(memory, spec, chosen)
    if archive and name not in standing.memory:
        set_archive(archive, workspace=home.root, memory=[name, *standing.memory])
    preview = _preview(memory, spec, photos, settings.style) if chosen else ()
    return Learned(name, len(accepted), len(chosen), added, dropped, archive, left_out, preview)


@flow("learn")
def _learn(
    memory: StoredMemory, spec: EncoderSpec, chosen: Sequence[LearnedSentence]
) -> tuple[StoredMemory, int, int]:
    """Embed the sentences that the memory lacks, drop those that are outdated, and index it."""
    name_run(memory.name, sentences=len(chosen), encoder=spec.name)
    with memory_lock(memory):
        (memory := as_stored(memory)).save_manifest()
        stored = stored_keys(memory)
        fresh = [one for one in chosen if one.key not in stored]
        with progress("Embedding sentences", len(fresh)) as advance:
            for at in range(0, len(fresh), _SHARD):
                advance(embed_learned(memory, fresh[at : at + _SHARD], spec))
        dropped = drop_outdated(memory, chosen)
        return index_memory(memory, ()), len(fresh), dropped


def _preview(
    memory: StoredMemory, spec: EncoderSpec, photos: Photos, style: Style
) -> tuple[CaptionPreview, ...]:
    learned = LearnedSentences([memory], spec, photos.home, style)
    changes = (
        CaptionPreview(one.path, one.caption, after.text)
        for one in photos.unreviewed(_PREVIEWED_AMONG)
        if (after := learned.revise(one.caption, one.photo))
    )
    return tuple(islice(changes, SHOWN))
