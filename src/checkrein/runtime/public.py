"""The engine's names that an entry point may use beside `Guard` and `Run`."""

from checkrein.engine.approvals import Approvals, Unqualified
from checkrein.engine.execute import Handler
from checkrein.engine.metrics import counts
from checkrein.engine.permit import Permit
from checkrein.engine.stops import concerns_flow
from checkrein.engine.tool import DETECTED, Tool, after_detection
from checkrein.engine.unattended import Refusal
from checkrein.engine.waits import Steps, call_blocking, run_async, run_sync, run_until_wait

__all__ = [
    "DETECTED",
    "Approvals",
    "Handler",
    "Permit",
    "Refusal",
    "Steps",
    "Tool",
    "Unqualified",
    "after_detection",
    "call_blocking",
    "concerns_flow",
    "counts",
    "run_async",
    "run_sync",
    "run_until_wait",
]
