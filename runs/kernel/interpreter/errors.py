"""How a program can end without a value."""

from typing import Literal

Resource = Literal["heap", "loops", "printing", "saving"]


class ProgramError(Exception):
    """It could not be parsed, raised an exception, or lost its worker. The message says where, if that is known."""


class Exhausted(Exception):
    """It passed one of its bounds. Nothing that it does can catch or imitate this."""

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self.resource = resource
