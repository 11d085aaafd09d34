import html
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.model_server import answer, hang, look
from tests.support.pages import Person, add_member, fields_of, text_of
from tests.support.planter import unique

CONSOLE = ["/", "/runs/", "/bundles/", "/bundles/code-reviewer/", "/password/"]
ADMINISTRATORS = ["/tenants/", "/audit/", "/bundles/+new/", "/bundles/code-reviewer/edit/"]
RUN_PARTS = ["", "?step=1", "search/?q=a", "spending/", "limits/", "export/"]


@pytest.fixture(scope="module")
def signed_in(shared_planter):
    return Person(shared_planter, shared_planter.sign_in_link())


@pytest.fixture
def admin(signed_in, planter):
    return signed_in


def test_the_console_needs_a_sign_in(planter):
    visitor = Person(planter)
    for path in CONSOLE + ADMINISTRATORS:
        assert visitor.get(path).headers["location"].startswith("/sign-in/"), path


def test_a_sign_in_link_works_once(planter):
    link = planter.sign_in_link()
    assert Person(planter, link).get("/runs/").status_code == 200
    assert Person(planter).get(link).status_code == 403


def test_a_member_sets_a_password_and_guessing_it_is_limited(admin, tenant):
    name, password = unique("ada"), "a long and private phrase"
    assert (
        add_member(admin, tenant, name).submit("/password/", new_password1=password, new_password2=password).status_code
        == 302
    )
    guesser = Person(tenant.planter)
    assert guesser.submit("/sign-in/", username=name, password=password).status_code == 302
    guesser = Person(tenant.planter)
    statuses = [
        guesser.submit(path, username=name, password="wrong").status_code for path in ["/sign-in/", "/admin/login/"] * 5
    ]
    assert (statuses, guesser.submit("/sign-in/", username=name, password=password).status_code) == ([200] * 10, 429)


def test_a_member_sees_the_tenant_s_runs_and_no_others(admin, planter, model):
    ours, theirs = planter.tenant(), planter.tenant()
    member, slow = add_member(admin, ours, unique("ada")), model.script(hang())
    seen = ours.start(ours.agent(), slow)
    hidden = [theirs.start(theirs.agent(), slow), ours.start(ours.agent(events={"policy": "private"}), slow)]
    assert re.findall(r'data-run="(\w+)"', member.get("/runs/").text) == [seen.id]
    assert [member.get(path).status_code for path in CONSOLE + ADMINISTRATORS] == [200] * 5 + [403] * 4
    for run in hidden:
        assert {member.get(run.page + part).status_code for part in RUN_PARTS} == {404}
        assert (
            member.submit(f"{run.page}kill/").status_code
            == member.submit(f"/playground/again/{run.id}/").status_code
            == 404
        )
    member.submit("/runs/kill/", run=[run.id for run in (seen, *hidden)])
    assert (seen.ended()["error"]["message"].startswith("Killed by ada-"), [run.kill() for run in hidden]) == (
        True,
        [True, True],
    )
    assert member.get("/playground/", params={"tenant": theirs.id}).status_code == 404
    assert member.submit("/runs/pause/", paused="1").status_code == 403


def test_a_form_from_another_site_is_refused(admin, tenant, model):
    run = tenant.start(tenant.agent(), model.script(hang()))
    assert admin.post(f"{run.page}kill/").status_code == 403
    assert run.kill()


def test_filters_live_in_the_address(admin, tenant, model):
    bundle = tenant.agent()
    looped, fine = (
        tenant.start(bundle, model.script(look())),
        tenant.start(bundle, f"{model.script(answer()).cue} 100% Needle"),
    )
    looped.ended(), fine.ended()

    def listed(**filters):
        return re.findall(r'data-run="(\w+)"', admin.get("/runs/", params={"tenant": tenant.id} | filters).text)

    assert listed() == listed(since="2020-01-01T00:00", until="nonsense") == [fine.id, looped.id]
    assert (
        listed(outcome="killed")
        == listed(cause="guardrail/loop")
        == listed(before=fine.id)
        == listed(q=looped.id)
        == [looped.id]
    )
    assert (listed(q="0% needle"), listed(q="1%e"), listed(outcome="live"), listed(until="2020-01-01")) == (
        [fine.id],
        [],
        [],
        [],
    )


def test_a_chart_leads_to_its_runs(admin, tenant, model):
    run = tenant.start(tenant.agent(), model.script(look()))
    run.ended()
    link = re.findall(r'href="(/runs/\?cause=guardrail%2Floop[^"]+)"', admin.get("/?range=day").text)[-1]
    assert run.id in admin.get(html.unescape(link)).text


def test_a_model_with_no_price_is_never_shown_as_free(admin, tenant, model):
    run = tenant.start(tenant.agent(), model.script(look(), answer()))
    run.ended()
    for path in run.page, f"{run.page}?step=3", f"{run.page}spending/", f"/runs/?tenant={tenant.id}":
        assert "unpriced" in (text := text_of(admin.get(path))) and "$0" not in text, path


def test_an_export_is_the_stored_events(admin, tenant, model):
    run = tenant.start(tenant.agent(), model.script(look(), answer()))
    run.then(model.script(answer())).ended()
    lines = admin.get(f"{run.page}export/").text.splitlines()
    assert [json.loads(line) for line in lines] == [event for event in run.events() if event["run_id"] == run.id]


def test_a_pause_refuses_new_runs_and_is_audited(admin, planter):
    paused, other = planter.tenant(), planter.tenant()
    bundles = {tenant: tenant.agent() for tenant in (paused, other)}

    def statuses():
        return [tenant.post_run(bundle, model="drill:behave").status_code for tenant, bundle in bundles.items()]

    admin.submit("/runs/pause/", tenant=paused.id, paused="1")
    assert statuses() == [503, 202]
    admin.submit("/runs/pause/", paused="1")
    assert statuses() == [503, 503]
    admin.submit("/runs/pause/", paused="0"), admin.submit("/runs/pause/", tenant=paused.id, paused="0")
    assert statuses() == [202, 202]
    assert f"admin runs.pause {paused.id}" in text_of(admin.get("/audit/", params={"q": paused.id}))


def test_a_revoked_key_stops_working_at_once(admin, tenant):
    key = admin.secret_from(f"/tenants/{tenant.id}/", action="key", label="deploys")
    client, page = tenant.planter.client(key), admin.get(f"/tenants/{tenant.id}/").text
    assert key not in page
    assert client.get(f"{tenant.path}/runs").status_code == 200
    key_id = re.search(r'name="id" value="(\d+)"><button[^>]+Revoke key deploys', page)[1]
    admin.submit(f"/tenants/{tenant.id}/", action="revoke-key", id=key_id)
    assert [each.get(f"{tenant.path}/runs").status_code for each in (client, tenant.api)] == [401, 200]


def test_a_form_that_is_sent_many_times_at_once_is_carried_out_once(admin, tenant):
    path = f"/tenants/{tenant.id}/"
    form = fields_of(admin.get(path), "label") | {"action": "key", "label": "twice"}

    def send(_):
        with httpx.Client(base_url=admin.base_url, cookies=admin.cookies, trust_env=False, timeout=30) as tab:
            return re.search(r'id="secret"[^>]*>([^<]+)', tab.post(path, data=form, follow_redirects=True).text)[1]

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(send, range(4)))) == 1
    assert admin.get(path).text.count('Revoke key twice"') == 1


def test_a_budget_is_typed_in_dollars(admin, tenant):
    assert "such as $5 or 0.25" in text_of(
        admin.submit(f"/tenants/{tenant.id}/", action="budgets", daily_microusd="1,5")
    )
    admin.submit(f"/tenants/{tenant.id}/", action="budgets", daily_microusd="5", monthly_microusd="$1,000.50")
    stored = next(each for each in tenant.planter.admin.get("/tenants").json()["tenants"] if each["id"] == tenant.id)
    assert (stored["daily_microusd"], stored["monthly_microusd"]) == (5_000_000, 1_000_500_000)


def test_the_install_form_comes_from_the_schema(admin, tenant):
    properties = {
        "tone": {"enum": ["calm", "blunt"], "description": "<b>How</b> it speaks"},
        "depth": {"type": "integer", "maximum": 3, "default": 1},
        "ticket": {"type": "string", "pattern": "^[A-Z]+$"},
        "strict": {"type": "boolean"},
    }
    name = tenant.install(
        {"prompt.md": "{{config.tone}}", "config_schema.json": json.dumps({"properties": properties})}
    )
    path = f"/bundles/{name}/install/?tenant={tenant.id}"
    assert "&lt;b&gt;How" in admin.get(path).text
    values = {"config-tone": '"blunt"', "config-depth": "2", "config-ticket": "lower", "config-strict": "on"}
    assert re.search(r'id="id_config-ticket_error"><li>[^<]*does not match', admin.submit(path, **values).text)
    admin.submit(path, **values | {"config-ticket": "AB"})
    installed = tenant.api.get(f"{tenant.path}/installs").json()["installs"]
    config = {"tone": "blunt", "depth": 2, "ticket": "AB", "strict": True}
    assert installed == [{"bundle": name, "config": config, "version": None}]


def test_an_upload_past_the_limit_is_refused_whole(admin):
    name = unique("large")
    files = [("files", ("prompt.md", b"A prompt.")), ("files", ("notes.md", b"x" * 9_000_000))]
    assert admin.submit("/bundles/+upload/", files=files, name=name).status_code == 413
    assert admin.get(f"/bundles/{name}/").status_code == 404
