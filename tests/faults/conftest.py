import pytest

from tests.support.cluster.services import CannotStart, throwaway_services
from tests.support.rig import PRICED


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
