"""Runs Python in pydantic-monty worker processes, with no files, network or environment.

This package holds a program to the bounds that it is given, and says which one it passed. What that means for
a run is decided above it. Monty is imported on first use.
"""

from runs.kernel.interpreter.workers import close_sandboxes

__all__ = ["close_sandboxes"]
