"""Finds the files that a cell of somebody's table may mean, and says how well each fits."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from cutline.formats.locations import label, unfolded, unlabel
from cutline.formats.signatures import RAW, claimed_kind
from cutline.formats.text import clean_text

_WHOLE_PATH = 1000
_MASTERS = ("TIFF", "JPEG2000", RAW)
# A URL, a drive, a root, or the folder of an Archivematica transfer or a CollectionBuilder site.
_ELSEWHERE = re.compile(r"[a-z][a-z0-9+.-]*:/|~?/|(?:\./|data/)?objects/")
_QUERY = re.compile(r"[?#].*|/[^/]+/[^/]+/!?\d+/(?:default|native|color|gray)\.\w+(?:\?.*)?$")
_NUMBERED = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)")
_ANY_SUFFIX = re.compile(r"\.[A-Za-z]\w{2,3}(?:\?|$)")
_SUFFIX_AND_GAP = re.compile(r"(\.\w{3,4})(?:\?[^\s,]*)?(\s*,\s*|\s+)")


class NameMatch(IntEnum):
    NONE = 0
    NUMBER = 1
    """7 for 007.jpg."""
    DIGITS = 2
    """007 for 007.jpg."""
    STEM = 3
    """ph-7 for ph-7.jpg, or a master's name for its access copy."""
    NAME = 4


@dataclass(frozen=True)
class Found:
    name: str
    paths: Sequence[str] = ()
    """Every file that fits equally well."""
    fit: NameMatch = NameMatch.NONE
    depth: int = 0
    """How many of its folders agree."""
    is_guess: bool = False
    """Whether something in the name was passed over: a folder, a suffix, or zeros."""
    why_not: str = ""

    @property
    def rank(self) -> tuple[int, int, bool]:
        return self.fit, self.depth, not self.is_guess


class FileNames:
    def __init__(self, hashes: Mapping[str, str]) -> None:
        """`hashes` has each path's SHA-256, where that is known."""
        self._hashes = hashes
        self._by: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._folders: set[tuple[int, str]] = set()
        for path in hashes:
            *folders, last = parts_of(path)
            stem = stem_of(last)
            keys = [("name", last), ("stem", stem)]
            if number := _NUMBERED.fullmatch(stem):
                keys.append(("number", number[1]))
            if claimed_kind(last) in _MASTERS:
                keys.append(("master", stem))
            for key in keys:
                self._by[key].append(path)
            self._folders.update(enumerate(reversed(folders)))

    def in_cell(self, cell: str, beside: Path) -> list[Found]:
        """A cell may list several names. `beside` is the table's folder."""
        return self._listed(cell, beside, 0) if cell else []

    def _listed(self, text: str, beside: Path, step: int) -> list[Found]:
        whole = self.find(text, beside)
        if whole.paths and not whole.is_guess:
            return [whole]
        for at, split in enumerate((_at_separators, _after_suffixes, _at_commas)[step:], step):
            if not (parts := [part.strip() for part in split(text) if part.strip()]):
                break
            if parts != [text]:
                found = [one for part in parts for one in self._listed(part, beside, at + 1)]
                # "Smith, 12.jpg" is one name, and so is "Smith; 12.jpg".
                if all(one.paths or _ANY_SUFFIX.search(one.name) for one in found):
                    return found
                if at == 0 and ("|" in text or "\n" in text or not looks_like_file(text)):
                    return found
        return [whole]

    def find(self, name: str, beside: Path) -> Found:
        here = os.path.normpath(os.path.join(beside, name.replace("\\", "/")))  # noqa: PTH118
        for path in (name, label(here if here[0] == "/" else unfolded(here))):
            if path in self._hashes:
                return Found(name, [path], NameMatch.NAME, _WHOLE_PATH)
        if len(name) == 64 and (copies := self._copies.get(name.lower())):
            return Found(name, copies, NameMatch.NAME)
        is_elsewhere = bool(_ELSEWHERE.match(name.replace("\\", "/").lower()))
        forms = dict.fromkeys([name, unquote(_QUERY.sub("", name) if is_elsewhere else name)])
        tried = [self._by_parts(name, parts_of(form), is_elsewhere) for form in forms]
        found = max(tried, key=lambda one: (one.rank, bool(one.why_not)))
        if found.is_guess and os.path.isfile(unlabel(here)) and found.fit == NameMatch.NAME:  # noqa: PTH113
            if (real := label(Path(unlabel(here)).resolve())) in self._hashes:
                return Found(name, [real], NameMatch.NAME, _WHOLE_PATH)
            return Found(name, why_not=f"{name} exists, but is not among the captioned photos.")
        return found

    def in_folder(self, name: str) -> Sequence[str]:
        """The files of the one folder that is called so. Archivematica describes objects thus."""
        wanted = parts_of(re.sub(r"^(?:data/)?objects(?:/|$)", "", name))
        if not (name.startswith(("objects/", "data/objects/")) or name.endswith(("/", "\\"))):
            return ()
        folders = self._contents.get(wanted[-1], {})
        found = [own for folder, own in folders.items() if list(folder[-len(wanted) :]) == wanted]
        return found[0] if len(found) == 1 else ()

    def namesakes(self, path: str) -> Sequence[str]:
        """The files whose names differ from this one's in the suffix alone."""
        *folders, last = parts_of(path)
        if len(same := self._nearest(("stem", stem_of(last)), ())[0]) > 8:
            same = self._nearest(("stem", stem_of(last)), folders[-1:])[0]  # One in every box.
        return [one for one in same if parts_of(one)[-1] != last] if 1 < len(same) <= 8 else ()

    def has_stem(self, stem: str) -> bool:
        return ("stem", stem) in self._by

    def _by_parts(self, name: str, parts: Sequence[str], is_elsewhere: bool) -> Found:
        *folders, last = parts
        stem, kind = stem_of(last), claimed_kind(last)
        is_number = not any(map(str.isalpha, stem))
        ways = [
            (("name", last), NameMatch.NAME),
            (("stem", last), NameMatch.DIGITS if is_number else NameMatch.STEM),
        ]
        if kind and not is_number:
            ways.append((("stem" if kind in _MASTERS else "master", stem), NameMatch.STEM))
        elif last.isdecimal():
            ways.append((("number", last.lstrip("0") or "0"), NameMatch.NUMBER))
        why_not = ""
        for key, fit in ways:
            paths, depth = self._nearest(key, folders)
            if not paths:
                continue
            if 1 < len(paths) <= 8:  # A.jpg may lie beside a.jpg.
                paths = _spelled_so(name, paths)
            if depth == len(folders):
                return Found(
                    name, paths, fit, depth, is_guess=key[1] != last or fit == NameMatch.NUMBER
                )
            # `b/1.jpg` is not `a/1.jpg`, and nor is `D:\b\1.jpg` if there is a folder `b` here.
            is_foreign = is_elsewhere and (depth, folders[-1 - depth]) not in self._folders
            if is_foreign and fit >= NameMatch.STEM:
                return Found(name, paths, fit, depth, is_guess=True)
            why_not = f"No photo's path ends in {name}. Give the file's name alone."
        return Found(name, why_not=why_not)

    def _nearest(self, key: tuple[str, ...], folders: Sequence[str]) -> tuple[Sequence[str], int]:
        """Of the files with a name, those whose folders agree the furthest up, and how far."""
        paths = self._by.get(key, [])
        for depth, folder in enumerate(reversed(folders) if paths else ()):
            if key not in self._by_folder:
                self._by_folder[key] = defaultdict(list)
                for path in paths:
                    above = parts_of(path)[-2 - depth : -1 - depth]
                    self._by_folder[key]["".join(above)].append(path)
            if folder not in self._by_folder[key]:
                return paths, depth
            paths, key = self._by_folder[key][folder], (*key, folder)
        return paths, len(folders)

    @cached_property
    def _copies(self) -> Mapping[str, list[str]]:
        copies = defaultdict(list)
        for path, sha256 in self._hashes.items():
            copies[sha256].append(path)
        return copies

    @cached_property
    def _contents(self) -> Mapping[str, Mapping[tuple[str, ...], list[str]]]:
        contents: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)
        for path in self._hashes:
            if folder := tuple(parts_of(path)[:-1]):
                contents[folder[-1]].setdefault(folder, []).append(path)
        return contents


def parts_of(path: str) -> list[str]:
    """Folders and name, as a drive that is shared with Windows and macOS compares them."""
    folded = unicodedata.normalize("NFC", clean_text(path)).lower().replace("\\", "/")
    return [part for part in folded.split("/") if part.strip(".")] or [""]


def stem_of(name: str) -> str:
    return name.rpartition(".")[0] if claimed_kind(name) else name


def looks_like_file(cell: str) -> bool:
    return bool(claimed_kind(cell) or claimed_kind(cell.partition("?")[0]))


def _spelled_so(name: str, paths: Sequence[str]) -> Sequence[str]:
    if len(set(map(str.lower, paths))) > 1:
        return paths
    return [path for path in paths if path.endswith(f"/{name}")] or paths


def names_in(cell: str) -> list[str]:
    """Part a cell wherever it may list several names, without knowing the files."""
    parts = [cell]
    for split in (_at_separators, _after_suffixes, _at_commas):
        parts = [inner.strip() for part in parts for inner in split(part)]
    return [unquote(_QUERY.sub("", part)) for part in parts if part]


def _at_separators(text: str) -> list[str]:
    return re.split(r"[|;\r\n]|\^\^", text)


def _after_suffixes(text: str) -> list[str]:
    """Part "a.jpg, b.jpg" and "a.jpg b.jpg", but not "Smith, Ada.jpg"."""
    parts, start = [], 0
    for gap in _SUFFIX_AND_GAP.finditer(text):
        if claimed_kind(f"a{gap[1]}") or gap[1].lower() == ".pdf":
            parts.append(text[start : gap.start(2)])
            start = gap.end()
    return [*parts, text[start:]]


def _at_commas(text: str) -> list[str]:
    """Only names without suffixes, and no decimal: 1985,1 may be one number."""
    is_whole = looks_like_file(text) or re.fullmatch(r"\d+,\d+", text)
    return [text] if is_whole else text.split(",")
