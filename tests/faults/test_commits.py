"""Connections to PostgreSQL that break at the worst moment."""

import pytest

from tests.support.planter import Installation

BREAK_ONE_COMMIT = """
import asyncio
from django.db import OperationalError, connection
from console.server.process import running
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
BREAK_ONE_READ = """
import asyncio
from django.db import connection
from runs import db
from runs.models import Bundle

def read_and_break(broken=[]):
    names = Bundle.objects.values_list("name").iterator(chunk_size=1)
    next(names)
    if not broken:
        broken.append(True)
        with connection.get_new_connection(connection.get_connection_params()) as other:
            other.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])
    names.close()
    return "answered"

print(asyncio.run(db.read_patiently(read_and_break)))
"""


def test_a_read_is_repeated_if_its_connection_breaks_as_its_cursor_closes(tmp_path, services):
    installation = Installation(tmp_path, tuple(service.url for service in services), migrated=True)
    assert installation.python(BREAK_ONE_READ) == "answered"


@pytest.mark.parametrize("goes_through", [True, False])
def test_a_call_takes_effect_once_whether_or_not_its_broken_commit_went_through(tmp_path, services, goes_through):
    installation = Installation(tmp_path, tuple(service.url for service in services), migrated=True)
    assert installation.python(BREAK_ONE_COMMIT.format(goes_through=goes_through)).split() == ["answered", "1"]
