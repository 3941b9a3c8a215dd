"""The captioners by name, described without importing them."""

from dataclasses import dataclass, replace

from cutline.configs.plugins import CAPTIONERS, installed
from cutline.configs.section import NoSettings, Section
from cutline.configs.settings import Quality
from cutline.errors import unknown_name


@dataclass(frozen=True)
class Registration:
    """What a captioner needs, so that a run can be checked and planned before any model loads."""

    loader: str
    """`module:function`. The function takes a `Plan` and returns a `Captioner`."""
    sections: tuple[str, ...] = ()
    """The sections of `Settings` that shape its captions."""
    memory: bool = False
    model: str | None = None
    """The kind of trained model that it loads."""
    default_model: str | None = "starter"
    pictures: bool = False
    """Whether it reads pictures, and not an encoder's vectors."""
    version: int = 1
    """Raised whenever a change to the algorithm alters captions."""
    settings: type[Section] = NoSettings
    """A plug-in's own settings, which it finds in `Plan.options`."""
    vectors: bool = False
    """With `pictures`, whether it reads the vectors as well."""
    ensembles: bool = False
    """Whether it takes several models, as all do whose `model` is `nic`."""
    qualities: tuple[Quality, ...] = ()
    """The values of `--quality` that it takes."""
    judged: bool = False
    """Whether its `confidence` estimates the chance that a reader would publish the caption."""
    shares: bool = False
    """Whether it loads each model through `models.sharing.shared`, so that feeders do the rest of
    its work. Any other captioner runs whole in the process that holds the models."""


_RETRIEVING = ("retrieval", "consensus")
_REFINING = (*_RETRIEVING, "concepts", "fusion", "cbart")
_INVERTING = (*_RETRIEVING, "concepts", "invlm")
_PLUS = Registration(
    ".qualities:load",
    (*_INVERTING, "plus"),
    memory=True,
    model="invlm",
    version=3,
    judged=True,
    shares=True,
    qualities=("fast", "good", "best"),
)

BUILT_IN = {
    "retrieval": Registration(
        ".retrieval:Retrieval", _RETRIEVING, memory=True, version=2, shares=True
    ),
    "consensus": Registration(
        ".retrieval:Consensus", _RETRIEVING, memory=True, version=2, shares=True
    ),
    "meacap-tf": Registration(
        ".meacap.filling:load_tf",
        (*_REFINING, "tf"),
        True,
        "cbart",
        "facebook/bart-base",
        version=4,
    ),
    "meacap-tot": Registration(".meacap.filling:load_tot", _REFINING, True, "cbart", version=3),
    "meacap-invlm": Registration(
        ".meacap.invlm:InvLM", _INVERTING, True, "invlm", version=2, shares=True
    ),
    "meacap-plus": _PLUS,
    "meacap-mbr": Registration(
        ".meacap.mbr:Mbr",
        (*_INVERTING, "mbr"),
        True,
        "invlm",
        version=3,
        ensembles=True,
        shares=True,
    ),
    "nic": Registration(
        ".nic.captioner:load", ("nic",), model="nic", default_model=None, version=2
    ),
    "hf:MODEL": Registration(".hub:load", ("hub",), pictures=True, version=2),
    "api:MODEL": replace(_PLUS, qualities=("good", "best")),
}


def find_captioner(name: str) -> Registration:
    """Look a captioner up among ours, then among other packages' entry points."""
    prefix, _, model = name.partition(":")
    key = f"{prefix}:MODEL" if model else name
    if key in BUILT_IN:
        return BUILT_IN[key]
    plugins = installed(CAPTIONERS)
    if name not in plugins:
        raise unknown_name("captioner", name, [*BUILT_IN, *plugins])
    registration: Registration = plugins[name].load()
    return registration
