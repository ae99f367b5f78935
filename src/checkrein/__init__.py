"""Checkrein: a reference monitor for AI agents."""

TYPE_CHECKING = False  # importing `typing` would add half to the start-up of `checkrein hook`

if TYPE_CHECKING:
    from checkrein.core.approval import Answer, ApprovalRequest, Origin
    from checkrein.core.decision import Decision, Reason, Verdict
    from checkrein.core.errors import (
        ApprovalRequired,
        ChatPaused,
        CheckreinError,
        ConfirmationRequired,
        Denied,
        SpecError,
        StoreError,
        ToolTimeout,
        Unguardable,
        UsageError,
        explain,
    )
    from checkrein.core.grant import ReaderRequest
    from checkrein.core.hooks import AddMessage, HookEvent, Objection, Rewrite
    from checkrein.engine.permit import Permit
    from checkrein.model.chat.reply import Reply
    from checkrein.model.context import Identity
    from checkrein.policy.custom import Probabilistic
    from checkrein.runtime.guard import Guard
    from checkrein.runtime.model_judge import ModelJudge
    from checkrein.runtime.model_reader import ModelReader
    from checkrein.runtime.run import Run, current_run
    from checkrein.runtime.terminal import terminal_approver

__all__ = [
    "AddMessage",
    "Answer",
    "ApprovalRequest",
    "ApprovalRequired",
    "ChatPaused",
    "CheckreinError",
    "ConfirmationRequired",
    "Decision",
    "Denied",
    "Guard",
    "HookEvent",
    "Identity",
    "ModelJudge",
    "ModelReader",
    "Objection",
    "Origin",
    "Permit",
    "Probabilistic",
    "ReaderRequest",
    "Reason",
    "Reply",
    "Rewrite",
    "Run",
    "SpecError",
    "StoreError",
    "ToolTimeout",
    "Unguardable",
    "UsageError",
    "Verdict",
    "current_run",
    "explain",
    "terminal_approver",
]

# Names load on first use, so that `import checkrein` costs a short-lived process almost nothing.
_HOMES = {
    "core.approval": ("Answer", "ApprovalRequest", "Origin"),
    "core.decision": ("Decision", "Reason", "Verdict"),
    "core.errors": (
        "ApprovalRequired",
        "ChatPaused",
        "CheckreinError",
        "ConfirmationRequired",
        "Denied",
        "SpecError",
        "StoreError",
        "ToolTimeout",
        "Unguardable",
        "UsageError",
        "explain",
    ),
    "policy.custom": ("Probabilistic",),
    "model.context": ("Identity",),
    "model.chat.reply": ("Reply",),
    "runtime.guard": ("Guard",),
    "core.grant": ("ReaderRequest",),
    "core.hooks": ("AddMessage", "HookEvent", "Objection", "Rewrite"),
    "runtime.model_judge": ("ModelJudge",),
    "engine.permit": ("Permit",),
    "runtime.model_reader": ("ModelReader",),
    "runtime.run": ("Run", "current_run"),
    "runtime.terminal": ("terminal_approver",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"checkrein.{home}"), name)
                return value
        raise AttributeError(f"module 'checkrein' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
