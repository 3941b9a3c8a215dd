"""A URL is never taken for a local path, and what is handed on names no local folder."""

import json
import tarfile
from pathlib import Path

import pytest
from collection import Collection

import cutline
from cutline.errors import UsageError
from cutline.evaluation.leaderboard import Board, Entry
from cutline.evaluation.report.gallery import Card, Shown
from cutline.evaluation.report.gallery import Collection as Cards
from cutline.evaluation.report.page import render_page
from cutline.evaluation.report.ranking import rank
from cutline.evaluation.scores import Score, Scoring
from cutline.formats.locations import as_url, without_folders

URL = "s3://bucket/out"


@pytest.fixture
def photos(workspace, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return Collection(workspace, tmp_path / "Ann Lee" / "photos")


@pytest.mark.parametrize("url", [URL, Path(URL), "GS://b", "file:///tmp/a", "zip::s3://b/a.zip"])
def test_a_url_as_the_workspace_is_refused_with_what_to_do(cli, photos, monkeypatch, url):
    done = cli("status", "--workspace", url)
    assert done.status == 2 and "is a URL. Name a path" in done.err and "backup" in done.err
    monkeypatch.setenv("CUTLINE_HOME", str(url))
    with pytest.raises(UsageError, match="is a URL"):
        cutline.list_archives()
    assert [*Path.cwd().iterdir()] == []


@pytest.mark.parametrize("path", ["C:/photos", "12:30/a", "notes:old/a", "/tmp/s3:/a", "a/b:/c"])
def test_a_colon_makes_no_url(path):
    assert as_url(path) is None


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("good:/home/Ann Lee/smol", "good:smol"),
        ("/a/b/one,/a/c/two", "one,two"),
        (
            "model=/a/b and '/c/d e/f.txt' hold 1/2. See docs/a.md",
            "model=b and 'f.txt' hold 1/2. See docs/a.md",
        ),
        (r"hf:C:\Users\ann\git", "hf:git"),
        *((same, same) for same in ("hf:org/name", "Photos/s, a / b / c", "https://host/a/b")),
    ],
)
def test_a_path_in_a_message_is_cut_to_its_name(text, short):
    assert without_folders(text) == short


def test_shards_and_reports_name_no_folder_above_the_photos(photos, tmp_path):
    model = f"hf:{tmp_path}/Ann Lee/git"
    photos.run({"a.jpg": "A cat.", "2019/b.jpg": "A dog."}, captioner=model)
    old = {"path": f"{photos / 'a.jpg'}", "sha256": "0", "machine_caption": "A cat."}
    (photos / "a.json").write_text(json.dumps(old))
    cutline.export("webdataset", "out")
    with tarfile.open("out/cutline-000000.tar") as tar:
        record = json.load(tar.extractfile("2019/b.json"))
    assert (record["path"], record["captioner"]) == ("2019/b.jpg", "hf:git")
    page = cutline.write_report("a.html").read_bytes()
    assert b'"2019/b.jpg"' in page and b"hf:git" in page
    for data in (page, Path("out/cutline-000000.tar").read_bytes()):
        assert b"Ann Lee" not in data and tmp_path.name.encode() not in data


def test_a_leaderboard_names_no_folder_in_its_rows_notes_or_errors(workspace):
    scores = {"spice": Score("spice", "", None, reason="/home/ann/jars/a.jar is missing.")}
    row = Entry("nic model=/home/ann/m", Scoring("r", "/home/ann/set", "", 1, scores))
    board = Board(None, "/home/ann/set", [row], ["spice"], ["LEAK: /home/ann/a.txt"])
    captions = {f"hf:/home/ann/{n}/git": Shown("A cat.", None, None, None) for n in (1, 2)}
    cards = [Card(name, captions=captions) for name in ("/home/ann/x/a.jpg", "/mnt/y/a.jpg")]
    page = render_page([rank(workspace, board)], [Cards(board.title, "CIDEr", cards, 2)], {}, {})
    assert "ann/" not in page and "/mnt" not in page
    assert all(text in page for text in ("a.jar is missing", "model=m<", "hf:git (2)", '"y/a.jpg"'))
