"""What the run view says is what happened."""

import html
import json
import re

from runs.timeline.structured import MOST_VALUES, structured
from runs.timeline.wording import describe
from tests.support.model_server import Raw, answer, failure, hang, look
from tests.support.pages import Person, text_of
from tests.support.rig import PRICED, workflow_files
from tests.support.waiting import wait_for

FULL_TRACE = {"normal_event_count": 10}


def totals_in(page):
    return [float(total) for total in re.findall(r'class="cost">\$([\d.]+)<', page.text)]


def steps_in(page, kind):
    return re.findall(rf'class="row {kind} [^>]*data-seq="(\d+)"', page.text)


def cached(turn, prompt, read):
    """A call of a tool, most of whose prompt came from the cache."""
    [(name, args)] = turn.calls
    delta = {
        "tool_calls": [{"index": 0, "id": args["path"], "function": {"name": name, "arguments": json.dumps(args)}}]
    }
    usage = {"prompt_tokens": prompt, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": read}}
    chunk = {"choices": [{"delta": delta, "finish_reason": "tool_calls"}], "usage": usage}
    return Raw([f"data: {json.dumps(chunk)}\n\n", "data: [DONE]\n\n"])


def test_after_a_crash_with_a_full_trace_every_call_and_the_total_are_shown(start_planter, model):
    planter = start_planter()
    planter.configure(**PRICED)
    tenant, admin = planter.tenant(), Person(planter, planter.sign_in_link())
    script = model.script(*(look(f"{name}.txt", usage=(1000, 100)) for name in "abcdef"), hang())
    run = tenant.start(tenant.agent(limits=FULL_TRACE), script)
    wait_for(lambda: len(script.heard) == 7)
    assert "reserved for calls in flight, and not charged" in admin.get(f"{run.page}spending/").text
    assert "$0.018" in admin.get(f"{run.page}spending/").text
    planter.host.kill()
    planter.host.wait()
    planter.start()
    assert run.ended(90)["outcome"] == "lost"
    page = admin.get(run.page)
    assert (len(steps_in(page, "model_call")), len(steps_in(page, "tool_call"))) == (7, 6)
    assert f"Cost upper bound ${totals_in(page)[-1]}" in text_of(page)
    assert "In flight" not in admin.get(f"{run.page}?step={steps_in(page, 'model_call')[-1]}").text
    kinds = [json.loads(line)["kind"] for line in admin.get(f"{run.page}export/").text.splitlines()]
    assert (kinds.count("model_call"), kinds.count("tool_result")) == (7, 6)
    assert "keeps the 6 model calls and 6 tool calls" in page.text


def test_the_total_only_rises_when_calls_finish_out_of_order(admin, tenant, model):
    tenant.planter.configure(**PRICED)
    script = model.script(answer(delay=0.5, usage=(1000, 100)), answer(usage=(1000, 100)))
    source = "async def run(input):\n    return await pmap(llm, [input['text'] + name for name in 'abc'])"
    run = tenant.start(tenant.install(workflow_files(source)), script)
    run.ended()
    assert totals_in(admin.get(run.page)) == [0.003, 0.006, 0.009]


def test_a_reply_that_broke_a_limit_is_totalled_at_what_it_was_charged(admin, tenant, model):
    tenant.planter.configure(**PRICED)
    bundle = tenant.agent(limits={"capability_result_bytes": 5})
    run = tenant.start(bundle, model.script(answer("Far too long.", usage=(1000, 100))))
    run.ended()
    assert totals_in(admin.get(run.page)) == [0.003]


def test_steps_are_neither_attempts_nor_refused_calls(admin, tenant, model):
    busy, refused = failure(429, {}, retry_after="0"), failure(401, {})
    run = tenant.start(tenant.agent(), model.script(busy, look(), refused))
    run.ended()
    assert "Steps 1 of 12" in text_of(admin.get(run.page))
    assert " main 1 40 " in text_of(admin.get(f"{run.page}spending/"))


def test_a_long_job_shows_what_was_sent_removed_and_saved(admin, tenant, model):
    tariff = PRICED["reservation_tariff"] | {"cached_input_per_million": 0.2}
    tenant.planter.configure(**PRICED | {"reservation_tariff": tariff})
    for number in range(24):
        (tenant.workspace / f"{number}.py").write_text(f"value = '<{number}> {'x' * 60}'\n" * 180)
    script = model.script(*(cached(look(f"{number}.py"), 30_000, 29_000) for number in range(24)), answer())
    bundle = tenant.agent({"max_steps": 40}, budget={"tokens": 10**8})
    run = tenant.start(bundle, script)
    run.ended()
    page = admin.get(run.page)
    assert "Conversation trimmed" in page.text
    assert "caching saved $1.25" in page.text
    calls = steps_in(page, "model_call")
    assert "29k were read from its cache" in admin.get(f"{run.page}?step={calls[0]}").text

    money = text_of(admin.get(f"{run.page}spending/"))
    listed = re.findall(r"read_file (\d+)\.py \S+ (\d+)×", money)
    assert len(listed) == 8
    for title, times in listed:
        assert int(times) == sum(f"<{title}>" in json.dumps(heard.body) for heard in script.heard)
    assert "then removed" in money

    sent, messages = f"{run.page}sent/?step={calls[-1]}", script.heard[-1].body["messages"]
    assert "Show earlier messages (20)" in admin.get(sent).text
    for number in 1, 2, 4, len(messages):
        shown = re.search(r"<pre[^>]*>\n(.*?)</pre>", admin.get(f"{sent}&message={number}").text, re.DOTALL)[1]
        assert html.unescape(shown) == messages[number - 1]["content"]
    assert len(admin.get(sent).text) < 60_000


def test_search_finds_the_words_of_rows_and_an_unknown_step_is_no_dead_end(admin, tenant, model):
    script = model.script(answer("Guess."), look(), answer("## Found\n\nA **bold** `claim`."))
    run = tenant.start(tenant.agent({"require_tool": "read_file"}), script)
    run.ended()
    page = admin.get(f"{run.page}?step=99999")
    assert "no such step" in page.text
    assert "Answer Found A bold claim." in text_of(page)
    found = admin.get(f"{run.page}search/?q=Withheld").json()["seqs"]
    assert list(map(str, found)) == steps_in(page, "guardrail")


def test_a_structured_result_is_bounded_and_stays_text():
    drawn = structured({"summary": "<b>", "findings": [{"file": "a.py", "<i>": 3}, {"file": "b.py"}], "rest": []})
    assert "<th>file</th><th>&lt;i&gt;</th>" in drawn
    assert "<tr><td><span" in drawn
    assert "<b>" not in drawn
    assert structured(list(range(100_000))).count("<li>") < MOST_VALUES


def test_a_wait_for_room_has_its_row_and_its_length(admin, tenant, model):
    tenant.planter.configure({"llm_cost_microusd": 60_000}, **PRICED)
    source = "async def run(input):\n    return await pmap(llm, [input['text'] + name for name in 'ab'])"
    run = tenant.start(tenant.install(workflow_files(source)), model.script(answer(delay=0.3)))
    run.ended()
    assert re.search(r"Waited for room It needs \$0\.04\d* of llm_cost_microusd.*? \d", text_of(admin.get(run.page)))


def test_a_command_that_exits_with_an_error_looks_failed():
    result = {"call": 1, "tool": "execute", "ok": True, "output": "Exit code 2."}
    assert describe("tool_result", result | {"exit_code": 2}) == ("execute failed", "exit code 2", "warn")
    assert describe("tool_result", result | {"exit_code": 0}).tone == "plain"
