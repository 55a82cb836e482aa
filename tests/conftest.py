import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real catalogues."""
    if not os.environ.get("PZAZZ_DATA"):
        pytest.skip("PZAZZ_DATA is not set")
    return Path(os.environ["PZAZZ_DATA"])
