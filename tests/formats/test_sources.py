"""Which files each kind of PATH stands for."""

import io
import os
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline.archive.listing import list_sources
from cutline.archive.sources import resolve_sources
from cutline.formats.locations import label, read_bytes, split_member, unlabel

NAMES = ["a.jpg", "b.png", "2020/c.jpg", "2020/deep/d.jpg", "2021/e.jpg", "[x]/f.jpg"]
PIECES = st.one_of(st.binary(), st.sampled_from([b".zip!", b"/", "\ufffd".encode(), b"21"]))


@pytest.fixture
def tree(tmp_path, monkeypatch):
    root = tmp_path / "tree"
    for name in NAMES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    monkeypatch.chdir(root)
    return root


def listed(tree, *paths, **options):
    files = list_sources(resolve_sources(paths), **options).files
    return sorted(path.removeprefix(f"{tree}/") for path in files)


@given(st.lists(PIECES).map(b"".join).map(os.fsdecode))
def test_a_label_is_valid_text_that_leads_back_to_the_name(name):
    text = label(name)
    assert text.encode().decode() == text and unlabel(text) == name
    assert split_member(text) == (text, None)
    assert split_member(f"{text}.tar!/{text}") == (f"{text}.tar", text)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.jpg", ["a.jpg"]),
        ("202?", ["2020/c.jpg", "2020/deep/d.jpg", "2021/e.jpg"]),
        ("*/*.jpg", ["2020/c.jpg", "2021/e.jpg", "[x]/f.jpg"]),
        ("2020/**/*.jpg", ["2020/c.jpg", "2020/deep/d.jpg"]),
        ("[x]", ["[x]/f.jpg"]),
        ("[x]/*.jpg", ["[x]/f.jpg"]),
    ],
)
def test_patterns(tree, pattern, names):
    assert listed(tree, pattern) == listed(tree, tree / pattern) == names


def test_litter_pipes_and_the_workspace_are_left_out(tree):
    for name in ("Thumbs.db", "._a.jpg", "@eaDir/a.jpg", "home/x.jpg", ".hidden.jpg"):
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).touch()
    os.mkfifo(tree / "pipe.jpg")
    assert listed(tree, ".", exclude=tree / "home") == sorted([*NAMES, ".hidden.jpg"])


def test_links_are_followed_once_and_never_upwards(tree, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "g.jpg").touch()
    (tmp_path / "private.jpg").touch()
    links = {
        "0": "2020",
        "2020/loop": tree,
        "up": "..",
        "far": tmp_path / "outside",
        "self": "self",
    }
    for name, target in links.items():
        (tree / name).symlink_to(target)
    assert listed(tree, ".") == sorted([*NAMES, "far/g.jpg"])
    assert list(list_sources(resolve_sources(["."])).unreadable) == [f"{tree}/self"]


def test_a_list_may_be_saved_on_windows_and_name_folders(tree):
    lines = '# Chosen\r\n"a.jpg"\r\n\r\n2021\r\n' + f"{tree}/b.png \r\n"
    (tree / "chosen.txt").write_text(lines, encoding="utf-16", newline="")
    (tree / "chosen").write_text("a.jpg")
    assert listed(tree, "chosen.txt") == ["2021/e.jpg", "a.jpg", "b.png"]
    assert listed(tree, "@chosen") == ["a.jpg"]


def test_a_sidecar_among_other_paths_is_no_list(tree):
    (tree / "a.txt").write_text("A dog on a beach. " * 30)
    assert listed(tree, "a.jpg", "a.txt") == ["a.jpg", "a.txt"]


@pytest.mark.parametrize("length", [2048, 2100, 2600])
def test_a_tar_file_cut_short_gives_what_it_has_and_says_so(tree, length):
    with tarfile.open(tree / "cut.tar", "w") as tarred:
        for number in range(4):
            entry = tarfile.TarInfo(f"./{number}.jpg")
            entry.size = 100
            tarred.addfile(entry, io.BytesIO(bytes([number]) * 100))
    os.truncate(tree / "cut.tar", length)

    listing = list_sources(resolve_sources(["cut.tar"]))

    assert list(listing.unreadable) == [f"{tree}/cut.tar"]
    assert f"{tree}/cut.tar!/1.jpg" in listing.files
    assert read_bytes(f"{tree}/cut.tar!/1.jpg") == b"\1" * 100
