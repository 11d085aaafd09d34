import json
import signal
import socket

import pytest

from tests.support.model_server import answer, hang, look
from tests.support.rig import KEY, host_document
from tests.support.waiting import wait_for


def complaint(done):
    """The one line that a failed command leaves."""
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done
    return done.stderr


def test_a_newcomer_s_bundle_goes_from_init_to_a_run_with_no_model(fresh):
    assert fresh.command("init", "My agent").returncode == 0
    assert "exists already" in complaint(fresh.command("init", "My agent"))
    table = [line.split() for line in fresh.command("validate", "My agent").stdout.splitlines()]
    assert ["run_duration_ms", "1800000", "30", "min", "the", "manifest", "(wall_seconds)"] in table
    done = fresh.command("run", "My agent", "Hello.", "--workspace", "demo:shop", "--model", "drill:skip-once")
    assert (done.returncode, done.stdout.startswith("Drill model")) == (0, True)
    assert "Guardrail: answer withheld" in done.stderr and "read_file  cart.py" in done.stderr
    assert "planter models add" in complaint(fresh.command("run", "My agent", "Hello.", "--workspace", "demo:shop"))


def test_run_prints_the_answer_alone_and_shows_in_the_console(tenant, model):
    script = model.script(look(), answer("Fine. \x1b]0;owned\x07"))
    done = tenant.planter.command("run", "code-reviewer", script.cue, "--workspace", tenant.workspace)
    assert (done.returncode, done.stdout) == (0, "Fine. \ufffd]0;owned\ufffd\n")
    latest = "from runs.models import Run; run = Run.objects.first(); print(run.message, run.outcome, run.owner_name)"
    assert tenant.planter.python(latest) == f"{script.cue} ok the command line"


def test_run_fails_without_an_answer(tenant, model):
    done = tenant.planter.command(
        "run", "code-reviewer", model.script(answer()).cue, "--workspace", tenant.workspace, "--json"
    )
    assert (done.returncode, json.loads(done.stdout)["error"]["code"], done.stderr) == (
        1,
        "guardrail/required_tool",
        "",
    )


def test_ctrl_c_kills_the_run(tenant, model):
    script = model.script(hang())
    with tenant.planter.spawn("run", "code-reviewer", script.cue, "--workspace", tenant.workspace) as process:
        wait_for(lambda: script.heard)
        process.send_signal(signal.SIGINT)
        _, progress = process.communicate(timeout=30)
    assert (process.returncode, "Killed by Ctrl-C" in progress) == (1, True)


def test_running_a_folder_leaves_the_stored_bundle_of_that_name_alone(tenant, model):
    folder = tenant.planter.folder / tenant.id / "repo-explainer"
    folder.mkdir()
    (folder / "prompt.md").write_text("A draft.")
    before, script = tenant.api.get("/bundles").json(), model.script(answer())
    assert tenant.planter.command("run", folder, script.cue).returncode == 0
    assert (script.heard[0].body["messages"][0]["content"], tenant.api.get("/bundles").json()) == ("A draft.", before)


def test_install_makes_the_tenant_and_its_key(planter, model, tmp_path):
    (tmp_path / "prompt.md").write_text("You work for {{config.team}}.")
    (tmp_path / "skill.toml").write_text('[meta]\nname = "greeter"')
    assert "config.team" in complaint(planter.command("install", tmp_path, "--tenant", "fresh"))
    assert "greeter" not in planter.admin.get("/bundles").text and "fresh" not in planter.admin.get("/tenants").text
    key = (
        planter.command("install", tmp_path, "--tenant", "fresh", "--config", '{"team": "us"}')
        .stdout.splitlines()[0]
        .split()[-1]
    )
    assert planter.client(key).get("/tenants/fresh/installs").json() == {
        "installs": [{"bundle": "greeter", "config": {"team": "us"}, "version": None}]
    }


def test_the_host_document_goes_out_and_back_without_its_secret(installation, model):
    file = installation.folder / "ptc-host.json"
    file.write_text(json.dumps(host_document(model.url, {"run_duration_ms": 9000})), "utf-8-sig")
    assert installation.command("host", "import", file).returncode == 0
    file.write_text(exported := installation.command("host", "export").stdout)
    assert KEY not in exported and installation.command("host", "import", file).returncode == 0
    file.write_text('{"install": {}, "limits": {"run_duration_ms": 0}}')
    assert "limits.run_duration_ms: must be between" in complaint(installation.command("host", "import", file))
    limits = json.loads(installation.command("validate", "code-reviewer", "--json").stdout)["limits"]
    assert limits["run_duration_ms"] == {"value": 9000, "source": "host"}


@pytest.mark.parametrize(
    "words, env, cause",
    [
        (["validate", "./nowhere"], {}, "not a folder"),
        (["validate", "./broken"], {}, "skill.toml: runtime.tool: unknown key (did you mean tools?)"),
        (["run", "code-reviewr", "Hi."], {}, "did you mean code-reviewer"),
        (["run", "code-reviewer", "Hi."], {}, "Add --workspace"),
        (["run", "code-reviewer", "Hi.", "--workspace", "nowhere"], {}, "nowhere"),
        (["run", "code-reviewer", "Hi.", "--workspace", "demo:shp"], {}, "did you mean demo:shop"),
        (["host", "import", "nothing.json"], {}, "nothing.json: No such file"),
        (["serve", "--port", "70000"], {}, "--port must be"),
        (["serve", "--port", "0"], {"PLNT_READ_ONLY": "flase"}, "PLNT_READ_ONLY must be 1 or 0"),
        (["serve", "--port", "0"], {"PLNT_MAX_CONCURRENCY": "0"}, "PLNT_MAX_CONCURRENCY must be a whole number"),
        (["serve", "--port", "0"], {"PLNT_HOME": "/dev/null/home"}, "PLNT_HOME must be a folder"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_bad_input_gets_one_line_that_names_the_cause(planter, words, env, cause):
    (planter.folder / "broken").mkdir(exist_ok=True)
    (planter.folder / "broken" / "skill.toml").write_text("[runtime]\ntool = []")
    assert cause in complaint(planter.command(*words, env=env))


def test_a_port_in_use_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in complaint(installation.command("serve", "--port", port))


def test_the_repl_evaluates_a_piped_script_statement_by_statement(planter):
    script = "def lines(name):\n    text = read_file(name)\n\n    return len(text.splitlines())\n"
    script += "lines('stock.py') > 5\n1 / 0\nprint(_1)\n"
    done = planter.command("repl", "repo-analyst", "--workspace", "demo:shop", input=script)
    assert (done.stdout, done.returncode) == ("True\nTrue\n", 1)
    assert "ZeroDivisionError" in done.stderr
