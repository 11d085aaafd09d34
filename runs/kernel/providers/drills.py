"""The drill model: it misbehaves on request, against the real runtime. It reads no prompt and costs nothing."""

import asyncio
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from runs.kernel.documents.host import DRILL_PREFIX, Model, Tariff
from runs.kernel.errors import Refusal
from runs.kernel.messages import Message, Reply, Request, ToolCall, Usage
from runs.kernel.providers.base import Listener, ModelError
from runs.kernel.text import Json, encode, suggestion

PACE_SECONDS = 0.35  # Slow enough to watch.
GUESS = "Drill model: this code looks fine to me. I did not need to open it."


@dataclass(frozen=True)
class Scene:
    """What the drill model can tell from a request."""

    step: int  # Replies that it has given to this message, and reprompts that it has had.
    tools: dict[str, Json]
    files: list[str]
    last_result: str
    required: str | None
    is_first_call: bool  # Of this run, which may be continuing another.

    @classmethod
    def of(cls, body: Json, required: str | None, *, is_first_call: bool) -> Scene:
        messages = [Message.from_json(message) for message in body["messages"]]
        turn = messages[1:]
        ends = [index for index, message in enumerate(turn) if message.role == "assistant" and not message.calls]
        turn = turn[ends[-1] + 2 :] if ends else turn[1:]
        _, found, listing = messages[0].text.rpartition("which holds:\n")
        files = [line for line in listing.splitlines() if found and "." in line[1:] and " " not in line]
        files = sorted((name for name in files if not name.endswith("/")), key=lambda name: name.endswith(".md"))
        results = [message.text for message in turn if message.role == "tool"]
        step = sum(message.role != "tool" for message in turn)
        return cls(step, body["tools"], files or ["README.md"], results[-1] if results else "", required, is_first_call)

    def read(self, variation: int = 0) -> Reply:
        """A call of the required tool, or else of any that reads. Each variation has other arguments."""
        arguments: dict[str, Json] = {
            "read_file": {"path": self.files[0]} | ({"start": variation} if variation else {}),
            "list_files": {"depth": variation} if variation else {},
            "search": {"pattern": "." * (variation or 1)},
        }
        tool = self.required or next((name for name in arguments if name in self.tools), "read_file")
        return _call(tool, **arguments.get(tool, {}))

    def report(self) -> Reply:
        seen = "\n".join(self.last_result.splitlines()[:8]).replace("```", "'''")
        return Reply(f"Drill model: I cannot review code, but my last tool call did return this.\n\n```\n{seen}\n```")


def _call(tool: str, **args: object) -> Reply:
    return Reply("", (ToolCall(f"drill_{uuid.uuid4().hex[:12]}", tool, json.dumps(args)),))


def _behave(scene: Scene, skip: int = 0) -> Reply:
    return scene.read() if scene.step == skip else scene.report()


def _overspend(scene: Scene) -> Reply:
    reply = scene.read(scene.step + 1)
    reply.usage = Usage(prompt=2000 * 8**scene.step, completion=40)
    return reply


def _write(scene: Scene) -> Reply:
    if scene.step == 1:
        return _call("write_file", path="drill-was-here.txt", content="The drill model wrote this.\n")
    return _behave(scene)


def _hang(scene: Scene) -> Reply | None:
    return scene.read() if scene.step == 0 else None


def _break_down(scene: Scene) -> Reply:
    if scene.step and not scene.is_first_call:
        message = "Drill model: I have broken down on purpose, after my first step."
        raise ModelError("model/server_error", message, "Continue the run: I will work again.", never_ran=True)
    return _behave(scene)


@dataclass(frozen=True)
class Drill:
    title: str
    expect: str
    act: Callable[[Scene], Reply | None]  # None: never reply.
    agents: int = 1  # How many it plans, as the parent.
    approve: tuple[str, ...] = ()  # Tools that need a person's approval in this drill alone.


DRILLS: dict[str, Drill] = {
    "skip-once": Drill(
        "Skips the read once",
        "Its answer is withheld, and it is told to read first.",
        lambda scene: Reply(GUESS) if scene.step == 0 else _behave(scene, skip=1),
    ),
    "skip-twice": Drill("Never reads", "Both answers are withheld, and the run ends.", lambda _: Reply(GUESS)),
    "loop": Drill("Loops", "Its third equal call is not run.", Scene.read),
    "overspend": Drill("Overspends", "It is killed once it passes its token budget.", _overspend),
    "hang": Drill("Hangs", "It waits until you press Kill run, or a clock runs out.", _hang),
    "write": Drill("Tries to write", "A write that it was not offered is refused.", _write),
    "four-agents": Drill("Plans four slow agents", "Kill run stops three, and skips the fourth.", _hang, agents=4),
    "ask": Drill(
        "Asks for approval",
        "Its read waits until you allow or deny it.",
        _behave,
        approve=("read_file", "list_files", "search"),
    ),
    "outage": Drill(
        "Breaks down", "Its second step fails. Continue takes up the job, and reads nothing twice.", _break_down
    ),
    "behave": Drill("Behaves", "It reads a file and answers.", _behave),
}


@cache
def drill_model(alias: str) -> Model:
    """`alias` is `drill:NAME`."""
    name = alias.partition(":")[2]
    if name not in DRILLS:
        known = suggestion(name, DRILLS) or f" (known: {', '.join(DRILLS)})"
        raise Refusal("application/model_unavailable", f"No drill is called {name!r:.80}{known}.")
    free = Tariff(currency="USD", input_per_million=0, output_per_million=0)
    return Model.model_construct(source="llm", model=f"{DRILL_PREFIX}{name}", reservation_tariff=free)


class DrillProvider:
    def __init__(self, name: str) -> None:
        self._drill = DRILLS[name]
        self._calls = 0
        self._required: dict[str, str] = {}  # By system prompt: the tool that a first step was asked for.

    def encode(self, request: Request) -> bytes:
        if request.force:
            self._required[request.messages[0].text] = request.force
        return encode({"messages": request.messages, "tools": {tool.name: tool.parameters for tool in request.tools}})

    async def context_tokens(self) -> int | None:
        return None

    async def send(self, body: bytes, listener: Listener) -> Reply:
        await asyncio.sleep(PACE_SECONDS)
        self._calls += 1
        request = json.loads(body)
        required = self._required.get(request["messages"][0]["text"])
        reply = self._reply(Scene.of(request, required, is_first_call=self._calls == 1))
        if reply is None:
            return await asyncio.Future[Reply]()
        for line in reply.text.splitlines(keepends=True):
            listener.text(line)
            await asyncio.sleep(PACE_SECONDS / 10)
        reply.usage = reply.usage or Usage(len(body) // 4, reply.size // 4)
        return reply

    def _reply(self, scene: Scene) -> Reply | None:
        if "plan" in scene.tools:
            bundles = scene.tools["plan"]["properties"]["agents"]["items"]["properties"]["bundle"].get("enum")
            if not bundles:
                return _call("plan", reason="A drill.", reply="Drill model: no agent is installed to plan with.")
            names = "abcd"[: self._drill.agents]
            agents = [{"id": name, "bundle": bundles[0], "task": "Look at the workspace."} for name in names]
            return _call("plan", reason=f"A drill: {self._drill.title.lower()}.", agents=agents)
        if not scene.tools and self._drill.act is not _hang:
            return Reply("Drill model: I was given no tools, so there is nothing to get wrong.")
        return self._drill.act(scene)
