import pytest
from scenes import scene_world


@pytest.fixture
def world():
    return scene_world()
