"""A well-behaved server on the official SDK, run as a program: over stdio, or with `http`, on a port that it prints."""

import asyncio
import json
import os
import socket
import sys

from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer


class Paged(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools, start = await self.list_tools(), int(params.cursor) if params and params.cursor else 0
        more = str(start + 3) if start + 3 < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + 3], next_cursor=more)


server = Paged("docs", instructions="Look a topic up before you answer.", log_level="ERROR")


@server.tool()
def lookup(topic: str, depth: int = 2) -> str:
    """Look a topic up."""
    return f"{topic} at depth {depth}"


@server.tool()
def refuse() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="No such page.")], is_error=True)


@server.tool()
def figures() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"pages": 3})


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG" * 25, format="png")


@server.tool(structured_output=False)
def repeat(times: int) -> str:
    return "x" * times


@server.tool()
async def nap(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "Rested."


@server.tool()
async def offers(ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return json.dumps(ctx.session.client_params.capabilities.model_dump(exclude_none=True))


@server.tool()
def token(ctx: Context) -> str:
    request = ctx.request_context.request
    return (request.headers.get("authorization", "") if request else os.environ["TOKEN"])[::-1]


if "http" in sys.argv:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(json_response="json" in sys.argv)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
else:
    server.run()
