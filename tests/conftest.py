"""Fixtures for every test: scratch homes, one Prefect server, and the command line."""

import json
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import archives
import needs
import pytest
from hypothesis import HealthCheck, settings

import cutline.tasks.runtime
from cutline.flows.engine.server import NO_ANALYTICS
from cutline.storage import database
from cutline.storage.workspace import Workspace

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the tests away from the developer's own Prefect server and history."""
    for name in [name for name in os.environ if name.startswith("PREFECT_API_")]:
        del os.environ[name]
    os.environ.update(NO_ANALYTICS)
    home = os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="cutline-prefect-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    cutline.tasks.runtime.RETRY_DELAYS = (0.0, 0.0)
    # A background job ignores Ctrl-C, and so would every program that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(needs.little, items):
        item.add_marker("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    needs.check(item)


@pytest.fixture(autouse=True)
def workspace(tmp_path_factory, monkeypatch) -> Workspace:
    """A workspace that does not exist yet, and is the test's $CUTLINE_HOME."""
    monkeypatch.setenv("CUTLINE_HOME", str(tmp_path_factory.mktemp("home") / "workspace"))
    return Workspace.open()


@pytest.fixture
def graphs(tmp_path, monkeypatch) -> Path:
    """Keeps a miniature's int8 graphs out of the developer's own cache."""
    monkeypatch.setattr("cutline.models.int8.user_cache_path", lambda _: tmp_path / "graphs")
    return tmp_path / "graphs"


@pytest.fixture(scope="session", autouse=True)
def laid_out_once(tmp_path_factory):
    """Each new database starts as a copy of an empty one, since its views take a while to make."""
    empty, load = Workspace(tmp_path_factory.mktemp("empty")).create(), database._load
    load(empty, False)

    def from_empty(home, rebuild):
        if not home.database.exists():
            shutil.copy(empty.database, home.database)
        load(home, rebuild)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_load", from_empty)
        yield


@pytest.fixture(scope="session")
def prefect_env() -> dict[str, str]:
    """Variables that point a subprocess at the one server, which the first flow starts."""
    from cutline.flows.engine.server import local_server

    server = local_server(False)
    return {"PREFECT_API_URL": server.url, "PREFECT_API_AUTH_STRING": server.auth}


@pytest.fixture(scope="session")
def shared_data() -> Path:
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return SHARED_DATA


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Run a command in this process: `cli("sql", "SELECT 1").out`."""
    from cutline.cli.app import run

    def invoke(*arguments) -> Outcome:
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return invoke


@pytest.fixture
def sql(cli):
    """Return a query's rows as dictionaries, through `cutline sql`."""
    return lambda query: cli("sql", query, "--format", "json").json()


@pytest.fixture(scope="session")
def miniature(tmp_path_factory) -> archives.Miniature:
    import miniatures

    folder = tmp_path_factory.mktemp("miniature")
    encoder = miniatures.tiny_siglip(folder / "siglip")
    sentences = miniatures.tiny_sbert(folder / "sbert")
    values = {
        "captioner": "echo",
        "encoder": {"name": str(encoder), "sentences": str(sentences)},
        "run": {"shard_size": 4, "batch_size": 3, "large_folder": 5, "device": "cpu"},
    }
    (folder / "settings.yaml").write_text(json.dumps(values))
    return archives.Miniature(encoder, sentences, folder / "settings.yaml")


@pytest.fixture
def plugins(tmp_path_factory, monkeypatch) -> Path:
    """Installs the stage `tone` and the captioner `parrot`."""
    import plugged

    monkeypatch.syspath_prepend(folder := plugged.install(tmp_path_factory.mktemp("site")))
    return folder


@pytest.fixture
def echo(cli, miniature, monkeypatch):
    """Run `cutline caption` on the miniature encoder, by default with the `echo` captioner."""
    from cutline.captioners.registry import BUILT_IN

    monkeypatch.setitem(BUILT_IN, "echo", archives.ECHO)
    monkeypatch.setitem(BUILT_IN, "echo-pictures", archives.PICTURES)
    return lambda *arguments: cli("caption", *arguments, "--config", miniature.config)


@pytest.fixture
def s3(monkeypatch):
    from bucket import serving

    yield from serving(monkeypatch)
