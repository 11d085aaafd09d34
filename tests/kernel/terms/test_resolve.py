import pytest

from runs.kernel.documents.host import parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.terms.terms import Audience, Installed, Terms
from tests.support.rig import agent, host_document

ORDINARY = [limit for limit in CATALOG.values() if limit.scope == "ordinary"]


def terms(ceilings=None, model=None, audience=None, **manifest):
    host = parse_host(host_document("http://127.0.0.1:1/v1", ceilings, **model or {}))
    return Terms(host, Keyring(host.credentials), Installed(agent(**manifest)), audience or Audience())


def decided(name, *args, **manifest):
    effective = terms(*args, **manifest).effective[name]
    return effective.value, effective.source


def refusal(*args, **manifest):
    with pytest.raises(Refusal) as refused:
        terms(*args, **manifest)
    return refused.value


def test_the_catalog_has_every_limit():
    assert (len(CATALOG), len(ORDINARY)) == (36, 28)


@pytest.mark.parametrize(
    "ceilings, manifest, expected",
    [
        ({}, {}, (30_000, "default")),
        ({"run_duration_ms": 9_000_000}, {}, (30_000, "default")),
        ({"run_duration_ms": 5000}, {}, (5000, "host")),
        ({}, {"limits": {"run_duration_ms": 90_000}}, (90_000, "manifest")),
        ({}, {"budget": {"wall_seconds": 90}}, (90_000, "wall_seconds")),
        ({"run_duration_ms": 5000}, {"budget": {"wall_seconds": 90}}, (5000, "host")),
        ({}, {"budget": {"wall_seconds": 90}, "limits": {"run_duration_ms": 100}}, (100, "manifest")),
    ],
)
def test_which_document_decides_a_clock(ceilings, manifest, expected):
    assert decided("run_duration_ms", ceilings, **manifest) == expected


@pytest.mark.parametrize("limit", ORDINARY, ids=lambda limit: limit.name)
def test_a_request_above_the_ceiling_is_refused_and_never_clamped(limit):
    refused = refusal(limits={limit.name: limit.ceiling + 1})
    assert refused.code == "application/limit_above_ceiling"
    assert all(str(part) in refused.message for part in (limit.name, limit.ceiling, limit.ceiling + 1))


def test_an_optional_limit_is_off_until_the_host_sets_it():
    name = "evaluation_loop_iterations"
    assert (decided(name), decided(name, {name: 70})) == ((None, "off"), (70, "host"))
    assert refusal(limits={name: 5}).code == "application/limit_disabled"


def test_a_model_has_a_ceiling_of_its_own_on_the_deadline():
    name, slow = "llm_request_timeout_ms", {"ceilings": {"request_timeout_ms": 4000}}
    assert decided(name, {}, slow) == (4000, "model")
    assert "ceilings.request_timeout_ms" in refusal({}, slow, limits={name: 5000}).message


def test_limits_that_leave_no_room_for_the_ending_are_refused():
    assert refusal(limits={"normal_event_bytes": 500_000}).code == "application/limit_configuration_invalid"
    assert refusal(limits={"event_payload_bytes": 8211}).code == "application/limit_capacity_invalid"


def test_identity_follows_what_shapes_a_run_and_nothing_else():
    same = [
        terms(),
        terms({"doctor_connectivity_timeout_ms": 200}),
        terms(model={"credentials": {"key": {"literal": "another"}}}),
    ]
    different = [terms({"protocol_errors": 3}), terms(model={"params": {"temperature": 1}}), terms(prompt="Else.")]
    assert len({each.identity for each in same}) == 1
    assert len({each.identity for each in same + different}) == 4


@pytest.mark.parametrize("audience", [Audience("other"), Audience(visitor=True)], ids=str)
def test_a_model_is_closed_to_those_who_were_not_granted_it(audience):
    assert terms({}, {"tenants": ["acme"]}, Audience("acme")).agent.model == "main"
    for runtime in {}, {"model": "main"}:
        assert refusal({}, {"tenants": ["acme"]}, audience, runtime=runtime).code == "application/model_unavailable"
