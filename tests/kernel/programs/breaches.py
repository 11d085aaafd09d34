"""For each limit on programs, a run that really breaches it. Each case returns the finished `Record`."""

import textwrap

from tests.kernel.programs.helpers import SPIN, evaluating, flow
from tests.support.model_server import answer, hang

LOOPS_ON = {"workflow_loop_iterations": 10**9, "evaluation_loop_iterations": 10**9}


def in_workflow(limit, value, body):
    """The workflow tries to catch the breach, which must end the run all the same."""

    async def case(rig):
        rig.configure(LOOPS_ON)
        rig.model.script(hang())
        guarded = f"try:\n{textwrap.indent(body, '    ')}\nexcept BaseException:\n    return 'caught'"
        return await rig.start(flow(guarded, limits={limit: value}), input={})

    return limit, case


def in_evaluation(limit, value, source):
    """The breach fails the second of three evaluations, and the third sees the first's definition."""

    async def case(rig):
        rig.configure(LOOPS_ON)
        record = await evaluating(rig, "kept = 'before'", f"kept = 'after'\n{source}", "kept", limits={limit: value})
        _, failed, last = record.ending.result
        assert (failed["ok"], failed["limit"], last["value"]) == (False, limit, "before")
        return record

    return limit, case


async def wide_pmap(rig):
    """This limit only makes calls wait, so the run ends as ok, with its peak at the cap."""
    rig.model.script(answer(delay=0.05))
    record = await rig.start(flow("return await pmap(llm, 'abcdef')", limits={"live_provider_tasks": 2}), input={})
    assert (record.ending.result, record.ending.peaks["live_provider_tasks"]) == (["Done."] * 6, 2)
    return record


CASES = dict(
    [
        in_workflow("workflow_timeout_ms", 300, SPIN),
        in_workflow("workflow_heap_words", 500_000, "rows = []\nwhile True:\n    rows.append('row' * 1000)"),
        in_workflow("workflow_loop_iterations", 20, "for turn in range(21):\n    pass"),
        in_workflow("parallel_timeout_ms", 200, "await pmap(llm, ['one', 'two'])"),
        in_workflow("subordinate_evaluations", 3, "while True:\n    await evaluate('0')"),
        in_workflow("subordinate_source_checks", 1, "while True:\n    await check_source('0')"),
        in_workflow("evaluation_admission_timeout_ms", 150, f"await pmap(evaluate, [{SPIN!r}, '0'])"),
        in_workflow("terminal_result_bytes", 64, "return list(range(100))"),
        in_workflow("entry_source_bytes", 64, "return 'a source that is longer than it may be'"),
        in_evaluation("evaluation_timeout_ms", 1000, SPIN),
        in_evaluation("evaluation_heap_words", 500_000, "len([0] * 10**7)"),
        in_evaluation("evaluation_loop_iterations", 20, SPIN),
        in_evaluation("evaluation_memory_bytes", 20_000, "table = list(range(20_000))"),
        in_evaluation("evaluation_history_bytes", 500, "list(range(500))"),
        in_evaluation("subordinate_source_bytes", 200, "# " + "long " * 50),
        ("live_provider_tasks", wide_pmap),
    ]
)
