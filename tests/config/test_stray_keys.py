"""Telling a key from the settings among which it may be typed."""

import base64
import random
import string
import uuid

import pytest

from runs.config.stray_keys import HIDDEN, hide_if_named_secret, hide_keys, hide_unless_file, hide_unless_variable


def made_up_keys():
    chance = random.Random(7)
    for _ in range(50):
        yield chance.randbytes(16).hex()
        yield str(uuid.UUID(bytes=chance.randbytes(16)))
        yield "gsk_" + "".join(chance.choices(string.ascii_letters + string.digits, k=52))
        yield "".join(chance.choices(string.ascii_letters + string.digits, k=32))
        yield "".join(chance.choices(string.ascii_uppercase + string.digits, k=32))
        yield base64.b64encode(chance.randbytes(48)).decode()
        yield base64.urlsafe_b64encode(chance.randbytes(30)).decode()


@pytest.mark.parametrize("hide", [hide_keys, hide_unless_variable, hide_unless_file])
def test_a_random_key_is_hidden_in_any_field(hide):
    assert [key for key in made_up_keys() if hide(f" {key}") not in (HIDDEN, f" {HIDDEN}")] == []


@pytest.mark.parametrize("key", ["hunter2", "my_secret_pass", "token-abc123", "X7K2P9QM4T", "MY_API_KEY=letmein"])
def test_even_a_weak_key_is_no_variable_and_no_file(key):
    assert hide_unless_variable(key) == hide_unless_file(key) == HIDDEN


def test_the_names_of_variables_and_files_are_kept(monkeypatch):
    monkeypatch.setenv("setHere9x7", "a value")
    for name in ("OPENAI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "$GPT4O_KEY_2", "${K8S_TOKEN}", "my_key", "setHere9x7"):
        assert hide_unless_variable(name) == name
    for path in ("/run/secrets/openai", "~/.keys/not-made-yet", "key.txt"):
        assert hide_unless_file(path) == path


@pytest.mark.parametrize(
    "text, shown",
    [
        ("https://me:s3cret@host.test/v1", "https://me:[hidden]@host.test/v1"),
        ("https://letmein@host.test/v1", "https://[hidden]@host.test/v1"),
        ("https://host.test/v1?version=2&key=letmein", "https://host.test/v1?version=2&key=[hidden]"),
        ("https://host.test/mcp?tavilyApiKey=letmein&x=1", "https://host.test/mcp?tavilyApiKey=[hidden]&x=1"),
        ("server --api-key 'letmein' --fast", "server --api-key '[hidden]' --fast"),
        ("docker run -e WIKI_TOKEN=letmein wiki", "docker run -e WIKI_TOKEN=[hidden] wiki"),
        ("remote --header 'Authorization: Bearer letmein'", "remote --header 'Authorization: Bearer [hidden]'"),
        ("openai:sk-short-0123456789", "openai:[hidden]"),
    ],
)
def test_a_key_is_taken_out_and_the_rest_is_kept(text, shown):
    assert hide_keys(text) == hide_keys(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "claude-haiku-4-5-20251001",
        "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8",
        "TheBloke/CodeLlama34BInstructGGUF",
        "ft:gpt-4o-2024-08-06:acme::9AbC3xYz",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "/models/snapshots/0e9e39f249a16976918f6564b8830bc894c89659",
        "https://gateway.test/v1/0e9e39f249a16976918f6564b8830bc8/openai?api-version=2026-01-01",
        "uvx --from git+ssh://git@host.test/task-runner-for-everything server --max-tokens=4000",
        "server --token-file /run/secrets/wiki --api-key=$WIKI_KEY --secret ~/wiki.txt",
        "sh -c 'exec remote --header \"Authorization: Bearer $TOKEN\"'",
    ],
)
def test_ordinary_settings_are_kept(text):
    assert hide_keys(text) == text


def test_a_plain_value_is_hidden_when_its_name_says_that_it_is_a_secret():
    assert {hide_if_named_secret(name, "letmein") for name in ("WIKI_TOKEN", "x-api-key", "Authorization")} == {HIDDEN}
    assert {hide_if_named_secret(name, "4000") for name in ("MAX_TOKENS", "MONKEY", "TOKEN_FILE")} == {"4000"}
