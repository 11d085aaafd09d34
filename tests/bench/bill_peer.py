"""The peer for the bill, pydantic-ai. Run by its own Python: bill_peer.py MODEL_ORIGIN FOLDER on|off"""

import sys
from pathlib import Path

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

origin, folder, caching = sys.argv[1:]
claude = AnthropicModel("claude-haiku-4-5", provider=AnthropicProvider(base_url=origin, api_key="unused"))
reviewer = Agent(claude, model_settings={"anthropic_cache": caching == "on"})


@reviewer.tool_plain
def read_file(path: str) -> str:
    """Return a file's text."""
    return Path(folder, path).read_text()


print(reviewer.run_sync("Review every file.", usage_limits=UsageLimits(request_limit=None)).output)
