"""Saved tasks, and comparisons that run them by several variants, as ordinary runs under one cost cap."""
