import json
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.operations.helpers import ended_run, hanging_run, succeeds
from tests.support.inbox import Inbox
from tests.support.model_server import answer, call, failure, look
from tests.support.planter import Planter
from tests.support.rig import PRICED
from tests.support.waiting import wait_for

CALLER_TRACE, CALLER_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture(scope="module")
def collector():
    with Inbox() as server:
        yield server


@pytest.fixture(scope="module")
def traced(collector, model, tmp_path_factory):
    """A tenant of a server that sends traces."""
    planter = Planter(tmp_path_factory.mktemp("traced"), model, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    planter.configure(**PRICED)
    yield planter.tenant()
    planter.stop()
    assert "Traceback" not in planter.log.read_text()


def values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def received(collector):
    requests = [ExportTraceServiceRequest.FromString(letter.body) for letter in collector.taken]
    return [
        SimpleNamespace(
            name=span.name,
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            attributes=values(span.attributes),
            events=[(event.name, values(event.attributes)) for event in span.events],
            start=span.start_time_unix_nano,
            end=span.end_time_unix_nano,
        )
        for request in requests
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def trace_of(collector, run_id):
    """Its spans, in the order in which they started. The root is sent last."""
    [root] = wait_for(lambda: [s for s in received(collector) if s.attributes.get("planter.run.id") == run_id])
    return sorted((span for span in received(collector) if span.trace == root.trace), key=lambda span: span.start)


def test_a_run_is_a_trace_with_tokens_cost_and_guardrails_and_no_content(traced, collector):
    turns = (
        answer("Confidential guess."),
        call("Confidential_tool"),
        look("Confidential.txt"),
        look(),
        answer("Confidential."),
    )
    run = ended_run(traced, *turns, runtime={"require_tool": "read_file"})

    root, agent, *calls = trace_of(collector, run.id)

    bundle = run.now()["bundle"]
    assert (root.name, root.trace, root.parent) == (f"invoke_workflow {bundle}", run.id, "")
    assert (agent.name, agent.parent) == (f"invoke_agent {bundle}", root.id)
    assert agent.events == [("guardrail", {"planter.action": "reprompt", "planter.tool": "read_file"})]
    assert [(span.name, span.attributes.get("error.type")) for span in calls if span.name != "chat test"] == [
        ("execute_tool", "tool_refused"),
        ("execute_tool read_file", "tool_failed"),
        ("execute_tool read_file", None),
    ]
    chats = [span.attributes for span in calls if span.name == "chat test"]
    assert [(chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) for chat in chats] == [(30, 10)] * 5
    assert (
        sum(chat["planter.charged_microusd"] for chat in chats)
        == root.attributes["planter.run.charged_microusd"]
        == 800
    )
    assert all(span.parent == agent.id and root.start <= span.start <= span.end <= root.end for span in calls)
    for letter in collector.letters:
        assert letter.path == "/v1/traces"
        assert not any(words in letter.body for words in (b"Confidential", b"<cue", b"This is file", b"You review"))


def test_a_trace_joins_its_caller_s_unless_the_header_is_broken(traced, collector):
    headers = f"00-{CALLER_TRACE}-{CALLER_SPAN}-01", "00-nonsense"
    script = traced.planter.model.script(answer())
    joined, alone = (traced.start(traced.agent(), script, headers={"traceparent": header}) for header in headers)

    roots = [trace_of(collector, run.id)[0] for run in (joined, alone)]

    assert [(root.trace, root.parent) for root in roots] == [(CALLER_TRACE, CALLER_SPAN), (alone.id, "")]


def test_a_private_run_shows_only_how_it_ended(traced, collector):
    run = ended_run(traced, look(), failure(400, {"error": {"message": "No."}}), events={"policy": "private"})

    [root] = trace_of(collector, run.id)

    assert root.attributes["error.type"] == "error"
    assert run.now()["bundle"] not in root.name + json.dumps(root.attributes)


def test_a_killed_run_s_trace_is_sent_once_the_collector_takes_it(traced, collector):
    run, _ = hanging_run(traced)
    heard, collector.status = len(collector.letters), 401
    run.kill()
    wait_for(lambda: len(collector.letters) > heard)
    collector.status = 200

    root, agent, chat = trace_of(collector, run.id)

    assert (root.attributes["error.type"], agent.events) == (
        "run/killed",
        [("killed", {"planter.reason": "requested"})],
    )
    assert chat.attributes["planter.charge_basis"] == "upper_bound"
    assert "gen_ai.usage.input_tokens" not in chat.attributes


def test_a_command_sends_its_trace_before_it_exits(installation, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    words = "run", "code-reviewer", "Go.", "--model", "drill:behave", "--workspace", "demo:shop", "--json"
    run = json.loads(succeeds(installation, *words, env=env))
    assert run["run_id"] in [span.attributes.get("planter.run.id") for span in received(collector)]


def test_nothing_is_stored_or_loaded_while_tracing_is_off(planter, tenant):
    ended_run(tenant)
    source = (
        "import sys, console.asgi, console.urls; from runs.models.outbox import PendingTrace;"
        "print(PendingTrace.objects.count(), [m for m in sys.modules if 'opentelemetry' in m or 'courier' in m])"
    )
    assert planter.python(source) == "0 []"
