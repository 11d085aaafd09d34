"""Planter's benchmark. `make bench ARGS=--help` says how to run it."""
