"""Planter behind a proxy that ends TLS."""

import asyncio
import re

import aiohttp

from tests.operations.helpers import post_form, sign_in, succeeds
from tests.support.planter import ADMIN_TOKEN

DRILL = {"bundle": "code-reviewer", "workspace": "demo:shop", "model": "drill:hang", "text": "Go."}


def test_the_deployment_checks_find_nothing(installation):
    env = {"PLNT_URL": "https://planter.example.com"}
    assert "no issues" in succeeds(installation, "check", "--deploy", "--fail-level", "WARNING", env=env)


def test_signing_in_and_forms_work(site):
    with site.client() as browser:
        linked = browser.get(succeeds(site, "signin").strip())
        assert all(cookie.secure for cookie in browser.cookies.jar) and "strict-transport-security" in linked.headers
        password = "correct horse battery"
        assert post_form(browser, "/password/", new_password1=password, new_password2=password).status_code == 302
    with site.client() as browser:
        sign_in(browser, username="admin", password=password)
        assert browser.get("/audit/").status_code == 200


async def test_the_run_view_is_live_over_its_socket(site):
    with site.client() as browser:
        page = browser.get(post_form(browser, "/playground/", **DRILL).headers["location"]).text
        path, cookies = re.search(r'ws-connect="(.+?)"', page)[1], dict(browser.cookies)
    form_headers = {"origin": site.url, "x-csrftoken": cookies["planter_csrf"]}
    async with (
        asyncio.timeout(30),
        aiohttp.ClientSession(headers={"cookie": "; ".join(map("=".join, cookies.items()))}) as client,
        client.ws_connect(site.url + path, origin=site.url, ssl=site.tls) as live,
    ):
        await live.send_json({"after": 0})
        await live.receive_str()
        await client.post(site.url + path.replace("socket", "kill"), headers=form_headers, ssl=site.tls)
        assert "Killed by visitor" in "".join([message.data async for message in live])


def test_events_stream_while_the_run_is_live(site):
    with site.client(authorization=f"Bearer {ADMIN_TOKEN}") as api:
        api.post("/v1/tenants", json={"id": "team"}).raise_for_status()
        api.post("/v1/tenants/team/installs", json={"bundle": DRILL["bundle"]}).raise_for_status()
        with api.stream("POST", "/v1/tenants/team/runs", json=DRILL | {"stream": True}) as stream:
            lines = stream.iter_lines()
            assert "event: model_call" in lines
            (run,) = api.get("/v1/tenants/team/runs").json()["runs"]
            assert api.post(f"/v1/tenants/team/sessions/{run['session_id']}/kill").json()["killed"]
            assert "event: run_stopped" in lines


def test_quotas_are_kept_by_the_clients_own_address(site):
    with site.client("127.0.0.2", **{"x-forwarded-for": "127.0.0.3"}) as browser:
        assert post_form(browser, "/playground/", **DRILL).status_code == 302
    counters = site.python("from runs.models import VisitorRuns; print(*VisitorRuns.objects.all())")
    assert "runs:address:127.0.0.2@" in counters and "127.0.0.3" not in counters
