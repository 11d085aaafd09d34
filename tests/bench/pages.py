"""Pages and API reads, on small and large histories."""

import shutil
import statistics

from playwright.sync_api import sync_playwright

from tests.bench.stage import ROOMY, cpu_ms, median_ms, orders

USABLE = """() => new Promise((resolve) => {
    document.querySelector(".row:last-child a").click();
    const isOpen = () => document.querySelector("#inspector .step");
    const check = () => isOpen() ? resolve(performance.now()) : requestAnimationFrame(check);
    check();
})"""


def usable_ms(url, cookies, origin, script=USABLE):
    """From the start of navigation until `script` is done: by default, until the last row is open in the inspector."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page()
        page.context.add_cookies([{"name": name, "value": value, "url": origin} for name, value in cookies.items()])
        return statistics.median(
            page.goto(url, wait_until="domcontentloaded") and page.evaluate(script) for _ in range(5)
        )


def measure(stage):
    admin, tenant = stage.administrator(), stage.tenant

    def timed(client, path):
        return f"{median_ms(lambda: client.get(path).raise_for_status()):.0f} ms"

    for number in range(100):  # Small, so that a run of a thousand steps is not all request bodies.
        (tenant.workspace / f"file{number}.txt").write_text(f"Line of file {number}.\n" * 20)
    long_reader = tenant.agent(
        {"max_steps": 2000}, budget={"tokens": 10**9, "wall_seconds": 900}, limits=ROOMY, events={"policy": "private"}
    )
    for reads in 99, 999:
        cpu, run = cpu_ms(stage.planter.process), tenant.start(long_reader, orders(reads))
        tenant.api.get(f"{run.session}/stream?until_idle=1", timeout=600)
        cpu, size = cpu_ms(stage.planter.process) - cpu, f"{len(run.events()):,} events"
        assert run.now()["outcome"] == "ok"
        yield f"The run itself, {size}", f"{cpu:.0f} ms of CPU"
        if shutil.which("chromium"):
            yield (
                f"Run view usable in Chromium, {size}",
                f"{usable_ms(run.page, dict(admin.cookies), stage.planter.url):.0f} ms",
            )
        for what, part in ("Run view", ""), ("Search in a run", "search/?q=file+7"), ("Export", "export/"):
            yield f"{what}, {size}", timed(admin, run.page + part)
        yield f"API stream replay, {size}", timed(tenant.api, f"{run.session}/stream?until_idle=1")
    for more, total in (10_000, "10,000"), (90_000, "100,000"):
        stage.planter.python(f"from tests.support.history import store_runs; store_runs({more})")
        paths = {
            "Run list": "/runs/",
            "Run list, a filter that matches none": "/runs/?outcome=lost",
            "Run list, a search that matches none": "/runs/?q=nowhere",
            "Overview": "/",
            "Playground": "/playground/",
        }
        for what, path in paths.items():
            yield f"{what}, {total} runs", timed(admin, path)
        yield f"API run list, {total} runs", timed(stage.planter.admin, "/tenants/team-1/runs")
