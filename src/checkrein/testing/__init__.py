"""Aids for testing an application without a live model or a real clock."""

from checkrein.testing.clock import FakeClock
from checkrein.testing.mode import offline
from checkrein.testing.model import ScriptedModel, ScriptExhausted, call

__all__ = ["FakeClock", "ScriptExhausted", "ScriptedModel", "call", "offline"]
