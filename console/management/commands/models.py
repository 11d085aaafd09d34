import json
import os
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.operations.doctor.findings import lines_of, on_one_line, side_by_side
from console.operations.migrate import prepare_database
from console.views.models.facts import Facts, facts_of, probe
from runs.access import OPERATOR
from runs.config.models import ModelEdit, alias_for, bundles_naming, priced
from runs.kernel.documents.host import INVALID, default_alias
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.presets import PRESETS
from runs.kernel.errors import Refusal
from runs.kernel.providers.prices import suggested_tariff
from runs.kernel.text import Json

EMPTY = f"""\
No model is installed. Add one, then check it:

  planter models add openai:gpt-5-mini    (reads OPENAI_API_KEY)
  planter models add ollama:qwen3:8b      (a server on this machine)
  planter models doctor

Providers: {", ".join(PRESETS)}.
Or run `planter serve`, and open "Connect a model"."""
_PRICES = {
    "input_per_million": "--input-price",
    "output_per_million": "--output-price",
    "cached_input_per_million": "--cached-input-price",
    "cache_write_per_million": "--cache-write-price",
}
_OPTIONS = _PRICES | {
    "model": "PROVIDER:NAME",
    "base_url": "--base-url",
    "credential": "--key-env",
    "env": "--key-env",
    "file": "--key-file",
}


class Command(base.Command):
    help = "List, add, remove or probe models. With no action, list them."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action")
        _add_options(actions.add_parser("add", help="install a model; nothing is sent to it"))
        actions.add_parser("default", help="make a model the default").add_argument("alias", metavar="ALIAS")
        remove = actions.add_parser("remove", help="remove a model, and its key if nothing else uses that")
        remove.add_argument("alias", metavar="ALIAS")
        remove.add_argument("--force", action="store_true", help="even if a bundle names it")
        doctor = actions.add_parser("doctor", help="probe a model with a few small calls, which its provider bills")
        doctor.add_argument("alias", metavar="ALIAS", nargs="?", help="default: the default model")
        doctor.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *, action: str | None, **options: Any) -> None:
        prepare_database()
        getattr(self, f"_{action or 'list'}")(ModelEdit(), **options)

    def _list(self, edit: ModelEdit, **_: Any) -> None:
        rows = [[on_one_line(cell) for cell in _row(facts)] for facts in facts_of(edit.host).values()]
        head = ["ALIAS", "MODEL", "ADDRESS", "KEY", "PER MILLION TOKENS", "FOR"]
        self.stdout.write(base.table([head, *rows]) if rows else EMPTY)
        self._mention_a_missing_default(edit)

    def _add(self, edit: ModelEdit, *, model: str, alias: str | None, replace: bool, **options: Any) -> None:
        alias = alias or alias_for(model)
        entry, is_installed = _entry(model, options), alias in edit.host.models
        if is_installed and not replace:
            raise Refusal(INVALID, f"{alias} is installed already. Choose another --alias, or pass --replace.")
        if is_installed:
            former = edit.entry(alias)
            entry = {key: former[key] for key in ("default", "tenants", "playground") if key in former} | entry
        try:
            (edit.put if is_installed else edit.add)(alias, entry, _key_source(model, options))
        except Fault as fault:
            raise Refusal(INVALID, _in_terms_of_options(fault)) from None
        edit.save(OPERATOR.name, f"{'Replaced' if is_installed else 'Added'} the model {alias}")
        self.stdout.write("\n".join(map(on_one_line, _receipt(facts_of(edit.host)[alias]))))
        self._mention_a_missing_default(edit)

    def _default(self, edit: ModelEdit, *, alias: str, **_: Any) -> None:
        edit.make_default(alias)
        edit.save(OPERATOR.name, f"Made {alias} the default model")
        self.stdout.write(f"{alias} is the default.")

    def _remove(self, edit: ModelEdit, *, alias: str, force: bool, **_: Any) -> None:
        edit.remove(alias)
        if not force and (bundles := bundles_naming(alias)):
            message = f"These bundles name {alias}, and would be refused without it: {', '.join(bundles)}."
            raise Refusal("host/model_in_use", f"{message} Change their runtime.model, or pass --force.")
        edit.save(OPERATOR.name, f"Removed the model {alias}")
        self.stdout.write(f"Removed {alias}. Live runs keep it until they end.")
        self._mention_a_missing_default(edit)

    def _doctor(self, edit: ModelEdit, *, alias: str | None, as_json: bool, **_: Any) -> None:
        if not (alias := alias or default_alias(edit.host.models)):
            message = "No model is installed. Add one with `planter models add PROVIDER:NAME`."
            if edit.host.models:
                message = f"No model is the default. Name one of {', '.join(edit.host.models)}."
            raise Refusal("application/model_unavailable", message)
        model = edit.find(alias)
        if not as_json:
            self.stdout.write(on_one_line(f"Probing {alias} ({model.model}). A model that must load can take minutes."))
            self.stdout.flush()
        [report] = side_by_side([probe(edit.with_secrets(), alias)])
        if as_json:
            self.stdout.write(json.dumps(report.json(), indent=2))
        else:
            verdict = "works" if report.ok else "failed the check"
            self.stdout.write(f"\n{lines_of(report.checks, self.style)}\n\n{alias} {verdict}.")
        if not report.ok:
            sys.exit(1)

    def _mention_a_missing_default(self, edit: ModelEdit) -> None:
        if edit.host.models and not default_alias(edit.host.models):
            self.stdout.write("No model is the default. Choose one with `planter models default ALIAS`.")


def _add_options(add: ArgumentParser) -> None:
    add.add_argument("model", metavar="PROVIDER:NAME", help=f"the provider is one of {', '.join(PRESETS)}")
    add.add_argument("--alias", metavar="A", help="the name that bundles use (default: made from NAME)")
    add.add_argument("--base-url", metavar="URL", help="default: the provider's usual address")
    key = add.add_mutually_exclusive_group()
    key.add_argument("--key-env", metavar="VAR", help="the variable that holds the key (default: the usual one)")
    key.add_argument("--key-file", metavar="PATH", help="the file that holds the key")
    key.add_argument("--no-key", action="store_true", help="send no key")
    add.add_argument("--default", action="store_true", help="use it for bundles that name no model")
    add.add_argument("--replace", action="store_true", help="replace the alias's model, keeping who may use it")
    add.add_argument("--no-usage", action="store_true", help="its server reports no token counts")
    prices = add.add_argument_group("prices", "In USD per million tokens. Default: the list price, where it is known.")
    for name, option in _PRICES.items():
        prices.add_argument(option, dest=name, type=float, metavar="USD")


def _entry(model: str, options: Json) -> Json:
    entry = {"source": "llm", "model": model.strip(), "usage_guarantees": {"tokens": not options["no_usage"]}}
    entry |= {key: options[key] for key in ("base_url", "default") if options[key]}
    typed = {name: options[name] for name in _PRICES if options[name] is not None}
    listed = suggested_tariff(model.strip()) or {}
    if "input_per_million" in typed:  # The list's prices for the cache go with its own price for input.
        listed = {"output_per_million": listed.get("output_per_million")}
    return priced(entry, listed | typed)


def _key_source(model: str, options: Json) -> Json | None:
    if (file := options["key_file"]) is not None:
        return {"file": file and os.path.abspath(os.path.expanduser(file))}  # The server may start in another folder.
    if options["key_env"] is not None:
        return {"env": options["key_env"]}
    preset = PRESETS.get(model.strip().partition(":")[0])
    return {"env": preset.key_variable} if preset and preset.key_variable and not options["no_key"] else None


def _in_terms_of_options(fault: Fault) -> str:
    inside = fault.path[2:]
    if inside == ("usage_guarantees", "tokens"):
        return "--no-usage: this host has a cost or token ceiling, so each model must report its token counts"
    if inside in (("usage_guarantees", "cost_currency"), ("reservation_tariff",)):
        return "This host has a cost ceiling, and no list price is known. Give --input-price and --output-price."
    return f"{_OPTIONS.get(inside[-1], inside[-1]) if inside else '--alias'}: {fault.problem}"


def _row(facts: Facts) -> list[str]:
    return [
        facts.alias + " (default)" * facts.is_default,
        facts.model.model,
        facts.address,
        facts.key + " (missing)" * facts.key_is_missing,
        facts.price,
        facts.audience + ", visitors" * facts.model.playground,
    ]


def _receipt(facts: Facts) -> list[str]:
    lines = [f"Installed {facts.model.model} at {facts.address} as {facts.alias}{', the default' * facts.is_default}."]
    if facts.credential and facts.credential.env and facts.key_is_missing:
        lines.append(f"{facts.key} is not set here. Set it to the key in Planter's environment, before Planter starts.")
    elif facts.key_is_missing:
        lines.append(f"{facts.key} does not exist. Put the key, alone, in that file.")
    else:
        lines.append(f"Its key is read from {facts.key}." if facts.credential else "It is sent no key.")
    if facts.model.reservation_tariff:
        lines.append(f"Price per million tokens: {facts.price}.")
    else:
        lines.append("It is unpriced. For a cost ceiling, add it with --replace, --input-price and --output-price.")
    return [*lines, f"Check it with `planter models doctor {facts.alias}`."]
