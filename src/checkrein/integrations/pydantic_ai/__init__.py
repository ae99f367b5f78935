"""Guards a Pydantic AI agent: `Agent(..., capabilities=[GuardCapability(guard)])`."""

from checkrein.core.extras import needs_extra
from checkrein.integrations.adapter import require_version

with needs_extra("pydantic-ai"):
    import pydantic_ai  # noqa: F401

    require_version("pydantic-ai-slim", (2, 80), (2, 86))
    from checkrein.integrations.pydantic_ai.capability import GuardCapability
    from checkrein.integrations.pydantic_ai.tools import definitions

__all__ = ["GuardCapability", "definitions"]
