import io
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from reviewing import cards, page_of, send, visit

from cutline import decide, duplicates, search
from cutline.formats.metadata.xmp import with_description
from cutline.models.spec import vector_recipes
from cutline.review.app import session
from cutline.storage.vectors import VectorStore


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
    VectorStore(workspace.vectors / vector_recipes(**encoder)[0]).add(
        [*map(photos.sha256, names)], vectors
    )
    with visit() as client:
        decide(photos / "no.jpg", reject=True)
        assert [*cards(client)] == ["bare.jpg", "b.jpg", "a.jpg", "c.jpg", "told.jpg"]
        for filters, wanted in [
            ({"status": "rejected"}, ["no.jpg"]),
            ({"status": "people", "words": "CAFE gran"}, ["told.jpg"]),
            ({"folder": photos / "box"}, ["b.jpg", "a.jpg"]),
            ({"keyword": "mines"}, ["c.jpg"]),
            ({"words": "%' OR $1"}, []),
            ({"like": next(iter(cards(client)["b.jpg"]))}, ["b.jpg", "c.jpg", "a.jpg", "told.jpg"]),
        ]:
            assert [*cards(client, **filters)] == wanted


def test_a_caption_without_a_confidence_comes_before_a_doubtful_one(photos, workspace):
    photos.run({"a.jpg": "a dog"})
    photos.run({"z.jpg": "a cat"}, "consensus", rated=False)
    with visit() as client:
        assert [*cards(client)] == ["z.jpg", "a.jpg"]
        assert "a cat" in client.get("/").raise_for_status().text


def test_two_writers_and_a_run_at_the_same_time_lose_nothing(sql, photos, monkeypatch):
    monkeypatch.setattr(session, "_LOOK_SECONDS", 0.1)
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


def test_the_word_filter_finds_what_search_finds(photos):
    photos.run(
        {
            "card.jpg": "a postcard of a river bridge",
            "cars.jpg": "Two cars on the bridge over a river",
            "Elk City/pg1163.jpg": "A miner's café",
            "東京タワー.jpg": "a tower in Łódź",
        },
        keywords={"card.jpg": ["rock", "walls"], "cars.jpg": ["rock walls"]},
    )
    wanted = {
        "car": ["cars.jpg"],
        "bridge, river": ["card.jpg", "cars.jpg"],
        '"river bridges"': ["card.jpg"],
        "“over a river” the car": ["cars.jpg"],
        '"rock wall"': ["cars.jpg"],
        '"miner\'s CAFE"': ["pg1163.jpg"],
        "elk city 1163": ["pg1163.jpg"],
        '"tower': ["東京タワー.jpg"],
        "東京": ["東京タワー.jpg"],
        "lodz": ["東京タワー.jpg"],
        "116": [],
        photos.folder.name: [],
        "(*": [],
    }
    with visit() as client:
        assert {words: [*cards(client, words=words)] for words in wanted} == wanted
    for words in ("car", '"rock wall"', "elk city 1163", "lodz"):
        assert [hit.path.rpartition("/")[2] for hit in search(words)] == wanted[words]
    assert search("elk miners")[0].words_in == "caption, name"


def test_a_page_says_where_its_photos_and_texts_are_from(photos):
    photos.draw("told.jpg", xmp=with_description(b"", "Gran"))
    shutil.copy(photos.draw("a.jpg"), photos / "copy.jpg")
    photos.run({"a.jpg": "a dog", "copy.jpg": "a dog", "told.jpg": "a cow"})
    decide(photos / "told.jpg", caption="Granny")
    with visit() as client:
        page = page_of(client, "/", status="edited", words="granny")
        labels = [one.text for one in page.xpath("//ol[@class='alternatives']//span")]
        assert labels[:4] == ["Gran", "In the file", "a cow", "Machine"]
        (alike,) = page.xpath("//a[.='Look-alikes']/@href")
        assert "words" not in alike and "status=all" in alike
        assert "3 photos have not been checked for near duplicates" in page.text_content()
        assert [*cards(client, status="alt", words="granny")] == ["told.jpg"]
        decide(photos / "told.jpg", approve_alt_text=True)
        for view in ("/", "/grid"):
            page = page_of(client, view, words="granny")
            assert page.findtext(".//h1") == "1 photo matches, but not under “To review”"
            assert page.xpath("//p[@class='elsewhere']/a/text()") == ["Edited: 1", "All: 1"]
        for place in ({"page": "abc"}, {"page": "9" * 5000}, {"after": "x"}, {"first": "'"}):
            assert [*cards(client, **place)] == ["a.jpg", "copy.jpg"]
        assert page_of(client, "/grids").findtext(".//h1") == "The app has no such page"
        both = {id: version for one in cards(client).values() for id, version in one.items()}
        assert send(client, both, "approve").json()["photos"] == 2
    duplicates()
    with visit() as client:
        assert "not been checked" not in client.get("/grid?status=all").text
