"""The OpenAI Agents SDK: `agent = guarded(agent, guard)`, and then its ordinary `Runner`."""

from checkrein.core.extras import needs_extra
from checkrein.integrations.adapter import require_version

with needs_extra("openai-agents"):
    import agents  # noqa: F401

# Before the rest, which imports parts of the SDK that are not public.
require_version("openai-agents", (0, 30), (0, 31))

from checkrein.integrations.openai_agents.runner import guarded  # noqa: E402
from checkrein.integrations.openai_agents.state import answer, pause_of  # noqa: E402
from checkrein.integrations.openai_agents.tools import definitions  # noqa: E402

__all__ = ["answer", "definitions", "guarded", "pause_of"]
