"""Streams the records of JSON and JSON Lines files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import ijson

from ..errors import UsageError
from .text import is_fence, open_text


def json_items(path: Path, prefix: str) -> Iterator[Any]:
    """Yield the values at an ijson prefix: "item" for an array's, "images.item" for one inside."""
    with open_text(path) as stream:
        try:
            yield from ijson.items(_Utf8(stream), prefix, use_float=True, allow_comments=True)
        except ijson.JSONError as error:
            detail = error.args[0]
            text = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
            cause = " ".join(" ".join(text.splitlines()[:2]).split())
            raise UsageError(
                f"{path} is not valid JSON ({cause}). Correct it, or copy it again."
            ) from None


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the number and value of each line that is not blank or a comment."""
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            text = line.strip().lstrip("\ufeff")
            if text and not is_fence(text) and not text.startswith(("//", "#")):
                try:
                    yield number, json.loads(text, strict=False)
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", "it is too large")
                    raise UsageError(
                        f"{path}, line {number} is not valid JSON ({cause}). Correct or delete it."
                    ) from None


class _Utf8:
    """Decoded text as the bytes that ijson wants."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        return self._stream.read(size).encode()
