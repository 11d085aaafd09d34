"""Untrusted programs, and the state that each mission keeps for them."""

from runs.kernel.missions.code_mode import run_python_tool
from runs.kernel.missions.mission import Evaluation, Mission, open_mission

__all__ = ["Evaluation", "Mission", "open_mission", "run_python_tool"]
