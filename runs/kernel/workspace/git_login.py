"""A login that is written in a git URL, handed to git by its environment: every user can read a command line."""

import re
from urllib.parse import unquote

_WITH_LOGIN = re.compile(r"(?P<scheme>https?://)(?P<login>[^/]*)@(?P<host>[^/@]+)(?P<path>.*)")
_HELPER = """!f() { if [ "$1" = get ]; then printf 'password=%s\\n' "$PLNT_GIT_PASSWORD"; fi; }; f"""


def split_login(url: str) -> tuple[str, dict[str, str]]:
    """The URL without it, and the variables that offer it to that host alone."""
    if not (parts := _WITH_LOGIN.fullmatch(url)):
        return url, {}
    user, _, password = parts["login"].partition(":")
    origin = parts["scheme"] + parts["host"]
    settings = [("username", unquote(user))]
    if password:
        settings.append(("helper", ""))  # Sets aside the operator's own helpers, which otherwise come first.
    settings.append(("helper", _HELPER))
    variables = {"PLNT_GIT_PASSWORD": unquote(password), "GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{index}"] = f"credential.{origin}.{key}"
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return origin + parts["path"], variables
