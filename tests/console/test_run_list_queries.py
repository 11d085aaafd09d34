from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.config import bundles
from runs.models import Run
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
