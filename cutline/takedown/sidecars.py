"""Takes back what exports put in a photo's sidecars, and leaves what people wrote there."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from cutline.exports.fields import copy_fields, is_bare, take_back_caption
from cutline.exports.outputs import Refused
from cutline.exports.sidecars import Sidecar, SidecarNames
from cutline.formats.locations import cause_of, label, local_path
from cutline.formats.metadata.authorship import SUBJECTS, TREES
from cutline.formats.metadata.blocks import Blocks
from cutline.formats.metadata.xmp import Packet
from cutline.formats.text import clean_text
from cutline.storage.kept_out import KeptOut


@dataclass
class Sidecars:
    changes: list[tuple[Sidecar, bytes]] = field(default_factory=list)
    """What each becomes. One with nothing left is deleted."""
    with_more: list[str] = field(default_factory=list)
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


def plan_sidecars(places: Iterable[str], reused: Collection[str], kept_out: KeptOut) -> Sidecars:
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
        named: dict[str, dict[str, bool]] = defaultdict(dict)
        for names in (SidecarNames(end, "stem", photos, present, ()) for end in (".xmp", ".txt")):
            for photo in photos:
                path = label(folder / photo)
                for name, is_shared in names.existing(photo).items():
                    named[name][path] = not (is_shared or path in reused)
        for name, claims in named.items():
            try:
                _plan(plan, Sidecar.read(folder / name), claims, kept_out)
            except (Refused, OSError) as error:
                plan.faults.append(f"{label(folder / name)} cannot be read: {cause_of(error)}")
    return plan


def _plan(plan: Sidecars, sidecar: Sidecar, claims: Mapping[str, bool], kept_out: KeptOut) -> None:
    """`claims` say of each photo that it is named for whether it is that one's alone."""

    def is_ours(text: str) -> bool:
        return any((sidecar.path.suffix.lower()[1:], path, text) in kept_out for path in claims)

    is_own, data = any(claims.values()), None
    if not sidecar.data:  # A text file.
        data = b"" if is_ours(sidecar.text) else None
    elif is_own or is_ours(sidecar.text):
        packet = Packet(sidecar.data)
        take_back_caption(packet, [*filter(is_ours, map(clean_text, packet.texts()))])
        _take_back_keywords(packet)
        copy_fields(packet, Blocks(), ())
        if packet.changed:
            data = b"" if is_bare(packet) else bytes(packet)
    if data is not None:
        plan.changes.append((sidecar, data))
    if is_own and data != b"":
        plan.with_more.append(label(sidecar.path))


def _take_back_keywords(packet: Packet) -> None:
    """A program that starts another hierarchy fills it from ours, without the marks."""
    for fields in ([SUBJECTS], TREES):
        marks = [mark for tags in fields for mark in (tags.added, tags.copied)]
        put = {value for mark in marks for value in packet.values(mark)}
        for tags in fields:
            own = {*packet.values(tags.added), *packet.values(tags.copied)} or put
            tags.write(packet, [value for value in tags.read(packet) if value not in own])
        for mark in marks:
            packet.set_bag(mark, [])
