import pytest
from collection import Collection
from unorchestrated import without_prefect


@pytest.fixture
def photos(workspace, tmp_path) -> Collection:
    (tmp_path / "photos").mkdir()
    return Collection(workspace, tmp_path / "photos")


@pytest.fixture
def caption(echo, photos, monkeypatch):
    """A real run on the photos, with miniature models."""
    without_prefect(monkeypatch)

    def run(*arguments):
        done = echo(*(arguments or [photos.folder]))
        assert done.status == 0, done.err
        return done.out + done.err

    return run
