"""Tenants through the API: their budgets and keys, and what keeps them apart."""

import json

import httpx
import pytest
from jsonschema import Draft202012Validator

from runs.kernel.documents.install_settings import MOST_SETTINGS_BYTES
from tests.support.model_server import answer, look
from tests.support.planter import unique
from tests.support.rig import PRICED, workflow_files

ODD_TEXTS = "a\0b", "a\ud83db"


def store(planter, name=None, files=None, **more):
    body = {"name": name or unique("b"), "files": files or {"prompt.md": "Help."}} | more
    return planter.admin.post("/bundles", json=body).raise_for_status().json()["name"]


def seen_by(tenant):
    return {bundle["name"] for bundle in tenant.api.get("/bundles").json()["bundles"]}


def test_a_patch_changes_only_what_it_names(tenant, model):
    tenant.planter.configure(**PRICED)
    admin = tenant.planter.admin
    admin.patch(tenant.path, json={"daily_microusd": 900_000, "monthly_microusd": 5_000_000}).raise_for_status()
    tenant.start(bundle := tenant.agent(), model.script(answer())).ended()
    admin.patch(tenant.path, json={"daily_microusd": None}).raise_for_status()
    admin.patch(tenant.path, json={"paused": True}).raise_for_status()
    assert tenant.api.get(tenant.path).json() == {
        "id": tenant.id,
        "paused": True,
        "gateway": False,
        "daily_microusd": None,
        "monthly_microusd": 5_000_000,
        "charged_today_microusd": 160,
        "charged_this_month_microusd": 160,
    }
    assert tenant.post_run(bundle).status_code == 503
    for bad in {"daily_microusd": -1}, {"daily_microusd": 1.5}, {"daily_microusd": 2**63}, {"paused": None}:
        assert admin.patch(tenant.path, json=bad).status_code == 422


def test_keys_are_listed_without_their_secret_and_revoked_only_under_their_tenant(tenant):
    admin, other = tenant.planter.admin, tenant.planter.tenant()
    issued = admin.post(f"{tenant.path}/keys", json={"name": "ci"}).json()
    listed = admin.get(f"{tenant.path}/keys")
    assert [key["name"] for key in listed.json()["keys"]] == ["", "ci"] and issued["api_key"] not in listed.text
    for path in f"{other.path}/keys/{issued['id']}", f"{tenant.path}/keys/{10**30}":
        assert admin.delete(path).status_code == 404
    assert tenant.planter.client(issued["api_key"]).get(tenant.path).status_code == 200


def test_a_tenant_sees_and_installs_only_shipped_and_shared_bundles_and_its_own(tenant):
    planter, other = tenant.planter, tenant.planter.tenant()
    own, common = tenant.agent(), store(planter, shared=True)
    store(planter, common, {"prompt.md": "A new version stays shared."})
    assert {own, common, "code-reviewer"} <= seen_by(tenant)
    assert seen_by(tenant) - seen_by(other) == {own}
    assert other.api.post(f"{other.path}/installs", json={"bundle": own}).status_code == 422
    assert own not in other.api.post(f"{other.path}/installs", json={"bundle": own[:-1]}).text
    assert tenant.api.post(f"{tenant.path}/installs", json={"bundle": own}).status_code == 201
    assert other.api.post(f"{other.path}/installs", json={"bundle": common}).status_code == 201
    store(planter, common, shared=False)
    assert common in seen_by(other) and common not in seen_by(tenant)


def test_a_run_names_the_version_that_it_ran(tenant, model):
    bundle = tenant.agent()
    digest = next(each["digest"] for each in tenant.api.get("/bundles").json()["bundles"] if each["name"] == bundle)
    run = tenant.start(bundle, model.script(answer()))
    store(tenant.planter, bundle)
    assert run.ended()["bundle_digest"] == digest


def test_a_deleted_tenant_s_name_inherits_nothing(tenant):
    planter, admin = tenant.planter, tenant.planter.admin
    host = admin.get("/host").json()
    host["install"]["main"]["tenants"] = [tenant.id, "another"]
    transport = {"type": "stdio", "command": "true"}
    host["install"]["docs"] = {"source": "mcp", "transport": transport, "tools": {}, "tenants": [tenant.id]}
    admin.put("/host", json=host).raise_for_status()
    tenant.api.post(f"{tenant.path}/sessions", json={"bundle": tenant.agent()}).raise_for_status()

    def grants():
        return [provider["tenants"] for provider in admin.get("/host").json()["install"].values()]

    planter.python(f"from runs.config.tenants import *; delete_tenant(Tenant.objects.get(id={tenant.id!r}), 'bo')")
    assert grants() == [["another"], []]
    admin.put("/host", json=host).raise_for_status()  # An old copy of the document.
    admin.post("/tenants", json={"id": tenant.id}).raise_for_status()
    assert grants() == [["another"], []]
    assert admin.get(f"{tenant.path}/installs").json() == {"installs": []}
    assert "work" not in [each["name"] for each in admin.get(f"{tenant.path}/workspaces").json()["workspaces"]]
    assert tenant.api.get(tenant.path).status_code == 401


@pytest.mark.parametrize(
    "config, words",
    [
        ({"a": "x" * MOST_SETTINGS_BYTES}, "at most 65,536"),
        ({"a": [{"b": "\ud83d"}]}, "config.a.0.b: holds a NUL character or half"),
        ({"\0": 1}, "holds a NUL"),
        ({"a": json.loads("[" * 40 + "]" * 40)}, "nested more than"),
        ({"a": json.loads("[" * 400 + "]" * 400)}, "nested more than"),
    ],
    ids=["large", "surrogate", "nul", "deep", "very deep"],
)
def test_settings_that_cannot_be_kept_are_refused(tenant, config, words):
    body = json.dumps({"bundle": "code-reviewer", "config": config})
    response = tenant.api.post(f"{tenant.path}/installs", content=body)
    assert response.status_code == 422 and words in response.text


def with_odd_text(value, odd):
    """Each copy of `value` that has `odd` in place of one of its strings or keys."""
    if isinstance(value, str):
        yield odd
    elif isinstance(value, list):
        yield from ([changed] for changed in with_odd_text(value[0], odd))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield value | {odd: item}
            yield from (value | {key: changed} for changed in with_odd_text(item, odd))


@pytest.mark.parametrize("odd", ODD_TEXTS, ids=ascii)
def test_text_that_postgresql_refuses_is_no_server_error_in_any_field(tenant, odd):
    admin, echo = tenant.planter.admin, tenant.install(workflow_files("async def run(input):\n    return input"))
    host = admin.get("/host").json()
    manifest = json.dumps({"meta": {"description": odd, "version": odd, "tags": [odd]}})
    bodies = [
        ("POST", "/tenants", {"id": "t"}),
        ("POST", "/bundles", {"name": unique("b"), "files": {"prompt.md": "Help.", "ptc.json": manifest}}),
        ("PATCH", tenant.path, {"paused": False}),
        ("POST", f"{tenant.path}/keys", {"name": "k"}),
        ("POST", f"{tenant.path}/workspaces", {"name": "w", "path": str(tenant.workspace), "mounts": ["/usr"]}),
        ("POST", f"{tenant.path}/installs", {"bundle": echo, "config": {"a": ["b"]}}),
        ("POST", f"{tenant.path}/sessions", {"bundle": echo, "workspace": "work", "model": "main"}),
        ("POST", f"{tenant.path}/runs", {"bundle": echo, "model": "main", "text": "Go.", "stream": True}),
        ("POST", f"{tenant.path}/runs", {"bundle": echo, "input": {"text": "Go."}, "stream": True}),
        ("PUT", "/host", host),
    ]
    for method, path, body in bodies:
        for changed in with_odd_text(body, odd):
            assert admin.request(method, path, content=json.dumps(changed)).status_code < 500, (path, changed)
    query = {name: odd.encode(errors="surrogatepass") for name in ("after", "before")}
    for path in "/bundles", "/tenants", *(f"{tenant.path}/{name}" for name in ("runs", "installs", "keys")):
        assert admin.get(path).status_code == 200
        text = "&".join(f"{name}=%{value.hex('%')}" for name, value in query.items())
        assert admin.get(f"{path}?{text}").status_code < 500, path


def test_a_list_of_large_runs_comes_in_pages(tenant):
    bundle = tenant.install(workflow_files("async def run(input):\n    return 'x' * 900_000"))
    started = [tenant.start(bundle) for _ in range(6)]
    assert {run.ended()["outcome"] for run in started} == {"ok"}
    listed, before = [], ""
    while runs := (page := tenant.api.get(f"{tenant.path}/runs", params={"before": before})).json()["runs"]:
        assert len(page.content) < 4_001_000
        listed += [run["run_id"] for run in runs]
        before = listed[-1]
    assert listed == [run.id for run in reversed(started)]


def test_openapi_describes_what_each_route_answers(tenant, model):
    run = tenant.start(tenant.agent(), model.script(look(), answer()))
    run.ended()
    body = {"variants": [{"bundle": "code-reviewer", "model": "drill:behave"}], "cap_microusd": 0}
    body["tasks"] = [{"message": "Go.", "workspace": "work"}]
    comparison = tenant.api.post(f"{tenant.path}/comparisons", json=body).raise_for_status().json()["id"]
    ids = {"tenant": tenant.id, "session_id": run.session_id, "run_id": run.id, "comparison_id": comparison}
    described = httpx.get(f"{tenant.planter.url}/v1/openapi.json", trust_env=False).json()
    for schema in described["components"]["schemas"].values():
        schema.setdefault("additionalProperties", "properties" not in schema)  # So that an undescribed key fails.

    def check(response, description):
        schema = description["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": described["components"]}).validate(response.json())

    checked = []
    for route, methods in described["paths"].items():
        for operation in methods.values():
            assert all("content" in response for response in operation["responses"].values()), route
        responses = methods.get("get", {}).get("responses")
        if responses and "application/json" in responses["200"]["content"]:
            path = route.removeprefix("/v1").format(**ids)
            check(tenant.planter.admin.get(path).raise_for_status(), responses["200"])
            checked.append(route)
    assert len(checked) >= 11
    check(tenant.api.get("/host"), described["paths"]["/v1/host"]["get"]["responses"]["default"])
