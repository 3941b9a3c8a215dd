"""The review app's routes, which let in only the browser that opened the printed link."""

import io
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from fastapi import Body, Depends, FastAPI, Query, Request
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.types import ASGIApp

from cutline.errors import CutlineError, UsageError
from cutline.formats.images import open_photo
from cutline.formats.locations import cause_of
from cutline.review.decisions.log import ALT_TEXT_LIMIT, MAX_CAPTION, MAX_KEYWORD

from . import pages
from .drafts import Draft, DraftId
from .requests import Decide, Undo, Write
from .session import DecisionResult, ReviewSession, Stale
from .snapshot import STATES, Filters
from .team import HOLD_MINUTES, MAX_NAME, Reviewers, Unnamed, mark_browser, remember_name

_SIDES = {"small": 480, "large": 1600, "full": 4096}
_REPLIES_KEPT = 256
_PAGES = ("/", "/grid")
_HOSTS = ("127.0.0.1", "localhost", "::1")
# What the page that asks for the link needs. They are the same in every copy of Cutline.
_OPEN = ("/static/plain.css", "/static/locked.js", "/static/icon.svg")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded_app(token: str, cookie: str, command: str) -> tuple[FastAPI, Environment]:
    """An app with only the guard and the static files, and its templates."""
    app = FastAPI(openapi_url=None)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    locked = templates.get_template("locked.html").render(command=command)
    app.add_middleware(Guard, token=token, cookie=cookie, locked=locked, command=command)
    return app, templates


def create_app(session: ReviewSession, token: str, cookie: str = "cutline") -> FastAPI:
    app, templates = guarded_app(token, cookie, "review")
    replies, reviewers = _Replies(), Reviewers(session.author)
    templates.globals |= {"STATES": STATES, "MAX_CAPTION": MAX_CAPTION, "MAX_NAME": MAX_NAME}
    templates.globals |= {"ALT_TEXT_LIMIT": ALT_TEXT_LIMIT, "HOLD_MINUTES": HOLD_MINUTES}
    templates.filters["number"] = "{:,}".format
    encoded = lru_cache(256)(partial(_encoded, threading.Semaphore(3)))
    Person = Annotated[str, Depends(reviewers.name_of)]

    def render(name: str, page: dict[str, Any], status: int = 200) -> Response:
        return HTMLResponse(templates.get_template(name).render(page), status)

    @app.exception_handler(Unnamed)
    def ask_name(request: Request, error: Exception) -> Response:
        page = {"people": session.people(), "error": str(error)}
        if request.url.path in _PAGES:
            return render("name.html", page, 400 if str(error) else 200)
        return JSONResponse({"error": "Reload the page, and say who you are."}, 400)

    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    def unknown(request: Request, error: Exception) -> Response:
        status = error.status_code if isinstance(error, HTTPException) else 422
        if request.method == "GET":
            return render("unknown.html", {}, status)
        return JSONResponse({"error": "The app cannot read this request. Reload the page."}, status)

    @app.get("/")
    def queue(
        request: Request, person: Person, at: str = "", after: str = "", before: str = ""
    ) -> Response:
        filters = Filters.of(request.query_params)
        if not at and (
            at := pages.neighbour(session, person, filters, after or before, not before) or before
        ):
            return RedirectResponse(filters.url("/", at=at), 303)
        page = pages.queue(session, person, filters, at)
        return render("queue.html", page | {"is_gone": bool(at)})

    @app.get("/grid")
    def grid(request: Request, person: Person) -> Response:
        query = request.query_params
        return render("grid.html", pages.grid(session, person, Filters.of(query), query))

    @app.post("/")
    @app.post("/grid")
    def name(request: Request, form: Annotated[bytes, Body()] = b"") -> Response:
        """Take the reviewer's name, and go back to the page that asked for it."""
        with suppress(Unnamed):  # Under her new name, she must not find her photos taken.
            session.hold(reviewers.name_of(request), [])
        response = RedirectResponse(f"{request.url.path}?{request.url.query}".rstrip("?"), 303)
        remember_name(response, QueryParams(form).get("name", ""), session.people())
        return response

    @app.post("/hold")
    def hold(photos: list[str], person: Person) -> Response:
        return JSONResponse(session.hold(person, photos))

    @app.get("/terms")
    def terms(typed: Annotated[str, Query(max_length=MAX_KEYWORD)], photo: str = "") -> Response:
        found, remark = session.complete(typed, photo)
        return JSONResponse({"terms": [vars(one) for one in found], "remark": remark})

    @app.get("/folders")
    def folders() -> Response:
        return JSONResponse(sorted(session.folders))

    @app.get("/picture/{sha256}")
    def picture(
        sha256: Annotated[str, InPath(pattern="^[0-9a-f]{64}$")],
        size: Literal["small", "large", "full"] = "large",
    ) -> Response:
        # The paths are part of the key, so that a forgotten photo is not served from the cache.
        encode, paths = encoded.__wrapped__ if size == "full" else encoded, session.paths_of(sha256)
        try:
            data = encode(tuple(paths), sha256, _SIDES[size])
        except FileNotFoundError:
            return Response(status_code=404)
        headers = {"Cache-Control": "private, max-age=86400"}
        return Response(data, media_type="image/jpeg", headers=headers)

    @app.post("/decide")
    def decide(asked: Decide, person: Person) -> Response:
        return _confirmed(lambda: vars(replies.once(asked, partial(session.decide, person, asked))))

    @app.post("/undo")
    def undo(asked: Undo, person: Person) -> Response:
        return _confirmed(lambda: vars(replies.once(asked, partial(session.undo, person, asked))))

    @app.post("/drafts")
    def keep(changes: dict[DraftId, Draft | None], person: Person) -> Response:
        return _confirmed(lambda: {"dropped": session.keep_drafts(person, changes)})

    return app


class _Replies:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._given: OrderedDict[str, DecisionResult] = OrderedDict()

    def once(self, write: Write, record: Callable[[], DecisionResult]) -> DecisionResult:
        if not write.request:
            return record()
        with self._turn:
            if write.request not in self._given:
                self._given[write.request] = record()
                if len(self._given) > _REPLIES_KEPT:
                    self._given.popitem(last=False)
            return self._given[write.request]


def _confirmed(record: Callable[[], object]) -> Response:
    try:
        return JSONResponse(record())
    except Stale as stale:
        reply = {"error": "This changed after the page showed it.", "first": stale.first}
        return JSONResponse(reply, 409)
    except UsageError as error:
        return JSONResponse({"error": str(error)}, 400)
    except (CutlineError, OSError) as error:
        cause = str(error) if isinstance(error, CutlineError) else f"{cause_of(error)}."
        return JSONResponse({"error": f"The workspace cannot be written: {cause}"}, 503)


def _encoded(decoders: threading.Semaphore, paths: Sequence[str], sha256: str, side: int) -> bytes:
    for path in paths:
        with decoders:
            if data := as_jpeg(path, sha256, side):
                return data
    raise FileNotFoundError(sha256)


def as_jpeg(path: str | None, sha256: str, side: int) -> bytes | None:
    """Whatever its format, a browser gets an upright JPEG, and never the file's own bytes."""
    if not (picture := open_photo(path, sha256, side // 2)):
        return None
    picture.thumbnail((side, side))
    picture.save(data := io.BytesIO(), "JPEG", quality=88)
    return data.getvalue()


class Guard(BaseHTTPMiddleware):
    """Any port passes as the Host's, so that an SSH tunnel works."""

    def __init__(self, app: ASGIApp, token: str, cookie: str, locked: str, command: str) -> None:
        """`locked` is the page for a browser that lacks the token, which `command` prints."""
        super().__init__(app)
        self._token, self._cookie, self._locked, self._command = token, cookie, locked, command

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._turned_away(request) or await call_next(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def _turned_away(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        is_read = request.method in ("GET", "HEAD")
        if _name(host) not in _HOSTS:
            return PlainTextResponse("This app answers only as 127.0.0.1 or localhost.", 403)
        if origin != f"http://{host}" and (origin or not is_read):
            return PlainTextResponse("This request did not come from the review app's page.", 403)
        if is_read and self._is_token(request.query_params.get("token")):
            # The token moves to a cookie, and so stays out of the history and of copied links.
            query = request.url.remove_query_params("token").query
            page = "/grid" if request.url.path == "/grid" else "/"
            response = RedirectResponse(f"{page}?{query}" if query else page, 303)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            mark_browser(request, response)
            return response
        if self._is_token(request.cookies.get(self._cookie)):
            return None
        if is_read:
            return None if request.url.path in _OPEN else HTMLResponse(self._locked, 403)
        cure = f"Open the link that `cutline {self._command}` printed last, then try again here."
        return PlainTextResponse(f"The app has a new link. {cure}", 403)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._token.encode())


def _name(host: str) -> str | None:
    try:
        return None if "@" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None
