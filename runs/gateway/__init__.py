"""Finds the run that a call to the gateway belongs to, and has this process host it."""
