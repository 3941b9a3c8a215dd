"""What the tests of captioning look at."""

from pathlib import Path

import pytest

from cutline.formats import locations


@pytest.fixture
def captions(sql):
    def by_name():
        rows = sql("SELECT parse_filename(path) AS name, caption FROM captions")
        assert len({row["name"] for row in rows}) == len(rows)
        return {row["name"]: row["caption"] for row in rows}

    return by_name


@pytest.fixture
def last_run(sql):
    return lambda: sql("FROM runs ORDER BY started_at DESC LIMIT 1")[0]


@pytest.fixture
def opened(monkeypatch) -> list[str]:
    """The names of the files that were opened."""
    names, real = [], locations._open_file
    monkeypatch.setattr(locations, "_open_file", lambda p: names.append(Path(p).name) or real(p))
    return names
