"""Captioning from S3, against moto on loopback."""

import io
import threading

import pytest
from miniatures import photo

from cutline.archive.listing import list_sources
from cutline.archive.sources import resolve_sources

boto3 = pytest.importorskip("boto3")
s3fs = pytest.importorskip("s3fs")


class Unsteady:
    """Serves listings three keys at a time, and refuses the requests that `fails` picks."""

    def __init__(self, app):
        self.app, self.requests, self.fails = app, [], lambda request: None

    def __call__(self, environ, start_response):
        if "list-type" in environ["QUERY_STRING"] and "max-keys" not in environ["QUERY_STRING"]:
            environ["QUERY_STRING"] += "&max-keys=3"
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        self.requests.append(request)
        if not (status := self.fails(request)):
            return self.app(environ, start_response)
        start_response(status, [("Content-Length", "0")])
        return []


@pytest.fixture
def s3(monkeypatch):
    from moto.s3.models import s3_backends
    from moto.server import create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    monkeypatch.setattr(WSGIRequestHandler, "log", lambda *_: None)
    service = Unsteady(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, service, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    service.client = boto3.Session().client("s3")
    service.client.create_bucket(Bucket="archive")
    for number in range(8):
        put(service, f"photos/{number % 2}/p {number}.jpg", number)
    put(service, "photos-elsewhere.jpg", 99)
    service.requests.clear()
    yield service
    server.shutdown()
    s3_backends.reset()


def put(service, key, seed):
    data = io.BytesIO()
    photo(seed).save(data, "JPEG")
    service.client.put_object(Bucket="archive", Key=key, Body=data.getvalue())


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
