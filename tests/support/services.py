"""PostgreSQL and Redis for the tests. `python -m tests.support.services COMMAND...` runs a command with its own."""

import atexit
import os
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import psycopg

from tests.support.cluster.services import CannotStart, end, interrupt_on_termination, throwaway_services

DATABASE_URL = os.environ.get("PLANTER_TEST_DATABASE_URL", "")
REDIS_URL = os.environ.get("PLANTER_TEST_REDIS_URL", "")


def new_database(server_url, copy_of=None):
    """Both are URLs, as is the result."""
    name = f"planter_test_{uuid.uuid4().hex}"
    template = urlsplit(copy_of).path[1:] if copy_of else "template0"
    _execute(server_url, f"CREATE DATABASE {name} TEMPLATE {template}")
    if server_url == DATABASE_URL:  # It may outlive the tests.
        atexit.register(_execute, server_url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


def _execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def main(command):
    interrupt_on_termination()
    with throwaway_services() as (postgres, redis):
        urls = {"PLANTER_TEST_DATABASE_URL": postgres.url, "PLANTER_TEST_REDIS_URL": redis.url}
        process = subprocess.Popen(command, env=os.environ | urls)
        try:
            return process.wait()
        finally:
            end([process])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
    except (CannotStart, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
