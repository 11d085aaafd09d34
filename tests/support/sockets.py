"""A page's WebSocket, opened with a person's cookies."""

from contextlib import asynccontextmanager

import aiohttp

FORBIDDEN = 4403


@asynccontextmanager
async def page_socket(person, path):
    origin = str(person.base_url).rstrip("/")
    headers = {"origin": origin, "cookie": "; ".join(f"{name}={value}" for name, value in person.cookies.items())}
    patience = aiohttp.ClientWSTimeout(ws_receive=20)
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(origin + path, headers=headers, timeout=patience) as socket,
    ):
        yield socket


async def read_to_the_end(socket):
    return "".join([message.data async for message in socket])
