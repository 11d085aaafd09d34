import json
import sys
from typing import Any

from django.core.management.base import CommandParser

from console.management import base, model_options
from console.operations.doctor.findings import lines_of, on_one_line, side_by_side
from console.operations.migrate import prepare_database
from console.views.models.facts import Facts, facts_of, probe
from runs.access import OPERATOR
from runs.config.cost_ceiling import ceiling_in_words, ceiling_of, uncountable
from runs.config.hazards import unpriced_under_a_budget
from runs.config.models import ModelEdit, alias_for, bundles_naming
from runs.config.stray_keys import hide_keys
from runs.kernel.documents.host import INVALID, Host, default_alias
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.presets import PRESETS
from runs.kernel.errors import Refusal
from runs.kernel.providers.advice import suggested_names


class Command(base.Command):
    help = "List, add, remove or probe models, or set the cost ceiling of a run. With no action, list them."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action")
        model_options.add_to(actions.add_parser("add", help="install a model; nothing is sent to it"))
        actions.add_parser("default", help="make a model the default").add_argument("alias", metavar="ALIAS")
        ceiling = actions.add_parser("ceiling", help="set the most that any run may spend on models")
        ceiling.add_argument("amount", metavar="USD", help="such as 5 or 0.25, or none")
        remove = actions.add_parser("remove", help="remove a model, and its key if nothing else uses that")
        remove.add_argument("alias", metavar="ALIAS")
        remove.add_argument("--force", action="store_true", help="even if a bundle names it")
        doctor = actions.add_parser("doctor", help="probe a model with a few small calls, which its provider bills")
        doctor.add_argument("alias", metavar="ALIAS", nargs="?", help="default: the default model")
        doctor.add_argument("--json", action="store_true", dest="as_json")
        for each in (parser, *actions.choices.values()):
            model_options.keep_keys_out_of_errors(each)

    def handle(self, *, action: str | None, **options: Any) -> None:
        prepare_database()
        getattr(self, f"_{action or 'list'}")(ModelEdit(), **options)

    def _list(self, edit: ModelEdit, **_: Any) -> None:
        rows = [[on_one_line(cell) for cell in _row(facts)] for facts in facts_of(edit.host).values()]
        head = ["ALIAS", "MODEL", "ADDRESS", "KEY", "PER MILLION TOKENS", "FOR"]
        self.stdout.write(base.table([head, *rows]) if rows else _how_to_start())
        self._say(_about_the_ceiling(edit.host))
        self._mention_a_missing_default(edit)

    def _add(self, edit: ModelEdit, *, model: str, alias: str | None, replace: bool, **options: Any) -> None:
        model_options.refuse_stray_keys(options | {"model": model, "alias": alias})
        alias = alias or alias_for(model)
        entry, sources = model_options.entry_of(model, options), model_options.key_sources(model, options)
        is_installed = alias in edit.host.models
        if is_installed and not replace:
            raise Refusal(INVALID, f"{alias} is installed already. Choose another --alias, or pass --replace.")
        try:
            if is_installed:
                former = edit.entry(alias)
                entry = {key: former[key] for key in ("default", "tenants", "playground") if key in former} | entry
            else:
                edit.check_is_free(alias)
            if options["cost_ceiling"] is None:
                edit.put(alias, entry, sources)
            else:
                edit.put_with_ceiling(alias, entry, sources, model_options.ceiling_in(options["cost_ceiling"]))
        except Fault as fault:
            raise Refusal(INVALID, model_options.in_terms_of_options(fault, alias)) from None
        edit.save(OPERATOR.name, f"{'Replaced' if is_installed else 'Added'} the model {alias}")
        self._say(_receipt(facts_of(edit.host)[alias]))
        self._say(_about_the_ceiling(edit.host))
        self._say([f"Warning: {hazard}" for hazard in unpriced_under_a_budget(edit.host)])
        self._say([f"Check it with `planter models doctor {alias}`."])
        self._mention_a_missing_default(edit)

    def _default(self, edit: ModelEdit, *, alias: str, **_: Any) -> None:
        edit.make_default(alias)
        edit.save(OPERATOR.name, f"Made {alias} the default model")
        self.stdout.write(f"{alias} is the default.")

    def _ceiling(self, edit: ModelEdit, *, amount: str, **_: Any) -> None:
        microusd = model_options.ceiling_in(amount)
        if microusd and uncountable(edit.host):
            raise Refusal(INVALID, " ".join(_about_the_ceiling(edit.host)))
        try:
            edit.set_ceiling(microusd)
        except Fault as fault:
            raise Refusal(INVALID, str(fault)) from None
        edit.save(OPERATOR.name, "Changed the cost ceiling")
        self._say([ceiling_in_words(edit.host) or "Runs have no cost ceiling."])

    def _remove(self, edit: ModelEdit, *, alias: str, force: bool, **_: Any) -> None:
        edit.find(alias)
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

    def _say(self, lines: list[str]) -> None:
        for line in lines:
            self.stdout.write(on_one_line(line))

    def _mention_a_missing_default(self, edit: ModelEdit) -> None:
        if edit.host.models and not default_alias(edit.host.models):
            self.stdout.write("No model is the default. Choose one with `planter models default ALIAS`.")


def _how_to_start() -> str:
    return f"""\
No model is installed. Add one, then check it:

  planter models add openai:{next(iter(suggested_names("openai")), "NAME")}    (reads OPENAI_API_KEY)
  planter models add ollama:qwen3:8b    (a server on this machine)
  planter models doctor

Providers: {", ".join(PRESETS)}.
Or run `planter serve`, and open "Connect a model"."""


def _about_the_ceiling(host: Host) -> list[str]:
    if not (words := ceiling_in_words(host)):
        return []
    if ceiling_of(host):
        return [f"{words} Change it with `planter models ceiling USD`."]
    if uncountable(host):
        options = "--replace, --input-price and --output-price"
        return [f"{words} To get one, add that model again with {options}. A free one's prices are 0."]
    return [f"{words} Set one with `planter models ceiling USD`."]


def _row(facts: Facts) -> list[str]:
    return [
        f"{facts.alias} (default)" if facts.is_default else facts.alias,
        hide_keys(facts.model.model),
        facts.address,
        f"{facts.key} (missing)" if facts.key_is_missing else facts.key,
        facts.price,
        f"{facts.audience}, visitors" if facts.model.playground else facts.audience,
    ]


def _receipt(facts: Facts) -> list[str]:
    role = ", the default" if facts.is_default else ""
    price = f"Price per million tokens: {facts.price}." if facts.model.reservation_tariff else "It is unpriced."
    return [
        f"Installed {facts.model.model} at {facts.address} as {facts.alias}{role}.",
        _about_the_key(facts),
        price,
        *(f"Warning: {advice.detail} {advice.hint}" for advice in facts.advice),
    ]


def _about_the_key(facts: Facts) -> str:
    if facts.credential is None:
        return "It is sent no key."
    if facts.credential.literal:
        return "Its key is stored, encrypted."
    if not facts.key_is_missing:
        return f"Its key is read from {facts.key}."
    if facts.credential.env:
        return f"{facts.key} is not set here. Set it to the key in Planter's environment, before Planter starts."
    return f"{facts.key} does not exist. Put the key, alone, in that file."
