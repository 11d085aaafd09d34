import re

from console.cli import USAGE
from tests.support.planter import ROOT

LISTED = set(re.findall(r"^\| `(\w+)", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))


def test_the_page_lists_exactly_the_variables_that_are_read():
    read = set(re.findall(r'\("([A-Z]+_[A-Z_]+)"', (ROOT / "console/environment.py").read_text()))
    assert "PLNT_HOME" in read and read == set(filter(str.isupper, LISTED))


def test_the_page_lists_every_command():
    commands = {path.stem for path in ROOT.glob("console/management/commands/[!_]*.py")}
    assert commands <= set(re.findall(r"^  (\w+)", USAGE, re.MULTILINE)) <= LISTED
