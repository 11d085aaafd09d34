import pytest

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_folder
from tests.gateway.support import install_models, open_gateway


@pytest.fixture
def tenant(planter):
    install_models(planter)
    return open_gateway(planter.tenant())


@pytest.fixture
def set_manifest(planter):
    """Of the bundle `gateway`, for one test."""
    shipped = dict(load_folder(SHIPPED_FOLDER / "gateway").files)

    def store(files):
        planter.admin.post("/bundles", json={"name": "gateway", "files": files}).raise_for_status()

    yield lambda manifest: store(shipped | {"skill.toml": manifest})
    store(shipped)
