"""Captioning from S3, against moto on loopback."""

from bucket import put

from cutline.archive.listing import list_sources
from cutline.archive.sources import resolve_sources


def test_a_bucket_is_captioned_through_pages_and_passing_errors(s3, echo, sql):
    s3.fails = lambda r: (
        ("continuation" in r or "p 3" in r) and s3.requests.count(r) == 1 and "503 Slow Down"
    )
    assert "8 captioned" in echo("s3://archive/photos").out
    assert sql("SELECT min(path) AS p FROM captions") == [{"p": "s3://archive/photos/0/p 0.jpg"}]
    assert len({request for request in s3.requests if "continuation" in request}) >= 2

    put(s3, "photos/0/p 0.jpg", 50)
    s3.client.delete_object(Bucket="archive", Key="photos/1/p 1.jpg")
    s3.requests.clear()
    assert (
        "1 captioned, 6 reused, 0 failed, 0 skipped, 1 removed" in echo("s3://archive/photos/").out
    )
    assert all("p 0.jpg" in r for r in s3.requests if r.startswith("GET /archive/photos/"))
    assert "0 captioned, 4 reused" in echo("s3://archive/photos/0/*.jpg").out


def test_a_listing_that_breaks_off_removes_nothing(s3, echo, sql):
    echo("s3://archive/photos")
    s3.fails = lambda request: "continuation" in request and "403 Forbidden"
    stopped = echo("s3://archive/photos")
    assert stopped.status == 1 and "s3://archive/photos" in stopped.err
    assert len(sql("FROM captions")) == 8
    assert echo("s3://archive/nothing").status == 2


def test_brackets_and_colons_in_keys_are_text_and_folder_markers_are_no_files(s3, echo, sql):
    keys = ["odd/[2020] a::b/p[1].jpg", "odd/[2020] a::b/x::y?.jpg", "odd/album.jpg/{a,b}.jpg"]
    for number, key in enumerate(keys):
        put(s3, key, number)
    for marker in ("odd", "odd/", "odd/[2020] a::b/", "odd/album.jpg", "odd/empty_$folder$"):
        s3.client.put_object(Bucket="archive", Key=marker, Body=b"")

    assert "3 captioned, 0 reused, 0 failed, 0 skipped" in echo("s3://archive/odd/").out
    assert [row["path"] for row in sql("FROM captions ORDER BY path")] == [
        f"s3://archive/{key}" for key in keys
    ]
    for source, count in [
        *((key, 1) for key in keys),
        ("odd/[2020] a::b", 2),
        ("odd/[2020] a::b/p*", 1),
        ("photos/0/p {0..4..2}.jpg", 3),
    ]:
        assert len(list_sources(resolve_sources([f"s3://archive/{source}"])).files) == count
    everything = resolve_sources(["s3://archive/odd"])
    assert len(list_sources(everything, globs=["[2020] a::b"]).files) == 1
