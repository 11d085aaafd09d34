"""One connection pool for each event loop. The HTTP libraries load when the first pool is made."""

import asyncio

lazy from runs.kernel.providers.transport import Pool

_pools: dict[asyncio.AbstractEventLoop, Pool] = {}


async def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        # Loading them, and the trusted certificates, takes too long to do on the loop.
        make_pool = await asyncio.to_thread(lambda: Pool)
        if loop not in _pools:
            _pools[loop] = make_pool()
    return _pools[loop]


async def close_connections() -> None:
    """Close the running event loop's connection pool."""
    if pool := _pools.pop(asyncio.get_running_loop(), None):
        await pool.close()
