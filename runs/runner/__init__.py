"""Hosting runs: one consumer in each process, and a cluster's queue."""
