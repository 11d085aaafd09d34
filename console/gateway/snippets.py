"""What to paste into each client, for this server's address and one of the tenant's models."""

from string import Template
from typing import NamedTuple

from runs.gateway.terms import Offer
from runs.kernel.gateway.asked import Wire
from runs.kernel.gateway.outgoing import wires_of

_OPENAI = """\
import os
from openai import OpenAI

client = OpenAI(base_url="$origin/v1", api_key=os.environ["PLANTER_KEY"])
reply = client.chat.completions.create(model="$model", messages=[{"role": "user", "content": "Hello!"}])
print(reply.choices[0].message.content)"""
_OPENAI_RESPONSES = """\
import os
from openai import OpenAI

client = OpenAI(base_url="$origin/v1", api_key=os.environ["PLANTER_KEY"])
print(client.responses.create(model="$model", input="Hello!").output_text)"""
_ANTHROPIC = """\
import os
from anthropic import Anthropic

client = Anthropic(base_url="$origin", api_key=os.environ["PLANTER_KEY"])
reply = client.messages.create(model="$model", max_tokens=1024, messages=[{"role": "user", "content": "Hello!"}])
print(reply.content[-1].text)"""
_PYDANTIC_AI = """\
import os
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(base_url="$origin/v1", api_key=os.environ["PLANTER_KEY"])
agent = Agent(OpenAIChatModel("$model", provider=provider))
print(agent.run_sync("Hello!").output)"""
_PYDANTIC_AI_ANTHROPIC = """\
import os
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

provider = AnthropicProvider(base_url="$origin", api_key=os.environ["PLANTER_KEY"])
agent = Agent(AnthropicModel("$model", provider=provider))
print(agent.run_sync("Hello!").output)"""
_LANGCHAIN = """\
import os
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="$model", base_url="$origin/v1", api_key=os.environ["PLANTER_KEY"])
print(model.invoke("Hello!").text)"""
_LANGCHAIN_ANTHROPIC = """\
import os
from langchain_anthropic import ChatAnthropic

model = ChatAnthropic(model="$model", base_url="$origin", api_key=os.environ["PLANTER_KEY"])
print(model.invoke("Hello!").text)"""
_CURL = """\
curl $origin$route \\
  -H "Authorization: Bearer $PLANTER_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{"model": "$model", $rest}'"""
_HELLO = '"messages": [{"role": "user", "content": "Hello!"}]'

# Each client's ways, the best first.
_CLIENTS: dict[str, dict[Wire, str]] = {
    "curl": {
        "chat_completions": Template(_CURL).safe_substitute(route="/v1/chat/completions", rest=_HELLO),
        "messages": Template(_CURL).safe_substitute(route="/v1/messages", rest=_HELLO),
        "responses": Template(_CURL).safe_substitute(route="/v1/responses", rest='"input": "Hello!"'),
    },
    "OpenAI SDK": {"chat_completions": _OPENAI, "responses": _OPENAI_RESPONSES},
    "Anthropic SDK": {"messages": _ANTHROPIC},
    "pydantic-ai": {
        "chat_completions": _PYDANTIC_AI,
        "messages": _PYDANTIC_AI_ANTHROPIC,
        "responses": _PYDANTIC_AI.replace("OpenAIChatModel", "OpenAIResponsesModel"),
    },
    "LangChain": {
        "chat_completions": _LANGCHAIN,
        "messages": _LANGCHAIN_ANTHROPIC,
        "responses": _LANGCHAIN.replace('"$model", ', '"$model", use_responses_api=True, '),
    },
}


class Snippet(NamedTuple):
    client: str
    code: str | None  # None: the tenant has no model in a protocol that this client speaks.


def snippets_for(offer: Offer, origin: str) -> list[Snippet]:
    """On the default model wherever the client can speak to it."""
    aliases = sorted(offer.models, key=lambda alias: not offer.models[alias].default)

    def code_for(ways: dict[Wire, str]) -> str | None:
        for alias in aliases:
            for wire, code in ways.items():
                if wire in wires_of(offer.models[alias]):
                    return Template(code).safe_substitute(origin=origin, model=alias)
        return None

    return [Snippet(client, code_for(ways)) for client, ways in _CLIENTS.items()]
