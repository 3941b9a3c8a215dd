"""Who is reviewing, and which photos each of them has open."""

import secrets
import time
from collections.abc import Iterable
from urllib.parse import quote, unquote

from fastapi import Request, Response

from cutline.formats.text import clean_text

MAX_NAME = 80
HOLD_MINUTES = 5
NAME_COOKIE = "cutline-reviewer"
_BROWSER_COOKIE = "cutline-browser"
_COOKIE_SECONDS = 365 * 86_400


class Unnamed(Exception):
    """A browser has yet to say who uses it. A message says what was wrong with its answer."""


class Reviewers:
    """A name tells people's work apart. It proves nothing: whoever has the link is trusted."""

    def __init__(self, author: str) -> None:
        self._author = author
        self._first_browser: str | None = None

    def name_of(self, request: Request) -> str:
        """The first browser is taken for that of whoever started the app, and is not asked."""
        browser = request.cookies.get(_BROWSER_COOKIE, "")
        if self._first_browser is None:
            self._first_browser = browser
        # A page writes under the name that it shows, even if another tab has changed it since.
        given = request.headers.get("reviewer") or request.cookies.get(NAME_COOKIE, "")
        if name := clean_text(unquote(given)):
            return name
        if browser != self._first_browser:
            raise Unnamed
        return self._author


def mark_browser(request: Request, response: Response) -> None:
    _set(response, _BROWSER_COOKIE, request.cookies.get(_BROWSER_COOKIE) or secrets.token_hex(8))


def remember_name(response: Response, typed: str, known: Iterable[str]) -> None:
    """A known name keeps its letter case, so that one person's work is counted together."""
    if not 0 < len(name := clean_text(typed)) <= MAX_NAME:
        raise Unnamed(f"Give a name of 1 to {MAX_NAME} characters.")
    name = next((one for one in known if one.casefold() == name.casefold()), name)
    _set(response, NAME_COOKIE, quote(name, safe=""))


def _set(response: Response, cookie: str, value: str) -> None:
    response.set_cookie(cookie, value, max_age=_COOKIE_SECONDS, httponly=True, samesite="lax")


class Holds:
    """Each person holds the objects that their latest page shows, until they leave it idle.

    A hold only steers the dealing. Anyone may still decide, and a stale decision is a conflict.
    """

    def __init__(self) -> None:
        self._held: dict[str, tuple[set[str], float]] = {}

    def take(self, person: str, objects: Iterable[str]) -> None:
        """Let go of the earlier ones. What someone else holds stays theirs."""
        free = set(objects) - self.of_others(person).keys()
        self._held[person] = free, time.monotonic()

    def of_others(self, person: str) -> dict[str, str]:
        """By object, who holds it."""
        oldest = time.monotonic() - 60 * HOLD_MINUTES
        return {
            held: holder
            for holder, (objects, since) in self._held.items()
            if holder != person and since > oldest
            for held in objects
        }
