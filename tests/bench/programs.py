"""Workflows and evaluations, through the API."""

from tests.bench.stage import median_ms, megabytes, orders
from tests.support.planter import streamed
from tests.support.rig import workflow_files
from tests.support.waiting import wait_for

EVALUATES = """
async def run(input):
    for n in range(input["times"]):
        assert (await evaluate(f"total = {n} + 1\\ntotal"))["ok"]
"""
WAITS = "async def run(input):\n    return await llm(input['text'])"


def measure(stage):
    tenant, limits = stage.tenant, {"subordinate_evaluations": 2048, "normal_event_count": 4096}
    bundle = tenant.install(workflow_files(EVALUATES, limits=limits))

    def run_ms(times):
        def run():
            events = streamed(tenant.post_run(bundle, None, input={"times": times}, stream=True).text)
            assert events[-1]["payload"]["outcome"] == "ok"

        return median_ms(run, 5)

    empty = run_ms(0)
    yield "A workflow that does nothing", f"{empty:.0f} ms"
    for times in 100, 1000:
        yield f"One evaluation, in a run of {times:,}", f"{(run_ms(times) - empty) / times:.2f} ms"
    before, waiter = (
        megabytes(stage.planter.process),
        tenant.install(workflow_files(WAITS, budget={"wall_seconds": 300})),
    )
    runs = [tenant.start(waiter, orders(0, 15_000, number)) for number in range(200)]
    wait_for(lambda: len(stage.model_state()["waiting"]) == 200)
    during = megabytes(stage.planter.process)
    assert {run.ended()["outcome"] for run in runs} == {"ok"}
    yield "200 workflows waiting on a model, with their workers", f"{during:.0f} MB, from {before:.0f} MB"
