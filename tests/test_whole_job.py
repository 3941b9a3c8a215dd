"""docs/guides/collection.md, line by line, on a part of the University of Idaho's collection."""

import csv
import hashlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from leaks import holders
from reviewing import dealt, send, team

import cutline

GUIDE = Path(__file__).parents[1] / "docs/guides/collection.md"
FORGOTTEN, NAME = "89-1163.jpg", "Ottoline Featherstonehaugh"
MENDED = "mended"
KEPT = """SELECT parse_filename(path) AS file, item, caption, alt_text, alt_status, source,
status, keywords FROM photos ORDER BY file"""


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def idaho(shared_data, tmp_path, monkeypatch):
    """Three described photos, three that are not, and a postcard, with the whole catalogue."""
    source, images = shared_data / "idaho", tmp_path / "idaho" / "images"
    images.mkdir(parents=True)
    table = [
        r for r in rows(source / "explore.csv") if (source / "images" / r["filename"]).is_file()
    ]
    single = [row for row in table if not row["parentid"]]
    chosen = [row for row in single if row["description"]][:3]
    chosen += [row for row in single if not row["description"]][:3]
    chosen += [row for row in table if row["parentid"]][:2]
    for row in chosen:
        shutil.copy(source / "images" / row["filename"], images)
    shutil.copy(source / "explore.csv", images.parent)
    monkeypatch.chdir(tmp_path)


def grade(sheet):
    graded = [row | {"grade": "1"} for row in rows(sheet)]
    with Path(sheet).open("w", newline="") as file:
        writer = csv.DictWriter(file, graded[0])
        writer.writeheader()
        writer.writerows(graded)


def review_together():
    """Two people take turns, and leave the last two photos for another day."""
    with team("first", "second") as people:
        for turn in range(3):
            photos = [dealt(one) for one in people]
            assert all(photos) and photos[0].keys().isdisjoint(photos[1])
            for one, photo in zip(people, photos, strict=True):
                if turn:
                    done = send(one, photo, "approve", alt_text="A view.", for_alt_text=photo)
                else:
                    done = send(one, photo, "edit", "A view of Idaho.")
                done.raise_for_status()
    cutline.decide(f"idaho/images/{FORGOTTEN}", caption=f"{NAME} in the mine.")


def unreviewed_caption():
    [row] = cutline.sql("FROM photos WHERE alt_status = 'unreviewed' ORDER BY path LIMIT 1")
    return row["machine_caption"]


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
def test_the_guide_to_a_whole_collection_gives_what_it_says(idaho, cli, monkeypatch):
    shown, before = {}, {}
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", GUIDE.read_text("utf-8"))).splitlines():
        program, *arguments = shlex.split(line)
        if program == "export":
            monkeypatch.setenv(*arguments[0].replace("$PWD", str(Path.cwd())).split("="))
        elif program != "cutline":
            subprocess.run([program, *arguments], check=True)
        elif arguments[0] == "review":
            review_together()
        else:
            if "--grades" in arguments:
                grade(arguments[-1])
            if arguments[0] == "replace":  # The guide's mistake is in none of these few photos.
                slip = max(re.findall(r"(?<= )[a-z]+(?=[ .])", unreviewed_caption()), key=len)
                arguments[1:3] = slip, MENDED
            step = " ".join(arguments[: 2 if arguments[0] in ("archive", "catalogue") else 1])
            before.setdefault(step, cutline.sql(KEPT) if step != "restore" else None)
            outcome = cli(*arguments, *["--yes"] * (step == "forget"))
            assert outcome.status == 0, f"{line}\n{outcome.err}"
            shown.setdefault(step, []).append(outcome.out + outcome.err)

    assert "0% publishable" in shown["trial"][1]
    assert "8 captioned" in shown["archive run"][0] and "0 captioned" in shown["archive run"][1]
    assert "first" in shown["status"][0] and "second" in shown["status"][0]

    reviewed, replaced = before["replace"], before["catalogue fill"]
    assert [row["status"] for row in reviewed] == [row["status"] for row in replaced]
    assert all(row["alt_text"] and "Anaconda" not in row["alt_text"] for row in replaced)
    changed = [(old, new) for old, new in zip(reviewed, replaced, strict=True) if old != new]
    assert any(MENDED in new["alt_text"] for _, new in changed)
    for old, new in changed:
        assert new["status"] == "unreviewed" and new["alt_status"] == old["alt_status"]
        assert slip in f"{old['caption']} {old['alt_text']}" and slip not in new["alt_text"].split()

    filled = {row["filename"]: row for row in rows("filled.csv")}
    for row in replaced:
        is_edited = row["status"] == "edited"
        assert (filled[row["file"]]["cutline_caption"] == row["caption"]) == is_edited
        assert (
            not is_edited or row["caption"].encode() in Path("described", row["file"]).read_bytes()
        )
    assert filled[FORGOTTEN]["description"].startswith("Anaconda Mine")

    assert before["forget"] == before["backup"] == replaced
    assert cutline.sql(KEPT) == [row for row in replaced if row["file"] != FORGOTTEN]
    assert "filled.csv" in shown["forget"][0] and "described" in shown["forget"][0]
    sha256 = hashlib.sha256(Path("new/idaho/images", FORGOTTEN).read_bytes()).hexdigest()
    for folder in ("new/workspace", "vault", "new/idaho/images"):
        assert holders(Path(folder), NAME, sha256) == []
    assert "0 captioned, 7 reused" in cli("archive", "run", "idaho").out
    assert not [one for one in cutline.doctor() if one.level == "problem"]
