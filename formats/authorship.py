"""Tells what a person wrote in a photo's metadata from what a camera or Cutline put there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..hashing import digest
from .text import clean_text
from .xmp import DEFAULT, DESCRIPTION, TIFF_DESCRIPTION, Packet, is_translation

SUBJECT, HIERARCHY = "dc:subject", "lr:hierarchicalSubject"
CAPTION_MARK = "cutline:MachineCaptionDigest"
"""Holds while the text is as Cutline wrote it, so a person's edit makes the text theirs."""
ADDED = {SUBJECT: "cutline:AddedSubjects", HIERARCHY: "cutline:AddedHierarchicalSubjects"}

_MAKERS = (
    "agfa|aiptek|benq|canon|casio|dji|epson|exilim|finepix|fuji|fujifilm|general imaging co|gopro"
    "|hasselblad|hewlett packard|hp|huawei|jvc|kodak|konica|kyocera|leica|lg|lumix|medion|minolta"
    "|nikon|olympus|om system|panasonic|pentax|polaroid|praktica|ricoh|rollei|samsung|sanyo"
    "|sigma|sony|toshiba|traveler|vivitar|xiaomi"
)
# These are matched against a text's words, in lower case.
_BOILERPLATE = re.compile(
    rf"(?:(?:{_MAKERS}) )*(?:my )?digital ?(?:still )?(?:camera|camcorder|image)"
    rf"|(?:(?:{_MAKERS}) )+(?:dsc|csc|camera pictures|techwin.*|\w+ (?:\w+ )*zoom digital camera)"
    r"|dsc|exif jpeg(?: ?\w+)?|(?:digimax|vluu|kenox) .*|dcim ?\d+\w*(?: \w+){0,3}"
    r"|(?:img|dsc[nf]?|pict|dji|gopr|imgp|cimg|sam|p) ?\d{4}[\d ]*(?:jpe?g)?"
    r"|(?:created|edited|processed|compressed) (?:with|by|using) (?:the )?"
    r"(?:gimp|vsco\w*|snapseed|picasa|accusoft|irfanview)(?: with \w+ preset|[ \d]*)"
    r"|(?:lead technologies inc|intel r jpeg|file written by adobe photoshop).*"
    r"|default|untitled|none|null|description|image ?description|binary comment"
)
# These, against the text itself: a bare brand or model, or a phone's shooting mode.
_CODE = re.compile(
    rf"{_MAKERS.upper()}|<(?i:{_MAKERS})\b[^<>]*>"
    r"|btr|bty|cof|dav|dig|edf|fbt|hdr(?:pl)?|mde|nor|oznor\w*|ptr|qrf|rbt|rhdr|rpt|sdr|smart|srf"
)
_DATA = re.compile(r'\{\s*"|<\?xml|<OME\b|ImageJ=|shape=\(|Aperio Image Library')


@dataclass(frozen=True)
class Written:
    """What people may have written. The first description is the one that programs show."""

    descriptions: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()


def is_boilerplate(text: str) -> bool:
    """Whether a text is wholly what a camera or a program puts in every file."""
    words = " ".join(re.findall(r"[^\W_]+", text.lower()))
    if not words or is_data(text) or _CODE.fullmatch(text.strip()):
        return True
    return len(words) < 100 and bool(_BOILERPLATE.fullmatch(words))


def is_data(text: str) -> bool:
    """Whether a program keeps a TIFF's layout or settings here, and so needs the text."""
    return bool(_DATA.match(text.lstrip()))


def caption_mark(text: str) -> str:
    return digest(clean_text(text))


def written_in(
    packet: Packet, descriptions: Iterable[str] = (), keywords: Iterable[str] = ()
) -> Written:
    """Gather a packet's texts, and then those given from the same file's IPTC and EXIF."""
    texts = []
    for field in (DESCRIPTION, TIFF_DESCRIPTION):
        found = {k: text for k, text in packet.languages(field).items() if not is_boilerplate(text)}
        # Beside a default, a translation is no description of its own.
        texts += [text for k, text in found.items() if not (is_translation(k) and DEFAULT in found)]
    marks, added = packet.values(CAPTION_MARK), set(packet.values(ADDED[SUBJECT]))
    texts = [text for text in _tidy([*texts, *descriptions]) if caption_mark(text) not in marks]
    terms = [term for term in _tidy([*packet.values(SUBJECT), *keywords]) if term not in added]
    return Written(tuple(text for text in texts if not is_boilerplate(text)), tuple(terms))


def _tidy(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(map(clean_text, texts)) if text]
