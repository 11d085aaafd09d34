import pytest

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_folder
from runs.kernel.providers import drills

REVIEWER = load_folder(SHIPPED_FOLDER / "code-reviewer")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(drills, "PACE_SECONDS", 0)


@pytest.mark.parametrize(
    "drill, code, withheld",
    [
        ("behave", None, 0),
        ("skip-once", None, 1),
        ("skip-twice", "guardrail/required_tool", 2),
        ("loop", "guardrail/loop", 0),
        ("overspend", "guardrail/token_budget", 0),
    ],
)
async def test_each_drill_meets_its_guardrail_on_every_message(rig, drill, code, withheld):
    history = ()
    for _ in range(2):
        run = await rig.start(REVIEWER, chosen_model=f"drill:{drill}", history=history)
        ending = run.ending
        assert ((ending.error or {}).get("code"), ending.withheld, ending.charged_microusd) == (code, withheld, 0)
        history = run.session


async def test_the_write_drill_is_refused(rig):
    run = await rig.start(REVIEWER, chosen_model="drill:write")
    assert [(each["tool"], each["ok"]) for each in run.of("tool_result")] == [
        ("read_file", True),
        ("write_file", False),
    ]


async def test_the_hang_drill_lasts_until_a_clock_runs_out(rig):
    rig.configure({"llm_request_timeout_ms": 200})
    assert (await rig.start(REVIEWER, chosen_model="drill:hang")).ending.error["limit"] == "llm_request_timeout_ms"
