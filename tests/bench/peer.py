"""The peer, Agno AgentOS, with the same one tool. Run by its own Python: peer.py MODEL_URL FOLDER each-step|at-end"""

import os
import socket
import sys
from pathlib import Path

os.environ["AGNO_TELEMETRY"] = "false"
sys.path.pop(0)  # This folder's modules have common names.

import openai
import uvicorn
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.job_queue.config import QueueConfig
from agno.models.openai import OpenAIChat
from agno.os import AgentOS

model_url, folder, saves = sys.argv[1:]


async def read_file(path: str) -> str:
    """Return a file's text."""
    return Path(folder, path).read_text()


storage = SqliteDb(db_file=f"{folder}/peer-{saves}.sqlite3")
saving = {"checkpoint": "tool-batch", "store_events": True} if saves == "each-step" else {}
# Its quickest set-up: aiohttp under its client, and no cap on runs at once.
client = openai.AsyncOpenAI(base_url=model_url, api_key="unused", http_client=openai.DefaultAioHttpClient())
reader = Agent(id="reader", model=OpenAIChat(id="m", async_client=client), tools=[read_file], db=storage, **saving)
app = AgentOS(
    agents=[reader], db=storage, queue=QueueConfig(max_concurrency=0), telemetry=False, tracing=False
).get_app()
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])
