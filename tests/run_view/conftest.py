import pytest

from tests.support.pages import Person


@pytest.fixture(scope="session")
def admin(shared_planter):
    return Person(shared_planter, shared_planter.sign_in_link())
