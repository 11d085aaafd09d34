from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.config import bundles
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
