import pytest
from django.utils import timezone

from runs.config import bundles as library
from runs.config import policy, tenants
from runs.config.prepare import SessionOptions, prepare
from runs.kernel.documents.bundle import load_bundle
from runs.kernel.documents.host import parse_host
from runs.models import Run, Session
from tests.support.rig import agent_files, host_document


@pytest.fixture
def configure(db):
    return lambda limits=None, **more: policy.save(parse_host(host_document("http://model.test", limits, **more)), "bo")


@pytest.fixture
def acme(configure):
    """A tenant, on a host with one model and the shipped bundles."""
    configure()
    library.store_shipped()
    return tenants.create_tenant("acme", "bo")


@pytest.fixture
def install(acme):
    def install_agent(name, runtime=None, **manifest):
        library.store(load_bundle(agent_files(runtime, **manifest), name), "bo")
        return library.install(acme, name, {}, "bo")

    return install_agent


@pytest.fixture
def past_run(acme):
    """Stores a finished run of an installed bundle, under the policy in force."""

    def store(bundle, peaks=None, **more):
        now, setup = timezone.now(), prepare(SessionOptions("acme", bundle)).setup_id
        session = Session.objects.create(tenant=acme, created_at=now, choice={})
        fields = {"model": "main", "status": "stopped", "outcome": "ok", "created_at": now, "ended_at": now} | more
        return Run.objects.create(session=session, tenant=acme, setup_id=setup, bundle=bundle, peaks=peaks, **fields)

    return store
