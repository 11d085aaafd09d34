"""A comparison of 200 tasks by 4 variants: running it, and opening its grid."""

import shutil
import time

from tests.bench.pages import usable_ms
from tests.bench.stage import cpu_ms, median_ms, orders

TASKS, VARIANTS = 200, 4
# Usable: the last cell has the focus, and has been drawn.
USABLE = """() => new Promise((resolve) => {
    document.querySelector("#grid tr:last-child td:last-child a").focus();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
})"""


def measure(stage):
    admin, tenant, planter = stage.administrator(), stage.tenant, stage.planter
    tasks = f"{tenant.path}/task-sets/many"
    rows = "name,message,workspace,tool\n" + "".join(f"Task {n},{orders(1)},work,read_file\n" for n in range(TASKS))
    yield (
        f"Import of {TASKS} tasks",
        f"{median_ms(lambda: tenant.api.post(tasks, content=rows).raise_for_status()):.0f} ms",
    )
    variants = [{"bundle": stage.reader, "prompt": f"You are reader {number}."} for number in range(VARIANTS)]
    cpu, started = cpu_ms(planter.process), time.perf_counter()
    body = {"set": "many", "variants": variants, "cap_microusd": 10**9, "concurrency": 16}
    comparison = tenant.api.post(f"{tenant.path}/comparisons", json=body).raise_for_status().json()["id"]
    while not tenant.api.get(f"{tenant.path}/comparisons").json()["comparisons"][0]["ended_at"]:
        time.sleep(0.5)
    seconds, cpu = time.perf_counter() - started, cpu_ms(planter.process) - cpu
    report, page = f"{tenant.path}/comparisons/{comparison}", f"/compare/{comparison}/"
    assert [variant["passed"] for variant in tenant.api.get(report).json()["variants"]] == [TASKS] * VARIANTS
    yield f"{TASKS * VARIANTS} runs of two model calls", f"{seconds:.1f} s, {cpu / TASKS / VARIANTS:.1f} ms of CPU each"
    yield "The grid's page", f"{median_ms(lambda: admin.get(page).raise_for_status()):.0f} ms"
    yield "The grid through the API", f"{median_ms(lambda: tenant.api.get(report).raise_for_status()):.0f} ms"
    if shutil.which("chromium"):
        usable = usable_ms(planter.url + page, dict(admin.cookies), planter.url, USABLE)
        yield "The grid usable in Chromium", f"{usable:.0f} ms"
