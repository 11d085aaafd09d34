"""The options of `planter models add`, and the model that they describe. No error repeats a key."""

import getpass
import os
import sys
from argparse import ArgumentParser
from typing import NoReturn

from django.core.exceptions import ValidationError

from console.views.fields import AmountField
from runs.config.cost_ceiling import FIRST_CEILING_MICROUSD
from runs.config.edit import Place
from runs.config.models import PRICES, priced
from runs.config.stray_keys import (
    HIDDEN,
    hide_if_named_secret,
    hide_keys,
    hide_unless_file,
    hide_unless_variable,
    variable_in,
)
from runs.kernel.documents.host import INVALID
from runs.kernel.documents.parsing import Fault, decode_text
from runs.kernel.documents.presets import PRESETS
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import dollars, parse_as
from runs.kernel.providers.prices import suggested_tariff
from runs.kernel.text import Json

_PRICE_OPTIONS = {name: f"--{name.removesuffix('_per_million').replace('_', '-')}-price" for name in PRICES}
_OPTIONS = _PRICE_OPTIONS | {
    "model": "PROVIDER:NAME",
    "alias": "--alias",
    "base_url": "--base-url",
    "context_tokens": "--context-tokens",
}
_NOT_SAVED = "Nothing was saved. To store a key, encrypted, use --key-stdin."


def add_to(add: ArgumentParser) -> None:
    add.add_argument("model", metavar="PROVIDER:NAME", help=f"the provider is one of {', '.join(PRESETS)}")
    add.add_argument("--alias", metavar="A", help="the name that bundles use (default: made from NAME)")
    add.add_argument("--base-url", metavar="URL", help="default: the provider's usual address, if it has one")
    add.add_argument("--context-tokens", metavar="N", type=count, help="the context's size, such as 32k")
    add.add_argument("--default", action="store_true", help="use it for bundles that name no model")
    add.add_argument("--replace", action="store_true", help="replace the alias's model, keeping who may use it")
    add.add_argument("--no-usage", action="store_true", help="its server reports no token counts")
    keys = add.add_argument_group("key and headers", "Default: the key is read from the provider's usual variable.")
    key = keys.add_mutually_exclusive_group()
    key.add_argument("--key-env", metavar="VAR", help="the name of the variable that holds the key")
    key.add_argument("--key-file", metavar="PATH", help="the file that holds the key")
    key.add_argument("--key-stdin", action="store_true", help="read the key from standard input, and store it")
    key.add_argument("--no-key", action="store_true", help="send no key")
    keys.add_argument("--header", metavar="NAME:TEXT", action="append", default=[], help="an extra header")
    keys.add_argument(
        "--header-env", metavar="NAME:VAR", action="append", default=[], help="one whose value is in a variable"
    )
    prices = add.add_argument_group("prices", "In USD per million tokens. Default: the list price, where it is known.")
    for name, option in _PRICE_OPTIONS.items():
        prices.add_argument(option, dest=name, type=price, metavar="USD")
    prices.add_argument(
        "--cost-ceiling",
        metavar="USD",
        help=f"the most that any run may spend, or none (the first paid model sets {dollars(FIRST_CEILING_MICROUSD)})",
    )


def count(text: str) -> int:
    return parse_as("count", text)


def price(text: str) -> float:
    return float(text.strip().removeprefix("$"))


def keep_keys_out_of_errors(parser: ArgumentParser) -> None:
    """argparse quotes whatever it could not place or read."""
    complain = parser.error

    def error(message: str) -> NoReturn:
        complain(" ".join(_word_without_key(word) for word in hide_keys(message).split(" ")))

    parser.error = error  # type: ignore[method-assign]


def refuse_stray_keys(options: Json) -> None:
    if HIDDEN in hide_unless_variable(options["key_env"] or ""):
        problem = "must be the name of a variable in capitals, such as OPENAI_API_KEY, and not the key itself"
        raise Refusal(INVALID, f"--key-env: {problem}. {_NOT_SAVED}")
    if HIDDEN in hide_unless_file(options["key_file"] or ""):
        raise Refusal(INVALID, f"--key-file: must be the path of a file, and not the key itself. {_NOT_SAVED}")
    texts = [(name, options[name] or "") for name in ("model", "alias", "base_url")]
    for name, text in [*texts, ("model", options["model"].partition(":")[2])]:
        if HIDDEN in hide_keys(text):
            raise Refusal(INVALID, f"{_OPTIONS[name]}: seems to hold a key. {_NOT_SAVED}")
    for name, text in _headers(options, "header").items():
        if HIDDEN in hide_if_named_secret(name, text):
            raise Refusal(INVALID, f"--header: {name} seems to hold a key. Put it in a variable, for --header-env.")
    for name, text in _headers(options, "header_env").items():
        if HIDDEN in hide_unless_variable(text):
            raise Refusal(INVALID, f"--header-env: {name} needs the name of a variable, and not the key itself.")


def entry_of(model: str, options: Json) -> Json:
    entry = {"source": "llm", "model": model.strip(), "usage_guarantees": {"tokens": not options["no_usage"]}}
    entry |= {key: options[key] for key in ("base_url", "default") if options[key]}
    if options["context_tokens"] is not None:
        entry["context_tokens"] = options["context_tokens"]
    if headers := _headers(options, "header"):
        entry["headers"] = headers
    typed = {name: options[name] for name in PRICES if options[name] is not None}
    listed = _list_tariff(model.strip(), options["base_url"])
    # The list's prices for the cache go with its own price for input.
    usual = {"output_per_million": listed.get("output_per_million")} if "input_per_million" in typed else listed
    return priced(entry, usual | typed, [listed])


def key_sources(model: str, options: Json) -> dict[Place, Json]:
    sources: dict[Place, Json] = {
        ("headers", name): {"env": variable_in(text)} for name, text in _headers(options, "header_env").items()
    }
    if source := _key_source(model, options):
        sources[()] = source
    return sources


def ceiling_in(text: str) -> int | None:
    if text.strip().lower() in ("none", "off"):
        return None
    try:
        microusd = AmountField("dollars").clean(text)
    except ValidationError:
        microusd = None
    if not microusd:
        raise Refusal(INVALID, "The cost ceiling must be an amount in dollars above 0, such as 5 or 0.25, or none.")
    return int(microusd)


def in_terms_of_options(fault: Fault, alias: str) -> str:
    if fault.path[:1] == ("credentials",):
        return f"The key's {fault.path[-1]} is empty."
    inside = fault.path[2:]
    if fault.path[1:2] != (alias,):
        return f"--cost-ceiling: {fault}"
    if inside == ("usage_guarantees", "tokens"):
        return "--no-usage: this host has a cost or token ceiling, so each model must report its token counts"
    if inside in (("usage_guarantees", "cost_currency"), ("reservation_tariff",)):
        return (
            "Under a cost ceiling each model needs prices, and this one has no known list price. Give --input-price "
            "and --output-price, 0 if it is free. Or take the ceiling off every run with --cost-ceiling none."
        )
    if inside[:1] == ("headers",):
        return f"The header {fault.path[3]}: {fault.problem}" if inside[1:] else f"--header: {fault.problem}"
    return f"{_OPTIONS.get(inside[-1], inside[-1]) if inside else '--alias'}: {fault.problem}"


def _word_without_key(word: str) -> str:
    bare = word.strip("'\"")
    return word.replace(bare, hide_keys(bare)) if bare else word


def _headers(options: Json, option: str) -> dict[str, str]:
    headers = {}
    for header in options[option]:
        name, colon, text = header.partition(":")
        if not colon or not text.strip() or HIDDEN in hide_keys(name):
            raise Refusal(INVALID, f"--{option.replace('_', '-')}: must be a name, a colon and a value")
        headers[name.strip()] = text.strip()
    return headers


def _list_tariff(model: str, address: str | None) -> Json:
    try:
        return suggested_tariff(model, address) or {}
    except ValueError:  # The host document's own check names what is wrong with the address.
        return {}


def _key_source(model: str, options: Json) -> Json | None:
    if options["key_stdin"]:
        key = (
            getpass.getpass("Key: ") if sys.stdin.isatty() else decode_text(sys.stdin.buffer.read(), "the key", INVALID)
        )
        if not key.strip() or not key.strip().isprintable():
            raise Refusal(INVALID, "--key-stdin: needs the key alone, on one line")
        return {"literal": key.strip()}
    if (file := options["key_file"]) is not None:
        return {"file": file and os.path.abspath(os.path.expanduser(file))}  # The server may start in another folder.
    if options["key_env"] is not None:
        return {"env": variable_in(options["key_env"])}
    preset = PRESETS.get(model.strip().partition(":")[0])
    return {"env": preset.key_variable} if preset and preset.key_variable and not options["no_key"] else None
