"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from runs.kernel.documents.host import parse_host
from runs.kernel.documents.manifest import parse_manifest
from runs.kernel.providers.drills import DRILLS
from runs.kernel.record.payloads import PAYLOADS
from runs.timeline.wording import WORDS_BY_KIND
from tests.support.model_server import answer, look
from tests.support.planter import ROOT, Installation

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]


def test_each_manifest_and_host_document_is_valid():
    manifests = [parse_manifest({"skill.toml": block}) for block in blocks("toml")]
    hosts = [parse_host(block) for block in blocks("json") if "install" in json.loads(block)]
    assert len(manifests) > 1 and len(hosts) > 1


@pytest.mark.parametrize(
    "page, prints",
    [
        ("guardrails", "Drill model:"),
        ("bundles", "Installed my-agent"),
        ("api", '"kind":"run_stopped","payload":{"outcome":"ok"'),
    ],
)
def test_the_page_s_commands_work(planter, page, prints):
    assert prints in follow(page, planter, PLANTER=planter.url)


def test_the_tutorial_works(tmp_path, model):
    def reply(body):
        return answer("No bug.") if body["messages"][-1]["role"] == "tool" else look("cart.py")

    script, project = model.script(reply), str(ROOT / "playground/demos/shop")
    said = follow("tutorial", Installation(tmp_path, migrated=True), SERVER=model.url, MODEL="any", PROJECT=project)
    assert (said.count("No bug."), len(script.heard)) == (2, 4) and "$2" in said and "It was stopped." in said


def follow(page, installation, **variables):
    """Run the page's commands, and return what they print."""
    command = f'planter() {{ {shlex.join([sys.executable, str(ROOT / "manage.py")])} "$@"; }}\n'
    script = command + "".join(blocks("sh", [ROOT / "docs" / f"{page}.md"]))
    env = installation.env | variables | {"no_proxy": "*"}
    done = subprocess.run(["bash", "-ec", script], env=env, cwd=installation.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_event_kind_and_drill_is_documented():
    assert WORDS_BY_KIND.keys() == PAYLOADS.keys()
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in (*WORDS_BY_KIND, *(f"drill:{drill}" for drill in DRILLS)) if f"`{name}`" not in manual
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
