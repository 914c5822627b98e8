import json
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def peer_fits():
    return json.loads((Path(__file__).parent / "data" / "peer_fits.json").read_text())
