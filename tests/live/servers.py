"""Real Ollama and llama-server on loopback, both serving one small model that is built once into a cache."""

import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.waiting import wait_for

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "model.safetensors"]
NAME = "smol"
CONTEXT_TOKENS = 4096
OUTPUT_CAP = 64
CACHE = Path(os.environ.get("PLNT_LIVE_CACHE") or Path.home() / ".cache" / "planter-live")
THREADS = int(os.environ.get("PLNT_LIVE_THREADS") or os.cpu_count())
HERE = Path(__file__).parent
_MANIFEST = CACHE / "ollama" / "manifests" / "registry.ollama.ai" / "library" / NAME / "latest"
_OLLAMA = {"HOME": str(CACHE), "OLLAMA_MODELS": str(CACHE / "ollama"), "OLLAMA_NO_CLOUD": "1"}


@contextmanager
def _serving(command, **environment):
    """Yields the server's origin, read from its log: the OS picks the port."""
    with tempfile.NamedTemporaryFile("w") as log:
        process = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log, process_group=0)

        def listening():
            said = Path(log.name).read_text(errors="replace")
            assert process.poll() is None, said[-3000:]
            return re.search(r"(?i)listening on (?:http://)?(127\.0\.0\.1:[1-9]\d*)", said)

        try:
            yield f"http://{wait_for(listening, 300)[1]}"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _download():
    folder = CACHE / "weights"
    folder.mkdir(parents=True, exist_ok=True)
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    for name in FILES:
        if not (folder / name).exists():
            url = f"{hub}/{REPOSITORY}/resolve/main/{name}"
            partial = CACHE / "download"
            with httpx.stream("GET", url, follow_redirects=True, timeout=300) as response, partial.open("wb") as file:
                file.writelines(response.raise_for_status().iter_bytes())
            partial.rename(folder / name)
    return folder


def _create(origin):
    template = (HERE / "smol.gotmpl").read_text()
    modelfile = CACHE / "Modelfile"
    source = _download()
    modelfile.write_text(f'FROM {source}\nTEMPLATE """{template}"""\nPARAMETER stop <|im_end|>\n')
    command = ["ollama", "create", NAME, "-q", "q8_0", "-f", modelfile]
    subprocess.run(command, env=os.environ | _OLLAMA | {"OLLAMA_HOST": origin}, check=True)


@contextmanager
def ollama():
    CACHE.mkdir(parents=True, exist_ok=True)
    with _serving(["ollama", "serve"], OLLAMA_HOST="127.0.0.1:0", **_OLLAMA) as origin:
        if not _MANIFEST.exists():
            _create(origin)
        yield origin


@contextmanager
def llama_server(*, tools=True):
    """It serves the GGUF file that Ollama made. The model's own template has no place for tools."""
    if not _MANIFEST.exists():
        with ollama():
            pass
    layer = next(each for each in json.loads(_MANIFEST.read_text())["layers"] if each["mediaType"].endswith(".model"))
    weights = CACHE / "ollama" / "blobs" / layer["digest"].replace(":", "-")
    command = ["llama-server", "-m", weights, "--host", "127.0.0.1", "--port", "0", "--jinja", "--alias", NAME]
    command += ["--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--threads", str(THREADS)]
    if tools:
        command += ["--chat-template-file", HERE / "smol.jinja"]
    with _serving(command) as origin:
        wait_for(lambda: httpx.get(f"{origin}/health", trust_env=False).is_success, 300)
        yield origin


@contextmanager
def serving(provider, **options):
    """Yields the small model's entry for a host document."""
    params = {"max_tokens": OUTPUT_CAP, "temperature": 0.7}
    if provider == "ollama":
        params |= {"num_ctx": CONTEXT_TOKENS, "num_thread": THREADS}
    with (ollama if provider == "ollama" else llama_server)(**options) as origin:
        model = {"source": "llm", "model": f"{provider}:{NAME}", "base_url": origin, "params": params}
        yield model | {"usage_guarantees": {"tokens": True}}
