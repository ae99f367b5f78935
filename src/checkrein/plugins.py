"""What a plugin's author imports."""

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.hooks import HookEvent, Objection
from checkrein.runtime.plugins.types import Confinement, PolicyQuery, SandboxJob

__all__ = ["Answer", "ApprovalRequest", "Confinement", "HookEvent", "Objection", "PolicyQuery", "SandboxJob"]
