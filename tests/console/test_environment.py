import pytest
from django.core.exceptions import ImproperlyConfigured

from console.environment import read_environment


@pytest.mark.parametrize("token", ["x", "correct-horse", "ab" * 30])
def test_a_weak_admin_token_stops_the_start_and_is_not_echoed(monkeypatch, token):
    monkeypatch.setenv("PLNT_ADMIN_TOKEN", token)
    with pytest.raises(ImproperlyConfigured, match="PLNT_ADMIN_TOKEN is too easy to guess") as refusal:
        read_environment()
    assert token not in str(refusal.value).split()


@pytest.mark.parametrize(
    "name, value, is_public",
    [
        ("PLNT_URL", "", False),
        ("PLNT_URL", "http://localhost:8000", False),
        ("PLNT_URL", "http://[::1]:8000", False),
        ("PLNT_URL", "http://planter.example.com", True),
        ("PLNT_ALLOWED_HOSTS", "*", True),
        ("PLNT_PROXIES", "1", True),
    ],
)
def test_an_address_is_public_unless_only_this_machine_can_reach_it(monkeypatch, name, value, is_public):
    monkeypatch.setenv(name, value)
    assert read_environment().names_a_public_address is is_public
