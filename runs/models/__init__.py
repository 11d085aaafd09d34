from runs.models.approval import Approval
from runs.models.audit import AuditEntry
from runs.models.bundle import Bundle, BundleVersion, Install
from runs.models.comparison import ComparedTask, Comparison, Task, Trial, Variant
from runs.models.counts import PrunedTotal, SignInTries, VisitorRuns
from runs.models.draft import Draft
from runs.models.event import Event
from runs.models.money import PlaceInLine, Receipt, Spend
from runs.models.outbox import Notice, PendingTrace
from runs.models.outside import OutsideRun, ReplyMark
from runs.models.policy import ConfigVersion, Controls, HostPolicy
from runs.models.run import Run, Runner, Setup
from runs.models.search import SearchEntry
from runs.models.session import Session
from runs.models.tenant import ApiKey, Tenant, Workspace
from runs.models.transcript import TranscriptEntry

__all__ = [
    "ApiKey",
    "Approval",
    "AuditEntry",
    "Bundle",
    "BundleVersion",
    "ComparedTask",
    "Comparison",
    "ConfigVersion",
    "Controls",
    "Draft",
    "Event",
    "HostPolicy",
    "Install",
    "Notice",
    "OutsideRun",
    "PendingTrace",
    "PlaceInLine",
    "PrunedTotal",
    "Receipt",
    "ReplyMark",
    "Run",
    "Runner",
    "SearchEntry",
    "Session",
    "Setup",
    "SignInTries",
    "Spend",
    "Task",
    "Tenant",
    "TranscriptEntry",
    "Trial",
    "Variant",
    "VisitorRuns",
    "Workspace",
]
