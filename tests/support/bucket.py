"""An S3 server on loopback, with a bucket `archive` of a few photos."""

import io
import threading

import boto3
import s3fs
from miniatures import photo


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


def serving(monkeypatch):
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
