import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_bundle, load_folder
from runs.kernel.documents.host import parse_host
from runs.kernel.documents.install_settings import fill_prompt
from runs.kernel.errors import Refusal
from runs.kernel.terms.preview import preview_limits
from tests.support.rig import PRICED, host_document

MANIFEST = (SHIPPED_FOLDER / "test-writer" / "skill.toml").read_text()
HOST = host_document("http://127.0.0.1:1/v1", {"llm_cost_microusd": 5}, **PRICED)
SERVER = {"source": "mcp", "transport": {"type": "stdio", "command": "docs"}, "tools": {"find": {"effect": "read"}}}


def refusal_of(load, *args):
    with pytest.raises(Refusal) as refused:
        load(*args)
    return refused.value


@pytest.mark.parametrize(
    "folder", sorted(path.parent for path in SHIPPED_FOLDER.glob("*/skill.toml")), ids=lambda f: f.name
)
def test_each_shipped_bundle_fits_a_host_with_no_policy(folder):
    assert preview_limits(load_folder(folder), parse_host({"install": {}}))["run_duration_ms"].value >= 600_000


@pytest.mark.parametrize(
    "files, message",
    [
        (
            {"skill.toml": "[runtime]\nmax_step = 3"},
            "skill.toml: runtime.max_step: unknown key (did you mean max_steps?)",
        ),
        ({"skill.toml": "[runtime]\nmax_steps = '3'"}, "skill.toml: runtime.max_steps: must be a valid integer"),
        ({"skill.toml": "[budget]\nwall_seconds = inf"}, "skill.toml: budget.wall_seconds: must be a finite number"),
        (
            {"skill.toml": "[runtime]\nrequire_tool = 'search'"},
            "runtime.require_tool: search is not one of runtime.tools",
        ),
        ({"skill.toml": "[runtime]\ntools = ['a', 'a']"}, "runtime.tools: a is listed twice"),
        (
            {"skill.toml": "[limits]\nrun_duration = 5"},
            "limits.run_duration: unknown limit (did you mean run_duration_ms?)",
        ),
        ({"skill.toml": "[limits]\nlocal_preflight_timeout_ms = 500"}, "can be set only in the host policy"),
        ({"skill.toml": "[budget]\ntokens = 1\ntokens = 2"}, "skill.toml: not valid TOML"),
        ({"ptc.json": '{"budget": {"tokens": 1, "tokens": 2}}'}, "ptc.json: budget.tokens: duplicate key"),
        ({"ptc.json": '{"limits": {"protocol_errors": 1.5}}'}, "limits.protocol_errors: must be a whole number"),
        ({"skill.toml": "\n"}, "skill.toml: is empty"),
        ({"skill.toml": "[budget]\ntokens =\xa05"}, "found a no-break space"),
        ({"ptc.json": '{"meta": {"name": “a”}}'}, "found a left double quotation mark"),
        ({"ptc.json": '{"meta": {},}'}, "trailing comma"),
        ({"ptc.json": '{"budget": {"tokens": "5"}}'}, 'must be a valid integer, not "5"'),
        ({"ptc.json": "[]"}, "ptc.json: must be a JSON object"),
        ({"ptc.json": '{"meta": {}}', "skill.toml": "[meta]"}, "ptc.json: meta: also in skill.toml"),
        ({"prompt.md": " \n"}, "prompt.md: missing or empty"),
        ({"skill.toml": "[workflow]"}, "workflow.entry: the bundle has no file 'workflow.py'"),
        ({"skill.toml": "[workflow]", "workflow.py": "x = 1\ndef ("}, "workflow.py, line 2"),
        ({"skill.toml": "[workflow]", "workflow.py": "def run(input): pass"}, "must define `async def run(input)`"),
        ({"config_schema.json": '{"type": 5}'}, "config_schema.json: type: not a valid JSON Schema"),
        ({"../outside": ""}, "not a file name inside the bundle"),
    ],
)
def test_a_fault_in_a_bundle_names_its_file_and_key(files, message):
    refusal = refusal_of(load_bundle, {"prompt.md": "Review."} | files, "name")
    assert refusal.code == "application/manifest_invalid"
    assert message in refusal.message


def test_files_saved_on_windows_make_the_same_bundle(tmp_path):
    for name, encoding, newline in ("unix", "utf-8", "\n"), ("windows", "utf-8-sig", "\r\n"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "skill.toml").write_text(MANIFEST, encoding, newline=newline)
        (tmp_path / name / "prompt.md").write_text("Prüfe\nden Code.\n", encoding, newline=newline)
    assert load_folder(tmp_path / "unix").digest == load_folder(tmp_path / "windows").digest


def test_a_workflow_s_entry_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / "outside.py").write_text("async def run(input): pass")
    (tmp_path / "bundle").mkdir()
    (tmp_path / "bundle" / "skill.toml").write_text('[workflow]\nentry = "../outside.py"')
    assert "has no file" in refusal_of(load_folder, tmp_path / "bundle").message


def test_settings_fill_the_prompt_once_and_as_text():
    schema = {"properties": {"tone": {"default": "calm"}, "team": {"type": "string"}, "extra": {}}}
    prompt = "{{config.team}} / {{ config.tone }} / {{config.extra}}"
    assert fill_prompt(prompt, schema, {"team": r"{{config.tone}} \1"}) == r"{{config.tone}} \1 / calm / "
    assert refusal_of(fill_prompt, prompt, schema, {"team": 5}).message.startswith("config.team:")
    assert "config.team: prompt.md uses it" in refusal_of(fill_prompt, prompt, None, {}).message


@pytest.mark.parametrize(
    "change, message",
    [
        ({"model": "opnai:gpt"}, "install.main.model: unknown provider opnai (did you mean openai?)"),
        ({"source": "llms"}, "install.main: needs source set to exactly 'llm' or 'mcp'"),
        ({"base_url": "localhost:8080"}, "install.main.base_url: must be an address that starts with http"),
        ({"base_url": "http://me:secret@host/"}, "must hold no user name or password"),
        ({"credential": "kay"}, "install.main.credential: no credential is called kay"),
        ({"params": {"n": 8}}, "install.main.params.n: is set by Planter"),
        (
            {"reservation_tariff": None},
            "install.main.reservation_tariff: must be set while limits.llm_cost_microusd is on",
        ),
        ({"usage_guarantees": {"tokens": True}}, "install.main.usage_guarantees.cost_currency"),
        (SERVER | {"tools": {"find": {}}}, "install.main.tools.find.effect: is required"),
        (SERVER | {"tools": {"find": {"as": "read_file", "effect": "read"}}}, "read_file is taken by Planter"),
    ],
)
def test_a_fault_in_the_host_document_names_its_key(change, message):
    main = change if "transport" in change else HOST["install"]["main"] | change
    refusal = refusal_of(parse_host, HOST | {"install": {"main": main}})
    assert (refusal.code, message in refusal.message, "secret" in refusal.message) == (
        "host/config_invalid",
        True,
        False,
    ), refusal


def damaged(text):
    def damage(start, length, junk):
        return text.encode()[:start] + junk + text.encode()[start + length :]

    junk = st.binary(max_size=4) | st.sampled_from([b"[" * 3000, b"1e999", b"9" * 5000, b'"\\ud800"', b"null", b"{}"])
    return st.builds(damage, st.integers(0, len(text)), st.integers(0, 20), junk)


@settings(max_examples=300)
@given(
    st.tuples(st.just("skill.toml"), damaged(MANIFEST))
    | st.tuples(
        st.just("ptc.json"), damaged(load_folder(SHIPPED_FOLDER / "parent").manifest.model_dump_json(by_alias=True))
    )
)
def test_bad_bytes_in_a_manifest_give_a_bundle_or_a_refusal(tmp_path_factory, file):
    folder = tmp_path_factory.mktemp("bundle")
    (folder / "prompt.md").write_text("Review.")
    (folder / file[0]).write_bytes(file[1])
    try:
        assert load_folder(folder).digest
    except Refusal as refusal:
        assert file[0] in refusal.message or "workflow.entry" in refusal.message


@settings(max_examples=300)
@given(damaged(json.dumps(HOST | {"install": HOST["install"] | {"docs": SERVER}})))
def test_bad_bytes_in_a_host_document_give_a_host_or_a_refusal(data):
    try:
        host = parse_host(data)
    except Refusal as refusal:
        assert refusal.code == "host/config_invalid"
    else:
        assert host.document() == {"limits": {}} | json.loads(data)
        assert parse_host(host.document()).model_dump() == host.model_dump()
