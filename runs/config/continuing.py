"""The terms of a run that takes up a stopped one: its prompt, program and model, under today's limits and rights."""

from dataclasses import replace

from runs.config import policy
from runs.config.prepare import Pinned, PinnedConfig, Prepared, SessionOptions, prepare_recipe, recipe_for, recipe_of
from runs.kernel.documents.host import default_alias
from runs.kernel.errors import Refusal
from runs.models import Run

NOT_THE_LATEST = "Only a session's latest run can be continued, and this one has been followed by another."


def why_not(run: Run) -> str | None:
    """Why the run cannot be continued, whatever today's settings are."""
    if run.is_live:
        return "This run has not ended."
    if run.is_whole:
        return "This run gave a whole answer, so there is nothing to continue."
    if hasattr(run, "outside"):
        return "This agent runs outside Planter, so only its own program can go on with it."
    if run.job is None:
        return "This run was stored before Planter kept transcripts, so its work cannot be taken up. Run it again."
    if run.session.choice.get("repl"):
        return "A REPL session cannot be continued."
    if run.session.runs.filter(after_seq__gt=run.after_seq).exists():
        return NOT_THE_LATEST
    return None


def prepare_continuing(run: Run, choice: SessionOptions) -> Prepared:
    """Raises `Refusal`. `choice` is the session's."""
    return prepare_recipe(continuing_recipe(run, choice))


def continuing_recipe(run: Run, choice: SessionOptions) -> PinnedConfig:
    if reason := why_not(run):
        raise Refusal("run/not_continuable", reason, 409)
    then, now = recipe_of(run.setup), recipe_for(choice)
    if then.place and (now.place is None or now.place.location != then.place.location):
        message = f"The workspace {then.place.name} now stands for other files than the run had worked on."
        raise Refusal("run/not_continuable", message, 409)
    installs = {name: _kept(each, now.installs[name]) for name, each in then.installs.items() if name in now.installs}
    return replace(
        now,
        root=_kept(then.root, now.root),
        installs=installs,
        read_only=then.read_only or now.read_only,
        default_model=_default_model(then),
    )


def _kept(then: Pinned, now: Pinned) -> Pinned:
    return replace(then, limits_from=None if now.version == then.version else now.version)


def _default_model(recipe: PinnedConfig) -> str | None:
    return recipe.default_model or default_alias(recipe.audience.models(policy.host_of(policy.revision(recipe.policy))))
