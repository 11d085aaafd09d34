"""One row per provider: its protocol, address and habits."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

OLLAMA_CONTEXT_TOKENS = 16_384  # Its own default, 4,096, does not hold one page of a file and a reply.


class Forcing(IntEnum):
    """Ways to ask for one tool, from the weakest."""

    NONE = 0
    REQUIRED = 1  # Some tool is required, and that one alone is offered.
    NAMED = 2


@dataclass(frozen=True)
class Preset:
    title: str
    protocol: Literal["openai", "anthropic", "ollama"]
    base_url: str | None
    key_variable: str | None = None  # Where its users usually keep the key. None: it needs no key.
    forcing: Forcing = Forcing.NAMED  # The way to try first.
    cap_field: str = "max_tokens"
    keeps_connections: bool = True
    cache_key_field: str | None = None
    # For a server that people run themselves, the fixes that hints name. `{name}` is the model's.
    start: str | None = None
    fetch: str | None = None
    widen: str | None = None
    enable_tools: str | None = None

    @property
    def local(self) -> bool:
        return self.start is not None


# fmt: off
PRESETS: dict[str, Preset] = {
    "openai": Preset("OpenAI", "openai", "https://api.openai.com/v1", "OPENAI_API_KEY",
                     cap_field="max_completion_tokens", cache_key_field="prompt_cache_key"),
    "anthropic": Preset("Anthropic", "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "openrouter": Preset("OpenRouter", "openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY",
                         cache_key_field="session_id"),
    "gemini": Preset("Gemini", "openai", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "deepseek": Preset("DeepSeek", "openai", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "groq": Preset("Groq", "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "ollama": Preset("Ollama", "ollama", "http://127.0.0.1:11434", forcing=Forcing.NONE,
                     start="Start it with `ollama serve`",
                     fetch="Run `ollama pull {name}`",
                     widen="Raise the model's params.num_ctx in the host policy",
                     enable_tools="Choose a model for which `ollama show` lists tools"),
    # It ignores a named tool without a word, and often closes a connection that it has offered to keep.
    "llamacpp": Preset("llama.cpp", "openai", "http://127.0.0.1:8080/v1", forcing=Forcing.REQUIRED,
                       keeps_connections=False,
                       start="Start it with `llama-server --jinja -m MODEL.gguf`",
                       widen="Start llama-server with a larger --ctx-size",
                       enable_tools="Start llama-server with --jinja and a --chat-template-file that lists tools"),
    "vllm": Preset("vLLM", "openai", "http://127.0.0.1:8000/v1",
                   start="Start it with `vllm serve {name}`",
                   fetch="Start it with `vllm serve {name}`",
                   widen="Start vLLM with a larger --max-model-len",
                   enable_tools="Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser"),
    "lmstudio": Preset("LM Studio", "openai", "http://127.0.0.1:1234/v1", forcing=Forcing.REQUIRED,
                       start="Start it with `lms server start`",
                       fetch="Run `lms get {name}`",
                       widen="Load the model with a larger context: `lms load {name} --context-length N`"),
    "openai-compat": Preset("Any OpenAI-compatible server", "openai", None),
}
# fmt: on
