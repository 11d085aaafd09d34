"""Finds out what a model server really does. A probe belongs to no run, so no ledger sees its few small calls."""

from runs.kernel.probe.connection import check_connection
from runs.kernel.probe.report import Check, Report
from runs.kernel.probe.trials import probe_model

__all__ = ["Check", "Report", "check_connection", "probe_model"]
