"""Planter as its users get it: installed into a clean environment, and run far from the checkout."""

import os
import re
import subprocess
import sys
import zipfile

import httpx
import pytest

from tests.support.model_server import answer
from tests.support.planter import ROOT, SQLITE, Planter

pytestmark = pytest.mark.packaging
PACKAGES = {"console": "", "playground": "", "runs": "", "templates": "console/", "static": "console/"}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class InstalledPlanter(Planter):
    def spawn(self, *words, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [self.folder / "venv/bin/planter", *map(str, words)]
        return subprocess.Popen(command, env=self.env | {"PYTHONPATH": ""}, cwd=self.folder, text=True, **options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("planter-*.whl"))


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path, model):
    """From git, it is the last commit that is installed."""
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", source)
    (tmp_path / "home").mkdir()  # Empty, so that the installed migrations are what fills it.
    planter = InstalledPlanter(tmp_path, model, SQLITE)
    yield planter
    planter.stop()


def test_the_wheel_holds_every_file_of_the_product_and_nothing_else(wheel):
    listed = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES).splitlines()
    expected = {PACKAGES[path.partition("/")[0]] + path for path in listed if os.path.exists(ROOT / path)}
    with zipfile.ZipFile(wheel) as packed:
        assert {name for name in packed.namelist() if ".dist-info/" not in name} == expected


def test_the_installed_command_serves_styled_pages_and_completes_runs(installed, model):
    with httpx.Client(base_url=installed.url, follow_redirects=True, trust_env=False) as browser:
        browser.get(installed.sign_in_link()).raise_for_status()
        for path in "/", "/playground/", "/bundles/", "/admin/", "/v1/docs":
            assets = re.findall(r'"(/static/[^"]+)"', browser.get(path).raise_for_status().text)
            kinds = {browser.get(asset).raise_for_status().headers["content-type"] for asset in assets}
            assert any(kind.startswith("text/css") for kind in kinds), path

        drill = installed.command("run", "code-reviewer", "Go.", "--workspace", "demo:shop", "--model", "drill:behave")
        assert drill.returncode == 0 and drill.stdout.strip(), drill.stderr

        installed.configure()
        tenant = installed.tenant()
        tenant.api.post(f"{tenant.path}/installs", json={"bundle": "parallel-review"}).raise_for_status()
        review = tenant.start("parallel-review", model.script(answer("It is sound.")), workspace="demo:shop")
        assert review.ended()["outcome"] == "ok" and "It is sound." in browser.get(review.page).text
    assert "Traceback" not in installed.log.read_text()
