import shutil

import pytest

from runs.kernel.providers import close_connections
from tests.live import servers


def _need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs the program {program}")


@pytest.fixture(autouse=True)
async def _closed_connections():
    yield
    await close_connections()


@pytest.fixture(scope="module", params=["ollama", "llamacpp"])
def server(request):
    """The settings of a model on a real server. One server is up at a time."""
    _need("ollama")
    if request.param == "llamacpp":
        _need("llama-server")
    with servers.serving(request.param) as settings:
        yield settings


@pytest.fixture
def server_without_tools():
    _need("ollama", "llama-server")
    with servers.serving("llamacpp", tools=False) as settings:
        yield settings
