"""What a long job costs. The model is scripted, so this shows nothing about the quality of an answer."""

import hashlib
import json
import random
import subprocess
import sysconfig
from pathlib import Path

from tests.bench.stage import HERE
from tests.support.model_server import ModelServer, Raw, failure

# Anthropic's list prices for a mid-sized model, and its context.
TARIFF = {
    "currency": "USD",
    "input_per_million": 3,
    "cache_write_per_million": 3.75,
    "cached_input_per_million": 0.3,
    "output_per_million": 15,
}
CONTEXT_TOKENS, REPLY_TOKENS = 200_000, 120
LEAST_CACHED_TOKENS, LOOKBACK_BLOCKS = 1024, 20
DONE = "Every file has been reviewed."


class Meter:
    """Plays the job, one read a step, and bills it by Anthropic's rules for caching, at four bytes to a token."""

    def __init__(self, names):
        self.dollars, self.missing = 0, 0
        self._names, self._read, self._cached = names, 0, set()

    def __call__(self, body):
        prefixes, marks = _prefixes(body)
        total = prefixes[-1][1]
        if total > CONTEXT_TOKENS:
            said = f"prompt is too long: {total} tokens > {CONTEXT_TOKENS} maximum"
            return failure(400, {"type": "error", "error": {"type": "invalid_request_error", "message": said}})
        sent = json.dumps(body["messages"])
        self.missing += sum(_last_line(name) not in sent for name in self._names[: self._read][-5:])
        return _reply(body, self._next_block(), self._bill(prefixes, marks))

    def _next_block(self):
        if self._read == len(self._names):
            return {"type": "text", "text": DONE}
        self._read += 1
        path = self._names[self._read - 1]
        return {"type": "tool_use", "id": f"toolu_{self._read}", "name": "read_file", "input": {"path": path}}

    def _bill(self, prefixes, marks):
        marks = [mark for mark in marks if prefixes[mark][1] >= LEAST_CACHED_TOKENS]
        looked_at = [prefix for mark in marks for prefix in prefixes[max(0, mark - LOOKBACK_BLOCKS) : mark + 1]]
        read = max((tokens for key, tokens in looked_at if key in self._cached), default=0)
        written = prefixes[marks[-1]][1] - read if marks else 0
        self._cached |= {prefixes[mark][0] for mark in marks}
        fresh = prefixes[-1][1] - read - written
        prices = [price for name, price in TARIFF.items() if name != "currency"]
        self.dollars += (
            sum(n * price for n, price in zip((fresh, written, read, REPLY_TOKENS), prices, strict=True)) / 1e6
        )
        cache = {"cache_creation_input_tokens": written, "cache_read_input_tokens": read}
        return {"input_tokens": fresh, "output_tokens": REPLY_TOKENS} | cache


def _prefixes(body):
    """A key and a count of tokens for the request up to each block, and which blocks are marked."""

    def blocks_in(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)

    blocks = [*body.get("tools", []), *blocks_in(body.get("system", [])), body.get("tool_choice", {"type": "auto"})]
    for message in body["messages"]:
        blocks += blocks_in(message["content"])
    key, tokens, prefixes, marks = b"", 0, [], []
    for index, block in enumerate(map(dict, blocks)):
        if block.pop("cache_control", None) or (index == len(blocks) - 1 and body.get("cache_control")):
            marks.append(index)
        text = json.dumps(block, sort_keys=True).encode()
        key, tokens = hashlib.sha1(key + text).digest(), tokens + -(-len(text) // 4)
        prefixes.append((key, tokens))
    return prefixes, marks


def _reply(body, block, usage):
    reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
    message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    if not body.get("stream"):
        whole = message | {"content": [block], "stop_reason": reason}
        return Raw([json.dumps(whole)], content_type="application/json")
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return Raw(["".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)])


def _last_line(name):
    return f"# The end of {name}"


def _fill(folder, count):
    """Modules of Python's own library, of a size that is read in one call."""
    library = Path(sysconfig.get_path("stdlib"))
    own = [path for path in sorted(library.rglob("*.py")) if "site-packages" not in path.parts]
    modules = [path for path in own if 5000 < path.stat().st_size < 12_000]
    names = [f"job{count}_{number}.py" for number in range(count)]
    for name, module in zip(names, random.Random(count).sample(modules, count), strict=True):
        (folder / name).write_text(f"{module.read_text(errors='replace')}{_last_line(name)}\n")
    return names


def measure(stage):
    model, tenant = ModelServer(), stage.tenant
    stage.callback(model.close)
    guarantees = {"tokens": True, "cost_currency": "USD"}
    claude = {"model": "anthropic:claude-sonnet-4-5", "base_url": model.url, "reservation_tariff": TARIFF}
    stage.planter.configure({"llm_cost_microusd": 10**8}, usage_guarantees=guarantees, **claude)
    tenant.api.post(f"{tenant.path}/installs", json={"bundle": "code-reviewer"}).raise_for_status()
    for count in 10, 30, 80, 150:
        names = _fill(tenant.workspace, count)
        model.script(ours := Meter(names))
        run = tenant.start("code-reviewer" if count < 100 else stage.reader, "Review every file.").ended(300)
        assert (run["answer"], ours.missing) == (DONE, 0), run["error"]
        figures = [f"${ours.dollars:.2f}"]
        for caching in ("off", "on") if stage.peer_python else ():
            model.script(theirs := Meter(names))
            command = [stage.peer_python, "-P", HERE / "bill_peer.py", model.origin, tenant.workspace, caching]
            finished = DONE in subprocess.run(command, capture_output=True, text=True).stdout
            ratio = f"{theirs.dollars / ours.dollars:.2f}x" if finished else "and no answer"
            figures.append(f"the peer, caching {caching}: ${theirs.dollars:.2f} ({ratio})")
        yield f"{count} reads", "; ".join(figures)
