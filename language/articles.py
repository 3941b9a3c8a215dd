"""Mends "a" and "an", which a decoder chooses before it knows the word that it will copy."""

import re
from collections.abc import Set

_ARTICLE = re.compile(r"\b(an?) (?=([a-z]+))")
_VOWEL_SOUND = re.compile(r"(?!onc?e$|eu|ewe)[aeio]|u(?!ni[^dn]|k|[rst][aeio])|hour|heir|hono|x$")


def agree_articles(text: str, attested: Set[tuple[str, str]] = frozenset()) -> str:
    """Go by spelling, except for `attested` pairs such as ("an", "suv")."""

    def mend(found: re.Match[str]) -> str:
        if found.groups() in attested:
            return found[0]
        return "an " if _VOWEL_SOUND.match(found[2]) else "a "

    return _ARTICLE.sub(mend, text)
