"""Whether a message goes on with a conversation, and that it never goes anywhere but where it was sent."""

from dataclasses import replace

from playground.menu import Menu
from runs.config.prepare import SessionOptions
from runs.kernel.errors import Refusal
from runs.models import Run, Session


def going_on(menu: Menu, session: Session) -> SessionOptions | None:
    """The session's choice with the picks that may change midway. None if the picks call for a new conversation."""
    before, now = SessionOptions(**session.choice), menu.choice
    was_drill = (before.model or "") in menu.drills
    if menu.is_workflow or menu.picks.drill or ((was_drill or menu.is_drill) and before.model != now.model):
        return None
    fixed = "tenant", "bundle", "workspace", "read_only", "visitor"
    if any(getattr(before, name) != getattr(now, name) for name in fixed):
        return None
    return replace(before, model=now.model, approve=now.approve, version=now.version)


def naming_the_lost_model(menu: Menu, latest: Run) -> Menu:
    """When the default model that answered has gone, the next default does not take its place unasked."""
    if menu.choice.model is None and latest.model and not menu.offers_model(latest.model):
        return menu.but(model=latest.model)
    return menu


def ensure_same_default(menu: Menu, shown: str) -> None:
    """`shown` is the default model that the page named."""
    if menu.choice.model is None and menu.default_model and shown != menu.default_model:
        message = f"The default model is now {menu.default_model}. Send again to use it, or choose another model."
        raise Refusal("playground/choose", message, 409)


def has_other_files(menu: Menu, latest: Run) -> bool:
    """Whether the workspace's name has been given to another folder or URL since the run."""
    then, now = latest.setup.recipe["place"], menu.places.get(menu.choice.workspace or "")
    return bool(then and now and then["name"] == now.name and then["location"] != now.location)
