"""Tells what a person wrote in a photo's metadata from what a camera or Cutline put there.

A *path* is a keyword with its broader terms, as Lightroom writes it: `Places|Italy|Trieste`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from cutline.formats.text import clean_text
from cutline.hashing import digest

from .xmp import DEFAULT, DESCRIPTION, TIFF_DESCRIPTION, Packet, is_translation, tag_of

ALT_TEXT, LONG_ALT_TEXT = "Iptc4xmpCore:AltTextAccessibility", "Iptc4xmpCore:ExtDescrAccessibility"
CAPTION_MARK = "cutline:MachineCaptionDigest"
"""Holds while the text is as Cutline wrote it, so a person's edit makes the text theirs."""
QUOTE_MARK = "cutline:CopiedCaptionDigests"
"""The same for a person's description that Cutline copied into a sidecar, from the photo."""
ALT_MARK = "cutline:AltTextDigests"
"""The same for alt text."""
FIELD_MARK = "cutline:CopiedFields"
"""The other fields that it copied, each with its fingerprint."""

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
_TAG = re.compile(r"\{[^{}]+\}[^\W\d][\w.-]*")
_DATA = re.compile(r'\{\s*"|<\?xml|<OME\b|ImageJ=|shape=\(|Aperio Image Library')
# What programs leave in a comment: settings, credits, versions, file names and rights.
_NOTE = re.compile(
    r"\w ?= ?\S|\w_\w|\w: ?[-\d(][\d.,() -]*[,;\n] ?\w[\w -]*: ?\S|[0-9A-F]{12}|\w{32}"
    r"|[\0-\x08\x0e-\x1f\ufffd©]|\([cCrR]\)|://|\bwww\.|\w@\w|\b[vV](?:er\.? ?|ersion )?\d+\.\d"
    r"|(?i:^(?:copyright|creator:|screenshot$|user ?comments?$|(?:auto|normal|scene) mode)"
    r"|all rights reserved|^(?:(?:file|image|photo|this \w+ was) )?(?:created|edited|processed"
    r"|compressed|converted|optimi[sz]ed|generated|resized|scanned|stitched|saved|captured)"
    rf" (?:with|by|using)\b|^(?:shot|taken|made) (?:on|with) (?:{_MAKERS}|iphone|oneplus)\b"
    rf"|^(?:{_MAKERS})\b.{{0,24}}$)",
    re.ASCII,
)
_DATE = re.compile(
    r"\s*(\d{4})(?:[-:/.]?(\d\d?)(?:[-:/.]?(\d\d?)(?:[ T](\d\d):(\d\d)(?::(\d\d))?)?)?)?(?!\d)"
)
_START = "0000-01-01 00:00:00"
_FIRST_PHOTOGRAPH = 1826

_SWAP = str.maketrans("/|", "|/")
_EDITORS = ("darktable|", "_Digikam_Internal_Tags_|")
# What is left of darktable's paths in a file that it exported without them.
_DARKTABLES = "darktable changed exported printed format jpg jpeg tif tiff png dng cr2 cr3 nef arw"


@dataclass(frozen=True)
class Written:
    """What people may have written. The first description is the one that programs show."""

    descriptions: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """The keywords that have broader terms, with those."""
    taken: str | None = None
    digitized: str | None = None
    comments: tuple[str, ...] = ()
    """Those of the descriptions that stand in a field for comments."""
    copied: tuple[str, ...] = ()
    """Those of the descriptions, keywords and paths that Cutline brought here from elsewhere."""
    alt_text: str | None = None


def is_boilerplate(text: str) -> bool:
    """Whether a text is wholly what a camera or a program puts in every file."""
    words = " ".join(re.findall(r"[^\W_]+", text.lower()))
    if not words or is_data(text) or _CODE.fullmatch(text.strip()):
        return True
    return len(words) < 100 and bool(_BOILERPLATE.fullmatch(words))


def is_comment(text: str) -> bool:
    """Whether the text of a field for comments, which cameras and programs use too, is prose."""
    is_prose = 2 * sum(map(str.isalpha, text)) > len("".join(text.split()))
    return is_prose and not (is_boilerplate(text) or _NOTE.search(text))


def is_data(text: str) -> bool:
    """Whether a program keeps a TIFF's layout or settings here, and so needs the text."""
    return bool(_DATA.match(text.lstrip()))


def caption_mark(text: str) -> str:
    return digest(clean_text(text))


def copied_fields(packet: Packet) -> dict[str, str]:
    """By tag, the fingerprint that each field had when Cutline copied it."""
    entries = (entry.partition(" ") for entry in packet.values(FIELD_MARK))
    return {tag: fingerprint for fingerprint, _, tag in entries if _TAG.fullmatch(tag)}


def written_in(
    packet: Packet,
    descriptions: Iterable[str] = (),
    keywords: Iterable[str] = (),
    exif_taken: Iterable[str] = (),
    iptc_taken: Iterable[str] = (),
    digitized: Iterable[str] = (),
) -> Written:
    """Gather what a packet says, with what is given from the same file's IPTC and EXIF."""
    texts, quoted = _descriptions(packet, descriptions), packet.values(QUOTE_MARK)
    terms, paths, copied = _keywords(packet, keywords)
    copied += [text for text in texts if quoted and caption_mark(text) in quoted]
    marks = copied_fields(packet)

    def own(*fields: str) -> list[str]:
        stated = (name for name in fields if packet.fingerprint(name) != marks.get(tag_of(name)))
        return [value for name in stated for value in packet.values(name)]

    # `Exif.Image.DateTime` and `xmp:ModifyDate` are left out: they say when a file was last saved.
    scanned = first_date([*digitized, *own("exif:DateTimeDigitized", "xmp:CreateDate")])
    dates = [*exif_taken, *own("exif:DateTimeOriginal", "photoshop:DateCreated"), *iptc_taken]
    taken = date_taken(dates, scanned)
    alt_text = _alt_text(packet) if own(ALT_TEXT) else None
    return Written(
        tuple(texts), tuple(terms), tuple(paths), taken, scanned, (), tuple(copied), alt_text
    )


def _alt_text(packet: Packet) -> str | None:
    texts = _tidy(t for k, t in packet.languages(ALT_TEXT).items() if not is_translation(k))
    if not (marks := packet.values(ALT_MARK)):  # An earlier release wrote the caption there.
        marks = [*packet.values(CAPTION_MARK), *map(caption_mark, packet.values(DESCRIPTION))]
        if any(caption_mark(whole) in marks for whole in packet.values(LONG_ALT_TEXT)):
            return None
    return next((t for t in texts if not (caption_mark(t) in marks or is_boilerplate(t))), None)


def _keywords(packet: Packet, others: Iterable[str]) -> tuple[list[str], list[str], list[str]]:
    """Return people's keywords, their paths, and those of both that Cutline copied."""
    flat = _tidy([*SUBJECTS.read(packet), *others])
    not_theirs = {*packet.values(SUBJECTS.added), *bookkeeping(packet, flat)}
    own, brought = peoples_paths(packet)
    leaves = _tidy(leaf(path) for path in own if path not in flat)
    terms = _tidy([*(term for term in flat if term not in not_theirs), *leaves])
    brought = [path for path in brought if "|" in path and leaf(path) in terms]
    copied = [term for term in packet.values(SUBJECTS.copied) if term not in map(leaf, own)]
    return terms, [path for path in own if "|" in path] + brought, copied + brought


def _descriptions(packet: Packet, others: Iterable[str]) -> list[str]:
    texts = []
    for field in (DESCRIPTION, TIFF_DESCRIPTION):
        found = {k: text for k, text in packet.languages(field).items() if not is_boilerplate(text)}
        # Beside a default, a translation is no description of its own.
        texts += [text for k, text in found.items() if not (is_translation(k) and DEFAULT in found)]
    marks = packet.values(CAPTION_MARK)
    texts = [text for text in _tidy([*texts, *others]) if caption_mark(text) not in marks]
    return [text for text in texts if not is_boilerplate(text)]


def _tidy(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(map(clean_text, texts)) if text]


def parse_date(text: str) -> str | None:
    """Zeros or blanks stand for what is not known. A zone is dropped, as cameras have none."""
    if not (found := _DATE.match(text)) or int(found[1]) < _FIRST_PHOTOGRAPH:
        return None
    year, month, day, hour, minute, second = map(int, found.groups("0"))
    with suppress(ValueError):
        if found[4]:
            return str(datetime(year, month, day, hour, minute, second))
    with suppress(ValueError):
        return str(datetime(year, month, day).date())
    return f"{year}-{month:02}" if 1 <= month <= 12 else str(year)


def first_date(texts: Iterable[str]) -> str | None:
    return next(filter(None, map(parse_date, texts)), None)


def date_taken(texts: Iterable[str], digitized: str | None) -> str | None:
    """Choose among a file's dates of taking, which come in order of preference.

    Scanners put the day of scanning there too. So the first gives way to an earlier one, unless
    it differs from the day of digitizing, which shows that someone has set it.
    """
    if not (dates := list(filter(None, map(parse_date, texts)))):
        return None
    first = dates[0]
    if digitized and first[:10] != digitized[:10]:
        return first
    eve = str(datetime.fromisoformat(first + _START[len(first) :]) - timedelta(days=1))
    return next((other for other in dates if other < eve[: len(other)]), first)


@dataclass(frozen=True)
class Tags:
    name: str
    mark: str
    separator: str = "|"
    kind: str = "Bag"

    @property
    def added(self) -> str:
        """Lists the machine's."""
        return f"cutline:Added{self.mark}"

    @property
    def copied(self) -> str:
        """Lists those that people gave elsewhere: in another field or file, or in review."""
        return f"cutline:Copied{self.mark}"

    def read(self, packet: Packet) -> list[str]:
        return self._swapped(packet.values(self.name))

    def write(self, packet: Packet, paths: list[str]) -> None:
        packet.set_bag(self.name, self._swapped(paths), self.kind)

    def _swapped(self, paths: list[str]) -> list[str]:
        return paths if self.separator == "|" else [path.translate(_SWAP) for path in paths]


SUBJECTS = Tags("dc:subject", "Subjects")
HIERARCHY = Tags("lr:hierarchicalSubject", "HierarchicalSubjects")
# Immich, darktable and digiKam each read only one field: the first of their choice that exists.
TREES = (
    HIERARCHY,
    Tags("digiKam:TagsList", "TagsList", "/", "Seq"),
    Tags("MicrosoftPhoto:LastKeywordXMP", "LastKeywords", "/"),
    Tags("MicrosoftPhoto_1_:LastKeywordXMP", "LastKeywords1", "/"),
    Tags("mediapro:CatalogSets", "CatalogSets"),
)


def leaf(path: str) -> str:
    return clean_text(path.rpartition("|")[2])


def parts(path: str) -> list[str]:
    return [clean_text(part) for part in path.split("|")]


def peoples_paths(packet: Packet) -> tuple[list[str], list[str]]:
    """Return those that people put in this packet, and those that Cutline copied into it."""
    machines = {path for tree in TREES for path in packet.values(tree.added)}
    own, copied = [], []
    for tree in TREES:
        if paths := tree.read(packet):
            marked = set(packet.values(tree.copied))
            # A program that starts a field fills it from the hierarchy, with what is ours there.
            if not (marked or packet.values(tree.added)):
                marked = set(packet.values(HIERARCHY.copied))
            own += [p for p in paths if not (p in machines or p in marked or is_editors(p))]
            copied += [path for path in paths if path in marked]
    return list(dict.fromkeys(own)), [path for path in dict.fromkeys(copied) if path not in own]


def is_editors(path: str) -> bool:
    return path.startswith(_EDITORS)


def bookkeeping(packet: Packet, terms: list[str]) -> set[str]:
    """Return those of the flat `terms` that an editor made, and no person."""
    paths = [path for tree in TREES for path in tree.read(packet)]
    found = set(filter(is_editors, terms))
    if editors := [*found, *filter(is_editors, paths)]:
        # darktable lists each part of every path, and so the broader terms of the machine's too.
        machines = packet.values(HIERARCHY.added)
        found |= {part for path in editors for part in parts(path)}
        found |= {part for path in machines for part in parts(path)[:-1]}
    elif "darktable" in terms and {"changed", "exported", "format"} & set(terms):
        found |= set(_DARKTABLES.split())
    own, copied = peoples_paths(packet) if found else ([], [])
    return found - {part for path in (*own, *copied) for part in parts(path)}
