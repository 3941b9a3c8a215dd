import pytest
from collection import Collection

import cutline


@pytest.fixture
def photos(workspace, tmp_path):
    """Three captioned photos, of which one is edited."""
    made = Collection(workspace, tmp_path / "photos")
    made.run({"a.jpg": "a cat", "b.jpg": "a cow", "c.jpg": "a dog"})
    cutline.decide(made / "a.jpg", caption="Ann's cat")
    return made


@pytest.fixture
def vault(tmp_path):
    return tmp_path / "vault"


@pytest.fixture
def restored(tmp_path_factory, vault):
    """Restore into a new folder, and return it."""

    def restore(source=vault, **options):
        root = tmp_path_factory.mktemp("restored")
        return cutline.restore(source, workspace=root, **options).workspace

    return restore


@pytest.fixture
def contents():
    """The bytes of each file in a folder."""
    return lambda top: {p.relative_to(top): p.read_bytes() for p in top.rglob("*") if p.is_file()}


@pytest.fixture
def said():
    """The log's captions, in order."""
    sql = "SELECT caption FROM raw.decisions GROUP BY entry, caption ORDER BY entry"
    return lambda root=None: [row["caption"] for row in cutline.sql(sql, workspace=root)]


@pytest.fixture
def write():
    def write(path, text="text"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write
