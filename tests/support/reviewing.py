"""Uses the review app through HTTP."""

from contextlib import ExitStack, contextmanager

import httpx
import lxml.html

from cutline.review.app.server import serving


@contextmanager
def join(link, name=None):
    """A browser that has opened the printed link, and given this name if any."""
    origin = link.partition("/?")[0]
    options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
    with httpx.Client(base_url=origin, headers={"Origin": origin}, **options) as client:
        client.get(link, follow_redirects=False)
        if name:
            client.post("/", data={"name": name}).raise_for_status()
        yield client


@contextmanager
def visit():
    with serving() as link, join(link) as client:
        yield client


@contextmanager
def team(*names, workspace=None):
    """Serve the app, and yield a client for each of these people.

    with team("Ann", "Bob") as (ann, bob):
        while photo := dealt(ann):
            send(ann, photo, "approve").raise_for_status()
    """
    with serving(workspace=workspace) as link, ExitStack() as stack:
        yield [stack.enter_context(join(link, name)) for name in names]


def page_of(client, path="/", **filters):
    return lxml.html.fromstring(client.get(path, params=filters).text)


def dealt(client, **filters):
    """The id and version of the photo that the queue shows this person. Empty if there is none."""
    found = page_of(client, **filters).xpath("//article[@data-id]")
    return {one.get("data-id"): one.get("data-version") for one in found}


def cards(client, **filters):
    """By name, each photo's id and version, as a decision gives them."""
    page = lxml.html.fromstring(client.get("/grid", params=filters).raise_for_status().text)
    found = page.xpath("//li[@data-id]")
    return {li.findtext(".//small"): {li.get("data-id"): li.get("data-version")} for li in found}


def send(client, photo, action, text="", alt_text=None, for_alt_text=(), **options):
    """With `for_alt_text=photo`, approve or reject its alt text alone."""
    verdict = {"photos": photo, "action": action, "text": text}
    verdict |= {"alt_text": alt_text, "for_alt_text": [*for_alt_text]}
    return client.post("/decide", json=verdict, **options)
