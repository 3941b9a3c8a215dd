import gzip
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline.errors import UsageError
from cutline.formats.text import HEAD, clean_text, read_text

TEXT = "a café in Zürich\nthe baker\u2019s crème brûlée\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman"],
)
def test_every_encoding_and_line_ending_gives_the_same_text(tmp_path, encoding, ending):
    (tmp_path / "a").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_text(tmp_path / "a") == TEXT


def test_gzip_is_known_by_content(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(TEXT.encode("utf-16")))
    assert read_text(tmp_path / "a") == TEXT


def test_windows_text_appended_far_into_utf8_is_read(tmp_path):
    start = "日本の猫\n" * HEAD
    (tmp_path / "a").write_bytes(start.encode() + TEXT.encode("cp1252"))
    assert read_text(tmp_path / "a") == start + TEXT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"\x7fELF\x02\x01\x01" + bytes(20), "not a text file"),
        (TEXT.encode("utf-16")[:-1], "cut short"),
        (gzip.compress(TEXT.encode())[:-10], "cut short"),
    ],
    ids=["xlsx", "program", "half a letter", "half a gzip"],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(tmp_path, data, cause):
    (tmp_path / "odd.txt").write_bytes(data)
    with pytest.raises(UsageError, match=rf"odd\.txt .*{cause}"):
        read_text(tmp_path / "odd.txt")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("собака бежит по пляжу", "cp1251"),
        ("海辺を走っている犬", "cp932"),
        ("一只狗在海滩上跑", "gb18030"),
        ("it\u2019s a dog", "cp1252"),
        ("a naïve café for £5", "cp1252"),
        ("Müller", "mac-roman"),
    ],
)
def test_a_code_page_is_read_and_named_once(tmp_path, capsys, text, encoding):
    (tmp_path / "a").write_bytes(f"image,caption\n1.jpg,{text}\n".encode(encoding))
    assert (
        read_text(tmp_path / "a") == read_text(tmp_path / "a") == f"image,caption\n1.jpg,{text}\n"
    )
    assert capsys.readouterr().err.count(f"is read as {encoding}") == 1


def test_paths_that_are_no_files_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("gone", "does not exist"), ("", "is a folder"), ("pipe", "is a pipe")]:
        with pytest.raises(UsageError, match=cause):
            read_text(tmp_path / name)


@given(st.text(st.characters()))
def test_tidy_text_is_one_line_of_valid_unicode(text):
    tidied = clean_text(f"\ud83d{text}\u2028\0")
    assert tidied.encode().decode() == clean_text(tidied) == "".join(tidied.splitlines())
