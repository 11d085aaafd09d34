import json
import shutil
import socket
import sqlite3
import threading
from contextlib import closing

import pytest

from tests.kernel.tool_servers.support import rough
from tests.support.planter import SERVICES, SQLITE
from tests.support.rig import KEY, PRICED, agent_files
from tests.support.sound_model import listing_server
from tests.support.waiting import wait_for


def examine(installation, *options, **env):
    """Each check by its name, and the exit code."""
    done = installation.command("doctor", "--json", *options, env=env)
    assert "Traceback" not in done.stderr and KEY not in done.stdout
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}, done.returncode


def having(status, checks):
    return {name for name, check in checks.items() if check["status"] == status}


def test_a_fresh_installation_only_warns_and_is_left_as_it_was(fresh):
    done = fresh.command("doctor")
    assert (done.returncode, "planter models add" in done.stdout) == (0, True)
    assert not (fresh.home / "planter.sqlite3").exists()


def test_a_missing_sandbox_fails_only_where_agents_may_write(fresh, tmp_path):
    checks, code = examine(fresh, PATH=str(tmp_path))
    assert (code, having("warning", checks)) == (0, {"default model", "git", "sandbox"})
    checks, code = examine(fresh, PATH=str(tmp_path), PLNT_READ_ONLY="0")
    assert (code, having("failed", checks)) == (1, {"sandbox"})


@pytest.mark.sqlite
def test_a_damaged_database_and_an_open_folder_are_findings(fresh):
    fresh.home.mkdir()
    fresh.home.chmod(0o755)
    (fresh.home / "planter.sqlite3").write_text("Not a database. " * 100)
    checks, code = examine(fresh)
    assert (code, having("failed", checks)) == (1, {"database"})
    assert "chmod 700" in checks["home folder"]["hint"]


def test_each_fault_in_the_stored_data_is_named_without_a_connection(start_planter):
    planter, asked = start_planter(servers=SQLITE), []
    tenant = planter.tenant()
    tenant.install(agent_files({"model": "absent"}), "needs-absent")
    shutil.rmtree(tenant.workspace)
    tools = {"source": "mcp", "transport": {"type": "stdio", "command": "no-such-program"}, "tools": {}}
    with listing_server(before_answering=lambda: asked.append(True)) as url:
        second = {"source": "llm", "model": "vllm:m", "base_url": url, "credential": "unset"}
        credentials = {"unset": {"env": "NO_SUCH_KEY"}, "unused": {"file": "no-such-file"}}
        planter.configure(install={"second": second, "docs": tools}, credentials=credentials, default=False)
        checks, code = examine(planter)
    failed = {"credential unset", "default model", "program of docs", "bundle needs-absent"}
    assert (code, having("failed", checks), asked) == (1, {*failed, f"workspace {tenant.id}/work"}, [])
    assert (checks["credential unused"]["status"], checks["credential key"]["status"]) == ("warning", "ok")
    assert "Set NO_SUCH_KEY" in checks["credential unset"]["hint"]

    with closing(sqlite3.connect(planter.home / "planter.sqlite3")) as database, database:
        database.execute("DELETE FROM django_migrations WHERE app = 'sessions'")
    assert "1 migration to apply" in examine(planter)[0]["database"]["detail"]


def test_a_retired_model_a_low_tariff_and_a_destructive_read_tool_are_warnings(planter):
    low = PRICED | {"reservation_tariff": {"currency": "USD", "input_per_million": 0.001, "output_per_million": 0.001}}
    tools = {"source": "mcp", "transport": rough(), "tools": {"erase": {"effect": "read"}}}
    with listing_server("test") as url:
        old = {"source": "llm", "model": "openai:gpt-5-mini", "base_url": url} | PRICED
        planter.configure(install={"old": old, "docs": tools}, model="openai:gpt-6-luna", base_url=url, **low)
        checks, _ = examine(planter, "--connect")
    assert having("warning", checks) >= {"list entry of old", "list entry of main", "cost ceiling", "tool server docs"}
    assert "erase is declared read" in checks["tool server docs"]["detail"]


def test_providers_are_reached_side_by_side(planter):
    both_have_asked = threading.Barrier(2, timeout=20)
    with listing_server("test", before_answering=both_have_asked.wait) as url:
        second = {"source": "llm", "model": "vllm:unlisted", "base_url": url}
        planter.configure({"doctor_connectivity_timeout_ms": 30_000}, install={"second": second}, base_url=url)
        checks, _ = examine(planter, "--connect")
    assert (checks["model main"]["status"], checks["model second"]["status"]) == ("ok", "warning")


def test_a_silent_provider_fails_at_the_limit(planter):
    over = threading.Event()
    with listing_server(before_answering=lambda: over.wait(60)) as url:
        planter.configure({"doctor_connectivity_timeout_ms": 100}, base_url=url)
        checks, code = examine(planter, "--connect")
        over.set()
    assert (code, "doctor_connectivity_timeout_ms limit 100" in checks["model main"]["detail"]) == (1, True)


def test_a_cluster_names_the_services_that_are_down(installation, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        database = f"postgres://planter:{KEY}@127.0.0.1:{closed.getsockname()[1]}/planter"
        checks, code = examine(installation, DATABASE_URL=database, REDIS_URL=f"unix://{tmp_path}/redis.sock")
    assert (code, having("failed", checks)) == (1, {"database", "redis"})


@pytest.mark.skipif(not SERVICES[1], reason="about a cluster alone")
def test_a_cluster_without_a_worker_fails(start_planter):
    planter = start_planter(workers=0)
    assert having("failed", examine(planter)[0]) == {"workers"}
    planter.add_worker()
    checks = wait_for(lambda: (found := examine(planter))[1] == 0 and found[0], 60)
    assert (checks["workers"]["detail"], checks["redis"]["status"]) == ("1 live.", "ok")
