"""What the built-in tools share: lenient arguments, and failures that a model can act on."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from runs.kernel.documents.lenient import lenient_reader
from runs.kernel.documents.parsing import Fault, Section, validate
from runs.kernel.errors import CallFailed, UnusableCall
from runs.kernel.text import Json, cut
from runs.kernel.tools.base import Context, Effect, Output, Tool
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.listing import nearest
from runs.kernel.workspace.view import Missing, meant, shown

STRING, INTEGER = {"type": "string"}, {"type": "integer"}

type Action[T] = Callable[[OpenWorkspace, Context, Json], Awaitable[T]]


def without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


PathText = Annotated[str, Field(max_length=4096), AfterValidator(without_nul)]


class Arguments(Section):
    """Weak models send "3" for 3, so a value that converts without loss is taken."""

    model_config = ConfigDict(strict=False, coerce_numbers_to_str=True)


def built_in(
    name: str,
    description: str,
    effect: Effect,
    arguments: type[Arguments],
    properties: Json,
    action: Action[Output],
    preview: Action[str] | None = None,
) -> Tool:
    required = [key for key, field in arguments.model_fields.items() if field.is_required()]
    schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
    as_meant = lenient_reader(schema)

    def parse(args: Json) -> Json:
        try:
            return dict(vars(validate(arguments, as_meant(args))))
        except Fault as fault:
            usage = f"{name}({', '.join(key if key in required else key + '?' for key in properties)})"
            raise UnusableCall(f"{name} was not run. {cut(str(fault), 300)}. Call it as {usage}.") from None

    previewing = partial(_act, name, preview) if preview else None
    return Tool(name, description, schema, effect, parse, partial(_act, name, action), preview=previewing)


async def _act[T](name: str, action: Action[T], context: Context, args: Json) -> T:
    if context.workspace is None:
        raise CallFailed(f"{name} needs a workspace, and this session has none.")
    try:
        return await action(context.workspace, context, args)
    except OSError as error:
        raise CallFailed(await _explain(context.workspace, args.get("path", name), error)) from None


async def _explain(workspace: OpenWorkspace, path: str, error: OSError) -> str:
    message = f"{cut(path, 300)}: {error.strerror}."
    if isinstance(error, Missing):
        message += " Paths are relative to the workspace."
        if paths := await workspace.in_turns(nearest(workspace.view, meant(path))):
            message += f" Nearest: {', '.join(map(shown, paths))}"
    return message
