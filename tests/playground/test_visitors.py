"""What someone who is not signed in can and cannot do."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.model_server import answer, call, failure, look
from tests.support.pages import Person, add_member
from tests.support.rig import PRICED
from tests.support.sockets import FORBIDDEN, page_socket, read_to_the_end
from tests.support.waiting import wait_for


def set_controls(planter, **values):
    planter.python(f"from runs.models import Controls; Controls(pk=1, **{values}).save()")


def page_once_ended(person, path):
    return wait_for(lambda: 'data-live=""' in (text := person.get(path).text) and text)


@pytest.mark.parametrize(
    "picks",
    [
        {"model": "main"},
        {"model": "-"},
        {"workspace": "work"},
        {"workspace": "/etc"},
        {"bundle": "private"},
        {"tenant": "theirs"},
    ],
    ids=str,
)
def test_a_visitor_gets_only_what_was_opened_to_the_playground(tenant, model, picks):
    names, script = {"private": tenant.agent(), "theirs": tenant.id}, model.script(answer())
    picks = {key: names.get(value, value) for key, value in picks.items()}
    assert Person(tenant.planter).submit("/playground/", text=script.cue, **picks).status_code in (404, 422)
    assert script.heard == []


def test_the_file_browser_sees_the_demos_alone(tenant):
    visitor = Person(tenant.planter)
    assert "Totals an order" in visitor.get("/playground/files/?workspace=demo:shop&file=cart.py").text
    for query in (
        "workspace=demo:shop&file=../../views.py",
        "workspace=demo:shop&path=/",
        f"tenant={tenant.id}&workspace=work",
    ):
        response = visitor.get(f"/playground/files/?{query}")
        assert response.is_client_error or "cart.py" in response.text, query


def test_a_visitor_is_read_only_even_where_writes_are_on(start_planter, model):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure(playground=True)
    visitor, script = Person(planter), model.script(look("cart.py"), call("execute", {"argv": ["true"]}), answer())
    page_once_ended(visitor, visitor.play(bundle="test-writer", text=script.cue, writes="on"))
    assert "execute" not in script.offered and "read-only" in script.results[1]


def test_a_visitor_s_live_runs_are_limited_even_when_started_at_once(planter):
    visitor = Person(planter)
    pages = [visitor.play(drill="hang")]
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: visitor.submit("/playground/", drill="hang", text="Keep me."), range(6)))
    assert sorted(response.status_code for response in responses) == [302] + [429] * 5
    refused = next(response for response in responses if response.status_code == 429).text
    assert "2 runs going at once" in refused and "Keep me." in refused
    visitor.submit(f"{pages[0]}kill/")
    page_once_ended(visitor, pages[0])
    assert visitor.submit("/playground/", drill="behave").status_code == 302


def test_new_cookies_and_made_up_addresses_do_not_renew_the_hour_s_runs(start_planter):
    planter = start_planter()
    set_controls(planter, visitor_hourly_runs=1, address_hourly_runs=2)
    first, second, third = (Person(planter, headers={"x-forwarded-for": f"127.0.0.{n}"}) for n in (2, 3, 4))
    statuses = [person.submit("/playground/", drill="behave").status_code for person in (first, first, second, third)]
    assert statuses == [302, 429, 302, 429]


@pytest.mark.parametrize("quota", [{"playground_daily_tokens": 9000}, {"playground_daily_microusd": 70_000}], ids=str)
def test_the_day_s_share_holds_for_all_visitors_together(start_planter, model, quota):
    planter = start_planter()
    planter.configure(playground=True, **PRICED)
    set_controls(planter, **quota)
    first, second, script = Person(planter), Person(planter), model.script(answer(usage=(500, 3000)))
    page_once_ended(first, first.play(text=script.cue))
    assert "share of the model" in page_once_ended(second, second.play(text=script.cue))
    assert len(script.heard) == 1
    assert "Answered." in page_once_ended(second, second.play(drill="behave"))


def test_the_playground_can_be_closed(start_planter):
    planter = start_planter()
    set_controls(planter, playground_open=False)
    assert "closed to visitors" in Person(planter, "/sign-in/").submit("/playground/", drill="behave").text


async def test_on_a_public_address_the_playground_and_its_repl_are_closed_until_opened(start_planter):
    planter = start_planter(PLNT_ALLOWED_HOSTS="planter.example.com")
    visitor = Person(planter, "/sign-in/")
    for path in "/playground/", "/playground/setup/", "/playground/files/", "/playground/repl/":
        assert visitor.get(path).status_code == 403
    assert visitor.submit("/playground/", drill="behave").status_code == 403
    assert Person(planter, planter.sign_in_link()).get("/playground/repl/").status_code == 200

    set_controls(planter, playground_open=True)
    visitor.play(drill="behave")
    assert "REPL" not in visitor.get("/playground/").text
    async with page_socket(visitor, "/playground/repl/socket/") as repl:
        await repl.send_json({"source": "6 * 7"})
        assert "closed to visitors" in await repl.receive_str()

    set_controls(planter, playground_open=True, playground_repl=True)
    async with page_socket(visitor, "/playground/repl/socket/") as repl:
        await repl.send_json({"source": "6 * 7"})
        assert "<pre>42</pre>" in await repl.receive_str()
        set_controls(planter, playground_open=True)
        await read_to_the_end(repl)
        assert repl.close_code == FORBIDDEN


@pytest.mark.parametrize("fault", ["refused", "no key"])
async def test_a_visitor_never_sees_the_model_server_s_address_or_the_credential_s_name(planter, model, fault):
    planter.configure(playground=True)
    host = planter.admin.get("/host").json()
    host["credentials"]["our-vault"] = {"env": "OUR_VARIABLE"} if fault == "no key" else {"literal": "sk-0f1e2d3c4b5a"}
    host["install"]["main"]["credential"] = "our-vault"
    planter.admin.put("/host", json=host).raise_for_status()
    visitor = Person(planter)
    page = visitor.play(text=model.script(failure(401, {"error": {"message": f"No entry at {model.url}"}})).cue)
    async with page_socket(visitor, f"{page}socket/") as socket:
        await socket.send_json({"after": 0})
        seen = await read_to_the_end(socket)
    for path in "/playground/", page, *(f"{page}{part}/" for part in ("export", "limits", "spending")):
        seen += visitor.get(path).raise_for_status().text
    assert "The model could not be used." in seen
    assert [word for word in (httpx.URL(model.url).netloc.decode(), "our-vault", "OUR_VARIABLE") if word in seen] == []
    assert f"visitor's run {page.split('/')[2]}" in planter.log.read_text()


def test_continuing_takes_a_visitor_s_quota_and_a_refusal_stays_in_the_conversation(start_planter):
    planter = start_planter()
    set_controls(planter, visitor_hourly_runs=1)
    visitor = Person(planter)
    page = visitor.play(drill="outage")
    page_once_ended(visitor, page)
    refused = visitor.submit(f"/playground/continue/{page.split('/')[2]}/")
    assert refused.status_code == 429 and "used this hour" in refused.text and 'id="turns"' in refused.text


def test_signing_in_with_no_tenant_does_not_lift_the_day_s_share(start_planter, model):
    planter = start_planter()
    planter.configure(playground=True, **PRICED)
    set_controls(planter, playground_daily_microusd=70_000)
    admin = Person(planter, planter.sign_in_link())
    former_member = add_member(admin, planter.tenant(), "former")
    planter.python("from django.contrib.auth.models import User; User.objects.get(username='former').tenants.clear()")
    visitor, script = Person(planter), model.script(answer(usage=(500, 3000)))
    page_once_ended(former_member, former_member.play(text=script.cue))
    assert "share of the model" in page_once_ended(visitor, visitor.play(text=script.cue))
    assert len(script.heard) == 1
