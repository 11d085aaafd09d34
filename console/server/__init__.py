"""Serving: Daphne, the process's start and end, and what stands before the views."""
