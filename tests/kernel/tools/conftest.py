from tests.kernel.workspace.desk import desk

__all__ = ["desk"]
