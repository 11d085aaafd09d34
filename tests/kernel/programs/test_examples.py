"""The shipped programs, and those in the manual."""

import json
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from runs.kernel.documents.bundle import load_bundle, load_folder
from runs.kernel.missions.code_mode import MODULES
from tests.support.model_server import answer, call, failure

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/workflows.md").read_text()
REVIEW = load_folder(ROOT / "runs/bundles/parallel-review")
ANALYST = load_folder(ROOT / "runs/bundles/repo-analyst")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def reviewed(record):
    return re.findall(r"^## `(.*)`", record.ending.result, re.MULTILINE)


@pytest.fixture
def demo(rig):
    shutil.copytree(ROOT / "playground/demos", rig.workspace, dirs_exist_ok=True)


@pytest.mark.parametrize("source", blocks("python"), ids=["workflow", "missions"])
async def test_the_manuals_examples_give_the_results_shown(rig, model, source):
    model.script(answer("A short note."))
    record = await rig.start(load_bundle({"skill.toml": blocks("toml")[0], "workflow.py": source}, "example"))
    assert record.ending.result == json.loads(source.partition("# Result: ")[2])


def test_the_manual_lists_the_modules_that_the_model_is_told():
    assert MODULES in " ".join(MANUAL.split())


@pytest.mark.parametrize(
    "message, files",
    [
        (
            "Review this, e.g. for bugs.",
            ["shop/cart.py", "shop/stock.py", "notes-api/src/auth.py", "notes-api/src/notes.py"],
        ),
        ("Is auth.py safe? And ./shop/cart.py.", ["shop/cart.py", "notes-api/src/auth.py"]),
        ("Check {shop/} only", ["shop/cart.py", "shop/stock.py"]),
    ],
)
async def test_parallel_review_reads_and_reviews_the_files_that_are_meant(rig, model, demo, message, files):
    script = model.script(answer("- Line 3: a fault."))
    record = await rig.start(REVIEW, message)
    assert reviewed(record) == files and record.ending.result.count("- Line 3: a fault.") == len(files)
    assert all("def " in heard.body["messages"][0]["content"] for heard in script.heard)


async def test_parallel_review_is_bounded_on_a_large_repository(rig, model):
    for folder in range(40):
        (rig.workspace / f"package_{folder}").mkdir()
        for name in range(40):
            (rig.workspace / f"package_{folder}/module_{name}.py").write_text("x = 1\n")
    (rig.workspace / "main.py").write_text("value = 'long'\n" * 5000)
    script = model.script(answer("No faults found."))
    report = (await rig.start(REVIEW, "Review it")).ending.result
    assert len(script.heard) == 12 and "left out" in report and report.count("first 16 KB") == 1
    assert reviewed(await rig.start(REVIEW, "Review package_9/module_9.py")) == ["package_9/module_9.py"]


async def test_parallel_review_says_what_it_could_not_review(rig, model, demo):
    (rig.workspace / "shop/blob.py").write_bytes(b"\0")
    model.script(answer("No faults found."))
    assert (await rig.start(REVIEW, "shop/")).ending.result.count("Not reviewed: ") == 1
    model.script(failure(401, {"error": {"message": "Bad key"}}))
    record = await rig.start(REVIEW, "cart.py")
    assert (record.ending.outcome, record.ending.error["hint"]) == ("error", record.of("model_error")[0]["hint"])


async def test_parallel_review_calls_no_model_without_source_files(rig):
    ending = (await rig.start(REVIEW, "Review it")).ending
    assert "no source files" in ending.result and not ending.usage["model_calls"]


async def test_the_program_in_the_analysts_prompt_works(rig, model, demo):
    code = textwrap.dedent("\n".join(re.findall(r"^    .*", ANALYST.prompt, re.MULTILINE)))
    script = model.script(call("run_python", {"code": code}), answer())
    record = await rig.start(ANALYST, script)
    assert record.ending.answer == "Done." and script.results[0].count(".py')") == 3
