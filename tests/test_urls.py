"""Inputs and outputs behind URLs, against an S3 server on loopback."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from collection import Collection

import cutline
from cutline.configs.benchmark import read_benchmark
from cutline.errors import CutlineError, UsageError
from cutline.formats.datasets import load_dataset
from cutline.formats.metadata.xmp import read_description, with_description
from cutline.formats.remote import local_copy

ODD = "1950s #2/a b?c%20é.jpg"


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    """The keys of the bucket, as a mapping. Nothing may be written to the working folder."""
    import s3fs

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    yield s3fs.S3FileSystem(use_listings_cache=False).get_mapper("archive")
    assert [*Path.cwd().iterdir()] == []


@pytest.fixture
def photos(workspace, tmp_path):
    collection = Collection(workspace, tmp_path / "photos")
    collection.run({"a.jpg": "A cat.", ODD: "A dog."})
    return collection


def keys(bucket, prefix):
    return sorted(key for key in bucket if key.startswith(prefix))


def test_a_table_and_a_report_are_written_to_a_url_and_replaced(cli, bucket, photos):
    assert cli("export", "parquet", "--output", "s3://archive/out/a.parquet").status == 0
    assert set(pq.read_table(io.BytesIO(bucket["out/a.parquet"]))["caption"].to_pylist()) == {
        "A cat.",
        "A dog.",
    }
    again = cli("export", "parquet", "--output", "s3://archive/out/a.parquet")
    assert "s3://archive/out/a.parquet was replaced" in again.err
    assert cli("report", "--output", "s3://archive/out/a.html").status == 0
    assert b"A cat." in bucket["out/a.html"]
    assert keys(bucket, "out") == ["out/a.html", "out/a.parquet"]


def test_sidecars_at_a_url_are_kept_up_and_a_persons_text_stays(bucket, photos):
    dog = f"out/{ODD.removesuffix('jpg')}xmp"
    assert cutline.export("xmp", "s3://archive/out").written == 2
    assert keys(bucket, "out") == [dog, "out/a.xmp"] and read_description(bucket[dog]) == "A dog."
    assert cutline.export("xmp", "s3://archive/out").unchanged == 2
    bucket["out/a.xmp"] = with_description(b"", "Tibbles, in 1952.")
    cutline.decide(photos / "a.jpg", caption="A tabby.")
    cutline.decide(photos / ODD, reject=True)
    done = cutline.export("xmp", "s3://archive/out")
    assert list(done.kept.values()) == ["Tibbles, in 1952."] and done.withdrawn == 1
    assert keys(bucket, "out") == ["out/a.xmp"]


def test_copies_and_shards_go_to_a_url_and_never_over_a_photo(bucket, photos):
    bucket["copies/a.jpg"] = b"somebody's"
    done = cutline.export("embedded", "s3://archive/copies")
    assert (done.written, len(done.refused), bucket["copies/a.jpg"]) == (1, 1, b"somebody's")
    assert b"A dog." in bucket[f"copies/{ODD}"]
    assert cutline.export("embedded", "s3://archive/copies").unchanged == 1
    cutline.export("webdataset", "s3://archive/shards", shard_size=1)
    cutline.export("webdataset", "s3://archive/shards")
    assert json.loads(bucket["shards/sizes.json"]) == {"cutline-000000.tar": 2}
    assert keys(bucket, "shards") == ["shards/cutline-000000.tar", "shards/sizes.json"]
    with tarfile.open(fileobj=io.BytesIO(bucket["shards/cutline-000000.tar"])) as tar:
        assert tar.extractfile("a.txt").read() == b"A cat."
    bucket["scan"] = bucket["photos-elsewhere.jpg"]
    with pytest.raises(UsageError, match="names an image"):
        cutline.export("csv", "s3://archive/scan")


def test_a_catalogue_is_known_by_its_url(cli, bucket, photos, sql):
    url = "s3://archive/list.csv"
    for description in ("First.", "Second."):
        bucket["list.csv"] = f"file,description\na.jpg,{description}\n".encode()
        assert cli("catalogue", "import", url).status == 0
    assert sql("SELECT catalogue, description FROM catalogue") == [
        {"catalogue": url, "description": "Second."}
    ]
    assert "the catalogue itself" in cli("catalogue", "fill", url, "--output", url).err
    assert cli("catalogue", "fill", url, "--output", "s3://archive/filled.csv").status == 0
    assert b'a.jpg,Second.,"A cat."' in bucket["filled.csv"]
    del bucket["list.csv"]
    assert cli("catalogue", "forget", url).status == 0 and sql("FROM catalogue") == []


def test_a_folder_is_fetched_again_only_where_it_has_changed(bucket, s3):
    bucket["photos/captions.csv"] = b"image,caption\n0/p 0.jpg,A cat.\n1/p 1.jpg,A dog.\n"
    first = load_dataset("s3://archive/photos")
    assert (first.name, len(first.photos)) == ("photos", 2)
    bucket["photos/captions.csv"] = bucket["photos/captions.csv"].replace(b"cat", b"cow")
    del bucket["photos/1/p 1.jpg"]
    s3.requests.clear()
    second = load_dataset("s3://archive/photos/")
    assert [(one.path, one.captions) for one in second.photos] == [
        (first.photos[0].path, ("A cow.",))
    ]
    assert not [request for request in s3.requests if ".jpg?" in request]


def test_a_benchmark_at_a_url_finds_its_files_beside_it(bucket):
    bucket["configs/corpus.txt"] = b"A cat sits.\n"
    config = {
        "datasets": {"own": {"path": "$DATA/photos"}},
        "memories": {"mine": {"sources": ["corpus.txt"]}},
        "rows": [{"captioner": "retrieval", "memory": "mine"}],
    }
    bucket["configs/b.yaml"] = json.dumps(config).encode()
    read = read_benchmark(local_copy("s3://archive/configs/b.yaml"), "s3://archive")
    assert Path(read.memories["mine"].sources[0]).read_text() == "A cat sits.\n"
    assert Path(read.datasets["own"].path, "0", "p 0.jpg").is_file()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("memory build mine s3://archive/no.txt", "s3://archive/no.txt does not exist"),
        ("memory build mine s3://archive/empty.txt", "s3://archive/empty.txt holds no sentences"),
        ("vocabulary build mine s3://archive/empty.txt", "s3://archive/empty.txt"),
        ("export csv --output s3://other/a.csv", "other does not exist"),
        ("export csv --output https://127.0.0.1/a.csv", "can only be read"),
        ("export csv --output nothing://a/b.csv", "no address that can be read"),
    ],
)
def test_a_mistake_names_the_url_and_not_its_copy(cli, bucket, photos, command, cause):
    bucket["empty.txt"] = b"\n"
    done = cli(*command.split())
    assert done.status == 2 and cause in done.err


def test_a_refused_upload_is_an_error(bucket, s3, photos):
    s3.fails = lambda request: "403 Forbidden" if request.startswith("PUT") else None
    with pytest.raises(CutlineError, match=r"s3://archive/a\.csv cannot be written"):
        cutline.export("csv", "s3://archive/a.csv")


def test_other_file_systems_serve_too(cli, photos, tmp_path):
    assert cli("export", "txt", "--output", "memory://texts").status == 0
    assert local_copy("memory://texts/a.txt").read_text() == "A cat.\n"
    assert cli("export", "csv", "--output", f"file://{tmp_path}/new/a.csv").status == 0
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["a.csv"]
