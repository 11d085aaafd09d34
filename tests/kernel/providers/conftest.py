import pytest

from runs.kernel.providers import close_connections
from tests.kernel.providers.wire import PROTOCOLS, Client


@pytest.fixture
async def client_for(model):
    yield lambda wire, **settings: Client(model, PROTOCOLS[wire], **settings)
    await close_connections()


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def client(client_for, protocol):
    return client_for(protocol)


@pytest.fixture
def openai(client_for):
    return client_for("openai")


@pytest.fixture
def anthropic(client_for):
    return client_for("anthropic")
