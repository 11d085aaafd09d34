import pytest
from django.contrib.messages import get_messages

from console.views.models.values import first_values
from runs.config import bundles, policy
from runs.config.models import ModelEdit
from runs.kernel.documents.host import parse_host
from runs.kernel.errors import Refusal
from runs.kernel.providers.advice import suggested_names
from runs.kernel.providers.prices import suggested_tariff
from runs.models import HostPolicy, Tenant
from tests.support.rig import KEY, PRICED, agent, host_document

pytestmark = pytest.mark.django_db
LIST, NEW, MAIN = "/admin/models/", "/admin/models/+new/", "/admin/models/main/"


@pytest.fixture
def install(model):
    return lambda **settings: policy.save(parse_host(host_document(model.url, **settings)), "someone else")


@pytest.fixture
def opened(admin_client):
    """Opens a model's form now, and gives a function that sends it later."""

    def open_form(alias=None):
        values = first_values(ModelEdit(), alias)

        def send(**changes):
            data = {name: value for name, value in (values | changes).items() if value is not None}
            return admin_client.post(f"{LIST}{alias}/" if alias else NEW, {"action": "save"} | data)

        return send

    return open_form


def host():
    return policy.host_of(policy.revision())


def other(model, **settings):
    return {"source": "llm", "model": "openai-compat:other", "base_url": model.url} | settings


@pytest.mark.parametrize("url", ["/connect/", LIST, NEW, MAIN, f"{MAIN}check/", f"{MAIN}remove/"])
def test_only_administrators_get_in(client, django_user_model, install, url):
    install()
    assert client.get(url).url.startswith("/sign-in/")
    client.force_login(django_user_model.objects.create_user("member", is_staff=True))
    assert (client.get(url).status_code, client.post(url).status_code) == (403, 403)


def test_a_pasted_key_is_stored_encrypted_and_never_sent_back(admin_client, opened, model):
    typed = {"provider": "openai", "base_url": model.url, "key_from": "literal", "key": "sk-pasted-0123456789"}
    assert "sk-pasted" not in opened()(**typed, name="").text
    assert "sk-pasted" not in opened()(**typed, name="gpt-6-luna", action="check").text
    opened()(**typed, name="openai:gpt-6-luna")
    saved = host().models["gpt-6-luna"]
    assert host().credentials[saved.credential].literal == "sk-pasted-0123456789"
    assert saved.reservation_tariff.model_dump(exclude_none=True) == suggested_tariff("openai:gpt-6-luna")
    pages = [admin_client.get(url).text for url in (LIST, f"{LIST}gpt-6-luna/")]
    assert "sk-pasted" not in str([policy.revision().document, *pages])


def test_saving_an_untouched_form_keeps_every_setting(opened, install):
    params = {"num_ctx": 9000, "max_tokens": 900, "temperature": 0.2, "stop": None, "extra": {"a": [1]}}
    headers = {"X-Team": "blue", "X-Key": {"credential": "key", "prefix": "Key "}, "X-Old-Token": "in-clear"}
    install(
        params=params,
        headers=headers,
        base_url="http://model.test/v1?key=in-clear",
        ceilings={"request_timeout_ms": 45_000},
        tenants=["gone"],
        playground=True,
        **PRICED,
    )
    before = policy.revision()
    assert "in-clear" not in opened("main")(action="draw").text
    opened("main")()
    assert (policy.revision().number, policy.revision().document) == (before.number + 1, before.document)


@pytest.mark.parametrize("move", [{"base_url": "https://elsewhere.invalid/v1"}, {"provider": "groq", "base_url": ""}])
def test_a_stored_key_does_not_follow_its_model_to_another_address(opened, install, move):
    before = install()
    assert "paste it again" in opened("main")(**move).context["form"].errors["key"][0]
    assert policy.revision() == before
    opened("main")(**move, key="sk-the-new-key")
    assert [credential.literal for credential in host().credentials.values()] == ["sk-the-new-key"]


def test_a_key_that_others_share_outlives_a_change_and_a_removal(admin_client, opened, install, model):
    install(install={"second": other(model, credential="key"), "third": other(model, credential="key")})
    opened("main")(key_from="env", key_env="PATH")
    admin_client.post(f"{LIST}second/remove/", {"based_on": policy.revision().number})
    assert (list(host().models), host().credentials["key"].literal) == (["main", "third"], KEY)


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"base_url": "localhost:8000"}, "base_url"),
        ({"base_url": "http://[::1"}, "base_url"),
        ({"base_url": ""}, "base_url"),
        ({"alias": "main"}, "alias"),
        ({"alias": "drill"}, "alias"),
        ({"alias": "two words"}, "alias"),
        ({"name": "x" * 400}, "name"),
        ({"key_from": "literal"}, "key"),
        ({"key_from": "env", "key_env": "sk-a-key-by-mistake"}, "key_env"),
        ({"key_from": "file"}, "key_file"),
        ({"input_per_million": "-1"}, "input_per_million"),
        ({"input_per_million": "nan"}, "input_per_million"),
        ({"output_per_million": ""}, "output_per_million"),
        ({"input_per_million": "", "output_per_million": ""}, "input_per_million"),
        ({"cost_ceiling": "0"}, "cost_ceiling"),
        ({"context_tokens": "0"}, "context_tokens"),
        ({"row-0-name": "X-Key", "row-0-from": "literal"}, "row-0-secret"),
        ({"row-0-name": "X-Team: blue", "row-0-from": "text"}, "row-0-name"),
        ({"max_tokens": "0"}, "max_tokens"),
        ({"request_timeout_ms": "5 h"}, "request_timeout_ms"),
        ({"tokens": False}, "tokens"),
        ({"audience": "some", "tenants": ["nobody"]}, "tenants"),
    ],
)
def test_an_error_sits_at_its_field(opened, install, model, typed, field):
    before = install(limits={"llm_cost_microusd": 50_000}, **PRICED)
    sound = {"provider": "openai-compat", "base_url": model.url, "name": "m", "key_from": "none"}
    response = opened()(**sound | {"input_per_million": "$1", "output_per_million": "2"} | typed)
    assert (list(response.context["form"].errors), policy.revision()) == ([field], before)


def test_two_editors_of_one_model_never_overwrite_each_other(opened, install):
    install()
    first, second = opened("main"), opened("main")
    first(max_tokens="100")
    page = second(request_timeout_ms="45 s")
    assert "Not saved yet" in page.text and "Output cap: not set → <b>100</b>" in page.text
    assert host().models["main"].ceilings.request_timeout_ms == 120_000
    second(**page.context["form"].values)
    saved = host().models["main"]
    assert (saved.params.max_tokens, saved.ceilings.request_timeout_ms) == (100, 45_000)


def test_a_save_keeps_what_was_changed_elsewhere_in_the_policy_meanwhile(opened, install):
    install()
    Tenant.objects.create(id="acme")
    send = opened("main")
    install(limits={"run_duration_ms": 60_000})
    send(audience="some", tenants=["acme"])
    assert (host().limits, host().models["main"].tenants) == ({"run_duration_ms": 60_000}, ["acme"])


def test_list_prices_follow_the_name_and_typed_prices_stay(admin_client, opened, model):
    opened()(provider="openai", base_url=model.url, key_from="none", name="gpt-6-luna", alias="main")
    opened("main")(name="gpt-5")
    assert host().models["main"].reservation_tariff.model_dump(exclude_none=True) == suggested_tariff("openai:gpt-5")
    opened("main")(name="gpt-5-pro", input_per_million="0.5")
    assert host().models["main"].reservation_tariff.input_per_million == 0.5
    assert admin_client.get(LIST).text.count("Its tariff is below") == 1


def test_removing_warns_of_the_bundles_that_name_the_model(admin_client, install):
    seen = install()
    bundles.store(agent({"model": "main"}, name="needs-main"), "someone")
    assert "needs-main" in admin_client.get(f"{MAIN}remove/").text
    latest = install(playground=True)
    assert admin_client.post(f"{MAIN}remove/", {"based_on": seen.number}).status_code == 409
    admin_client.post(f"{MAIN}remove/", {"based_on": latest.number})
    assert (host().install, host().credentials) == ({}, {})
    assert admin_client.get(MAIN).status_code == 404


COST = "llm_cost_microusd"
PAID = {"provider": "openai", "key_from": "none", "name": "paid", "input_per_million": "1", "output_per_million": "4"}
UNPRICED = {"provider": "openai-compat", "key_from": "none", "name": "own", "base_url": "http://model.test"}


def test_the_first_paid_model_sets_the_ceiling_that_the_form_showed(admin_client, opened):
    opened()(provider="ollama", key_from="none", name="free")
    assert host().limits == {}
    assert admin_client.get(NEW).context["form"]["cost_ceiling"].value() == "$2.00"
    opened()(**PAID)
    assert "cost ceiling of $2.00" in admin_client.get(LIST).text
    assert host().limits == {COST: 2_000_000}


@pytest.mark.parametrize("typed, limits", [("0.5", {COST: 500_000}), ("", {})])
def test_the_first_ceiling_can_be_changed_or_declined_for_good(opened, typed, limits):
    opened()(**PAID, cost_ceiling=typed)
    opened()(**PAID, alias="second")
    assert (len(host().models), host().limits) == (2, limits)


def test_an_unpriced_model_is_named_as_the_reason_for_no_ceiling_until_it_gets_prices(admin_client, opened):
    opened()(**UNPRICED)
    assert "Runs have no cost ceiling" in admin_client.get(NEW).text
    opened()(**PAID)
    assert host().limits == {} and "can have none while own has no prices" in admin_client.get(LIST).text
    opened("own")(input_per_million="0", output_per_million="0")
    assert host().limits == {COST: 2_000_000}


def test_an_unpriced_model_never_takes_the_ceiling_off_by_itself(opened):
    opened()(**PAID)
    [error] = opened()(**UNPRICED).context["form"].errors["input_per_million"]
    assert "0 if it is free, or clear the cost ceiling" in error and host().limits == {COST: 2_000_000}
    opened()(**UNPRICED, cost_ceiling="")
    assert (list(host().models), host().limits) == (["paid", "own"], {})


def test_a_form_that_left_the_ceiling_alone_does_not_undo_a_change_of_it(opened, install):
    install(limits={COST: 1_000_000}, **PRICED)
    send = opened("main")
    install(limits={COST: 5_000_000}, **PRICED)
    send(max_tokens="100")
    assert (host().limits, host().models["main"].params.max_tokens) == ({COST: 5_000_000}, 100)


STRAY = "gsk_" + "Qm7xT2" * 8


@pytest.mark.parametrize("action", ["save", "check", "names", "provider", "prices", "row"])
@pytest.mark.parametrize(
    "typed",
    [
        {"key_from": "env", "key_env": STRAY},
        {"key_from": "file", "key_file": STRAY},
        {"name": STRAY},
        {"alias": STRAY},
        {"base_url": f"http://127.0.0.1:PORT/v1?key={STRAY}"},
        {"input_per_million": STRAY},
        {"row-0-name": "X-Gateway", "row-0-from": "text", "row-0-value": STRAY},
        {"row-0-name": "X-Gateway", "row-0-from": "env", "row-0-value": STRAY},
    ],
    ids=lambda typed: "+".join(typed),
)
def test_a_key_in_the_wrong_field_is_neither_saved_nor_sent_back(opened, model, typed, action):
    typed = {name: text.replace("http://127.0.0.1:PORT", model.origin) for name, text in typed.items()}
    response = opened()(**PAID | {"provider": "groq", "base_url": model.url} | typed, action=action)
    assert (STRAY in response.text, policy.revision().number) == (False, 0)
    if action == "save":
        assert list(response.context["form"].errors) == [list(typed)[-1]]


def test_a_key_that_an_older_version_stored_as_a_variable_is_not_shown(admin_client, model):
    document = host_document(model.url, credentials={"key": {"env": STRAY}})
    with pytest.raises(Refusal, match=r"credentials.key.env: looks like the key itself"):
        policy.save(parse_host(document), "someone")
    HostPolicy.objects.create(number=1, document=document)
    assert not any(STRAY in admin_client.get(url).text for url in (LIST, MAIN))
    assert STRAY not in policy.keyring_of(host()).scrub(f"Set {STRAY} in Planter's environment.")


def test_headers_and_a_context_size_are_saved_and_a_secret_header_stays_with_its_address(opened, model):
    headers = {"row-0-name": "X-Team", "row-0-from": "text", "row-0-value": "blue"}
    headers |= {"row-1-name": "X-Gateway-Key", "row-1-from": "literal", "row-1-secret": "for-the-gateway"}
    opened()(**PAID | {"provider": "azure"}, base_url=model.url, context_tokens="32k", **headers)
    saved = host().models["paid"]
    assert (saved.context_tokens, saved.headers["X-Team"]) == (32_000, "blue")
    assert host().credentials[saved.headers["X-Gateway-Key"].credential].literal == "for-the-gateway"
    assert "for-the-gateway" not in str(policy.revision().document)
    assert "paste it again" in opened("paid")(base_url="http://other.test").context["form"].errors["row-1-secret"][0]
    opened("paid")(**{"row-1-name": ""})
    assert (host().models["paid"].headers, host().credentials) == ({"X-Team": "blue"}, {})


def test_the_list_s_tiers_come_with_its_prices_and_go_with_them(opened):
    name = next(name for name in suggested_names("openai") if "tiers" in suggested_tariff(f"openai:{name}"))
    opened()(provider="openai", key_from="none", name=name, alias="main")
    assert host().document()["install"]["main"]["reservation_tariff"] == suggested_tariff(f"openai:{name}")
    opened("main")(output_per_million="999")
    assert not host().models["main"].reservation_tariff.tiers


def test_a_change_that_breaks_runs_is_saved_only_on_purpose_and_not_in_green(admin_client, opened, install):
    before = install(**PRICED)
    Tenant.objects.create(id="acme", daily_microusd=1_000_000)
    send, unpriced = opened("main"), {"input_per_million": "", "output_per_million": ""}
    asked = send(**unpriced)
    assert "will fail for each tenant that has a budget: acme" in asked.text and policy.revision() == before
    saved = send(**unpriced, accepted=asked.context["accepted"])
    assert {message.level_tag for message in get_messages(saved.wsgi_request)} == {"warning"}
    assert host().models["main"].reservation_tariff is None


def test_a_result_in_the_list_is_taken_back_once_the_model_has_changed(admin_client, install):
    checked = install()
    install(limits={"run_duration_ms": 60_000})
    assert admin_client.get(f"{MAIN}check/?since={checked.number}").status_code == 204
    install(credentials={"key": {"literal": "sk-another-key"}})
    assert "changed since the check" in admin_client.get(f"{MAIN}check/?since={checked.number}").text
