"""The command line, from the start of the process."""

import statistics
import time

from tests.bench.stage import median_ms, orders


def measure(stage):
    planter = stage.planter

    def command(*words, **options):
        return f"{median_ms(lambda: planter.command(*words, **options).check_returncode(), 5) / 1000:.2f} s"

    planter.command("init", "scaffold")
    yield "`validate`", command("validate", "./scaffold")
    yield "`host export`", command("host", "export")
    yield "`doctor`", command("doctor")
    for reads in 5, 50:
        yield (
            f"`run`, {reads} reads",
            command("run", stage.reader, orders(reads), "--workspace", stage.tenant.workspace),
        )
    yield "`repl`, one input", command("repl", stage.reader, input="1 + 1")
    yield "`serve` to the first healthy reply", f"{statistics.median(restart(planter) for _ in range(5)):.2f} s"


def restart(planter):
    planter.stop()
    started = time.perf_counter()
    planter.start()
    planter.admin.get("/health").raise_for_status()
    return time.perf_counter() - started
