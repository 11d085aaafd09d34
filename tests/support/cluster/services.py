"""Throwaway PostgreSQL and Redis servers from the system's packages, on loopback, each with a random password."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psycopg
import redis

from tests.support.cluster.ports import HeldPort

START_SECONDS = 60


class CannotStart(Exception):
    pass


def find_program(name: str, package: str) -> str:
    # Debian keeps PostgreSQL's server programs off the PATH.
    newest_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    if found := shutil.which(name, path=os.pathsep.join(map(str, [*os.get_exec_path(), *newest_first]))):
        return found
    raise CannotStart(f"needs the program {name}: install the package {package}")


def end(processes: Sequence[subprocess.Popen[Any]], by: signal.Signals = signal.SIGTERM) -> None:
    for process in processes:
        process.send_signal(by)
        process.send_signal(signal.SIGCONT)
    for process in processes:
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Service:
    """It can be stopped, and started again on the same port and data."""

    url: str
    process: subprocess.Popen[bytes]
    _command: list[str]

    def __init__(self, folder: Path) -> None:
        self._folder, self._password = folder, secrets.token_hex(16)
        self._account: dict[str, Any] = {}
        self._held = HeldPort()
        self._port = self._held.number

    def start(self) -> None:
        self.process = self._spawn(self._command)
        give_up = time.monotonic() + START_SECONDS
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > give_up:
                raise self._failure(self._command[0])
            time.sleep(0.05)

    def stop(self) -> None:
        if hasattr(self, "process"):
            end([self.process], signal.SIGINT)  # On SIGTERM, PostgreSQL would wait for its clients.

    def _answers(self) -> bool:
        raise NotImplementedError

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        with (self._folder / "log").open("a") as log:
            # In a session of its own, so that Ctrl-C does not reach it before those who use it have stopped.
            return subprocess.Popen(
                command, cwd=self._folder, stdout=log, stderr=log, start_new_session=True, **self._account
            )

    def _failure(self, program: str) -> CannotStart:
        last_words = " ".join((self._folder / "log").read_text(errors="replace").splitlines()[-3:])
        return CannotStart(f"{Path(program).name} did not start: {last_words}")


class Postgres(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        initdb = find_program("initdb", "postgresql")
        self.url = f"postgres://planter:{self._password}@127.0.0.1:{self._port}/postgres"
        options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300", "fsync=off"]
        self._command = [str(Path(initdb).with_name("postgres")), "-D", "data", "-p", str(self._port)]
        self._command += [f"--{option}" for option in options]
        (folder / "password").write_text(self._password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in folder, folder / "password":
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        access = ["--username=planter", "--pwfile=password", "--auth=scram-sha-256"]
        if self._spawn([initdb, "--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync", *access]).wait():
            raise self._failure(initdb)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = f"redis://:{self._password}@127.0.0.1:{self._port}"
        self._command = [find_program("redis-server", "redis-server"), str(folder / "redis.conf")]
        (folder / "redis.conf").write_text(
            f'bind 127.0.0.1\nport {self._port}\nrequirepass {self._password}\nsave ""\n'
        )

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False


@contextmanager
def throwaway_services() -> Iterator[tuple[Service, Service]]:
    """PostgreSQL and Redis. Afterwards they are stopped, and their data is removed."""
    with ExitStack() as stack:

        def folder() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="planter-service-")))

        services = Postgres(folder()), Redis(folder())
        for service in services:
            stack.callback(service.stop)
            service.start()
        yield services


def interrupt_on_termination() -> None:
    """Make SIGTERM and a closed terminal clean up as Ctrl-C does. No second signal cuts that short."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
