"""The runtime: plain asyncio, no Django. `run.Run` is the way in."""
