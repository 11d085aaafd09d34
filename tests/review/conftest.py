from tests.kernel.conftest import sandboxes
from tests.kernel.workspace.desk import desk

__all__ = ["desk", "sandboxes"]
