"""A commit on PostgreSQL whose connection breaks takes effect exactly once."""

import pytest

from tests.support.planter import Installation

BREAK_ONE_COMMIT = """
import asyncio
from django.db import OperationalError, connection
from console.process import running
from runs.models import AuditEntry

def note_and_break_the_commit(broken=[]):
    AuditEntry.note("test", "test.note", "once")
    if not broken:
        broken.append(True)
        def commit():
            del connection._commit
            if {goes_through}:
                connection._commit()
            connection.connection.close()
            raise OperationalError("the connection broke")
        connection._commit = commit
    return "answered"

async def main():
    async with running("Over.") as runner:
        print(await runner.journal.call(note_and_break_the_commit))

asyncio.run(main())
print(AuditEntry.objects.filter(action="test.note").count())
"""


@pytest.mark.parametrize("goes_through", [True, False])
def test_a_call_takes_effect_once_whether_or_not_its_broken_commit_went_through(tmp_path, services, goes_through):
    installation = Installation(tmp_path, tuple(service.url for service in services), migrated=True)
    assert installation.python(BREAK_ONE_COMMIT.format(goes_through=goes_through)).split() == ["answered", "1"]
