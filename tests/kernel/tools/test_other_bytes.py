"""A write changes no byte that the model did not mean to change, and no secret reaches the model."""

import random
import re

import pytest

from runs.kernel.documents.host import Credential
from runs.kernel.documents.keyring import Keyring
from tests.kernel.workspace.desk import needs_sandbox, tree

TOKEN, OTHER_TOKEN = "ghp_" + "Zq7w" * 9, "glpat-" + "Kp3v" * 5
HOST_KEY = "k-9f2c41d07be3"
SETTINGS = f'first = ("{TOKEN}", 3)\nsecond = "{OTHER_TOKEN}"\nmodel = "{HOST_KEY}"\nretries = 1\n'


@pytest.fixture(autouse=True)
def host_key(desk):
    desk.keyring = Keyring({"key": Credential(literal=HOST_KEY)})


async def as_read(desk, path="f"):
    return "".join(f"{line}\n" for line in re.findall(r"(?m)^\d+\t(.*)", (await desk.read(path)).text))


async def change(desk, tool, old, new):
    if tool == "edit_file":
        return await desk.edit("f", old, new)
    return await desk.write("f", (await as_read(desk)).replace(old, new))


@pytest.mark.parametrize("tool", ["write_file", "edit_file"])
@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("// Crème brûlée à 4 €\nn = 3; // é – è\n", "cp1252"),
        ("// один\nn = 3 // раз два\n// пять\n", "cp1251"),
        ("// 表示\r\nn = 3 // ソフト\r\n", "shift_jis"),
        ("\ufeff' é\r\nn = 3\r\n", "utf-16-le"),
        ("\ufeff' 😀\nn = 3\n", "utf-16-be"),
        ("\ufeffn = 3\n", "utf-32-le"),
        ("a\r\n\r\n\nn = 3\nb\r\n\n", "utf-8"),
        ("n = 3\nno ending", "utf-8"),
        ("x\n" * 4100 + "a\0b n = 3\n", "utf-8"),
        ("n = 3 \ufffd [redacted]\n", "utf-8"),
        (f'f("{TOKEN}", n = 3, key="{HOST_KEY}", word="[redacted]")\n"{OTHER_TOKEN}"\n', "utf-8"),
    ],
    ids=range(11),
)
async def test_one_changed_word_is_all_that_changes(desk, monkeypatch, tool, text, codec):
    monkeypatch.setattr("runs.kernel.workspace.pages._TEXT_BYTES", 10**6)
    await desk.open({"f": text.encode(codec)}, writable=True)
    output = await change(desk, tool, "n = 3", "n = 5")
    assert (desk.copy / "f").read_bytes() == text.replace("n = 3", "n = 5").encode(codec), output.text
    assert not any(secret in output.detail["diff"] for secret in (TOKEN, OTHER_TOKEN, HOST_KEY))


@pytest.mark.parametrize("seed", range(20))
async def test_lines_that_a_rewrite_keeps_keep_their_bytes(desk, seed):
    chance = random.Random(seed)
    extras = [b"", b" caf\xe9", b" caf\xe8", b" \x80", b" " + TOKEN.encode(), b" " + HOST_KEY.encode()]
    lines = [b"<%d>%s%s" % (n, chance.choice(extras), chance.choice([b"\n", b"\r\n"])) for n in range(40)]
    await desk.open({"f": b"".join(lines)}, writable=True)
    wanted = (await as_read(desk)).splitlines(keepends=True)
    for index in chance.sample(range(40), 6):
        lines[index], wanted[index] = b"#" + lines[index], "#" + wanted[index]
    wanted.insert(chance.randrange(40), "added\n")
    assert (await desk.write("f", "".join(wanted))).ok
    assert re.sub(rb"added\r?\n", b"", (desk.copy / "f").read_bytes()) == b"".join(lines)


@pytest.mark.parametrize("tool", ["write_file", "edit_file"])
@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        ("café\n".encode("cp1252"), "caf\ufffd", "café", "not UTF-8"),
        ("café\n".encode("cp1252"), "caf\ufffd", "th\ufffd", "cannot be told"),
        ("é è\n".encode("cp1252"), "\ufffd \ufffd", "\ufffd", "cannot be told"),
        ("plain\n", "plain", "caf\ufffd", "cannot be told"),
        (SETTINGS, '"[redacted]"', '"mine"', "change or remove a masked secret"),
        (SETTINGS, 'first = ("[redacted:', 'first = ("', "change or remove a masked secret"),
        (SETTINGS, "retries = 1", 'copy = "[redacted]"', "cannot be stored"),
        ("plain\n", "plain", "[redacted:0a1b2c]", "cannot be stored"),
        ("a\n".encode("utf-16") + b"!", "a", "b", "damaged"),
    ],
    ids=range(9),
)
async def test_a_write_that_would_damage_the_file_is_refused(desk, tool, content, old, new, cause):
    await desk.open({"f": content}, writable=True)
    output = await change(desk, tool, old, new)
    assert not output.ok and cause in output.text
    assert tree(desk.copy) == tree(desk.folder)


async def test_lines_with_secrets_can_be_reordered_but_not_copied_to_another_file(desk):
    await desk.open({"f": SETTINGS}, writable=True)
    seen = await as_read(desk)
    assert not (await desk.write("new/copy", seen)).ok and not (desk.copy / "new").exists()
    assert (await desk.write("f", "".join(reversed(seen.splitlines(keepends=True))))).ok
    assert (desk.copy / "f").read_text().splitlines() == SETTINGS.splitlines()[::-1]


@pytest.mark.parametrize("key", ["lm-studio", "placeholder", "not-needed", "sk-no-key-required", "token-abc123"])
async def test_a_placeholder_key_is_an_ordinary_word(desk, key):
    desk.keyring = Keyring({"key": Credential(literal=key)})
    await desk.open({"f": f"{key}\n"}, writable=True)
    assert await as_read(desk) == desk.keyring.scrub(f"{key}\n") == f"{key}\n"


@pytest.mark.parametrize(
    "token",
    [
        *(TOKEN, OTHER_TOKEN, "AKIA" + "Q7" * 8, "sk-ant-api03-" + "x1-" * 31 + "AA", "sk-proj-" + "aB_3" * 30),
        *("xoxb-1234567890-" + "aB3" * 9, "sk_live_" + "aB3" * 8, "AIza" + "aB3-_" * 7, "hf_" + "aB" * 17),
    ],
    ids=lambda token: token[:6],
)
def test_a_token_is_masked_wherever_it_stands(token):
    for text in ("{}", 'é = "{}";', "KEY={} # 😀", "https://me:{}@host", '"a\\n{}"'):
        assert re.sub(r"\[redacted:\w{6}\]", "{}", Keyring({}).mask(text.format(token))) == text


def test_ordinary_code_is_not_masked():
    code = f"task-{'a1' * 20} sk-learn hf_hub_download npm_config_registry ASIA_PACIFIC sha256:{'ab' * 32} ghp_xxx"
    assert Keyring({}).mask(code) == code


async def test_no_cut_and_no_pattern_gives_away_part_of_a_secret(desk):
    await desk.open({"f": "x" * 15_780 + f" {TOKEN}\n", "g": f"needle {'y' * 220} {TOKEN} {HOST_KEY}\n"})
    assert "ghp_" not in (await desk.read("f")).text + await desk.text("search", pattern="needle")
    assert await desk.text("search", pattern="ghp_Z|k-9f") == "[No matches.]"


@needs_sandbox
async def test_a_command_neither_shows_a_secret_nor_stores_a_mask(desk):
    await desk.open({"f": "x" * 4980 + f" {TOKEN}\n" + "y" * 20_000}, writable=True)
    assert "Zq7w" not in (await desk.shell("grep --color=always -e q7 -e y f")).text
    assert "Nothing was run" in (await desk.shell("echo '[redacted]' > f")).text


async def test_utf16_is_read_page_by_page_and_searched(desk):
    await desk.open({"f": "".join(f"é {number}\r\n" for number in range(1, 30_001)).encode("utf-16")})
    assert (await desk.read("f", start=29_999)).text == "29999\té 29999\n30000\té 30000"
    assert await desk.text("search", pattern="^é (1|25000)$") == "f:1: é 1\nf:25000: é 25000"


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize(
    "pattern", ["f. n", r"f\W n", r"f\S n", "f[^a] n", r"f\pS n", "f\ufffd n", r"f\x{fffd}", "noir$"]
)
async def test_a_search_sees_a_byte_of_another_encoding_as_a_read_shows_it(desk, pattern, padding):
    await desk.open({"f": "café noir\r\n".encode("latin-1") + b"\n" * padding})
    assert await desk.text("search", pattern=pattern) == "f:1: caf\ufffd noir"


@pytest.mark.parametrize("place", [131_072 - 20, 131_072 - 8192 - 20])
async def test_a_secret_is_masked_where_a_very_long_line_is_divided(desk, place):
    await desk.open({"f": f"{' ' * place}{TOKEN}{' ' * 100_000}"})
    assert await desk.text("search", pattern="Zq7w") == "[No matches.]"
