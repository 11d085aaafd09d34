"""One row per provider: its protocol, address and habits."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

OLLAMA_CONTEXT_TOKENS = 16_384  # Its own default, 4,096, does not hold one page of a file and a reply.

Protocol = Literal["responses", "chat_completions", "messages", "ollama"]


class Forcing(IntEnum):
    """Ways to ask for one tool, from the weakest."""

    NONE = 0
    REQUIRED = 1  # Some tool is required, and that one alone is offered.
    NAMED = 2


@dataclass(frozen=True)
class Preset:
    title: str
    protocol: Protocol
    base_url: str | None
    key_variable: str | None = None  # Where its users usually keep the key. None: it needs no key.
    address_example: str | None = None  # Where each customer has an address of their own.
    listed_as: str | None = None  # Its name in the price list.
    forcing: Forcing = Forcing.NAMED  # The way to try first.
    cap_field: str = "max_tokens"  # In chat completions.
    keeps_connections: bool = True
    cache_key_field: str | None = None
    # The fixes that hints name, mostly for a server that people run themselves. `{name}` is the model's.
    start: str | None = None
    fetch: str | None = None
    widen: str | None = None
    enable_tools: str | None = None

    @property
    def local(self) -> bool:
        return self.start is not None


# fmt: off
PRESETS: dict[str, Preset] = {
    "openai": Preset("OpenAI", "responses", "https://api.openai.com/v1", "OPENAI_API_KEY", listed_as="openai",
                     cap_field="max_completion_tokens", cache_key_field="prompt_cache_key"),
    "anthropic": Preset("Anthropic", "messages", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY",
                        listed_as="anthropic"),
    "openrouter": Preset("OpenRouter", "chat_completions", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY",
                         listed_as="openrouter", cache_key_field="session_id"),
    "gemini": Preset("Gemini", "chat_completions", "https://generativelanguage.googleapis.com/v1beta/openai",
                     "GEMINI_API_KEY", listed_as="google"),
    "deepseek": Preset("DeepSeek", "chat_completions", "https://api.deepseek.com", "DEEPSEEK_API_KEY",
                       listed_as="deepseek"),
    "groq": Preset("Groq", "chat_completions", "https://api.groq.com/openai/v1", "GROQ_API_KEY", listed_as="groq"),
    "azure": Preset("Azure OpenAI", "responses", None, "AZURE_OPENAI_API_KEY", listed_as="azure",
                    address_example="https://RESOURCE.openai.azure.com",
                    cap_field="max_completion_tokens", cache_key_field="prompt_cache_key",
                    fetch="Check that {name} is the name of a deployment in this Azure resource"),
    # Claude is served there in Anthropic's protocol, and every other model in OpenAI's.
    "bedrock": Preset("Amazon Bedrock", "responses", None, "AWS_BEARER_TOKEN_BEDROCK", listed_as="aws",
                      address_example="https://bedrock-runtime.us-east-1.amazonaws.com",
                      cap_field="max_completion_tokens",
                      fetch="Check that {name} is a model or inference profile that this region offers to your key"),
    "ollama": Preset("Ollama", "ollama", "http://127.0.0.1:11434", forcing=Forcing.NONE,
                     start="Start it with `ollama serve`",
                     fetch="Run `ollama pull {name}`",
                     widen="Raise the Context size (context_tokens, or params.num_ctx) on the model's page",
                     enable_tools="Choose a model for which `ollama show` lists tools"),
    # It ignores a named tool without a word, and often closes a connection that it has offered to keep.
    "llamacpp": Preset("llama.cpp", "chat_completions", "http://127.0.0.1:8080/v1", forcing=Forcing.REQUIRED,
                       keeps_connections=False,
                       start="Start it with `llama-server --jinja -m MODEL.gguf`",
                       widen="Start llama-server with a larger --ctx-size",
                       enable_tools="Start llama-server with --jinja and a --chat-template-file that lists tools"),
    "vllm": Preset("vLLM", "chat_completions", "http://127.0.0.1:8000/v1",
                   start="Start it with `vllm serve {name}`",
                   fetch="Start it with `vllm serve {name}`",
                   widen="Start vLLM with a larger --max-model-len",
                   enable_tools="Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser"),
    "lmstudio": Preset("LM Studio", "chat_completions", "http://127.0.0.1:1234/v1", forcing=Forcing.REQUIRED,
                       start="Start it with `lms server start`",
                       fetch="Run `lms get {name}`",
                       widen="Load the model with a larger context: `lms load {name} --context-length N`"),
    "openai-compat": Preset("Any OpenAI-compatible server", "chat_completions", None),
}
# fmt: on
