"""Valid host documents that would break runs."""

import pytest

from runs.config.hazards import hazards_of, new_hazards
from runs.kernel.documents.host import parse_host
from runs.models import Tenant
from tests.support.rig import PRICED, host_document

pytestmark = pytest.mark.django_db


def host(**settings):
    return parse_host(host_document("http://model.test", **settings))


def server(command="sh", **more):
    return {"docs": {"source": "mcp", "transport": {"type": "stdio", "command": command}, "tools": {}} | more}


def test_a_tariff_is_needed_only_by_the_tenants_that_have_a_budget_and_the_model():
    Tenant.objects.bulk_create([Tenant(id="acme", monthly_microusd=0), Tenant(id="beta")])
    [hazard] = new_hazards(host(**PRICED), host())
    assert "main has no prices" in hazard and "acme" in hazard and "beta" not in hazard
    assert hazards_of(host(tenants=["beta"])) == []


@pytest.mark.parametrize(
    "change, words",
    [
        ({"install": server("no-such-docs-server")}, "docs cannot start. The program no-such-docs-server was not"),
        ({"install": server(tenants=["acne"])}, "no tenant is called that (did you mean acme?)"),
        ({"credentials": {"key": {"env": "NO_SUCH_KEY"}}}, "main will fail, since NO_SUCH_KEY is not set"),
        ({"credentials": {"key": {"file": "/no/such/key"}}}, "/no/such/key does not exist"),
        ({"install": {"other": {"source": "llm", "model": "vllm:m"}}, "default": False}, "No model is the default"),
    ],
)
def test_a_hazard_is_told_by_the_change_that_brings_it(change, words):
    Tenant.objects.create(id="acme")
    [hazard] = new_hazards(host(), host(**change))
    assert words in hazard
    assert new_hazards(host(**change), host(**change, playground=True)) == []
