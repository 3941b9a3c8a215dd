import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import lxml.html
import numpy as np
from PIL import Image

from cutline import decide
from cutline.formats.xmp import with_description
from cutline.hashing import digest
from cutline.review import desk
from cutline.review.server import serving
from cutline.storage.vectors import VectorStore


@contextmanager
def visit():
    with serving() as link:
        origin = link.partition("/?")[0]
        options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
        with httpx.Client(base_url=origin, headers={"Origin": origin}, **options) as client:
            client.get(link).raise_for_status()
            yield client


def cards(client, **filters):
    """By name, each photo's id and version, as a decision gives them."""
    page = lxml.html.fromstring(client.get("/grid", params=filters).raise_for_status().text)
    found = page.xpath("//li[@data-id]")
    return {li.findtext(".//small"): {li.get("data-id"): li.get("data-version")} for li in found}


def send(client, photo, action, text="", **options):
    verdict = {"photos": photo, "action": action, "text": text}
    return client.post("/decide", json=verdict, **options)


def test_only_the_apps_own_page_gets_in_and_pictures_go_by_hash(cli, sql, photos):
    assert "no photos to review" in cli("review", "--no-browser").err
    photos.run({"a.tif": "a dog", "swapped.jpg": "a cat"})
    known, swapped = photos.sha256("a.tif"), photos.sha256("swapped.jpg")
    photos.draw("swapped.jpg", seed="another picture")
    with visit() as client:
        assert client.base_url.host == "127.0.0.1"
        assert Image.open(io.BytesIO(client.get(f"/picture/{known}").content)).format == "JPEG"
        for name in (swapped, photos.sha256("swapped.jpg"), "a.tif", photos / "a.tif"):
            assert client.get(f"/picture/{name}").status_code in (404, 422)
        photo = cards(client)["a.tif"]
        for headers in ({"Host": "photos.example"}, {"Origin": "null"}, {"Origin": ""}):
            assert send(client, photo, "approve", headers=headers).status_code == 403
        assert client.get("/", headers={"Host": "localhost.example"}).status_code == 403
        assert send(client, photo, "edit", " ").json()["error"].startswith("The caption is empty")
        client.cookies.clear()
        for path in ("/", "/?token=wrong", f"/picture/{known}", "/static/review.css"):
            assert client.get(path).status_code == 403
        assert send(client, photo, "approve").status_code == 403
    assert sql("FROM decisions") == []
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("review", "--no-browser", "--port", taken.getsockname()[1])
    assert outcome.status == 2 and "cannot be used" in outcome.err


def test_the_least_trustworthy_come_first_and_each_filter_narrows(photos, workspace):
    photos.draw("told.jpg", xmp=with_description(b"", "Gran's café"))
    names = ["told.jpg", "box/b.jpg", "box/in/a.jpg", "box2/c.jpg", "no.jpg"]
    encoder = {"name": "tiny", "revision": "1"}
    captions = dict.fromkeys(names, "a dog") | {"bare.jpg": None}
    photos.run(captions, keywords={"box2/c.jpg": ["Mines"]}, encoder=encoder)
    vectors = np.array([[np.cos(angle), np.sin(angle)] for angle in (3, 0, 2, 1, 0.5)])
    VectorStore(workspace.vectors / digest(encoder)).add([*map(photos.sha256, names)], vectors)
    with visit() as client:
        decide(photos / "no.jpg", reject=True)
        assert [*cards(client)] == ["bare.jpg", "b.jpg", "a.jpg", "c.jpg"]
        for filters, wanted in [
            ({"status": "rejected"}, ["no.jpg"]),
            ({"status": "people", "words": "CAFE gran"}, ["told.jpg"]),
            ({"folder": photos / "box"}, ["b.jpg", "a.jpg"]),
            ({"keyword": "mines"}, ["c.jpg"]),
            ({"words": "%' OR $1"}, []),
            ({"like": next(iter(cards(client)["b.jpg"]))}, ["b.jpg", "c.jpg", "a.jpg"]),
        ]:
            assert [*cards(client, **filters)] == wanted


def test_two_writers_and_a_run_at_the_same_time_lose_nothing(sql, photos, monkeypatch):
    monkeypatch.setattr(desk, "_LOOK_SECONDS", 0.1)
    photos.run({"a.jpg": "a dog", "b.jpg": "a cat", "c.jpg": "a cow"})
    with visit() as client, ThreadPoolExecutor() as pool:
        seen = cards(client)
        later = dict.fromkeys([*seen, "new.jpg"], "a fox") | {"a.jpg": "a dog"}
        run = pool.submit(photos.run, later, "consensus")
        racing = [pool.submit(send, client, seen["a.jpg"], "edit", text) for text in "xy"]
        statuses = dict(zip("xy", (one.result().status_code for one in racing), strict=True))
        decide(photos / "b.jpg", caption="Tom")
        run.result()
        for _ in range(1200):
            if "new.jpg" in cards(client):
                break
            time.sleep(0.1)
        # The page showed "a cow", and must not approve words that nobody has read.
        assert send(client, seen["c.jpg"], "approve").status_code == 409
        assert send(client, cards(client)["c.jpg"], "approve").is_success
    saved = [text for text, status in statuses.items() if status == 200]
    assert sorted(statuses.values()) == [200, 409]
    assert [row["caption"] for row in sql("FROM decisions ORDER BY path")] == [
        *saved,
        "Tom",
        "a fox",
    ]
