"""A REPL as a run of this process, so that it has the same limits, quotas, timeline and Kill as any other."""

from runs import service
from runs.admission import NewRun
from runs.consumers.runner import runner
from runs.kernel.repl import Repl

MESSAGE = "A REPL session"


async def open_repl(new: NewRun) -> Repl:
    """Raises `Refusal`."""
    repl = Repl()
    await service.start_run(new, program=repl.serve)
    hosted = runner().hosted[new.id]

    async def close_with_the_run() -> None:
        await hosted.ended.wait()
        repl.close(hosted.error or "The run has ended.")

    runner().spawn(close_with_the_run())
    return repl
