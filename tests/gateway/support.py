"""A tenant whose gateway is on, and an agent that knows nothing of Planter."""

from tests.support.planter import RemoteRun, streamed
from tests.support.rig import PRICED

CALL = 160  # MicroUSD, for the test server's usual reply.
ROOMY = 10_000_000


def install_models(planter, ceiling=ROOMY, **more):
    """`main` speaks chat completions alone, `gpt` both of OpenAI's protocols, and `claude` Anthropic's."""
    common = {"source": "llm", "base_url": planter.model.url, "credential": "key", **PRICED}
    others = {"gpt": common | {"model": "openai:gpt-test"}, "claude": common | {"model": "anthropic:claude-test"}}
    planter.configure({"llm_cost_microusd": ceiling} if ceiling else {}, install=others, **PRICED, **more)


def open_gateway(tenant):
    tenant.planter.admin.patch(tenant.path, json={"gateway": True}).raise_for_status()
    return tenant


def runs_of(tenant):
    """Oldest first."""
    listed = tenant.api.get(f"{tenant.path}/runs").json()["runs"]
    return [RemoteRun(tenant, run["session_id"], run["run_id"]) for run in reversed(listed)]


class Agent:
    def __init__(self, tenant, script, name=None):
        self.api, self.messages = tenant.api, [{"role": "user", "content": script.cue}]
        self.headers = {"planter-run": name} if name else {}
        self._results = 0

    def send(self, api=None, **more):
        body = {"model": "main", "messages": self.messages, "max_tokens": 100} | more
        return (api or self.api).post("/chat/completions", json=body, headers=self.headers)

    def step(self, result=None, api=None):
        """One call, with a result for each tool that the reply calls. Returns the run's id."""
        response = self.send(api, stream=True)
        assert response.status_code == 200, response.text
        self.take(response, result)
        return response.headers["planter-run-id"]

    def take(self, response, result=None):
        deltas = [choice["delta"] for chunk in chunks_of(response) for choice in chunk["choices"]]
        calls = [call for delta in deltas for call in delta.get("tool_calls", [])]
        text = "".join(delta.get("content", "") for delta in deltas)
        self.messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            self._results += 1
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result or f"#{self._results}"})

    def hear(self, text):
        self.messages.append({"role": "user", "content": text})


def chunks_of(response):
    return streamed(response.text.replace("data: [DONE]", ""))
