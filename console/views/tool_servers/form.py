"""The one form for a tool server's settings."""

from django import forms

from console.views.host_forms import rows
from console.views.host_forms.form import VERBATIM, HostForm, hidden_field, key_values, overlay, text_field
from console.views.tool_servers import tools
from console.views.tool_servers.command import command_line, words_of
from runs.config.stray_keys import hide_keys
from runs.config.tool_servers import ToolServerEdit
from runs.kernel.documents.parsing import Fault
from runs.kernel.text import Json
from runs.kernel.tool_servers import Offer, misdeclared

_FIELDS_OF = {"stdio": {"command", "cwd"}, "http": {"url"}}


class ToolServerForm(HostForm):
    key_place = ("transport",)
    rows_place = ("transport", "env")
    row_noun = "variable"
    where_keys_go = "A program takes a key as a secret under Variables, and an address under Key."

    alias = text_field("Name", required=True, error_messages={"required": "Give it a short name, such as wiki."})
    transport = forms.ChoiceField(
        label="Where it runs",
        choices=[("stdio", "A program on this machine"), ("http", "At an address")],
        widget=forms.RadioSelect,
    )
    command = forms.CharField(
        label="Command",
        required=False,
        widget=forms.Textarea(VERBATIM | {"rows": 2, "class": "code", "placeholder": "mcp-server-time"}),
        help_text="The program and its arguments. It runs as Planter's user, outside the sandbox. {workspace} "
        "stands for the session's workspace, whose hidden files, such as .env, the server then sees too.",
    )
    cwd = text_field("Folder", help_text="Where it starts. Blank: Planter's own folder.")
    url = text_field("Address", help_text="Of its streamable HTTP endpoint, which often ends in /mcp.")
    offers = hidden_field()
    lacking = hidden_field()

    def __init__(self, edit: ToolServerEdit, alias: str | None, values: Json, *, bound: bool) -> None:
        super().__init__(edit, alias, values, bound=bound)
        self.edit = edit
        self.offered = tools.offers_in(self.values)
        if alias:
            self.saved = first_values(edit, alias)
            del self.fields["alias"]
        for offer in self.offered:
            self.fields.update(tools.fields_of(offer.name))
            attributes = {"placeholder": self._usual_name(offer.name), "aria-label": f"Name of {offer.name} in bundles"}
            self.fields[tools.name_field(offer.name)].widget.attrs |= attributes
        self.fields["url"].widget.attrs["placeholder"] = "https://example.com/mcp"
        self.fields["tenants"].label = "Tenants that may use it"
        self.fields["key"].help_text += " It is sent as a bearer token."
        self.fields["key_env"].help_text = "Its name, not the key."

    @classmethod
    def _shown(cls, name: str, value: object, values: Json) -> object:
        if name.startswith(tools.name_field("")) and isinstance(value, str):
            return hide_keys(value)
        return super()._shown(name, value, values)

    @property
    def target_alias(self) -> str:
        return self.editing or self.cleaned_data["alias"]

    @property
    def uses_key(self) -> bool:
        return self.values.get("transport") == "http"

    @property
    def uses_rows(self) -> bool:
        return not self.uses_key

    @property
    def tool_rows(self) -> list[Json]:
        lacking = self._lacking()
        return [
            {
                "offer": offer,
                "is_lacking": offer.name in lacking,
                "effect": self[tools.effect_field(offer.name)],
                "chosen": self.values.get(tools.effect_field(offer.name)) or "",
                "name": self[tools.name_field(offer.name)],
            }
            for offer in self.offered
        ]

    @property
    def warnings(self) -> list[str]:
        server = self.edit.find(self.target_alias)
        warnings = misdeclared(server, self.offered)
        if lacking := [remote for remote in self._lacking() if remote in server.tools]:
            warnings.append(f"The server has no {', '.join(lacking)}. Runs that ask for that will fail.")
        if not server.tools:
            warnings.append("No tool is chosen, so no bundle can use this server. Check lists its tools.")
        return warnings

    def unused_fields(self) -> set[str]:
        return super().unused_fields() | _FIELDS_OF["stdio" if self.uses_key else "http"]

    def apply(self) -> None:
        if not self.editing:
            self.edit.check_is_free(self.target_alias)
        try:
            transport = self._address() if self.uses_key else self._program()
        except forms.ValidationError as error:
            self.add_error("command", error)
            return
        tenants = self.cleaned_data["tenants"]
        if sorted(tenants) == sorted(self.former.get("tenants", [])):
            tenants = self.former.get("tenants")
        shown = {"source": "mcp", "transport": transport, "tools": self._tools(), "tenants": tenants}
        self.edit.put(self.target_alias, overlay(self.former, shown), self.key_sources())

    def field_for(self, path: tuple[str, ...]) -> str | None:
        return tools.name_field(path[1]) if path[:1] == ("tools",) and path[1:] else super().field_for(path)

    def place(self, fault: Fault) -> None:
        if fault.path == ("install",):
            self.add_error(None, f"Each tool needs a name of its own, among all servers, but {fault.problem}.")
        else:
            super().place(fault)

    def _address(self) -> Json:
        was = self.former.get("transport", {}).get("type", "stdio")
        return {"type": "http" if was == "stdio" else was, "url": self.cleaned_data["url"]}

    def _program(self) -> Json:
        line = self.cleaned_data["command"].replace("\r\n", "\n")
        if line and line == self.saved.get("command"):
            program = {key: value for key, value in self.former["transport"].items() if key in ("command", "args")}
        else:
            command, *args = words_of(line)
            program = {"command": command, "args": args}
        return overlay(
            {"type": "stdio"} | program, {"cwd": self.cleaned_data["cwd"] or None, "env": self.named_table()}
        )

    def _tools(self) -> Json:
        chosen = {}
        for remote in (offer.name for offer in self.offered):
            if effect := self.cleaned_data[tools.effect_field(remote)]:
                typed = self.cleaned_data[tools.name_field(remote)]
                usual = self._usual_name(remote)
                changes = {"as": typed or (None if usual == remote else usual), "effect": effect}
                chosen[remote] = overlay(self.former.get("tools", {}).get(remote, {}), changes)
        return chosen

    def _usual_name(self, remote: str) -> str:
        return self.edit.name_for(self.editing or self.values.get("alias", "").strip(), remote)

    def _lacking(self) -> list[str]:
        """The chosen tools that the last check did not find."""
        return [offer.name for offer in tools.offers_in({"offers": self.values.get("lacking")})]


def first_values(edit: ToolServerEdit, alias: str | None) -> Json:
    values = {"based_on": edit.revision.number, "transport": "stdio", "key_from": "none"}
    if alias is None:
        return values
    server, entry, sources = edit.find(alias), edit.entry(alias), edit.key_sources(alias)
    transport = entry["transport"]
    values |= tools.values_of(entry["tools"]) | {"tenants": server.tenants}
    if transport["type"] != "stdio":
        return values | key_values(sources.get(("transport",), {})) | {"transport": "http", "url": transport["url"]}
    values |= rows.values_of(transport.get("env", {}), ("transport", "env"), sources)
    return values | {"command": command_line(transport), "cwd": transport.get("cwd")}


def after_a_check(values: Json, offers: list[Offer]) -> Json:
    found = {offer.name for offer in offers}
    values = values | {"offers": tools.encoded(offers[: tools.MOST_TOOLS])}
    return values | {"lacking": tools.encoded([each for each in tools.offers_in(values) if each.name not in found])}
