import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from console.operations import reference
from runs.kernel.documents.host import parse_host
from runs.kernel.documents.manifest import parse_manifest
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from tests.support.rig import PRICED, host_document

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
HOST, MANIFEST = Draft202012Validator(reference.host_schema()), Draft202012Validator(reference.manifest_schema())
MODEL = {"source": "llm", "model": "openai:gpt-5-mini"}
STDIO = {"type": "stdio", "command": "docs", "args": ["-q"], "env": {"A": "b", "TOKEN": {"credential": "key"}}}


def server(transport, **tools):
    return {"source": "mcp", "transport": transport, "tools": tools, "tenants": ["acme"]}


def test_the_generated_files_are_current():
    stale = [path.name for path, text in reference.generated_files(ROOT / "docs").items() if path.read_text() != text]
    assert stale == [], "run `make generated`"


def test_the_command_mends_a_stale_page_and_keeps_its_prose(tmp_path):
    (tmp_path / "limits.md").write_text(PAGE.replace("| 30 min |", "| 31 min |"))
    reference.main([str(tmp_path)])
    assert (tmp_path / "limits.md").read_text() == PAGE
    for path in (tmp_path / "schemas/ptc.schema.json", tmp_path / "schemas/ptc-host.schema.json"):
        Draft202012Validator.check_schema(json.loads(path.read_text()))


def test_the_page_names_every_limit_and_every_refusal_of_one():
    codes = re.findall(r"application/\w+", (ROOT / "runs/kernel/terms/resolve.py").read_text())
    assert [name for name in (*CATALOG, *codes) if f"| `{name}` |" not in PAGE] == []
    assert f"{len(CATALOG)} limits" in PAGE


@pytest.mark.parametrize("path", sorted(ROOT.glob("runs/bundles/*/skill.toml")), ids=lambda path: path.parent.name)
def test_the_schema_accepts_a_shipped_bundle(path):
    MANIFEST.validate(tomllib.loads(path.read_text()))


def test_schema_and_loader_accept_a_full_host_document_and_the_page_s_example():
    servers = {
        "local": server(STDIO, lookup={"as": "docs_lookup", "effect": "read"}),
        "remote": server(
            {"type": "http", "url": "https://example.com/mcp", "credential": "a"}, put={"effect": "write"}
        ),
        "streamed": server({"type": "streamable_http", "url": "http://example.com"}),
    }
    full = host_document(
        "http://example.com:8080/v1",
        {name: limit.maximum for name, limit in CATALOG.items()},
        servers,
        {"a": {"env": "A"}, "b": {"file": "/b"}},
        params={"max_tokens": 9, "temperature": 0.2},
        ceilings={"request_timeout_ms": 500},
        **PRICED,
    )
    for document in full, json.loads(re.search(r"```json(.*?)```", PAGE, re.S)[1]):
        HOST.validate(document)
        HOST.validate(parse_host(document).document())


@pytest.mark.parametrize(
    "fault",
    [
        {"install": None},
        {"limit": {}},
        {"limits": {"run_duration": 1}},
        {"limits": {"run_duration_ms": "30 s"}},
        {"limits": {"normal_event_count": 2}},
        {"credentials": {"a": {}}},
        {"credentials": {"a": {"env": "A", "file": "/a"}}},
        {"install": {"no name": MODEL}},
        {"install": {"drill": MODEL}},
        {"install": {"a": MODEL | {"source": "other"}}},
        {"install": {"a": MODEL | {"model": "nobody:x"}}},
        {"install": {"a": MODEL | {"model": "openai:"}}},
        {"install": {"a": MODEL | {"base_url": "ftp://example.com"}}},
        {"install": {"a": MODEL | {"base_url": "http://me:secret@example.com"}}},
        {"install": {"a": MODEL | {"params": {"messages": []}}}},
        {"install": {"a": server({"type": "stdio"})}},
        {"install": {"a": server({"type": "stdio", "command": "x"}, lookup={})}},
    ],
    ids=str,
)
def test_the_host_schema_rejects_what_the_loader_rejects(fault):
    document = {"install": {}} | fault
    with pytest.raises(Refusal):
        parse_host(document)
    assert not HOST.is_valid(document)


@pytest.mark.parametrize(
    "manifest",
    [
        {"runtimes": {}},
        {"meta": {"name": "no name"}},
        {"runtime": {"max_steps": 0}},
        {"runtime": {"tools": ["search", "search"]}},
        {"budget": {"wall_seconds": "1"}},
        {"limits": {"local_preflight_timeout_ms": 500}},
        {"limits": {"protocol_errors": True}},
        {"events": {"policy": "secret"}},
        {"missions": {"no name": {}}},
    ],
    ids=str,
)
def test_the_manifest_schema_rejects_what_the_loader_rejects(manifest):
    with pytest.raises(Refusal):
        parse_manifest({"ptc.json": json.dumps(manifest)})
    assert not MANIFEST.is_valid(manifest)
