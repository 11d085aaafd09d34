"""The runtime: plain asyncio, no Django. `run.RunTask` is the way in."""
