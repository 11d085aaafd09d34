import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.config import bundles
from runs.models import Run, Tenant
from tests.support.history import store_runs


def test_the_run_list_takes_the_same_queries_however_many_runs_there_are(admin_client):
    bundles.store_shipped()
    counts = []
    for more in 4, 300:
        store_runs(more, live=more // 4)
        with CaptureQueriesContext(connection) as queries:
            assert admin_client.get("/runs/").status_code == 200
        counts.append(len(queries))
    assert counts[0] == counts[1]


def sqlite_steps_for(client, path):
    """In hundreds of its virtual machine's instructions, which count the rows that a query reads."""
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 100)
    try:
        assert client.get(path).status_code == 200
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(steps)


@pytest.mark.sqlite
@pytest.mark.parametrize("is_admin", [True, False])
@pytest.mark.parametrize("path", ["/runs/", "/runs/?tenant=team-1", "/runs/waiting/"])
def test_the_newest_page_reads_no_more_as_ended_runs_pile_up(client, django_user_model, is_admin, path):
    bundles.store_shipped()
    store_runs(400, live=4)
    user = django_user_model.objects.create(username="reader", is_superuser=is_admin)
    user.tenants.set(Tenant.objects.filter(id__in=["team-1", "team-2"]))
    client.force_login(user)
    before = sqlite_steps_for(client, path)
    store_runs(4000)
    assert sqlite_steps_for(client, path) <= before * 1.5 + 5


def test_paging_back_shows_the_pages_that_paging_on_did(admin_client):
    bundles.store_shipped()
    store_runs(170, live=3)

    def page_at(before):
        return admin_client.get("/runs/", {"before": before}).context["page"]

    pages = [page_at("")]
    while pages[-1].older:
        pages.append(page_at(pages[-1].older))
    assert [len(page.ids) for page in pages] == [53, 50, 50, 17]
    assert [page_at(page.newer) for page in pages[1:]] == pages[:-1]


def test_runs_that_wait_come_first_and_are_counted_for_those_who_may_see_them(admin_client, client):
    bundles.store_shipped()
    store_runs(6, live=3)
    waiting = Run.objects.live().last()
    Run.objects.filter(id=waiting.id).update(status="waiting", waiting_since=waiting.created_at)
    page = admin_client.get("/runs/")
    assert page.context["page"].ids[0] == waiting.id and "<b>1</b> waiting" in page.text
    assert admin_client.get("/runs/?outcome=waiting").context["page"].ids == [waiting.id]
    assert [each.get("/runs/waiting/").json()["waiting"] for each in (admin_client, client)] == [1, 0]
