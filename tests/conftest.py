import pytest
from hypothesis import settings

from runs.kernel.providers import close_connections
from tests.support.model_server import ModelServer
from tests.support.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
async def rig(model, tmp_path):
    yield Rig(model, tmp_path)
    await close_connections()
