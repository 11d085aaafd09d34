"""Calls through the gateway, with the cost ceiling on. With `litellm` on the PATH, its proxy is timed beside it."""

import json
import os
import shutil
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.bench.stage import cpu_ms
from tests.gateway.support import Agent, open_gateway
from tests.kernel.providers.wire import delta, sse
from tests.support.model_server import ModelServer, Raw, answer, look
from tests.support.planter import unique
from tests.support.rig import PRICED
from tests.support.waiting import wait_for

CALLS, AT_ONCE = 100, 20
SIZES = {"A short call": (3, 1), "A call of 100 pieces, with a 20 KB prompt": (100, 20)}
RESULT_BYTES = 2000


def measure(stage):
    model = stage.planter.model = ModelServer()
    stage.callback(model.close)
    stage.planter.configure({"llm_cost_microusd": 10**10}, **PRICED)
    tenant = open_gateway(stage.tenant)
    gateways = {"Planter": (stage.planter.process, tenant.api)}
    if program := shutil.which("litellm"):
        gateways["LiteLLM"] = start_litellm(stage, program, model)
    for what, (pieces, kilobytes) in SIZES.items():
        prompt = model.script(reply_of(pieces)).cue + "x" * 1000 * kilobytes
        for name, (process, api) in gateways.items():
            yield f"{what}: CPU in {name}", f"{cpu_ms_a_call(process, api, prompt):.1f} ms"
    yield "Added to the first token", f"{added_to_first_token_ms(model, tenant):.1f} ms"
    for steps in 20, 200:
        yield f"A conversation of {steps} steps, with 2 KB results", conversation(stage, model, steps)


def reply_of(pieces):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test"}
    ending = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": pieces, "total_tokens": 30 + pieces}}
    words = [head | delta(content="word ") for _ in range(pieces)]
    return Raw(sse(*words, head | ending, head | usage, "[DONE]"))


def body_of(prompt):
    return {"model": "main", "stream": True, "messages": [{"role": "user", "content": unique("c") + prompt}]}


def cpu_ms_a_call(process, api, prompt):
    def call(_):
        events = api.post("/chat/completions", json=body_of(prompt)).text
        assert "[DONE]" in events, events

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(call, range(AT_ONCE)))
        before = cpu_ms(process)
        list(pool.map(call, range(CALLS)))
    return (cpu_ms(process) - before) / CALLS


def added_to_first_token_ms(model, tenant):
    prompt = model.script(Raw(sse(delta(content="One"), delta(content="two"), "[DONE]"), gap=0.01)).cue

    def first_token_ms(api):
        started = time.perf_counter()
        with api.stream("POST", "/chat/completions", json=body_of(prompt)) as response:
            arrivals = [time.perf_counter() for _ in response.iter_raw()]
        return 1000 * (arrivals[0] - started)

    with httpx.Client(base_url=model.url, trust_env=False) as direct:
        return statistics.median(first_token_ms(tenant.api) - first_token_ms(direct) for _ in range(101))


def conversation(stage, model, steps):
    agent = Agent(stage.tenant, model.script(*[look()] * (steps - 1), answer()))
    before = cpu_ms(stage.planter.process)
    [run_id] = {agent.step(f"{step} ".ljust(RESULT_BYTES, "x")) for step in range(steps)}
    spent = cpu_ms(stage.planter.process) - before
    stored = stage.planter.python(
        "from runs.models import Event, TranscriptEntry;"
        f"entries, events = (table.objects.filter(run='{run_id}') for table in (TranscriptEntry, Event));"
        "print(sum(len(e.text) + len(str(e.data)) for e in entries) + sum(len(e.payload) for e in events))"
    )
    return f"{spent / steps:.1f} ms of CPU and {int(stored) / steps / 1000:.1f} KB stored a step"


def start_litellm(stage, program, model):
    """With no database, so it keeps no budget and stores nothing."""
    key, config = unique("sk"), stage.folder / "litellm.yaml"
    served = {"model_name": "main", "litellm_params": {"model": "openai/test", "api_base": model.url, "api_key": "k"}}
    config.write_text(json.dumps({"model_list": [served], "general_settings": {"master_key": key}}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "LITELLM_LOG": "ERROR"}
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    process = stage.enter_context(
        subprocess.Popen(command, env=os.environ | offline, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stage.callback(process.kill)
    api = stage.planter.client(key)
    api.base_url = f"http://127.0.0.1:{port}/v1"

    def is_up():
        with suppress(httpx.TransportError):
            return api.get("/models").is_success

    wait_for(is_up, 120)
    return process, api
