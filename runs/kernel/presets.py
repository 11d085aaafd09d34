"""One row per provider: its protocol, address and habits."""

from dataclasses import dataclass
from typing import Literal

OLLAMA_CONTEXT_TOKENS = 16_384  # Its own default, 4,096, does not hold one page of a file and a reply.


@dataclass(frozen=True)
class Preset:
    title: str
    protocol: Literal["openai", "anthropic", "ollama"]
    base_url: str | None
    key_variable: str | None = None  # Where its users usually keep the key. None: it needs no key.


PRESETS: dict[str, Preset] = {
    "openai": Preset("OpenAI", "openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Preset("Anthropic", "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "openrouter": Preset("OpenRouter", "openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "gemini": Preset("Gemini", "openai", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "deepseek": Preset("DeepSeek", "openai", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "groq": Preset("Groq", "openai", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "ollama": Preset("Ollama", "ollama", "http://127.0.0.1:11434"),
    "llamacpp": Preset("llama.cpp", "openai", "http://127.0.0.1:8080/v1"),
    "vllm": Preset("vLLM", "openai", "http://127.0.0.1:8000/v1"),
    "lmstudio": Preset("LM Studio", "openai", "http://127.0.0.1:1234/v1"),
    "openai-compat": Preset("Any OpenAI-compatible server", "openai", None),
}
