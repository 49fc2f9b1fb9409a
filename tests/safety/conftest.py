import os

import pytest


@pytest.fixture(autouse=True)
def _open_umask():
    """The usual umask, under which a new file is readable by all."""
    before = os.umask(0o022)
    yield
    os.umask(before)
