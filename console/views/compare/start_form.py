"""The form that starts a comparison."""

from collections.abc import Sequence
from typing import Any

from django import forms

from console.views.compare.scope import Scope
from console.views.fields import AmountField
from runs.comparing import comparisons, task_sets, variants
from runs.comparing.comparisons import MOST_VARIANTS, Plan
from runs.comparing.tasks import TaskSpec
from runs.comparing.variants import VariantSpec
from runs.config import bundles, drafts, policy
from runs.config.prepare import places_for
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal
from runs.kernel.providers.drills import DRILLS
from runs.kernel.terms.terms import Audience
from runs.kernel.text import Json
from runs.models import BundleVersion, Variant

Choices = list[tuple[str, Any]]
MESSAGE, SET, AGAIN = "message", "set", "again"
_VERSIONS_LISTED = 10


class OpenChoice(forms.ChoiceField):
    """What is not on offer is refused later, with the reason."""

    def valid_value(self, value: str) -> bool:
        return True


def keep_in_sight(field: forms.Field, picked: str | None) -> None:
    """A browser would show the first choice in place of one that is not on offer, and send that."""
    assert isinstance(field, forms.ChoiceField)
    if picked and not forms.ChoiceField.valid_value(field, picked):
        field.choices = [(picked, f"{picked:.60} (not available)"), *field.choices]  # type: ignore[misc]


def prompt_field(number: int) -> forms.CharField:
    attributes = {"rows": 8, "class": "code", "aria-label": f"Prompt of {Variant(number=number).letter}"}
    return forms.CharField(required=False, strip=False, widget=forms.Textarea(attributes))


def workspace_choices(tenant: str | None) -> Choices:
    return [*((name, name) for name in places_for(tenant)), ("", "None")]


class StartForm(forms.Form):
    source = forms.ChoiceField(widget=forms.RadioSelect)
    message = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))
    set = OpenChoice(label="Tasks", required=False)
    workspace = OpenChoice(required=False, help_text="For a message, and for tasks that name no workspace.")
    repeats = forms.IntegerField(min_value=1, max_value=comparisons.MOST_REPEATS, help_text="Runs of each task.")
    concurrency = forms.IntegerField(
        label="Runs at once", min_value=1, max_value=comparisons.MOST_AT_ONCE, help_text="Few, for a local model."
    )
    cap = AmountField("dollars", label="Cost cap", help_text="For all the runs together.")

    def __init__(self, scope: Scope, data: Any, initial: Json, earlier_tasks: Sequence[TaskSpec] = ()) -> None:
        """`earlier_tasks` are those of a comparison that is being made again."""
        super().__init__(data, initial=initial)
        self._scope, self._earlier_tasks = scope, earlier_tasks
        self.set_sizes = task_sets.sets_for(scope.tenant)
        sources = [(MESSAGE, "One message"), (SET, "A set of tasks")]
        if earlier_tasks:
            sources.append((AGAIN, "The same tasks as before"))
        self._offer("source", sources)
        self._offer("set", [(name, f"{name} ({size:,})") for name, size in self.set_sizes.items()])
        self._offer("workspace", workspace_choices(scope.tenant))
        versions, models = self._versions(), model_choices(scope.tenant)
        for number in range(MOST_VARIANTS):
            unused = [("", "None")] if number else []
            self.fields[f"bundle{number}"] = OpenChoice(label="Bundle", required=not number, choices=unused + versions)
            self.fields[f"model{number}"] = OpenChoice(label="Model", required=False, choices=models)
            self.fields[f"prompt{number}"] = prompt_field(number)
        for name, field in self.fields.items():
            if isinstance(field, OpenChoice):
                keep_in_sight(field, self[name].value())

    def _offer(self, name: str, choices: Choices) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = choices

    def _versions(self) -> Choices:
        caller, tenant = self._scope.caller, self._scope.tenant
        asked = [VariantSpec.parse(self.initial.get(f"bundle{n}", "")).version for n in range(MOST_VARIANTS)]
        unlisted = [draft.version for draft in drafts.drafts_of(caller, tenant)]
        unlisted += BundleVersion.objects.filter(digest__in=asked).defer("files")
        groups: Choices = []
        for name, in_use in sorted(variants.offered_to(caller, tenant).items()):
            saved = bundles.versions_for(caller, tenant, name).exclude(id=in_use).defer("files")[:_VERSIONS_LISTED]
            others = dict.fromkeys([*(version for version in unlisted if version.name == name), *saved])
            groups.append((name, [(name, f"{name}, in use"), *map(_version_choice, others)]))
        return groups

    @property
    def variant_fields(self) -> list[Json]:
        return [
            {"number": number, "letter": Variant(number=number).letter}
            | {part: self[f"{part}{number}"] for part in ("bundle", "model", "prompt")}
            for number in range(MOST_VARIANTS)
        ]

    def plan(self) -> Plan:
        """Of a valid form. Raises `Refusal`."""
        given = self.cleaned_data
        return Plan(
            self._scope.tenant,
            self._tasks(),
            [spec for number in range(MOST_VARIANTS) if (spec := self._variant(number))],
            given["cap"],
            repeats=given["repeats"],
            concurrency=given["concurrency"],
            title={SET: given["set"], AGAIN: self.initial.get("title", "")}.get(given["source"], ""),
            workspace=given["workspace"] or None,
        )

    def _tasks(self) -> Sequence[TaskSpec]:
        given = self.cleaned_data
        if given["source"] == AGAIN:
            return self._earlier_tasks
        if given["source"] == SET:
            return task_sets.tasks_in(self._scope.tenant, given["set"])
        try:
            return [TaskSpec.parse({"message": given["message"]})]
        except Fault as fault:
            raise Refusal("request/invalid", f"The message {fault.problem}.") from None

    def _variant(self, number: int) -> VariantSpec | None:
        bundle, model, prompt = (self.cleaned_data[f"{part}{number}"] for part in ("bundle", "model", "prompt"))
        if not bundle and prompt.strip():
            raise Refusal("request/invalid", f"Variant {Variant(number=number).letter} has a prompt, but no bundle.")
        if not bundle:
            return None
        named = VariantSpec.parse(bundle)
        return VariantSpec(named.bundle, named.version, model or None, prompt if prompt.strip() else None)


def _version_choice(version: BundleVersion) -> tuple[str, str]:
    kind = "draft" if version.is_draft else "version"
    return (
        f"{version.name}@{version.digest}",
        f"{version.name}, {kind} {version.digest[:8]} of {version.created_at:%b %d}",
    )


def models_for(tenant: str | None) -> list[str]:
    return list(Audience(tenant).models(policy.host_in_force()))


def model_choices(tenant: str | None) -> Choices:
    drills = [(f"{DRILL_PREFIX}{name}", f"Drill: {drill.title}") for name, drill in DRILLS.items()]
    return [
        ("", "The bundle's own"),
        *((alias, alias) for alias in models_for(tenant)),
        ("Drills, which are free", drills),
    ]
