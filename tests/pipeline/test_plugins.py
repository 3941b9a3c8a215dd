"""A stage from outside the package gets all that ours have."""

import shutil

import plugged
import pyarrow as pa
import pytest
from miniatures import write_photos

from cutline.hashing import file_sha256
from cutline.pipeline.decoders import Decoders
from cutline.pipeline.stage import Reads, stage_table

pytestmark = pytest.mark.usefixtures("plugins")


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 6)


@pytest.fixture
def decoded(monkeypatch):
    names, real = [], Decoders.decode
    monkeypatch.setattr(Decoders, "decode", lambda *a: names.append(a[2].name) or real(*a))
    return names


def test_its_rows_reach_sql_and_each_photo_is_decoded_once(echo, photos, sql, decoded, plugins):
    assert echo(photos, "--stage", "tone").status == 0
    assert len(decoded) == len(set(decoded)) == 6
    assert echo(photos, "--stage", "tone").status == 0 and len(decoded) == 6

    shutil.rmtree(plugins)  # Its rows outlast it.
    rows = sql("SELECT label, caption, brightness FROM tones JOIN photos USING (path)")
    assert len(rows) == 6 and all(row["label"] == row["caption"] for row in rows)
    assert len({row["brightness"] for row in rows}) > 1


def test_it_joins_a_captioned_archive_and_its_settings_are_its_recipe(echo, photos, sql):
    def brightness():
        return sql("SELECT sum(brightness) AS total FROM tones")[0]["total"]

    echo(photos)
    assert "0 captioned, 6 reused" in echo(photos, "--stage", "tone").out
    plain = brightness()
    echo(photos, "--stage", "tone", "--set", "tone.gain=2")
    assert brightness() == pytest.approx(2 * plain)
    echo(photos, "--stage", "tone", "--set", "tone.gain=1")
    assert brightness() == pytest.approx(plain) and len(sql("FROM raw.tones")) == 12


def test_its_failure_is_its_own_and_stands_until_retried(echo, photos, sql, monkeypatch):
    monkeypatch.setenv("TONE_FAILS_ON", file_sha256(photos / "photo-002.jpg"))
    assert echo(photos, "--stage", "tone").status == 3
    [failure] = sql("FROM stage_failures")
    assert (failure["stage"], failure["reason"]) == ("tone", "ValueError: too odd")
    assert (len(sql("FROM tones")), len(sql("FROM captions")), sql("FROM failures")) == (5, 6, [])

    monkeypatch.delenv("TONE_FAILS_ON")
    assert "5 reused, 1 failed" in echo(photos, "--stage", "tone").out
    assert echo(photos, "--stage", "tone", "--retry-failed").status == 0
    assert len(sql("FROM tones")) == 6 and sql("FROM stage_failures") == []


def test_it_resumes_where_it_was_interrupted(echo, photos, sql, monkeypatch):
    done, real = [], plugged.Tone.row

    def stop_at_the_fifth(self, photo):
        done.append(photo.sha256)
        if len(done) == 5:
            raise KeyboardInterrupt
        return real(self, photo)

    monkeypatch.setattr(plugged.Tone, "row", stop_at_the_fifth)
    assert echo(photos, "--stage", "tone").status == 130 and len(sql("FROM tones")) == 4
    assert "0 captioned" in echo(photos, "--stage", "tone").out
    assert len(done) == 7 and len(sql("FROM raw.tones")) == 6


@pytest.mark.parametrize("loaded", [True, False], ids=["loaded", "over the shards"])
def test_its_table_may_gain_a_column(echo, photos, sql, monkeypatch, workspace, loaded):
    echo(photos, "--stage", "tone")
    columns = [("size", pa.int64()), ("brightness", pa.float64()), ("label", pa.string())]
    monkeypatch.setattr(plugged.Tone, "table", stage_table("tones", columns))
    monkeypatch.setattr(plugged.Tone, "reads", Reads(data=True, stages=("caption",)))
    monkeypatch.setattr(plugged.Tone, "row", lambda self, photo: {"size": len(photo.data)})
    echo(write_photos(photos, 1, first=9), "--stage", "tone")
    if not loaded:
        workspace.database.unlink()
        monkeypatch.setattr("cutline.storage.database.refresh", lambda _: False)
    assert sql("SELECT count(label) AS old, sum(size) AS new FROM tones") == [
        {"old": 6, "new": (photos / "photo-009.jpg").stat().st_size}
    ]


def test_a_captioner_has_settings_of_its_own(echo, photos, sql):
    for word in ("one", "two"):
        assert (
            "6 captioned"
            in echo(photos, "--captioner", "parrot", "--set", f"parrot.word={word}").out
        )
        assert sql("SELECT DISTINCT caption FROM photos") == [{"caption": word}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stage", "tones"], "Unknown stage 'tones'"),
        (["--without", "tones"], "Unknown stage 'tones'"),
        (["--set", "tone.gian=2"], "Did you mean tone.gain?"),
        (["--set", "tone.gain=0"], "gain cannot be '0'"),
    ],
)
def test_a_mistake_is_named(echo, photos, arguments, message):
    refused = echo(photos, *arguments)
    assert refused.status == 2 and message in refused.err


@pytest.mark.parametrize(("name", "column"), [("photos", "x"), ("a; DROP", "x"), ("mine", "Path")])
def test_a_table_that_would_spoil_the_views_is_refused(echo, photos, monkeypatch, name, column):
    monkeypatch.setattr(plugged.Tone, "table", stage_table(name, [(column, pa.int64())]))
    refused = echo(photos, "--stage", "tone")
    assert refused.status == 2 and "The table of tone" in refused.err
