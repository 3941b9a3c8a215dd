"""Saved archives, and whose caption wins in `photos`."""

import json

import pytest
from miniatures import write_photos

import cutline

pytestmark = pytest.mark.usefixtures("plugins", "echo")


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 2)


@pytest.fixture
def add(cli, miniature):
    def save(name, path, word, *more):
        parrot = ("--captioner", "parrot", "--set", f"parrot.word={word}")
        return cli("archive", "add", name, path, "--config", miniature.config, *parrot, *more)

    return save


@pytest.fixture
def shown(sql):
    return lambda: {row["caption"] for row in sql("FROM photos")}


def test_without_an_archive_the_latest_run_wins(echo, photos, sql):
    for captioner in ("echo", "parrot", "echo"):
        echo(photos, "--captioner", captioner)
        assert sql("SELECT DISTINCT captioner, source, status FROM photos") == [
            {"captioner": captioner, "source": "machine", "status": "unreviewed"}
        ]


def test_an_experiment_never_replaces_an_archives_captions(cli, add, photos, shown, sql):
    add("town", photos, "kept", "--stage", "tone")
    assert "2 captioned" in cli("archive", "run", "town").out
    assert "2 captioned" in cli("caption", photos, "--set", "parrot.word=tried").out
    assert "2 captioned" in cli("caption", photos, "--captioner", "echo").out

    assert shown() == {"kept"} == {row["label"] for row in sql("FROM tones")}
    assert [json.loads(line)["caption"] for line in cli("export", "jsonl").out.splitlines()] == [
        "kept"
    ] * 2
    cli("export", "txt")
    assert (photos / "photo-000.txt").read_text() == "kept\n"
    assert '"echo"' in cli("export", "csv", "--captioner", "echo").out

    assert cli("archive", "remove", "town").status == 0
    assert sql("SELECT DISTINCT captioner FROM photos") == [{"captioner": "echo"}]


def test_its_paths_are_captioned_its_way_until_it_is_changed(cli, add, photos, shown, tmp_path):
    inner, other = write_photos(photos / "inner", 1, 5), write_photos(tmp_path / "other", 1, 9)
    add("town", photos, "town")
    add("farm", other / "*.jpg", "farm")
    assert cli("caption", inner, other / "*.jpg").out.count("1 captioned") == 2
    assert shown() == {"town", "farm"}

    cli("archive", "set", "town", "--set", "parrot.word=city")
    assert shown() == {"town", "farm"}
    assert cutline.run_archive("town").images_new == 3 and shown() == {"city", "farm"}
    listed = cli("archive", "list", "--format", "json").json()
    assert [(a["name"], a["paths"]) for a in listed] == [
        ("farm", [f"{other}/*.jpg"]),
        ("town", [str(photos)]),
    ]


def test_an_archive_saved_after_its_run_wins_at_once(echo, add, photos, shown):
    echo(photos, "--captioner", "parrot")
    echo(photos)
    add("town", photos, "hello")
    assert shown() == {"hello"}


def test_mistakes_change_nothing(cli, add, photos):
    add("town", photos, "a")
    for refused, message in [
        (add("town", photos, "a"), "exists"),
        (add("part", photos / "photo-000.jpg", "a"), "would lie in both"),
        (add("whole", photos.parent, "a"), "would lie in both"),
        (add("a/b", photos, "a"), "cannot name"),
        (add("lost", photos / "nowhere", "a"), "does not exist"),
        (cli("archive", "set", "town", "--captioner", "nobody"), "Unknown captioner"),
        (cli("archive", "run", "tonw"), "Choose from: town"),
    ]:
        assert refused.status == 2 and message in refused.err
    assert [(a.name, a.settings["captioner"]) for a in cutline.list_archives()] == [
        ("town", "parrot")
    ]
