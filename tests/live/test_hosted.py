"""Each hosted provider whose key is set. These calls are billed."""

import os

import pytest

from runs.kernel.documents.host import parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.documents.presets import PRESETS
from runs.kernel.probe import probe_model
from runs.kernel.providers import open_remote
from runs.kernel.providers.advice import suggested_names
from runs.kernel.providers.prices import suggested_tariff
from tests.kernel.providers.conversation import Conversation
from tests.live.reviewer import LiveRig, passed_a_reservation, sent_unread_text

pytestmark = pytest.mark.live
OUTPUT_CAP = 4000  # With room to think.
MOST_MICROUSD = 500_000  # For the reviewer's run.


@pytest.fixture(params=[name for name, preset in PRESETS.items() if preset.key_variable])
def host(request):
    provider, preset = request.param, PRESETS[request.param]
    if not os.environ.get(preset.key_variable):
        pytest.skip(f"needs {preset.key_variable}")
    prefix = f"PLNT_LIVE_{provider.upper()}"
    address = os.environ.get(f"{prefix}_URL") or preset.base_url or pytest.skip(f"needs {prefix}_URL")
    names = suggested_names(provider)
    name = os.environ.get(f"{prefix}_MODEL") or (names[0] if names else pytest.skip(f"needs {prefix}_MODEL"))
    tariff = suggested_tariff(f"{provider}:{name}")
    model = {"source": "llm", "model": f"{provider}:{name}", "base_url": address, "credential": "key"}
    model |= {"params": {"max_tokens": OUTPUT_CAP}, "reservation_tariff": tariff}
    model["usage_guarantees"] = {"tokens": True, "cost_currency": "USD"}
    limits = {"llm_cost_microusd": MOST_MICROUSD} if tariff else {"llm_total_tokens": 100_000}
    credentials = {"key": {"env": preset.key_variable}}
    return parse_host({"credentials": credentials, "install": {"main": model}, "limits": limits})


async def test_the_doctor_passes(host):
    report = await probe_model("main", host.models["main"], Keyring(host.credentials), host.credentials["key"], 120_000)
    assert report.ok, report.checks


async def test_a_session_goes_on_after_its_past_has_changed(host):
    provider = await open_remote(host.models["main"], Keyring(host.credentials), host.credentials["key"])
    conversation = Conversation(provider, OUTPUT_CAP)
    await conversation.hold_it()
    assert any(reply.calls for reply in conversation.replies)
    assert conversation.kept_its_bounds


async def test_the_reviewer_answers_within_its_reservations(host, tmp_path):
    rig = LiveRig(host.document()["install"]["main"] | {"credential": None}, tmp_path)
    rig.host = host
    run = await rig.review()
    assert run.ending.outcome == "ok", run.ending.error
    assert not any(result["estimated"] for result in run.of("model_result"))
    assert not sent_unread_text(run)
    assert not passed_a_reservation(run)
