"""Sandboxes for untrusted code: Python in Monty, and commands under bubblewrap."""

from checkrein.confine.sandbox.command import run_command
from checkrein.confine.sandbox.output import Output
from checkrein.confine.sandbox.python import run_python

__all__ = ["Output", "run_command", "run_python"]
