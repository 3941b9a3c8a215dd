"""Takes back what exports put in a photo's sidecars, and leaves what people wrote there."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cutline.exports.fields import copy_fields, is_bare, take_back_caption
from cutline.exports.keywords import ExportedKeywords, state_keywords
from cutline.exports.outputs import Refused
from cutline.exports.sidecars import Sidecar, SidecarNames
from cutline.formats.locations import cause_of, label, local_path
from cutline.formats.metadata.blocks import Blocks
from cutline.formats.metadata.xmp import Packet
from cutline.formats.text import clean_text
from cutline.storage.kept_out import KeptOut


@dataclass
class Sidecars:
    changes: list[tuple[Sidecar, bytes]] = field(default_factory=list)
    """What each becomes. One with nothing left is deleted."""
    peoples: list[str] = field(default_factory=list)
    """Those that hold more than Cutline put there."""
    faults: list[str] = field(default_factory=list)

    def write(self) -> list[str]:
        """Return why some could not be changed."""
        faults = []
        for sidecar, data in self.changes:
            try:
                sidecar.replace(data)
            except (Refused, OSError) as error:
                faults.append(f"{label(sidecar.path)} still has Cutline's text: {cause_of(error)}")
        return faults


def plan_sidecars(places: Iterable[str], held: Collection[str], kept_out: KeptOut) -> Sidecars:
    """Of a sidecar that is another photo's too, only a forgotten photo's own text is touched."""
    folders, plan = defaultdict(list), Sidecars()
    for path in sorted(places):
        if local := local_path(path):
            folders[local.parent].append(local.name)
    for folder, photos in folders.items():
        try:
            present = os.listdir(folder)  # noqa: PTH208
        except OSError:
            continue
        own: dict[str, bool] = defaultdict(bool)
        for names in (SidecarNames(end, "stem", photos, present, ()) for end in (".xmp", ".txt")):
            for photo in photos:
                for name, is_shared in names.existing(photo).items():
                    own[name] |= not (is_shared or label(folder / photo) in held)
        for name, is_own in own.items():
            try:
                _plan(plan, Sidecar.read(folder / name), is_own, kept_out)
            except (Refused, OSError) as error:
                plan.faults.append(f"{label(folder / name)} cannot be read: {cause_of(error)}")
    return plan


def _plan(plan: Sidecars, sidecar: Sidecar, is_own: bool, kept_out: KeptOut) -> None:
    is_ours = ("text", sidecar.text) in kept_out
    if not sidecar.data:
        data = b"" if is_ours else None
    elif is_own or is_ours:
        packet = Packet(sidecar.data)
        texts = map(clean_text, packet.texts())
        take_back_caption(packet, [text for text in texts if ("text", text) in kept_out])
        state_keywords(packet, ExportedKeywords((), (), (), (), ()), add=False)
        copy_fields(packet, Blocks(), ())
        data = None if not packet.changed else b"" if is_bare(packet) else bytes(packet)
    else:
        return
    if data is not None:
        plan.changes.append((sidecar, data))
    if is_own and data != b"":
        plan.peoples.append(label(sidecar.path))
