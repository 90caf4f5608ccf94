import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data` and `inputs`: public files that the project may not ship."""
    folder = os.environ.get("VIEWFUSE_SHARED")
    if not folder:
        pytest.skip("VIEWFUSE_SHARED does not name the folder of public data")
    return Path(folder)
