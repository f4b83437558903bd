import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real competition files, which cannot be shipped with the project."""
    folder = os.environ.get("FOLDSTACK_REAL_DATA")
    if not folder:
        pytest.skip("FOLDSTACK_REAL_DATA is not set")
    return Path(folder)
