import pytest

from console.views.models.form import first_values
from runs.config import bundles, policy
from runs.config.models import ModelEdit
from runs.kernel.documents.host import parse_host
from runs.kernel.providers.prices import suggested_tariff
from runs.models import Tenant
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
    assert "sk-pasted" not in opened()(**typed, name="gpt-5-mini", action="check").text
    opened()(**typed, name="openai:gpt-5-mini")
    saved = host().models["gpt-5-mini"]
    assert host().credentials[saved.credential].literal == "sk-pasted-0123456789"
    assert saved.reservation_tariff.model_dump(exclude_none=True) == suggested_tariff("openai:gpt-5-mini")
    pages = [admin_client.get(url).text for url in (LIST, f"{LIST}gpt-5-mini/")]
    assert "sk-pasted" not in str([policy.revision().document, *pages])


def test_saving_an_untouched_form_keeps_every_setting(opened, install):
    params = {"max_tokens": 900, "temperature": 0.2, "stop": None, "extra": {"a": [1]}}
    install(params=params, ceilings={"request_timeout_ms": 45_000}, tenants=["gone"], playground=True, **PRICED)
    before = policy.revision()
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
    opened("main")(key_from="env", key_env="OTHER_KEY")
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
    assert "Nothing was saved" in second(max_tokens="200").text
    assert host().models["main"].params.max_tokens == 100


def test_a_save_keeps_what_was_changed_elsewhere_in_the_policy_meanwhile(opened, install):
    install()
    Tenant.objects.create(id="acme")
    send = opened("main")
    install(limits={"run_duration_ms": 60_000})
    send(audience="some", tenants=["acme"])
    assert (host().limits, host().models["main"].tenants) == ({"run_duration_ms": 60_000}, ["acme"])


def test_list_prices_follow_the_name_and_typed_prices_stay(admin_client, opened, model):
    opened()(provider="openai", base_url=model.url, key_from="none", name="gpt-5-mini", alias="main")
    opened("main")(name="gpt-5")
    assert host().models["main"].reservation_tariff.model_dump(exclude_none=True) == suggested_tariff("openai:gpt-5")
    opened("main")(name="gpt-5-pro", input_per_million="0.5")
    assert host().models["main"].reservation_tariff.input_per_million == 0.5
    assert "below the list price" in admin_client.get(LIST).text


def test_removing_warns_of_the_bundles_that_name_the_model(admin_client, install):
    seen = install()
    bundles.store(agent({"model": "main"}, name="needs-main"), "someone")
    assert "needs-main" in admin_client.get(f"{MAIN}remove/").text
    latest = install(playground=True)
    assert admin_client.post(f"{MAIN}remove/", {"based_on": seen.number}).status_code == 409
    admin_client.post(f"{MAIN}remove/", {"based_on": latest.number})
    assert (host().install, host().credentials) == ({}, {})
    assert admin_client.get(MAIN).status_code == 404
