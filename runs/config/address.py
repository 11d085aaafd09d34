"""Where people reach this installation, for the links that commands print and notices hold."""

from django.conf import settings

DEFAULT_ADDRESS = "http://127.0.0.1:8787"


def remember_address(address: str) -> None:
    (settings.PLNT.home / "address").write_text(address)


def known_address() -> str:
    remembered = settings.PLNT.home / "address"
    return settings.PLNT.url or (remembered.read_text() if remembered.exists() else DEFAULT_ADDRESS)
