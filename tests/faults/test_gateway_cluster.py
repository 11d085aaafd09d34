from concurrent.futures import ThreadPoolExecutor

from tests.faults.support import through
from tests.gateway.support import CALL, Agent, install_models, open_gateway, runs_of
from tests.support.model_server import answer, hang, look
from tests.support.waiting import wait_for


def test_calls_that_reach_different_web_processes_share_one_run_and_ceiling(start_cluster, model):
    planter = start_cluster(workers=0)
    install_models(planter, ceiling=12_000)
    tenant = open_gateway(planter.tenant())
    elsewhere = through(planter.serve()[1], tenant)
    doors = [tenant.api, elsewhere.api]

    agent = Agent(tenant, script := model.script(look(usage=(500, 100))))
    while (response := agent.send(doors[len(script.heard) % 2], stream=True)).is_success:
        agent.take(response)
    [run] = runs_of(tenant)
    assert [agent.send(door).status_code for door in doors] == [402, 402]
    assert 6000 < run.ended()["usage"]["llm_budget"]["cost"]["charged"] == 2000 * len(script.heard) <= 12_000

    script = model.script(*[answer(delay=0.05)] * 8, hang())
    with ThreadPoolExecutor(8) as pool:
        run_ids = set(pool.map(lambda n: Agent(tenant, script, "crew").step(api=doors[n % 2]), range(8)))
        crew = runs_of(elsewhere)[1]
        assert (run_ids, crew.now()["usage"]["llm_budget"]["cost"]["charged"]) == ({crew.id}, 8 * CALL)
        pending = pool.submit(Agent(tenant, script, "crew").send)
        wait_for(lambda: len(script.heard) == 9)
        assert crew.kill() and pending.result().status_code == 403
