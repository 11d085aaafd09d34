from runs.models.audit import AuditEntry
from runs.models.bundle import Bundle, BundleVersion, Install
from runs.models.event import Event
from runs.models.money import Allowance, Receipt
from runs.models.policy import Controls, Generation, HostPolicy
from runs.models.run import Run, Runner, Setup
from runs.models.session import Session
from runs.models.tenant import ApiKey, Tenant, Workspace

__all__ = [
    "Allowance",
    "ApiKey",
    "AuditEntry",
    "Bundle",
    "BundleVersion",
    "Controls",
    "Event",
    "Generation",
    "HostPolicy",
    "Install",
    "Receipt",
    "Run",
    "Runner",
    "Session",
    "Setup",
    "Tenant",
    "Workspace",
]
