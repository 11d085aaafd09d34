import os

import pytest
from hypothesis import settings

from runs.kernel.providers import close_connections
from tests.support.cluster.services import CannotStart, throwaway_services
from tests.support.model_server import ModelServer
from tests.support.planter import SERVICES, Installation, Planter
from tests.support.rig import PRICED, Rig
from tests.support.site import behind_nginx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PLANTER_TEST_NEEDS_PROGRAMS") and "needs the program" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("sqlite") and SERVICES[0]:
        pytest.skip("about SQLite alone")


@pytest.fixture(scope="session")
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
async def rig(model, tmp_path):
    yield Rig(model, tmp_path)
    await close_connections()


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path, migrated=True)


@pytest.fixture
def fresh(tmp_path):
    """An installation in which nothing has been run."""
    return Installation(tmp_path)


@pytest.fixture
def start_planter(model, tmp_path_factory):
    """Starts servers for one test alone, each with the environment variables given."""
    started = []

    def start(**env):
        started.append(Planter(tmp_path_factory.mktemp("planter"), model, **env))
        return started[-1]

    yield start
    for planter in started:
        planter.stop()


@pytest.fixture(scope="session")
def shared_planter(model, tmp_path_factory):
    planter = Planter(tmp_path_factory.mktemp("planter"), model)
    yield planter
    planter.stop()


@pytest.fixture
def planter(shared_planter):
    """A server that many tests share, with its host policy reset. It must log no traceback."""
    shared_planter.configure()
    logged = len(shared_planter.log.read_text())
    yield shared_planter
    assert "Traceback" not in (log := shared_planter.log.read_text()[logged:]), log


@pytest.fixture
def tenant(planter):
    return planter.tenant()


@pytest.fixture(scope="session")
def services():
    """PostgreSQL and Redis that these tests alone use, and so may stop."""
    try:
        with throwaway_services() as both:
            yield both
    except CannotStart as error:
        if not str(error).startswith("needs the program "):
            raise
        pytest.skip(str(error))


@pytest.fixture
def start_priced(start_planter):
    def start(**options):
        planter = start_planter(**options)
        planter.configure({"llm_cost_microusd": 10_000_000}, **PRICED)
        return planter

    return start


@pytest.fixture
def start_cluster(start_priced, services):
    servers = tuple(service.url for service in services)
    return lambda **options: start_priced(**{"servers": servers} | options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with behind_nginx(tmp_path_factory.mktemp("site")) as site:
        yield site
