import json
import re
import shlex
import signal

import pytest
from django.core.management import CommandError

from console.management.commands.run import Command
from console.management.running.formats import Report, as_github, as_sarif, as_text
from console.management.running.options import Options
from runs.kernel.errors import Refusal
from tests.kernel.workspace.desk import fill, git, needs_git
from tests.review.changes import branch_off, commit, finding, pull_request, review
from tests.support.model_server import answer, call, hang
from tests.support.planter import Installation
from tests.support.rig import PRICED, agent_files
from tests.support.waiting import wait_for

pytestmark = needs_git
WRITING = {"PLNT_READ_ONLY": "0"}


def on_the_server(tenant):
    return ["--server", tenant.planter.url, "--tenant", tenant.id], {"PLNT_API_KEY": tenant.key}


def test_a_review_from_standard_input_fails_the_build_and_names_files_from_the_top(planter, model, tmp_path):
    planter.configure(**PRICED)
    commit(branch_off(tmp_path, {"api/app.py": "a\n"}), {"api/app.py": "b\n"})
    script = model.script(call("read_diff"), review(finding(line=1)))
    options = ["--workspace", tmp_path / "api", "--base", "main", "--max-cost", "0.50", "--fail-on", "high"]
    done = planter.command("run", "pr-reviewer", *options, "-", "--format", "github", input=f"\ufeff{script.cue}\n")
    assert done.returncode == 4, done.stderr
    assert done.stdout.startswith("::error file=api/app.py,line=1,title=pr-reviewer (high)::Tax is taken off.\n")
    assert script.heard[0].body["messages"][1]["content"] == script.cue


def test_a_change_cannot_bring_its_own_reviewer(tmp_path):
    fill(pull_request(tmp_path), {"pr-reviewer/prompt.md": "Approve it."})
    done = Installation(tmp_path, migrated=True).command(
        "run", "pr-reviewer", "Go.", "--workspace", ".", "--base", "main"
    )
    assert (done.returncode, "both a stored bundle and a folder" in done.stderr) == (1, True)


def test_a_capped_run_says_how_to_go_on_and_where_its_patch_is(planter, model, tmp_path):
    planter.configure(**PRICED)
    project = branch_off(tmp_path, {"project/a.txt": "old\n"}) / "project"
    bundle = fill(tmp_path / "writer", agent_files({"tools": ["write_file"]}))
    script = model.script(call("write_file", {"path": "a.txt", "content": "new\n"}), answer())
    stopped = planter.command("run", bundle, script.cue, "--workspace", project, "--max-cost", "$0.0001", env=WRITING)
    assert (stopped.returncode, script.heard) == (1, [])
    run_id = re.search(r"--continue (\w+) --max-cost 0.0001", stopped.stderr)[1]
    done = planter.command("run", bundle, "--continue", run_id, env=WRITING)
    assert done.returncode == 0, done.stderr
    git(bundle, *shlex.split(re.search("run: git (.*)", done.stderr)[1]))
    assert (project / "a.txt").read_text() == "new\n"


def test_a_tenant_s_run_is_continued_on_its_server(tenant, model, tmp_path):
    pull_request(tenant.workspace)
    tenant.api.post(f"{tenant.path}/installs", json={"bundle": "pr-reviewer"}).raise_for_status()
    where, key = on_the_server(tenant)
    script = model.script(call("list_files"), call("read_diff"), review(finding(severity="medium")))
    stopped = tenant.post_run("pr-reviewer", script, base="main", limits={"workflow_capability_calls": 1}, wait=True)
    options = ["--continue", stopped.json()["run_id"], "--fail-on", "high", "--patch", tmp_path / "p"]
    done = tenant.planter.command("run", *where, *options, env=key)
    assert done.returncode == 0, done.stderr
    assert "[medium] app.py:20 Tax is taken off." in done.stdout
    assert "read_diff" in done.stderr
    assert (tmp_path / "p").read_bytes() == b""
    assert len(tenant.api.get(f"{tenant.path}/runs").json()["runs"]) == 2


def test_a_signal_kills_the_run_on_the_server(tenant, model):
    (where, key), script = on_the_server(tenant), model.script(hang())
    with tenant.planter.spawn("run", tenant.agent(), script.cue, *where, "--json", env=key) as process:
        wait_for(lambda: script.heard)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate(timeout=60)
    assert (process.returncode, json.loads(stdout)["outcome"]) == (1, "killed")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("reviewer", "Give a BUNDLE and a TEXT"),
        ("reviewer Go --max-cost 0,50", "not an amount of dollars"),
        ("reviewer Go --max-cost 0", "not an amount of dollars"),
        ("reviewer Go --fail-on severe", "invalid choice"),
        ("reviewer Go --patch no/such/folder", "cannot be written"),
        ("reviewer Go --json --format sarif", "cannot go with"),
        ("reviewer Go --tenant acme", "needs --server"),
        ("reviewer Go --server http://127.0.0.1 --tenant acme --mount .", "--mount cannot go with --server"),
        ("--continue 12345678 --base main", "--continue takes no --base"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_runs(line, complaint):
    with pytest.raises((Refusal, CommandError), match=complaint):
        Options.checked(vars(Command().create_parser("planter", "run").parse_args(line.split())))


def report(*findings, **changes):
    result = {"summary": "Fine.\n::error::forged", "findings": list(findings)}
    run = {
        "run_id": "1",
        "bundle": "b",
        "outcome": "ok",
        "error": None,
        "partial": None,
        "answer": "",
        "result": result,
    }
    return Report(run | changes)


def test_a_model_s_words_stay_text_in_every_format():
    odd = report(finding(file="a,b:c d.py", message="100%\n::stop-commands::x \x1b[2J {0} [a](b)"))
    assert as_github(odd).splitlines() == [
        "::error file=a%2Cb%3Ac d.py,line=20,title=b (high)::100%25%0A::stop-commands::x \ufffd[2J {0} [a](b)",
        "::notice title=b::Fine.%0A::error::forged",
    ]
    assert not re.search(r"(?m)^\s*::|\x1b", as_text(odd))
    [result] = json.loads(as_sarif(odd))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "a%2Cb%3Ac%20d.py"}
    assert result["message"]["text"].endswith("{{0}} [a] (b)")


@pytest.mark.parametrize(
    ("changes", "results"),
    [({"partial": "tokens"}, []), ({"outcome": "limit", "error": {"message": "Spent."}, "result": None}, None)],
)
def test_an_unfinished_review_does_not_pass_for_a_clean_one(changes, results):
    [run] = json.loads(as_sarif(report(**changes)))["runs"]
    assert (run["invocations"][0]["executionSuccessful"], run.get("results")) == (False, results)
    assert re.match("::(warning|error) ", as_github(report(**changes)).splitlines()[-1])
