"""Where a sentence ends."""

import re

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt))(?<!\bMrs)[.!?][\"\u201d]?(?=\s)|(?<=\S)(?=\n)"
)


def first_sentence_end(text: str) -> int | None:
    return found.end() if (found := _SENTENCE_END.search(text)) else None
