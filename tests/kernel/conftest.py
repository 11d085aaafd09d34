import asyncio

import pytest

from runs.kernel.interpreter import close_sandboxes


@pytest.fixture(scope="session", autouse=True)
def sandboxes():
    yield
    asyncio.run(close_sandboxes())
