"""What the tests of operations share."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.model_server import answer, call, hang, look
from tests.support.waiting import wait_for


def post_form(browser, path, **fields):
    """As a browser does it: with the token that the page came with, and its origin."""
    browser.get(path).raise_for_status()
    fields["csrfmiddlewaretoken"] = browser.cookies["planter_csrf"]
    return browser.post(path, data=fields, headers={"origin": str(browser.base_url).rstrip("/")})


def sign_in(browser, **credentials):
    assert post_form(browser, "/sign-in/", **credentials).status_code == 302


def ended_run(tenant, *turns, runtime=None, **manifest):
    script = tenant.planter.model.script(*(turns or (look(), answer())))
    run = tenant.start(tenant.agent(runtime, **manifest), script)
    run.ended()
    return run


def writing_run(tenant):
    write = call("write_file", {"path": "new.txt", "content": "written\n"})
    return ended_run(tenant, write, answer(), runtime={"tools": ["write_file"]})


def hanging_run(tenant):
    """It outlasts the default clock of a run, which a few commands on a busy machine may not."""
    run = tenant.start(tenant.agent(budget={"wall_seconds": 600}), script := tenant.planter.model.script(hang()))
    wait_for(lambda: script.heard)
    return run, script


def succeeds(installation, *words, **options):
    done = installation.command(*words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refuses(installation, *words, **options):
    done = installation.command(*words, **options)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def metrics_of(planter):
    """By name, followed by the label's value if there is one."""
    families = text_string_to_metric_families(planter.admin.get("/metrics").raise_for_status().text)
    return {" ".join([each.name, *each.labels.values()]): each.value for one in families for each in one.samples}
