"""Checks a run's names and works out its recipe, without loading any model."""

from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from cutline import starter
from cutline.configs.section import json_fields
from cutline.configs.settings import AUTOMATIC, EncoderSettings, Settings
from cutline.errors import UsageError
from cutline.hashing import digest, files_digest, folder_digest
from cutline.language.blocking import block_list
from cutline.models.devices import HALF, float_type, resolve_precision, run_device
from cutline.models.hub import ModelFiles, locate
from cutline.models.sharing import shared
from cutline.models.spec import EncoderSpec, encoder_spec
from cutline.progress import notice
from cutline.storage.memories import FEWEST_FOR_STATISTICS, StoredMemory, find_memory
from cutline.storage.models import find_model, parser_revision, read_card
from cutline.storage.workspace import Workspace

from .base import Captioner
from .catalogued import read_contexts
from .qualities import SEEING, find_adapter, find_decoder, split_models, with_preset
from .registry import Registration, find_captioner

_PICTURE_SIDE = 512


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to load a captioner. It pickles, and holds no weights."""

    settings: Settings
    """With the quality settled, and its preset filled in."""
    registration: Registration
    workspace: Workspace
    encoder: EncoderSpec | None
    """The encoder whose image vectors the captioner reads; None if it reads only pictures."""
    memories: tuple[StoredMemory, ...]
    """Those that the captioner writes from."""
    learned: tuple[StoredMemory, ...]
    """Those that `cutline learn` made, whose sentences may replace what it wrote."""
    models: tuple[Path, ...]
    model_names: tuple[str, ...]
    decoder: ModelFiles | None
    """The pretrained model that sees the picture at `good` and `best`, unless that is served."""
    adapter: Path | None
    """What `cutline train adapter` made for that model."""
    precision: str
    """That of the model that reads pictures on this machine; empty if there is none."""
    screened: bool
    """Whether the block list and the removal of names apply."""
    ingredients: dict[str, Any]
    """Every setting, revision and content hash that shapes the captions, as JSON values."""
    contexts: dict[str, str]
    """By image, what `--context` tells the captioner."""
    options: Any = field(repr=False)
    """A plug-in's own settings, with any secrets filled in."""

    @property
    def recipe(self) -> str:
        return digest(self.ingredients)

    @property
    def device(self) -> str:
        return run_device(self.settings.run)

    @property
    def picture(self) -> int | None:
        """The least side of the pictures that the captioner reads, if it reads any."""
        if self.settings.quality in SEEING:
            return _PICTURE_SIDE * (self.settings.vision.tiles or 1)
        return _PICTURE_SIDE if self.registration.pictures else None

    def in_float32(self) -> "Plan | None":
        """The same plan and recipe with no model in half precision, or None if it has none."""
        if {self.encoder and self.encoder.precision, self.precision}.isdisjoint(HALF):
            return None
        return replace(
            self,
            settings=replace(
                self.settings, encoder=replace(self.settings.encoder, precision="float32")
            ),
            encoder=self.encoder and replace(self.encoder, precision="float32"),
            precision=self.precision and "float32",
        )

    @property
    def memory_label(self) -> str | None:
        return ",".join(dict.fromkeys(self.settings.memory)) if self.memories else None

    @property
    def model_label(self) -> str | None:
        if self.settings.quality in SEEING:
            served = self.settings.captioner.removeprefix("api:")
            return f"{self.settings.quality}:{self.decoder.name if self.decoder else served}"
        return ",".join(self.model_names) or None


def plan_captioning(settings: Settings, workspace: Workspace, benchmark: bool = False) -> Plan:
    """Resolve every name in `settings`, raising `UsageError` for one that is wrong.

    Only a benchmark's recipe has what the device decides, so a CPU and a GPU share any other.
    """
    registration, settings = find_captioner(settings.captioner), with_preset(settings)
    memories, learned = _memories(settings, workspace) if registration.memory else ((), ())
    trained, decoders = split_models(settings)
    decoder = find_decoder(settings, decoders)
    needs = replace(registration, model=None) if settings.quality in SEEING else registration
    if trained and settings.quality in SEEING:
        notice(f"--model {trained[0]} is not used: an InvLM writes only at --quality fast.")
    names, models, revisions = _models(settings.captioner, trained, needs, workspace)
    embeds = registration.vectors or not registration.pictures
    encoder = _encoder(settings, memories, models) if embeds else None
    precision = _precision(settings, bool(decoder)) if decoder or not embeds else ""
    told = settings.quality in SEEING and settings.vision.context
    contexts, context_hashes = read_contexts(workspace) if told else ({}, {})
    ingredients: dict[str, Any] = {
        "captioner": settings.captioner,
        "version": registration.version,
        "encoder": encoder.ingredients if encoder else None,
        "memories": [memory.manifest.fingerprint for memory in memories],
        "models": revisions,
        **_of_settings(settings, registration),
        **context_hashes,
    }
    if sum(memory.manifest.sentences for memory in memories) in range(1, FEWEST_FOR_STATISTICS):
        ingredients["statistics"] = find_memory(workspace, starter.NAME).manifest.fingerprint
    if learned:
        ingredients["learned"] = [memory.manifest.fingerprint for memory in learned]
    if screened := not benchmark or registration.judged or bool(learned):
        ingredients["blocked"] = block_list(workspace).digest
        ingredients["trust_names"] = settings.vision.trust_names
    if decoder:
        ingredients["decoder"] = decoder.revision
    if adapter := find_adapter(settings, decoder, workspace):
        ingredients["adapter"] = folder_digest(adapter)
    if precision and (benchmark or settings.encoder.precision not in AUTOMATIC):
        ingredients["precision"] = precision
    if encoder and not benchmark:
        del ingredients["encoder"]["precision"]
    return Plan(
        settings=settings,
        registration=registration,
        workspace=workspace,
        encoder=encoder,
        memories=memories,
        learned=learned,
        models=models,
        model_names=names,
        decoder=decoder,
        adapter=adapter,
        precision=precision,
        screened=screened,
        ingredients=ingredients,
        contexts=contexts,
        options=settings.of_plugin(settings.captioner, registration.settings),
    )


def _of_settings(settings: Settings, registration: Registration) -> dict[str, Any]:
    """The ingredients that a captioner's own settings bring, with the files that they stand for."""
    sections = registration.sections + ("vision",) * (settings.quality in SEEING)
    ingredients: dict[str, Any] = {name: asdict(getattr(settings, name)) for name in sections}
    options: Any = settings.of_plugin(settings.captioner, registration.settings)
    if given := asdict(options, dict_factory=json_fields):
        ingredients["options"] = given | settings.variables_of(settings.captioner)
    if "concepts" in sections:
        ingredients["parser"] = parser_revision(settings.concepts.parser)
        ingredients["sentences"] = locate(settings.encoder.sentences).revision
    if "invlm" in sections:
        ingredients["centre"] = files_digest([starter.IMAGE_CENTRE])
    # The gate's probes ship for the default encoder. With another, print is read when asked for.
    reads_print = "text" in settings.stages or settings.encoder.name == EncoderSettings.name
    if "vision" in sections and settings.vision.text and reads_print:
        ingredients["text"] = settings.plugins.get("text", {})
    if settings.quality:
        ingredients |= {"quality": settings.quality, "style": settings.style}
        ingredients["judge"] = files_digest([starter.JUDGE, starter.GENERAL, starter.SUBJECTS])
    return ingredients


def _precision(settings: Settings, takes_int8: bool) -> str:
    wanted, device = settings.encoder.precision, run_device(settings.run)
    if takes_int8 and wanted == "quick" and device == "cpu":
        return "int8"
    precision = resolve_precision(wanted.replace("quick", "auto"), device)
    return precision if takes_int8 else float_type(precision)


def load_captioner(plan: Plan) -> Captioner:
    """Import the planned captioner and load its models."""
    from .screening import Screened

    module, _, function = plan.registration.loader.partition(":")
    load = getattr(import_module(module, __package__), function)
    captioner: Captioner = load(plan) if plan.registration.shares else shared(load, plan)
    if plan.learned and plan.encoder:
        from .learned import Revised

        captioner = Revised(captioner, plan)
    return Screened(captioner, plan)


def _memories(
    settings: Settings, workspace: Workspace
) -> tuple[tuple[StoredMemory, ...], tuple[StoredMemory, ...]]:
    """Return those to write from, the starter if no other is named, and the learned ones."""
    if not settings.memory:
        raise UsageError(f"{settings.captioner} needs a memory. Name one with --memory.")
    named = [find_memory(workspace, name) for name in dict.fromkeys(settings.memory)]
    learned = [one for one in named if one.manifest.learned and one.manifest.sentences]
    built = [one for one in named if not one.manifest.learned]
    built = built or [find_memory(workspace, starter.NAME)]
    for memory in (*learned, *built):
        memory.require_encoders(settings.encoder)
    return tuple(built), tuple(learned)


def _models(
    captioner: str, given: tuple[str, ...], registration: Registration, workspace: Workspace
) -> tuple[tuple[str, ...], tuple[Path, ...], list[str]]:
    """Return the models' names, locations and content hashes."""
    if captioner.startswith("hf:"):
        files = locate(captioner.removeprefix("hf:"))
        return (files.name,), (files.folder,), [files.revision]
    kind, default = registration.model, registration.default_model
    if kind is None:
        return (), (), []
    names = given or ((default,) if default else ())
    if not names:
        raise UsageError(
            f"{captioner} needs a trained model. Make one with "
            f"`cutline train {kind} NAME ...`, then pass --model NAME."
        )
    if len(names) > 1 and not (registration.ensembles or kind == "nic"):
        raise UsageError(f"{captioner} takes one --model; only nic and meacap-mbr make ensembles.")
    if kind == "cbart" and "/" in names[0] and not Path(names[0]).expanduser().exists():
        files = locate(names[0])
        return names, (files.folder,), [files.revision]
    paths = tuple(find_model(workspace, kind, name) for name in names)
    for path in paths:
        card = read_card(path)
        if card and card.kind != kind:
            raise UsageError(f"{path} is a {card.kind} model; {captioner} needs {kind}.")
        if not card and kind == "invlm" and path.is_dir():
            raise UsageError(
                f"{path} is no InvLM model. For a CBART, pass --captioner meacap-tot; "
                "for ViECap, name its .pt file."
            )
    return names, paths, [folder_digest(p) if p.is_dir() else files_digest([p]) for p in paths]


def _encoder(
    settings: Settings, memories: tuple[StoredMemory, ...], models: tuple[Path, ...]
) -> EncoderSpec:
    """Without a memory, a trained model decides the encoder; with one, they must agree."""
    trained_on = {card.encoder for card in map(read_card, models) if card and card.encoder}
    # The memories have accepted `encoder.name`, which may be a copy of their encoder.
    trained_on -= {memory.manifest.encoder for memory in memories}
    names = trained_on | ({settings.encoder.name} if memories or not trained_on else set())
    if len(names) > 1:
        raise UsageError(
            f"The models and memories use different encoders: {' and '.join(sorted(names))}. "
            "Choose or train ones that share an encoder."
        )
    return encoder_spec(names.pop(), settings.encoder.precision, settings.run)
