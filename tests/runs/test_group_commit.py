"""When the journal commits."""

JOIN_AT_EVERY_TURN = """
import asyncio
from console.server.process import running

async def main():
    async with running("Over.") as runner, asyncio.timeout(30):
        journal, joined = runner.journal, []
        first = journal.call(bool)
        while not first.done():
            joined.append(journal.call(bool))
            await asyncio.sleep(0)
        print(sum(each.done() for each in joined))

asyncio.run(main())
"""


def test_a_commit_takes_in_those_who_keep_joining_but_does_not_wait_for_ever(installation):
    assert int(installation.python(JOIN_AT_EVERY_TURN)) > 3
