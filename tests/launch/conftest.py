import contextlib

import pytest

from tests.launch.world import World


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(World(tmp_path)) as world:
        yield world
